//! Whether an allocation could have its host volumes on a node.

use std::collections::BTreeMap;

use pannier_model::{
    AllocId, Allocation, AttachmentMode, DynamicVolume, HostVolumeId, Job, NodeId, NodeLabel, StickyClaim, StickyKey,
    TaskGroup, VolumeId, VolumeRequest, VolumeType,
};
use pannier_state::State;

use super::Request;
use super::misfit::{HostVolumeObjection, Objection};
use crate::draft::Draft;

/// Each with the name that it has on the node.
fn requests(group: &TaskGroup, slot: u32) -> impl Iterator<Item = (&VolumeRequest, VolumeId)> {
    let asked = group.volumes.values().filter(|asked| asked.volume_type == VolumeType::Host);
    asked.map(move |asked| (asked, asked.source_for(slot)))
}

/// A job sees only those of its own namespace.
fn dynamic<'a>(state: &'a State, job: &Job, node: NodeId, source: &VolumeId) -> Option<&'a DynamicVolume> {
    state.host_volume_named(node, source).filter(|volume| volume.spec.namespace == job.namespace)
}

/// The claims that tie the allocation's index to a volume.
fn ties<'a>(
    state: &'a State,
    job: &Job,
    request: &Request,
) -> impl Iterator<Item = (&'a StickyClaim, &'a DynamicVolume)> {
    requests(request.group, request.slot).filter(|(asked, _)| asked.sticky).filter_map(move |(_, source)| {
        let key = StickyKey { job: job.key(), group: request.group.name.clone(), slot: request.slot, source };
        let claim = state.sticky_claim(&key)?;
        Some((claim, state.host_volume(claim.volume)?))
    })
}

/// Where the data of its sticky volumes is. One that turns sticky has no claim yet, but has its data all the same.
pub(super) fn home(state: &State, job: &Job, request: &Request) -> Option<NodeId> {
    let claimed = ties(state, job, request).next().map(|(_, volume)| volume.spec.node);
    let is_sticky = requests(request.group, request.slot).any(|(asked, _)| asked.sticky);
    let running = request.replaced().filter(|old| is_sticky && !old.host_volumes.is_empty());
    claimed.or(running.map(|old| old.node))
}

fn tied_to(state: &State, claim: &StickyClaim, node: NodeId, standing: &'static str) -> Objection {
    let node = state.node(node).map_or(node.short(), |node| NodeLabel::from(&*node.facts).to_string());
    Objection::Sticky { volume: claim.key.source.clone(), node, standing, claim: claim.id }
}

/// Why it can run nowhere, if it is tied to a node that takes no work.
pub(super) fn check_home(state: &State, job: &Job, request: &Request) -> Result<(), Objection> {
    for (claim, volume) in ties(state, job, request) {
        let standing = match state.node(volume.spec.node) {
            Some(node) if node.takes_work() => continue,
            Some(node) if node.is_ready() => ", which is not eligible",
            _ => ", which is down",
        };
        return Err(tied_to(state, claim, volume.spec.node, standing));
    }
    Ok(())
}

pub(super) fn check(draft: &Draft, job: &Job, request: &Request, node: NodeId) -> Result<(), Objection> {
    let state = draft.state;
    if let Some((claim, volume)) = ties(state, job, request).find(|(_, volume)| volume.spec.node != node) {
        return Err(tied_to(state, claim, volume.spec.node, ""));
    }
    for (asked, source) in requests(request.group, request.slot) {
        match dynamic(state, job, node, &source) {
            Some(volume) => check_dynamic(state, job, request, asked, volume)?,
            None => check_static(state, asked, &source, node)?,
        }
        let is_replaced = |other: &Allocation| request.replaced().is_some_and(|old| old.id == other.id);
        let mut rivals = rivals(state, asked, &source, node);
        if rivals.any(|other| draft.stays(other) && !is_replaced(other))
            || is_planned_for(draft, job, asked, &source, node)
        {
            return Err(Objection::HostVolume(source.clone(), HostVolumeObjection::HasWriter));
        }
    }
    Ok(())
}

