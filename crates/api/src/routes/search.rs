//! Finding IDs by their start.

use axum::body::Bytes;
use serde::Deserialize;
use serde_json::json;

use super::{allocs, jobs, nodes, variables, volumes};
use crate::call::{Call, decode};
use crate::error::{Error, Result};

const MATCHES_MAX: usize = 20;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Search {
    prefix: String,
    context: String,
}

/// One more than is shown, to tell whether there are more.
fn first(ids: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    ids.into_iter().take(MATCHES_MAX + 1).map(|id| id.to_string()).collect()
}

pub async fn by_prefix(call: Call, body: Bytes) -> Result {
    let (Search { prefix, context }, state) = (decode(&body)?, &call.state().await?);
    let mut found = vec![
        ("jobs", first(jobs::matching(&call, state, &prefix).iter().map(|job| &job.current.spec.id))),
        ("volumes", first(volumes::matching(&call, state, &prefix).iter().map(|volume| &volume.key.id))),
        ("plugins", first(state.plugins().map(|plugin| &plugin.id).filter(|id| id.starts_with(&prefix)))),
        ("vars", first(variables::matching(&call, state, &prefix).map(|variable| &variable.key.path))),
        ("nodes", first(nodes::matching(state, &prefix, false).map(|node| node.id()))),
        ("allocs", first(allocs::matching(&call, state, &prefix).map(|alloc| alloc.id))),
        ("evals", first(allocs::matching_evals(&call, state, &prefix).map(|eval| eval.id))),
        ("deployment", first(allocs::matching_deployments(&call, state, &prefix).map(|each| each.id))),
    ];
    found.retain(|(name, _)| context == "all" || context == *name);
    if found.is_empty() {
        return Err(Error::invalid(format_args!("there is no search context {context:?}")));
    }
    let (mut matches, mut truncations) = (json!({}), json!({}));
    for (name, ids) in found {
        truncations[name] = (ids.len() > MATCHES_MAX).into();
        matches[name] = ids.into_iter().take(MATCHES_MAX).collect();
    }
    Ok(call.reply(state.index(), json!({"Matches": matches, "Truncations": truncations})))
}
