//! Whether an allocation could have its volumes on a node. Whether it may have them yet is the grant's business.

use std::collections::BTreeSet;

use pannier_model::*;
use pannier_state::State;

use super::{Misfit, Request, provision};
use crate::draft::Draft;

/// The claims that the allocation would make, or why it cannot on any node.
pub(super) fn claims(state: &State, job: &Job, request: &Request) -> Result<Vec<Claim>, String> {
    let mut claims: Vec<Claim> = Vec::new();
    for asked in request.group.volumes.values().filter(|asked| asked.volume_type == VolumeType::Csi) {
        let key = VolumeKey::new(job.namespace.clone(), asked.source_for(request.slot));
        let unmade = state.volume(&key).is_none().then(|| asked.volume_for(&job.namespace, request.slot)).flatten();
        let unmade = unmade.map(|volume| state.named(volume));
        if let Some(why) = unmade.as_ref().and_then(|volume| provision::hindrance(state, volume)) {
            return Err(format!("CSI volume {} cannot be created: {why}", key.id));
        }
        let volume = state.volume(&key).or(unmade.as_ref()).ok_or_else(|| format!("missing CSI Volume {}", key.id))?;
        let usage = Usage::of(asked, volume);
        if volume.deleting {
            return Err(format!("CSI volume {} is being deleted", key.id));
        }
        if let Some(twin) = claims.iter().find(|each| each.disk == volume.disk && each.usage.excludes(&usage, true)) {
            return Err(format!("volumes {:?} and {:?} are one disk, which allows one user", twin.name, asked.name));
        }
        let (name, disk) = (asked.name.clone(), volume.disk.clone());
        claims.push(Claim { name, volume: key, disk, usage, state: ClaimState::Waiting });
    }
    Ok(claims)
}

pub(super) fn check(draft: &Draft, request: &Request, claims: &[Claim], node: NodeId) -> Result<(), Misfit> {
    check_host_volumes(draft.state, request, node).map_err(Misfit::Filtered)?;
    for claim in claims {
        let (volume, plugin) = (&claim.volume.id, &claim.disk.plugin);
        let unhealthy = || Misfit::Filtered(format!("CSI plugin {plugin} is missing or unhealthy on the node"));
        let abilities = draft.state.node_plugin(plugin, node).ok_or_else(unhealthy)?;
        let is_reachable = match draft.state.volume(&claim.volume) {
            Some(volume) => volume.is_reachable_from(&abilities.topology),
            None => provision::could_reach(draft, request, claim, &abilities.topology),
        };
        if !is_reachable {
            return Err(Misfit::Filtered(format!("CSI volume {volume} is not reachable from the node's topology")));
        }
        if draft.state.is_fenced_off(node, plugin) {
            return Err(Misfit::Filtered(format!("a network fence keeps the node from CSI plugin {plugin}")));
        }
        if let Some(rival) = rival(draft, request, claim, node) {
            return Err(Misfit::Filtered(format!("CSI volume {volume} is in use by {rival}")));
        }
        if abilities.max_volumes > 0 && disks_with(draft, claims, plugin, node) > abilities.max_volumes {
            return Err(Misfit::Exhausted(format!("attachments of CSI plugin {plugin}")));
        }
    }
    Ok(())
}

fn check_host_volumes(state: &State, request: &Request, node: NodeId) -> Result<(), String> {
    for asked in request.group.volumes.values().filter(|asked| asked.volume_type == VolumeType::Host) {
        let source = asked.source_for(request.slot);
        match state.node(node).and_then(|node| node.facts.host_volumes.get(source.as_str())) {
            None => return Err(format!("missing host volume {source}")),
            Some(volume) if volume.read_only && !asked.read_only => {
                return Err(format!("host volume {source} is read-only"));
            }
            Some(_) => {}
        }
    }
    Ok(())
}

/// Who means to keep the disk. One that is stopping or cut off is no rival: the grant waits for it.
fn rival(draft: &Draft, request: &Request, claim: &Claim, node: NodeId) -> Option<String> {
    let replaced = request.replaced().map(|old| old.id);
    let keeps =
        |alloc: &Allocation| draft.stays(alloc) && draft.state.is_node_ready(alloc.node) && Some(alloc.id) != replaced;
    let mut users = draft.state.claims_on(&claim.disk).filter(|(alloc, _)| keeps(alloc));
    if let Some((alloc, _)) = users.find(|(alloc, other)| other.usage.excludes(&claim.usage, alloc.node == node)) {
        return Some(format!("allocation {} ({})", alloc.id.short(), alloc.name()));
    }
    let mut planned = draft.planned_claims(&claim.disk).iter();
    planned
        .any(|(on, usage)| usage.excludes(&claim.usage, *on == node))
        .then(|| "another allocation of this job".into())
}

/// How many of the plugin's disks the node would have, counting those that are still on their way out or in.
fn disks_with(draft: &Draft, claims: &[Claim], plugin: &PluginId, node: NodeId) -> u64 {
    let attached = draft.state.attachments_on(node).filter(|(_, each)| each.blocks()).map(|(disk, _)| disk);
    let awaited = draft.state.claimants_on(node).filter(|alloc| draft.stays(alloc)).flat_map(|alloc| &alloc.claims);
    let disks = attached.chain(awaited.chain(claims).map(|claim| &claim.disk)).chain(draft.planned_disks_on(node));
    disks.filter(|disk| disk.plugin == *plugin).collect::<BTreeSet<_>>().len() as u64
}
