//! Scaling policies, as autoscalers read them.

use axum::extract::Path;
use pannier_model::ScalingPolicyId;
use pannier_state::State;

use crate::call::{Call, View, uuid};
use crate::error::{Error, Result};
use crate::wire::scaling::Policy;

/// A stopped job has none, as in Nomad.
fn all(state: &State) -> impl Iterator<Item = Policy<'_>> {
    let jobs = state.jobs().map(|job| &job.current).filter(|job| !job.stopped);
    jobs.flat_map(|job| job.spec.task_groups.iter().filter_map(|group| Policy::of(job, group)))
}

pub fn find<'a>(state: &'a State, id: &str) -> Result<Policy<'a>> {
    let id: ScalingPolicyId = uuid("scaling policy", id)?;
    all(state).find(|policy| policy.id == id).ok_or_else(|| Error::not_found(format_args!("scaling policy {id}")))
}

pub fn matching<'a>(call: &'a Call, state: &'a State, prefix: &str) -> impl Iterator<Item = Policy<'a>> {
    let ids = ScalingPolicyId::with_prefix(prefix);
    all(state)
        .filter(move |it| call.covers(&it.job.spec.namespace) && ids.as_ref().is_some_and(|ids| ids.contains(&it.id)))
}

pub async fn list(call: Call) -> Result {
    let is_asked = |policy: &Policy| {
        call.params.text("job").is_none_or(|job| job == policy.job.spec.id.as_str())
            && policy.block.policy_type.starts_with(call.params.text("type").unwrap_or_default())
    };
    call.read(|state| Ok(View::list(matching(&call, state, call.prefix()).filter(is_asked).map(|it| it.entry())))).await
}

pub async fn detail(call: Call, Path(id): Path<String>) -> Result {
    call.read(|state| find(state, &id).map(|policy| View::at(policy.job.index, policy.detail()))).await
}
