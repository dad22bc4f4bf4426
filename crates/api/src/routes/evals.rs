//! Evaluations. They are records for Nomad's tools, and nothing depends on those that are complete.

use std::collections::BTreeSet;

use axum::body::Bytes;
use axum::extract::Path;
use pannier_model::{Allocation, EvalId, EvalStatus, Evaluation, Trigger};
use pannier_server::new_id;
use pannier_state::{Command, Concern, Garbage, State};
use pannier_wire as wire;
use serde_json::json;

use super::allocs::matching_evals;
use super::nodes;
use crate::body::decode;
use crate::call::{Call, View};
use crate::error::{Error, Result};
use crate::filter::Filter;
use crate::lookup::find_eval;
use crate::paging::Position;
use crate::params::uuid;
use crate::render;
use crate::reply::Answer;

fn asked<'a>(call: &'a Call, state: &'a State) -> impl Iterator<Item = &'a Evaluation> {
    let passes = |name, value: &str| call.params.text(name).is_none_or(|wanted| wanted == value);
    let evals = matching_evals(call, state, call.prefix());
    evals.filter(move |eval| passes("job", &eval.job.id) && passes("status", eval.status.as_str()))
}

fn passing<'a>(evals: impl Iterator<Item = &'a Evaluation>, filter: Option<&Filter>) -> Result<Vec<&'a Evaluation>> {
    let judge =
        |eval| Ok(filter.map_or(Ok(true), |filter| filter.passes(&json!(render::job::eval(eval))))?.then_some(eval));
    evals.filter_map(|eval| judge(eval).transpose()).collect()
}

pub async fn list(call: Call) -> Answer<Vec<wire::Evaluation>> {
    let position = |eval: &&Evaluation| Position::created(eval.create_index, eval.id);
    let call = call.about(Concern::Evals);
    call.read(|state| call.page(asked(&call, state), position, |eval| render::job::eval(eval))).await
}

pub async fn count(call: Call) -> Answer<wire::EvalCount> {
    let call = call.about(Concern::Evals);
    call.read(|state| {
        Ok(View::at(None, wire::EvalCount { count: passing(asked(&call, state), call.filter.as_ref())?.len() }))
    })
    .await
}

pub async fn detail(call: Call, Path(id): Path<String>) -> Answer<wire::Evaluation> {
    let wants_related = call.params.flag("related")?;
    let call = call.about(if wants_related { Concern::Evals } else { Concern::Eval(uuid("evaluation", &id)?) });
    call.read(|state| {
        let eval = find_eval(state, &id)?;
        let related = state.evals_of(&eval.job).filter(|it| it.blocked == Some(eval.id) || eval.blocked == Some(it.id));
        let related_evals = wants_related.then(|| related.map(render::job::eval).collect());
        Ok(View::at(eval.modify_index, wire::Evaluation { related_evals, ..render::job::eval(eval) }))
    })
    .await
}

pub async fn delete(call: Call, body: Bytes) -> Answer<wire::EvalsDeleted> {
    let request = decode::<wire::EvalDeletion>(&body)?;
    let state = call.server.confirmed_state().await?;
    let is_complete = |eval: &&Evaluation| eval.status == EvalStatus::Complete;
    let evals = match (&request.ids[..], request.filter.as_str()) {
        (ids @ [_, ..], "") => ids.iter().map(|id| find_eval(&state, id)).collect::<Result<_>>()?,
        ([], text) if !text.is_empty() => {
            passing(matching_evals(&call, &state, "").filter(is_complete), Some(&Filter::parse(text)?))?
        }
        _ => return Err(Error::invalid("give either \"EvalIDs\" or a \"Filter\"")),
    };
    if let Some(open) = evals.iter().find(|eval| !is_complete(eval)) {
        return Err(Error::conflict(format_args!(
            "evaluation {} is {}; it ends when its job is placed or stopped",
            open.id, open.status
        )));
    }
    let ids = BTreeSet::from_iter(evals.iter().map(|eval| eval.id));
    let index = call.server.submit(Command::Collect(ids.iter().copied().map(Garbage::Eval).collect())).await?;
    Ok(call.reply(index, wire::EvalsDeleted { count: ids.len(), index }))
}

/// Has the scheduler look at each job that runs on the node, or should.
pub async fn of_node(call: Call, Path(id): Path<String>) -> Answer<wire::NodeChanged> {
    let state = call.server.confirmed_state().await?;
    let node = nodes::find(&state, &id)?;
    let jobs = state.unfinished_on(node.id()).map(Allocation::job_key).chain(state.system_jobs().cloned());
    let mut evals = Vec::new();
    let mut index = state.index();
    for job in
        BTreeSet::from_iter(jobs).into_iter().filter(|job| state.job(job).is_some_and(|it| !it.current.is_parent()))
    {
        let eval = EvalId::from_bits(new_id());
        index = call.server.submit(Command::Evaluate { job, trigger: Trigger::NodeUpdate, eval }).await?;
        evals.push(eval);
    }
    let body =
        wire::NodeChanged { evals: Some(evals), eval_create_index: index, node_modify_index: node.modify_index, index };
    Ok(call.reply(index, body))
}
