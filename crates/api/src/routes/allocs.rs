//! What the scheduler makes: allocations, evaluations and deployments.

use std::cmp::Reverse;

use axum::extract::Path;
use pannier_acl::Place;
use pannier_model::*;
use pannier_server::new_id;
use pannier_state::{Command, Refusal, State};
use serde_json::json;

use crate::call::{Call, View, uuid};
use crate::error::{Error, Result};
use crate::wire;

pub fn find<'a>(state: &'a State, id: &str) -> Result<&'a Allocation> {
    let id = uuid("allocation", id)?;
    Ok(state.alloc(id).ok_or(Refusal::UnknownAlloc(id))?)
}

fn find_eval<'a>(state: &'a State, id: &str) -> Result<&'a Evaluation> {
    state.eval(uuid("evaluation", id)?).ok_or_else(|| Error::not_found(format_args!("evaluation {id}")))
}

pub fn find_deployment<'a>(state: &'a State, id: &str) -> Result<&'a Deployment> {
    state.deployment(uuid("deployment", id)?).ok_or_else(|| Error::not_found(format_args!("deployment {id}")))
}

/// Of the record with this ID.
pub fn namespace_of(state: &State, place: Place, id: &str) -> Result<Namespace> {
    Ok(match place {
        Place::Eval => find_eval(state, id)?.job.namespace.clone(),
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
    call.read(|state| Ok(View::list(wire::alloc::entries(state, matching(&call, state, call.prefix()))))).await
}

pub async fn detail(call: Call, Path(id): Path<String>) -> Result {
    call.read(|state| find(state, &id).map(|alloc| View::at(alloc.modify_index, wire::alloc::detail(state, alloc))))
        .await
}

pub async fn stop(call: Call, Path(id): Path<String>) -> Result {
    let alloc = find(&call.server.confirmed_state().await?, &id)?.clone();
    let index = call.server.submit(Command::Evict { allocs: vec![alloc.id], why: Eviction::Operator }).await?;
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

pub async fn evaluations(call: Call) -> Result {
    let passes = |name, value: &str| call.params.text(name).is_none_or(|wanted| wanted == value);
    call.read(|state| {
        let evals = matching_evals(&call, state, call.prefix());
        let mut evals: Vec<_> =
            evals.filter(|eval| passes("job", &eval.job.id) && passes("status", eval.status.as_str())).collect();
        evals.sort_by_key(|eval| Reverse(eval.create_index));
        Ok(View::list(evals.into_iter().map(wire::job::eval)))
    })
    .await
}

pub async fn evaluation(call: Call, Path(id): Path<String>) -> Result {
    call.read(|state| find_eval(state, &id).map(|eval| View::at(eval.modify_index, wire::job::eval(eval)))).await
}

pub async fn of_evaluation(call: Call, Path(id): Path<String>) -> Result {
    call.read(|state| {
        let eval = find_eval(state, &id)?;
        Ok(View::list(wire::alloc::entries(state, state.allocs_of(&eval.job).filter(|alloc| alloc.eval == eval.id))))
    })
    .await
}

pub async fn deployments(call: Call) -> Result {
    call.read(|state| {
        let mut deployments: Vec<_> = matching_deployments(&call, state, call.prefix()).collect();
        deployments.sort_by_key(|deployment| Reverse(deployment.create_index));
        Ok(View::list(deployments.into_iter().map(wire::job::deployment)))
    })
    .await
}

pub async fn deployment(call: Call, Path(id): Path<String>) -> Result {
    call.read(|state| find_deployment(state, &id).map(|each| View::at(each.modify_index, wire::job::deployment(each))))
        .await
}

pub async fn of_deployment(call: Call, Path(id): Path<String>) -> Result {
    call.read(|state| {
        let deployment = find_deployment(state, &id)?;
        let members = state.allocs_of(&deployment.job).filter(|alloc| alloc.deployment == Some(deployment.id));
        Ok(View::list(wire::alloc::entries(state, members)))
    })
    .await
}
