//! What the scheduler makes: allocations, evaluations and deployments.

use axum::extract::Path;
use pannier_model::{AllocId, Allocation, Deployment, DeploymentId, EvalId, EvalStatus, Evaluation, Eviction, Trigger};
use pannier_server::new_id;
use pannier_state::{Command, Concern, State};
use pannier_wire as wire;

use crate::call::{Call, View};
use crate::error::Result;
use crate::lookup::{find_alloc, find_deployment, find_eval};
use crate::paging::Position;
use crate::params::uuid;
use crate::render;
use crate::reply::Answer;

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

pub async fn detail(call: Call, Path(id): Path<String>) -> Answer<wire::Allocation> {
    let call = call.about(Concern::Alloc(uuid("allocation", &id)?));
    call.read(|state| {
        find_alloc(state, &id).map(|alloc| View::at(alloc.modify_index, render::alloc::detail(state, alloc)))
    })
    .await
}

/// It follows the stop, so that a stop that fails leaves no mark.
pub async fn skip_shutdown_delay(call: &Call, allocs: Vec<AllocId>) -> Result<()> {
    Ok(call.server.submit(Command::SkipShutdownDelay(allocs)).await.map(drop)?)
}

pub async fn stop(call: Call, Path(id): Path<String>) -> Answer<wire::AllocStopped> {
    let skips_delay = call.params.flag("no_shutdown_delay")?;
    let alloc = find_alloc(&call.server.confirmed_state().await?, &id)?.clone();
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
    Ok(call.reply(index, wire::AllocStopped { eval, index }))
}

pub async fn of_evaluation(call: Call, Path(id): Path<String>) -> Answer<Vec<wire::AllocEntry>> {
    let call = call.about(Concern::Eval(uuid("evaluation", &id)?));
    call.read(|state| {
        let eval = find_eval(state, &id)?;
        Ok(View::list(render::alloc::entries(state, state.allocs_of(&eval.job).filter(|alloc| alloc.eval == eval.id))))
    })
    .await
}

pub async fn deployments(call: Call) -> Answer<Vec<wire::Deployment>> {
    let call = call.about(Concern::Deployments);
    call.read(|state| {
        let position = |each: &&Deployment| Position::created(each.create_index, each.id);
        call.page(matching_deployments(&call, state, call.prefix()), position, |each| render::job::deployment(each))
    })
    .await
}

pub async fn deployment(call: Call, Path(id): Path<String>) -> Answer<wire::Deployment> {
    let call = call.about(Concern::Deployment(uuid("deployment", &id)?));
    call.read(|state| {
        find_deployment(state, &id).map(|each| View::at(each.modify_index, render::job::deployment(each)))
    })
    .await
}

pub async fn of_deployment(call: Call, Path(id): Path<String>) -> Answer<Vec<wire::AllocEntry>> {
    let call = call.about(Concern::Deployment(uuid("deployment", &id)?));
    call.read(|state| {
        let deployment = find_deployment(state, &id)?;
        let members = state.allocs_of(&deployment.job).filter(|alloc| alloc.deployment == Some(deployment.id));
        Ok(View::list(render::alloc::entries(state, members)))
    })
    .await
}
