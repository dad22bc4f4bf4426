//! Nodes. One that was purged is hidden, except from those who have to fence it.

use std::cmp::Reverse;

use axum::body::Bytes;
use axum::extract::Path;
use pannier_model::{Allocation, Drain, Evidence, Node, NodeId, Span};
use pannier_state::{Command, Concern, Refusal, State};
use pannier_wire as wire;
use pannier_wire::{DrainRequest, DrainSpec};
use serde_json::json;

use crate::alloc_lists::Filterable;
use crate::body::decode;
use crate::call::{Call, View};
use crate::error::{Error, Result};
use crate::paging::Position;
use crate::params::uuid;
use crate::render;
use crate::reply::Answer;
use crate::rules::READ_JOB;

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

pub async fn list(call: Call) -> Answer<Vec<wire::NodeEntry>> {
    let purged_too = call.params.flag("purged")?;
    let call = call.about(Concern::Nodes);
    call.read(|state| page(&call, state, matching(state, call.prefix(), purged_too))).await
}

pub fn page<'a>(
    call: &Call,
    state: &State,
    nodes: impl Iterator<Item = &'a Node>,
) -> Result<View<Vec<wire::NodeEntry>>> {
    let position = |node: &&Node| Position::of(node.id());
    call.page_of_entries(
        nodes,
        position,
        |node| render::node::entry(state, node),
        |node| json!(render::node::detail(state, node)),
    )
}

pub async fn detail(call: Call, Path(id): Path<String>) -> Answer<wire::Node> {
    let call = call.about(Concern::Node(uuid("node", &id)?));
    call.read(|state| {
        find(state, &id).map(|node| View::at(render::node::index(state, node), render::node::detail(state, node)))
    })
    .await
}

pub async fn allocations(call: Call, Path(id): Path<String>) -> Answer<Vec<wire::Allocation>> {
    let has_jobs = call.params.text("jobs").is_none() || call.params.flag("jobs")?;
    let call = call.about(Concern::Node(uuid("node", &id)?));
    call.read(|state| {
        let node = find(state, &id)?;
        let is_shown = |alloc: &&Allocation| call.may(READ_JOB, &alloc.job.spec.namespace);
        let mut allocs: Vec<_> = state.allocs_on(node.id()).filter(is_shown).collect();
        allocs.sort_by_key(|alloc| Reverse(alloc.create_index));
        let pieces = Filterable::new(state, call.filter.as_ref()).details(&allocs, has_jobs)?;
        Ok(View::in_pieces(render::node::index(state, node), pieces))
    })
    .await
}

async fn existing(call: &Call, id: &str) -> Result<NodeId> {
    find(&call.server.confirmed_state().await?, id).map(Node::id)
}

async fn change(call: Call, command: Command) -> Answer<wire::NodeChanged> {
    changed_at(&call, call.server.submit(command).await?)
}

fn changed_at(call: &Call, index: pannier_model::Index) -> Answer<wire::NodeChanged> {
    Ok(call.reply(index, wire::NodeChanged { node_modify_index: index, evals: None, eval_create_index: 0, index }))
}

pub async fn drain(call: Call, Path(id): Path<String>, body: Bytes) -> Answer<wire::NodeChanged> {
    let request = decode::<DrainRequest>(&body)?;
    let node = existing(&call, &id).await?;
    let Some(DrainSpec { deadline, ignore_system_jobs }) = request.drain_spec else {
        return change(call, Command::CancelDrain { node, mark_eligible: request.mark_eligible }).await;
    };
    let force_at = (deadline != Span::ZERO).then(|| pannier_host::wall_clock() + deadline.max(Span::secs(-1)));
    let drain = Drain { force_at, ignore_system_jobs, meta: request.meta, ..Drain::default() };
    change(call, Command::StartDrain { node, drain }).await
}

pub async fn eligibility(call: Call, Path(id): Path<String>, body: Bytes) -> Answer<wire::NodeChanged> {
    let eligible = match decode::<wire::EligibilityRequest>(&body)?.eligibility.as_str() {
        "eligible" => true,
        "ineligible" => false,
        _ => return Err(Error::invalid("Eligibility must be \"eligible\" or \"ineligible\"")),
    };
    let node = existing(&call, &id).await?;
    change(call, Command::SetEligible { node, eligible }).await
}

pub async fn purge(call: Call, Path(id): Path<String>) -> Answer<wire::NodeChanged> {
    changed_at(&call, call.server.purge_node(uuid("node", &id)?).await?)
}

pub async fn fence(call: Call, Path(id): Path<String>) -> Answer<wire::NodeChanged> {
    let state = call.server.confirmed_state().await?;
    let node = find_even_purged(&state, &id)?;
    let loss = node.loss.ok_or_else(|| Refusal::NodeNotLost((&*node.facts).into()))?.index;
    change(call, Command::FenceNode { node: node.id(), loss, evidence: Evidence::Operator }).await
}
