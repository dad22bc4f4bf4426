//! Scaling policies, as autoscalers read them.

use axum::extract::Path;
use pannier_model::ScalingPolicyId;
use pannier_state::State;
use pannier_wire as wire;

use crate::call::{Call, View};
use crate::lookup::{all_policies, find_policy};
use crate::render::scaling::Policy;
use crate::reply::Answer;

pub fn matching<'a>(call: &'a Call, state: &'a State, prefix: &str) -> impl Iterator<Item = Policy<'a>> {
    let ids = ScalingPolicyId::with_prefix(prefix);
    all_policies(state)
        .filter(move |it| call.covers(&it.job.spec.namespace) && ids.as_ref().is_some_and(|ids| ids.contains(&it.id)))
}

pub async fn list(call: Call) -> Answer<Vec<wire::ScalingEntry>> {
    let is_asked = |policy: &Policy| {
        call.params.text("job").is_none_or(|job| job == policy.job.spec.id.as_str())
            && policy.block.policy_type.starts_with(call.params.text("type").unwrap_or_default())
    };
    call.read(|state| Ok(View::list(matching(&call, state, call.prefix()).filter(is_asked).map(|it| it.entry())))).await
}

pub async fn detail(call: Call, Path(id): Path<String>) -> Answer<wire::ScalingPolicy> {
    call.read(|state| find_policy(state, &id).map(|policy| View::at(policy.job.index, policy.detail()))).await
}
