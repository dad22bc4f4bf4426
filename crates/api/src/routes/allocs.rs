//! What the scheduler makes: allocations, evaluations and deployments.

use axum::extract::Path;
use pannier_acl::Place;
use pannier_model::*;
use pannier_server::new_id;
use pannier_state::{Command, Concern, Refusal, State};
use serde_json::json;

use crate::alloc_lists::Filterable;
use crate::call::{Call, View, uuid};
use crate::error::{Error, Result};
use crate::paging::Position;
use crate::wire;

pub fn find<'a>(state: &'a State, id: &str) -> Result<&'a Allocation> {
    let id = uuid("allocation", id)?;
    Ok(state.alloc(id).ok_or(Refusal::UnknownAlloc(id))?)
}

pub fn find_eval<'a>(state: &'a State, id: &str) -> Result<&'a Evaluation> {
    state.eval(uuid("evaluation", id)?).ok_or_else(|| Error::not_found(format_args!("evaluation {id}")))
}

pub fn find_deployment<'a>(state: &'a State, id: &str) -> Result<&'a Deployment> {
    state.deployment(uuid("deployment", id)?).ok_or_else(|| Error::not_found(format_args!("deployment {id}")))
}

/// Of the record with this ID.
pub fn namespace_of(state: &State, place: Place, id: &str) -> Result<Namespace> {
    Ok(match place {
        Place::Eval => find_eval(state, id)?.job.namespace.clone(),
        Place::ScalingPolicy => super::scaling::find(state, id)?.job.spec.namespace.clone(),
        Place::Deployment => find_deployment(state, id)?.job.namespace.clone(),
        _ => find(state, id)?.job.spec.namespace.clone(),
    })
}

pub fn matching<'a>(call: &'a Call, state: &'a State, prefix: &str) -> impl Iterator<Item = &'a Allocation> {
    let found = AllocId::with_prefix(prefix).into_iter().flat_map(|ids| state.allocs(ids));
    found.filter(|alloc| call.covers(&alloc.job.spec.namespace))
}

pub fn matching_evals<'a>(call: &'a Call, state: &'a State, prefix: &str) -> impl Iterator<Item = &'a Evaluation> {
    let found = EvalId::with_prefix(prefix).into_iter().flat_map(|ids| state.evals(ids));
    found.filter(|eval| call.covers(&eval.job.namespace))
}

pub fn matching_deployments<'a>(
    call: &'a Call,
    state: &'a State,
    prefix: &str,
) -> impl Iterator<Item = &'a Deployment> {
    let found = DeploymentId::with_prefix(prefix).into_iter().flat_map(|ids| state.deployments(ids));
    found.filter(|deployment| call.covers(&deployment.job.namespace))
}

pub async fn list(call: Call) -> Result {
    let has_resources = call.params.flag("resources")?;
    let has_tasks = call.params.text("task_states").is_none() || call.params.flag("task_states")?;
    let call = call.about(Concern::Allocs);
    call.read(|state| {
        let entry = |alloc: &&Allocation| {
            let mut entry = wire::alloc::entry(state, alloc);
            if has_resources {
                entry["AllocatedResources"] =
                    wire::alloc::detail_without_job(state, alloc)["AllocatedResources"].take();
            }
            if has_tasks { entry } else { wire::merged(entry, json!({"TaskStates": null})) }
        };
        let position = |alloc: &&Allocation| Position::created(alloc.create_index, alloc.id);
        let filterable = Filterable::new(state, call.filter.as_ref());
        call.page_of_entries(matching(&call, state, call.prefix()), position, entry, |alloc| filterable.whole(alloc))
    })
    .await
}

pub async fn detail(call: Call, Path(id): Path<String>) -> Result {
    let call = call.about(Concern::Alloc(uuid("allocation", &id)?));
    call.read(|state| find(state, &id).map(|alloc| View::at(alloc.modify_index, wire::alloc::detail(state, alloc))))
        .await
}

/// It follows the stop, so that a stop that fails leaves no mark.
pub async fn skip_shutdown_delay(call: &Call, allocs: Vec<AllocId>) -> Result<()> {
    Ok(call.server.submit(Command::SkipShutdownDelay(allocs)).await.map(drop)?)
}

pub async fn stop(call: Call, Path(id): Path<String>) -> Result {
    let skips_delay = call.params.flag("no_shutdown_delay")?;
    let alloc = find(&call.server.confirmed_state().await?, &id)?.clone();
    let index = call.server.submit(Command::Evict { allocs: vec![alloc.id], why: Eviction::Operator }).await?;
    if skips_delay {
        skip_shutdown_delay(&call, vec![alloc.id]).await?;
    }
    // The replacement is placed in the same commit, under an evaluation of the scheduler's own.
    let job = alloc.job_key();
    let made = call
        .server
        .state()
        .evals_of(&job)
        .find(|eval| eval.create_index > index && eval.status == EvalStatus::Complete)
        .map(|eval| eval.id);
    let eval = made.unwrap_or_else(|| EvalId::from_bits(new_id()));
    if made.is_none() {
        call.server.submit(Command::Evaluate { job, trigger: Trigger::AllocStop, eval }).await?;
    }
    Ok(call.reply(index, json!({"EvalID": eval, "Index": index})))
}

pub async fn of_evaluation(call: Call, Path(id): Path<String>) -> Result {
    let call = call.about(Concern::Eval(uuid("evaluation", &id)?));
    call.read(|state| {
        let eval = find_eval(state, &id)?;
        Ok(View::list(wire::alloc::entries(state, state.allocs_of(&eval.job).filter(|alloc| alloc.eval == eval.id))))
    })
    .await
}

pub async fn deployments(call: Call) -> Result {
    let call = call.about(Concern::Deployments);
    call.read(|state| {
        let position = |each: &&Deployment| Position::created(each.create_index, each.id);
        call.page(matching_deployments(&call, state, call.prefix()), position, |each| wire::job::deployment(each))
    })
    .await
}

pub async fn deployment(call: Call, Path(id): Path<String>) -> Result {
    let call = call.about(Concern::Deployment(uuid("deployment", &id)?));
    call.read(|state| find_deployment(state, &id).map(|each| View::at(each.modify_index, wire::job::deployment(each))))
        .await
}

pub async fn of_deployment(call: Call, Path(id): Path<String>) -> Result {
    let call = call.about(Concern::Deployment(uuid("deployment", &id)?));
    call.read(|state| {
        let deployment = find_deployment(state, &id)?;
        let members = state.allocs_of(&deployment.job).filter(|alloc| alloc.deployment == Some(deployment.id));
        Ok(View::list(wire::alloc::entries(state, members)))
    })
    .await
}
