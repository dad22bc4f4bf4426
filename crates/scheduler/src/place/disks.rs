//! Whether an allocation could have its volumes on a node. Whether it may have them yet is the grant's business.

use std::collections::BTreeSet;

use pannier_model::{
    Allocation, Claim, ClaimState, DiskId, Job, NodeId, PluginId, TaskGroup, Usage, VolumeKey, VolumeType,
};
use pannier_state::State;

use super::misfit::{Misfit, Objection, Shortage, VolumeObjection};
use super::{Request, copies, provision};
use crate::draft::Draft;

/// The claims that the allocation would make, or why it cannot on any node.
pub(super) fn claims(state: &State, job: &Job, request: &Request) -> Result<Vec<Claim>, Objection> {
    let mut claims: Vec<Claim> = Vec::new();
    for asked in request.group.volumes.values().filter(|asked| asked.volume_type == VolumeType::Csi) {
        let key = VolumeKey::new(job.namespace.clone(), asked.source_for(request.slot));
        let unmade = state.volume(&key).is_none().then(|| asked.volume_for(&job.namespace, request.slot)).flatten();
        let unmade = unmade.map(|volume| state.named(volume));
        if let Some(why) = unmade.as_ref().and_then(|volume| provision::hindrance(state, volume)) {
            return Err(Objection::Volume(key.id, why));
        }
        let Some(volume) = state.volume(&key).or(unmade.as_ref()) else {
            return Err(Objection::MissingVolume(key.id));
        };
        let usage = Usage::of(asked, volume);
        if volume.deleting {
            return Err(Objection::Volume(key.id, VolumeObjection::Deleting));
        }
        if let Some(transfer) = state.transfer_reserving(&key).filter(|it| it.helper != Some(job.key())) {
            let why = VolumeObjection::InTransfer { noun: transfer.goal.noun(), transfer: transfer.id };
            return Err(Objection::Volume(key.id, why));
        }
        let clashes = |other: &Usage| other.excludes(&usage, true) || other.capability != usage.capability;
        if let Some(twin) = claims.iter().find(|each| each.disk == volume.disk && clashes(&each.usage)) {
            return Err(Objection::SameDisk(twin.name.clone(), asked.name.clone()));
        }
        let name = asked.name.clone();
        let disk = volume.disk.clone();
        let claim = Claim { name, volume: key, disk, usage, state: ClaimState::Waiting };
        if let Some(why) = copies::objection(state, volume, &claim) {
            return Err(Objection::Volume(claim.volume.id, why));
        }
        claims.push(claim);
    }
    Ok(claims)
}

pub(super) fn check(draft: &Draft, request: &Request, claims: &[Claim], node: NodeId) -> Result<(), Misfit> {
    for claim in claims {
        let volume = &claim.volume.id;
        let plugin = &claim.disk.plugin;
        if plugin.is_replicated() {
            copies::check(draft.state, request, claim, node)?;
        }
        let unhealthy = || Objection::MissingPlugin(plugin.clone());
        let abilities = draft.state.node_plugin(plugin, node).ok_or_else(unhealthy)?;
        let is_reachable = match draft.state.volume(&claim.volume) {
            Some(volume) => volume.is_reachable_from(&abilities.topology),
            None => provision::could_reach(draft, request, claim, &abilities.topology),
        };
        if !is_reachable {
            return Err(Objection::Volume(volume.clone(), VolumeObjection::Unreachable).into());
        }
        if draft.state.is_fenced_off(node, plugin) {
            return Err(Objection::FencedOff(plugin.clone()).into());
        }
        if let Some(rival) = rival(draft, request, claim, node) {
            return Err(Objection::Volume(volume.clone(), rival).into());
        }
        if abilities.max_volumes > 0 && disks_with(draft, request, claims, plugin, node) > abilities.max_volumes {
            return Err(Shortage::Attachments(plugin.clone()).into());
        }
    }
    Ok(())
}

