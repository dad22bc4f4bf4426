//! What things wait for.

use axum::extract::Path;
use pannier_explain::{Explainer, Explanation};
use pannier_model::JobKey;
use pannier_state::State;
use serde_json::json;

use super::{allocs, jobs, nodes, volumes};
use crate::call::{Call, View};
use crate::error::Result;

async fn answer(call: &Call, explain: impl Fn(Explainer, &State) -> Result<Explanation>) -> Result {
    call.read(|state| Ok(View::at(None, json!(explain(Explainer::new(state, pannier_host::wall_clock()), state)?))))
        .await
}

pub async fn job(call: Call, Path(id): Path<String>) -> Result {
    let key = JobKey::new(call.namespace()?, id);
    answer(&call, |explainer, state| Ok(explainer.job(jobs::find(state, &key)?))).await
}

pub async fn allocation(call: Call, Path(id): Path<String>) -> Result {
    answer(&call, |explainer, state| Ok(explainer.alloc(allocs::find(state, &id)?))).await
}

pub async fn volume(call: Call, Path(id): Path<String>) -> Result {
    answer(&call, |explainer, state| Ok(explainer.volume(volumes::find(&call, state, &id)?))).await
}

pub async fn node(call: Call, Path(id): Path<String>) -> Result {
    answer(&call, |explainer, state| Ok(explainer.node(nodes::find_even_purged(state, &id)?))).await
}
