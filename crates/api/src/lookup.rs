//! From the ID in a path to its record.

use pannier_acl::Place;
use pannier_model::{Allocation, Deployment, Evaluation, Namespace, ScalingPolicyId};
use pannier_state::{Refusal, State};

use crate::error::{Error, Result};
use crate::params::uuid;
use crate::render::scaling::Policy;

pub fn find_alloc<'a>(state: &'a State, id: &str) -> Result<&'a Allocation> {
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
        Place::ScalingPolicy => find_policy(state, id)?.job.spec.namespace.clone(),
        Place::Deployment => find_deployment(state, id)?.job.namespace.clone(),
        _ => find_alloc(state, id)?.job.spec.namespace.clone(),
    })
}

/// A stopped job has none, as in Nomad.
pub fn all_policies(state: &State) -> impl Iterator<Item = Policy<'_>> {
    let jobs = state.jobs().map(|job| &job.current).filter(|job| !job.stopped);
    jobs.flat_map(|job| job.spec.task_groups.iter().filter_map(|group| Policy::of(job, group)))
}

pub fn find_policy<'a>(state: &'a State, id: &str) -> Result<Policy<'a>> {
    let id: ScalingPolicyId = uuid("scaling policy", id)?;
    all_policies(state)
        .find(|policy| policy.id == id)
        .ok_or_else(|| Error::not_found(format_args!("scaling policy {id}")))
}