/// Whether the old allocation's use of a disk rules out the group's new one on every node. Then no allocation of the
/// new version can start before all of the old have stopped.
pub(crate) fn must_all_stop(state: &State, old: &Allocation, group: &TaskGroup) -> bool {
    let mut shared = group.volumes.values().filter(|asked| asked.volume_type == VolumeType::Csi && !asked.per_alloc);
    shared.any(|asked| {
        let key = VolumeKey::new(old.job.spec.namespace.clone(), asked.source.clone());
        let Some(volume) = state.volume(&key) else { return false };
        let new = Usage::of(asked, volume);
        let mut held = old.claims.iter().filter(|claim| claim.disk == volume.disk);
        held.any(|claim| claim.usage.excludes(&new, true) && claim.usage.excludes(&new, false))
    })
}

/// Who means to keep the disk. One that is stopping or cut off is no rival: the grant waits for it.
fn rival(draft: &Draft, request: &Request, claim: &Claim, node: NodeId) -> Option<VolumeObjection> {
    let state = draft.state;
    let goes = |alloc: &Allocation| {
        request.replaced().is_some_and(|old| {
            let is_sibling = old.group == alloc.group && old.job_key() == alloc.job_key() && !alloc.is_canary;
            old.id == alloc.id || (is_sibling && must_all_stop(state, alloc, request.group))
        })
    };
    // A backup gives way to whoever waits.
    let yields = |alloc: &Allocation| state.transfer_helped_by(&alloc.job_key()).is_some_and(|it| it.goal.is_backup());
    let keeps =
        |alloc: &Allocation| draft.stays(alloc) && state.is_node_ready(alloc.node) && !goes(alloc) && !yields(alloc);
    // A reader may have come to a writer's stage, which then serves more than that reader's own would.
    let stage = state.disk(&claim.disk).and_then(|disk| disk.attachment_on(node)).filter(|it| it.is_on_node());
    let shuts_out = |on: NodeId, other: &Usage| {
        let is_served = other.can_serve(&claim.usage) || stage.is_some_and(|it| it.usage.can_serve(&claim.usage));
        other.excludes(&claim.usage, on == node) || (on == node && !is_served)
    };
    let mut users = state.claims_on(&claim.disk);
    if let Some((alloc, _)) = users.find(|(alloc, other)| shuts_out(alloc.node, &other.usage) && keeps(alloc)) {
        return Some(VolumeObjection::InUse { alloc: alloc.id, name: alloc.name() });
    }
    let mut planned = draft.planned_claims(&claim.disk).iter();
    planned.any(|(on, usage)| shuts_out(*on, usage)).then_some(VolumeObjection::InUseByPlan)
}

/// How many of the plugin's disks the node would have, counting those that are still on their way out or in. Those
/// that only the replaced allocation has do not count, since nothing else would free them: the grant waits for them.
fn disks_with(draft: &Draft, request: &Request, claims: &[Claim], plugin: &PluginId, node: NodeId) -> u64 {
    let replaced = request.replaced().filter(|old| old.node == node);
    let is_freed = |disk: &DiskId| replaced.is_some_and(|old| old.claims.iter().any(|claim| claim.disk == *disk));
    let attached = draft.state.attachments_on(node).filter(|(disk, each)| each.blocks() && !is_freed(disk));
    let stays = |alloc: &Allocation| draft.stays(alloc) && replaced.is_none_or(|old| old.id != alloc.id);
    let awaited = draft.state.claimants_on(node).filter(|alloc| stays(alloc)).flat_map(|alloc| &alloc.claims);
    let wanted = awaited.chain(claims).map(|claim| &claim.disk);
    let disks = attached.map(|(disk, _)| disk).chain(wanted).chain(draft.planned_disks_on(node));
    disks.filter(|disk| disk.plugin == *plugin).collect::<BTreeSet<_>>().len() as u64
}