fn check_static(state: &State, asked: &VolumeRequest, source: &VolumeId, node: NodeId) -> Result<(), Objection> {
    let object = |why| Err(Objection::HostVolume(source.clone(), why));
    match state.node(node).and_then(|node| node.facts.host_volumes.get(source.as_str())) {
        None => Err(Objection::MissingHostVolume(source.clone())),
        Some(volume) if volume.read_only && !asked.read_only => object(HostVolumeObjection::ReadOnly),
        // The node's file has offered a mount, and not the right to open a device.
        Some(_) if asked.attachment_mode == Some(AttachmentMode::BlockDevice) => {
            object(HostVolumeObjection::NoBlockDevice)
        }
        Some(_) => Ok(()),
    }
}

fn check_dynamic(
    state: &State,
    job: &Job,
    request: &Request,
    asked: &VolumeRequest,
    volume: &DynamicVolume,
) -> Result<(), Objection> {
    let object = |why| Err(Objection::HostVolume(volume.spec.name.clone(), why));
    if state.host_volume_hold(volume).is_some() {
        return object(HostVolumeObjection::NotReady(state.host_volume_state(volume)));
    }
    let wanted = asked.host_capability();
    if !volume.spec.allows(wanted) {
        return object(HostVolumeObjection::NoCapability(wanted));
    }
    // The index that has its data there could not come back.
    let is_of_a_sibling = |claim: &StickyClaim| {
        let is_sibling = claim.key.group == request.group.name && claim.key.slot != request.slot;
        claim.volume == volume.spec.id && is_sibling && claim.key.slot < request.group.count
    };
    let is_tied = ties(state, job, request).any(|(claim, _)| claim.volume == volume.spec.id);
    if asked.sticky
        && asked.writes_to_host_alone()
        && !is_tied
        && state.sticky_claims_of(&job.key()).any(is_of_a_sibling)
    {
        return object(HostVolumeObjection::StuckToSibling);
    }
    Ok(())
}

/// Of two writers' modes the stricter applies.
fn excludes(asked: &VolumeRequest, source: &VolumeId, other: &TaskGroup, slot: u32) -> bool {
    requests(other, slot).any(|(theirs, their_source)| {
        let are_writers = asked.writes_to_host() && theirs.writes_to_host();
        are_writers && their_source == *source && (asked.writes_to_host_alone() || theirs.writes_to_host_alone())
    })
}

/// Those that must not run beside it, also if they are only stopping.
fn rivals<'a>(
    state: &'a State,
    asked: &VolumeRequest,
    source: &VolumeId,
    node: NodeId,
) -> impl Iterator<Item = &'a Allocation> {
    state.unfinished_on(node).filter(move |other| excludes(asked, source, other.task_group(), other.slot))
}

/// Whether this plan already puts such a rival there.
fn is_planned_for(draft: &Draft, job: &Job, asked: &VolumeRequest, source: &VolumeId, node: NodeId) -> bool {
    let mut all = job.task_groups.iter().flat_map(|group| group.volumes.values());
    if !all.any(VolumeRequest::writes_to_host_alone) {
        return false;
    }
    let mut planned = draft.plan.place.iter().filter(|other| other.node == node);
    planned.any(|other| job.group(&other.group).is_some_and(|group| excludes(asked, source, group, other.slot)))
}

/// The dynamic volumes that it gets there, by their names in the group.
pub(super) fn bound(state: &State, job: &Job, request: &Request, node: NodeId) -> BTreeMap<String, HostVolumeId> {
    let found =
        |(asked, source): (&VolumeRequest, _)| Some((asked.name.clone(), dynamic(state, job, node, &source)?.spec.id));
    requests(request.group, request.slot).filter_map(found).collect()
}

/// The writers that have to have stopped before it starts there.
pub(super) fn forerunners(state: &State, request: &Request, node: NodeId) -> Vec<AllocId> {
    let mut found = Vec::new();
    for (asked, source) in requests(request.group, request.slot) {
        found.extend(rivals(state, asked, &source, node).map(|other| other.id));
    }
    found
}
