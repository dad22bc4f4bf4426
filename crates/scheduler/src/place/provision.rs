//! Volumes that a job makes for itself. The node is chosen first, so that the disk is made where it can be used.

use pannier_model::{
    Ability, Claim, Customer, DiskId, Errand, ErrandId, JobVersion, NodeId, Properties, Unplaced, Volume, Work,
    lies_in, lies_in_any,
};
use pannier_state::State;

use super::Request;
use super::misfit::VolumeObjection;
use crate::draft::Draft;

pub(super) fn recipe(request: &Request, claim: &Claim) -> Option<Volume> {
    request.group.volumes.get(&claim.name)?.volume_for(&claim.volume.namespace, request.slot)
}

pub(super) fn unmade<'a>(state: &'a State, claims: &'a [Claim]) -> impl Iterator<Item = &'a Claim> {
    claims.iter().filter(|claim| state.volume(&claim.volume).is_none())
}

/// Why the volume cannot be made for now.
pub(super) fn hindrance(state: &State, volume: &Volume) -> Option<VolumeObjection> {
    let plugin = &volume.disk.plugin;
    if let Err(refusal) = state.check_creation(volume) {
        return Some(VolumeObjection::Refused(refusal.into()));
    }
    let is_served = plugin.is_replicated() || state.controllers_of(plugin).next().is_some();
    (!is_served).then(|| VolumeObjection::NoController(plugin.clone()))
}

/// Whether a volume that is not made yet would be reachable from this place.
pub(super) fn could_reach(draft: &Draft, request: &Request, claim: &Claim, place: &Properties) -> bool {
    match draft.creation_of(&claim.volume).map(|errand| &errand.work) {
        Some(Work::Create { volume, .. }) => lies_in_any(place, &volume.genesis.required_topologies),
        _ => recipe(request, claim).is_some_and(|volume| lies_in_any(place, &volume.genesis.required_topologies)),
    }
}

/// The nodes that the volumes were ordered for, and then those in the places that their `create` blocks prefer.
pub(super) fn preferred_nodes(draft: &Draft, request: &Request, claims: &[Claim]) -> Vec<NodeId> {
    let unmade = || unmade(draft.state, claims);
    let mut nodes: Vec<_> = unmade().filter_map(|it| Some(draft.creation_of(&it.volume)?.customer()?.node)).collect();
    for volume in unmade().filter_map(|claim| recipe(request, claim)) {
        for segments in &volume.genesis.preferred_topologies {
            let instances = draft.state.instances_of(&volume.disk.plugin);
            let there = instances.filter(|each| each.healthy_node().is_some_and(|it| lies_in(&it.topology, segments)));
            nodes.extend(there.map(|each| each.alloc.node));
        }
    }
    nodes
}

fn is_namesake(one: &DiskId, other: &DiskId) -> bool {
    one.plugin == other.plugin && one.external_id.to_lowercase() == other.external_id.to_lowercase()
}

/// Has each missing volume made within reach of the node, and returns what the allocation waits for.
pub(super) fn order(
    draft: &mut Draft,
    job: &JobVersion,
    request: &Request,
    claims: &[Claim],
    node: NodeId,
) -> Unplaced {
    let state = draft.state;
    let mut why = Unplaced::default();
    why.nodes_available.extend(state.node(node).map(|node| (node.facts.datacenter.clone(), 1)));
    for claim in unmade(state, claims) {
        let plugin = &claim.disk.plugin;
        if let Some(mut volume) = draft.creation_of(&claim.volume).is_none().then(|| recipe(request, claim)).flatten() {
            let has_topology = state.check_ability(plugin, Ability::Topology).is_ok();
            let place = state.node_plugin(plugin, node).map(|abilities| &abilities.topology);
            if let Some(place) = place.filter(|place| has_topology && !place.is_empty()) {
                // The other places stay, since a disk may be kept in several.
                let required = &mut volume.genesis.required_topologies;
                required.retain(|segments| !lies_in(place, segments));
                required.insert(0, place.clone());
                volume.genesis.preferred_topologies = vec![place.clone()];
            }
            // `job` may be an earlier version, whose slot is filled again during a deployment.
            let job_index = state.job(&job.spec.key()).map_or(job.index, |record| record.current.index);
            let customer = Customer { job: job.spec.key(), job_index, group: request.group.name.clone(), node };
            let errand = Errand::create(ErrandId::from_bits(draft.dice.id()), state.named(volume), Some(customer));
            // Of two volumes with one `name`, the second is refused once the first has been ordered.
            if !draft.plan.errands.iter().any(|other| is_namesake(&other.disk, &errand.disk)) {
                draft.plan.errands.push(errand);
            }
        }
        let errand = draft.creation_of(&claim.volume);
        let is_in_trouble = |errand: &&Errand| errand.refusal().is_some() || errand.failures() >= Errand::PATIENCE;
        let error = errand.filter(is_in_trouble).and_then(|errand| Some(errand.failure.as_ref()?.error.to_string()));
        draft.awaits_volumes |= error.is_none();
        let standing = error.map_or("is being created".into(), |error| format!("could not be created: {error}"));
        why.filtered.insert(format!("CSI volume {} {standing}", claim.volume.id), 0);
    }
    why
}
