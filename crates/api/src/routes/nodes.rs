//! Nodes. One that was purged is hidden, except from those who have to fence it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::extract::Path;
use pannier_model::*;
use pannier_state::{Command, Concern, Refusal, State};
use serde::Deserialize;
use serde_json::{Value, json};

use super::table::READ_JOB;
use crate::alloc_lists::Filterable;
use crate::call::{Call, View, decode, uuid};
use crate::error::{Error, Result};
use crate::paging::Position;
use crate::wire;

pub fn find_even_purged<'a>(state: &'a State, id: &str) -> Result<&'a Node> {
    let id = uuid("node", id)?;
    Ok(state.node(id).ok_or(Refusal::UnknownNode(id))?)
}

pub fn find<'a>(state: &'a State, id: &str) -> Result<&'a Node> {
    let node = find_even_purged(state, id)?;
    if node.purged { Err(Refusal::UnknownNode(node.id()).into()) } else { Ok(node) }
}

pub fn matching<'a>(state: &'a State, prefix: &str, purged_too: bool) -> impl Iterator<Item = &'a Node> {
    let found = NodeId::with_prefix(prefix).into_iter().flat_map(|ids| state.nodes(ids));
    found.filter(move |node| purged_too || !node.purged)
}

pub async fn list(call: Call) -> Result {
    let purged_too = call.params.flag("purged")?;
    let call = call.about(Concern::Nodes);
    call.read(|state| page(&call, state, matching(state, call.prefix(), purged_too))).await
}

pub fn page<'a>(call: &Call, state: &State, nodes: impl Iterator<Item = &'a Node>) -> Result<View> {
    let position = |node: &&Node| Position::of(node.id());
    call.page_of_entries(nodes, position, |node| wire::node::entry(state, node), |node| wire::node::detail(state, node))
}

pub async fn detail(call: Call, Path(id): Path<String>) -> Result {
    let call = call.about(Concern::Node(uuid("node", &id)?));
    call.read(|state| {
        find(state, &id).map(|node| View::at(wire::node::index(state, node), wire::node::detail(state, node)))
    })
    .await
}

pub async fn allocations(call: Call, Path(id): Path<String>) -> Result {
    let has_jobs = call.params.text("jobs").is_none() || call.params.flag("jobs")?;
    let call = call.about(Concern::Node(uuid("node", &id)?));
    call.read(|state| {
        let node = find(state, &id)?;
        let is_shown = |alloc: &&Allocation| call.may(READ_JOB, &alloc.job.spec.namespace);
        let mut allocs: Vec<_> = state.allocs_on(node.id()).filter(is_shown).collect();
        allocs.sort_by_key(|alloc| Reverse(alloc.create_index));
        let pieces = Filterable::new(state, call.filter.as_ref()).details(&allocs, has_jobs)?;
        Ok(View::in_pieces(wire::node::index(state, node), pieces))
    })
    .await
}

async fn existing(call: &Call, id: &str) -> Result<NodeId> {
    find(&call.server.confirmed_state().await?, id).map(Node::id)
}

async fn change(call: Call, command: Command) -> Result {
    let index = call.server.submit(command).await?;
    Ok(call.reply(index, json!({"NodeModifyIndex": index, "EvalIDs": null, "EvalCreateIndex": 0, "Index": index})))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct DrainRequest {
    drain_spec: Option<DrainSpec>,
    mark_eligible: bool,
    meta: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct DrainSpec {
    /// Zero is none, and a negative one has passed.
    deadline: Span,
    ignore_system_jobs: bool,
}

pub async fn drain(call: Call, Path(id): Path<String>, body: Bytes) -> Result {
    let (request, node) = (decode::<DrainRequest>(&body)?, existing(&call, &id).await?);
    let Some(DrainSpec { deadline, ignore_system_jobs }) = request.drain_spec else {
        return change(call, Command::CancelDrain { node, mark_eligible: request.mark_eligible }).await;
    };
    let force_at = (deadline != Span::ZERO).then(|| pannier_host::wall_clock() + deadline.max(Span::secs(-1)));
    let drain = Drain { force_at, ignore_system_jobs, meta: request.meta.unwrap_or_default(), ..Drain::default() };
    change(call, Command::StartDrain { node, drain }).await
}

pub async fn eligibility(call: Call, Path(id): Path<String>, body: Bytes) -> Result {
    let eligible = match decode::<Value>(&body)?["Eligibility"].as_str() {
        Some("eligible") => true,
        Some("ineligible") => false,
        _ => return Err(Error::invalid("Eligibility must be \"eligible\" or \"ineligible\"")),
    };
    let node = existing(&call, &id).await?;
    change(call, Command::SetEligible { node, eligible }).await
}

pub async fn purge(call: Call, Path(id): Path<String>) -> Result {
    change(call, Command::PurgeNode(uuid("node", &id)?)).await
}

pub async fn fence(call: Call, Path(id): Path<String>) -> Result {
    let state = call.server.confirmed_state().await?;
    let node = find_even_purged(&state, &id)?;
    let loss = node.loss.ok_or_else(|| Refusal::NodeNotLost((&*node.facts).into()))?.index;
    change(call, Command::FenceNode { node: node.id(), loss, evidence: Evidence::Operator }).await
}
