//! Evaluations. They are records for Nomad's tools, and nothing depends on those that are complete.

use std::collections::BTreeSet;

use axum::body::Bytes;
use axum::extract::Path;
use pannier_model::*;
use pannier_server::new_id;
use pannier_state::{Command, Concern, Garbage, State};
use serde::Deserialize;
use serde_json::{Value, json};

use super::allocs::{find_eval, matching_evals};
use super::nodes;
use crate::call::{Call, View, decode, uuid};
use crate::error::{Error, Result};
use crate::filter::Filter;
use crate::paging::Position;
use crate::wire;

fn asked<'a>(call: &'a Call, state: &'a State) -> impl Iterator<Item = &'a Evaluation> {
    let passes = |name, value: &str| call.params.text(name).is_none_or(|wanted| wanted == value);
    let evals = matching_evals(call, state, call.prefix());
    evals.filter(move |eval| passes("job", &eval.job.id) && passes("status", eval.status.as_str()))
}

fn passing<'a>(evals: impl Iterator<Item = &'a Evaluation>, filter: Option<&Filter>) -> Result<Vec<&'a Evaluation>> {
    let judge = |eval| Ok(filter.map_or(Ok(true), |filter| filter.passes(&wire::job::eval(eval)))?.then_some(eval));
    evals.filter_map(|eval| judge(eval).transpose()).collect()
}

pub async fn list(call: Call) -> Result {
    let position = |eval: &&Evaluation| Position::created(eval.create_index, eval.id);
    let call = call.about(Concern::Evals);
    call.read(|state| call.page(asked(&call, state), position, |eval| wire::job::eval(eval))).await
}

pub async fn count(call: Call) -> Result {
    let call = call.about(Concern::Evals);
    call.read(|state| Ok(View::at(None, json!({"Count": passing(asked(&call, state), call.filter.as_ref())?.len()}))))
        .await
}

pub async fn detail(call: Call, Path(id): Path<String>) -> Result {
    let wants_related = call.params.flag("related")?;
    let call = call.about(if wants_related { Concern::Evals } else { Concern::Eval(uuid("evaluation", &id)?) });
    call.read(|state| {
        let eval = find_eval(state, &id)?;
        let related = state.evals_of(&eval.job).filter(|it| it.blocked == Some(eval.id) || eval.blocked == Some(it.id));
        let related = wants_related.then(|| json!({"RelatedEvals": Value::from_iter(related.map(wire::job::eval))}));
        Ok(View::at(eval.modify_index, wire::merged(wire::job::eval(eval), related.into())))
    })
    .await
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Deletion {
    #[serde(rename = "EvalIDs")]
    ids: Option<Vec<String>>,
    filter: Option<String>,
}

pub async fn delete(call: Call, body: Bytes) -> Result {
    let (request, state) = (decode::<Deletion>(&body)?, call.server.confirmed_state().await?);
    let is_complete = |eval: &&Evaluation| eval.status == EvalStatus::Complete;
    let evals = match (request.ids.filter(|ids| !ids.is_empty()), request.filter.filter(|text| !text.is_empty())) {
        (Some(ids), None) => ids.iter().map(|id| find_eval(&state, id)).collect::<Result<_>>()?,
        (None, Some(text)) => {
            passing(matching_evals(&call, &state, "").filter(is_complete), Some(&Filter::parse(&text)?))?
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
    Ok(call.reply(index, json!({"Count": ids.len(), "Index": index})))
}

/// Has the scheduler look at each job that runs on the node, or should.
pub async fn of_node(call: Call, Path(id): Path<String>) -> Result {
    let state = call.server.confirmed_state().await?;
    let node = nodes::find(&state, &id)?;
    let jobs = state.unfinished_on(node.id()).map(Allocation::job_key).chain(state.system_jobs().cloned());
    let (mut evals, mut index) = (Vec::new(), state.index());
    for job in
        BTreeSet::from_iter(jobs).into_iter().filter(|job| state.job(job).is_some_and(|it| !it.current.is_parent()))
    {
        let eval = EvalId::from_bits(new_id());
        index = call.server.submit(Command::Evaluate { job, trigger: Trigger::NodeUpdate, eval }).await?;
        evals.push(eval);
    }
    let body =
        json!({"EvalIDs": evals, "EvalCreateIndex": index, "NodeModifyIndex": node.modify_index, "Index": index});
    Ok(call.reply(index, body))
}
