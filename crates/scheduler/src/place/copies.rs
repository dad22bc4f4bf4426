//! A job with a replicated volume runs where an up-to-date copy is, or else where one can be made.

use pannier_model::{AttachmentMode, Claim, NodeId, Replica, ReplicaSet, ReplicaSettings, Volume};
use pannier_state::{NoRoomForCopy, State};

use super::misfit::{Misfit, Objection, Shortage, VolumeObjection};
use super::{Request, provision};

/// What keeps the claim from being met on any node.
pub(super) fn objection(state: &State, volume: &Volume, claim: &Claim) -> Option<VolumeObjection> {
    let capability = claim.usage.capability;
    let is_raw = state.replicas(&volume.disk).is_some_and(|set| set.layout.fs_type.is_empty());
    match capability.attachment {
        _ if !volume.disk.plugin.is_replicated() => None,
        _ if !capability.access.is_single_node() => Some(VolumeObjection::ReplicatedForOneNode),
        AttachmentMode::FileSystem if is_raw => Some(VolumeObjection::ReplicatedWithoutFileSystem),
        AttachmentMode::BlockDevice if claim.usage.read_only => Some(VolumeObjection::ReplicatedReadOnlyDevice),
        _ => None,
    }
}

/// The nodes that have copies of the claims' disks: up-to-date ones first, and of those the primary.
pub(super) fn nodes(state: &State, claims: &[Claim]) -> Vec<NodeId> {
    let sets = claims.iter().filter_map(|claim| state.replicas(&claim.disk));
    let rank =
        |set: &ReplicaSet, copy: &Replica| (!copy.is_current(), copy.node.id != set.layout.primary, copy.node.id);
    let mut ranked: Vec<_> = sets.flat_map(|set| set.layout.copies.iter().map(move |copy| rank(set, copy))).collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., node)| node).collect()
}

/// Whether the node has a copy that lacks writes, as that of a primary does whose disk has failed.
pub(super) fn is_behind(state: &State, claims: &[Claim], node: NodeId) -> bool {
    let mut copies = claims.iter().filter_map(|claim| state.replicas(&claim.disk)?.layout.copy_on(node));
    copies.any(|copy| !copy.is_current())
}

pub(super) fn check(state: &State, request: &Request, claim: &Claim, node: NodeId) -> Result<(), Misfit> {
    let volume = &claim.volume.id;
    let set = state.replicas(&claim.disk);
    if set.is_some_and(|set| set.layout.copy_on(node).is_some()) && state.is_heard(node) {
        return Ok(());
    }
    if let Some(newest) = set.and_then(|set| state.missed_copy(set)) {
        return Err(Objection::Volume(volume.clone(), VolumeObjection::NewestCopyDown(newest.node.clone())).into());
    }
    let size_to_be = || Some(ReplicaSettings::of(&provision::recipe(request, claim)?).ok()?.size);
    let size = set.map(|set| set.layout.size).or_else(size_to_be).unwrap_or_default();
    match state.node(node).map(|node| state.check_room_for_copy(node, size, set)) {
        None | Some(Ok(())) => Ok(()),
        Some(Err(NoRoomForCopy::Full(_) | NoRoomForCopy::NoSlot)) => Err(Shortage::RoomForCopy(volume.clone()).into()),
        Some(Err(why)) => Err(Objection::NoCopy(volume.clone(), why).into()),
    }
}
