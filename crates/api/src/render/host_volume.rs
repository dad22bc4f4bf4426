//! Dynamic host volumes, and the claims on them.

use pannier_model::{Capability, DynamicVolume, StickyClaim};
use pannier_state::State;
use pannier_wire as wire;

pub fn entry(state: &State, volume: &DynamicVolume) -> wire::HostVolumeEntry {
    let spec = &volume.spec;
    wire::HostVolumeEntry {
        indexes: volume.stamp.into(),
        id: spec.id,
        name: spec.name.clone(),
        namespace: spec.namespace.clone(),
        plugin: spec.plugin().unwrap_or_default().into(),
        node: spec.node,
        node_name: state.node(spec.node).map(|node| node.facts.name.clone()).unwrap_or_default(),
        node_pool: state.node(spec.node).map(|node| node.facts.pool.clone()).unwrap_or_default(),
        capacity_bytes: volume.made.as_ref().map_or(0, |made| made.bytes),
        state: state.host_volume_state(volume),
        create_time: volume.created_at,
        modify_time: volume.modified_at,
    }
}

pub fn path(volume: &DynamicVolume) -> String {
    volume.made.as_ref().map(|made| made.path.clone()).unwrap_or_default()
}

pub fn detail(state: &State, volume: &DynamicVolume) -> wire::DynamicHostVolume {
    let spec = &volume.spec;
    let modes = |each: &Capability| wire::Capability {
        access_mode: each.access.to_string(),
        attachment_mode: each.attachment.to_string(),
    };
    wire::DynamicHostVolume {
        entry: entry(state, volume),
        wishes: wire::HostVolumeWishes {
            constraints: spec.constraints.clone().into(),
            capacity_min: spec.capacity_min,
            capacity_max: spec.capacity_max,
            capabilities: spec.capabilities.iter().map(modes).collect(),
            parameters: spec.parameters.clone().into(),
            host_path: path(volume),
        },
        allocations: state
            .host_volume_users(volume)
            .map(|user| super::alloc::entry_without_tasks(state, user))
            .collect(),
    }
}

pub fn claim(claim: &StickyClaim) -> wire::VolumeClaim {
    let key = &claim.key;
    wire::VolumeClaim {
        indexes: claim.stamp.into(),
        id: claim.id,
        namespace: key.job.namespace.clone(),
        job: key.job.id.clone(),
        group: key.group.clone(),
        alloc_index: key.slot,
        alloc: claim.alloc,
        volume: claim.volume,
        volume_name: key.source.clone(),
    }
}
