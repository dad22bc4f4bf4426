//! Volumes and plugins. Secrets and mount flags never leave through here.

use std::collections::{BTreeMap, BTreeSet};

use pannier_explain::{Explainer, Fleet, copies_of, proof_of, stage_of};
use pannier_host::wall_clock;
use pannier_model::{
    AllocId, Attachment, Capability, DiskSnapshot, ListedDisk, Measurement, MountOptions, Namespace, Node,
    NodeAbilities, Plugin, PluginId, Properties, Span, Volume, size_text,
};
use pannier_state::{PluginInstance, State};
use pannier_wire::{self as wire, Indexes, REDACTED};
use serde_json::Value;

use super::alloc;
use super::job::redacted;
use crate::json::or_empty;

fn plugin_health(state: &State, id: &PluginId) -> wire::PluginHealth {
    let plugin = state.plugin(id);
    let counts = state.plugin_counts(id);
    wire::PluginHealth {
        provider: or_empty(plugin.map(|plugin| &plugin.provider)),
        controller_required: plugin.is_some_and(Plugin::attaches) || state.expects_controller(id),
        controllers_healthy: counts.controllers_healthy,
        controllers_expected: counts.controllers_expected,
        nodes_healthy: counts.nodes_healthy,
        nodes_expected: counts.nodes_expected,
    }
}

fn topologies(all: &[Properties]) -> impl Iterator<Item = wire::Topology> {
    all.iter().map(|segments| wire::Topology { segments: segments.clone() })
}

fn users(state: &State, volume: &Volume, read_only: bool) -> BTreeSet<AllocId> {
    state.users_of(volume).filter(|(_, claim)| claim.usage.read_only == read_only).map(|(alloc, _)| alloc.id).collect()
}

/// What a plugin's volumes have in common. It takes a look at each node that runs the plugin.
pub struct PluginSummary {
    health: wire::PluginHealth,
    fleet: Fleet,
}

impl PluginSummary {
    pub fn of(state: &State, id: &PluginId) -> Self {
        Self { health: plugin_health(state, id), fleet: Fleet::of(state, id) }
    }
}

pub fn volume_entry(state: &State, volume: &Volume, plugin: &PluginSummary) -> wire::VolumeEntry {
    let health = plugin.health.clone();
    let failover = plugin.fleet.failover(state, volume);
    let used_as = state.users_of(volume).next().map(|(_, claim)| claim.usage.capability);
    let has_controller = !health.controller_required || health.controllers_healthy > 0;
    wire::VolumeEntry {
        id: volume.key.id.clone(),
        namespace: volume.key.namespace.clone(),
        name: volume.name.clone(),
        external_id: volume.disk.external_id.clone(),
        plugin: volume.disk.plugin.clone(),
        topologies: topologies(volume.topologies()).map(Some).collect(),
        access_mode: used_as.map(|capability| capability.access).into(),
        attachment_mode: used_as.map(|capability| capability.attachment).into(),
        current_readers: users(state, volume, true).len(),
        current_writers: users(state, volume, false).len(),
        schedulable: health.nodes_healthy > 0 && has_controller && !volume.deleting,
        resource_exhausted: wire::Time(None),
        fencing: volume.fencing.into(),
        effective_fencing: failover.proof,
        failover,
        health,
        indexes: Indexes::new(volume.create_index, volume.modify_index),
        ..wire::VolumeEntry::default()
    }
}

/// With what only a reader of the volume may see.
pub fn readers_entry(state: &State, volume: &Volume, plugin: &PluginSummary) -> wire::VolumeEntry {
    wire::VolumeEntry {
        capacity: volume.capacity(),
        attachments: state.attachments_of(&volume.disk).iter().map(|each| attachment(state, volume, each)).collect(),
        ..volume_entry(state, volume, plugin)
    }
}

fn attachment(state: &State, volume: &Volume, attachment: &Attachment) -> wire::Attachment {
    let holders = state.holders_of(&volume.disk).filter(|(holder, _)| holder.node == attachment.node.id);
    wire::Attachment {
        node: attachment.node.id,
        node_name: attachment.node.name.clone(),
        external_node: attachment.external_node.clone(),
        state: stage_of(attachment).into(),
        since: attachment.phase_since.into(),
        fencing: proof_of(state, attachment),
        holders: holders.map(|(holder, _)| wire::Holder { id: holder.id, name: holder.name() }).collect(),
    }
}

pub fn volume_detail(state: &State, volume: &Volume) -> wire::Volume {
    let ids = |read_only| users(state, volume, read_only).into_iter().map(|id| (id, Value::Null)).collect();
    let capability = |each: &Capability| wire::Capability {
        access_mode: each.access.to_string(),
        attachment_mode: each.attachment.to_string(),
    };
    let MountOptions { fs_type, mount_flags } = redacted(&volume.mount_options);
    let kept = volume.scheduled_snapshots.kept.iter();
    wire::Volume {
        entry: readers_entry(state, volume, &PluginSummary::of(state, &volume.disk.plugin)),
        provider_version: or_empty(state.plugin(&volume.disk.plugin).map(|plugin| &plugin.version)),
        mount_options: (volume.mount_options != MountOptions::default())
            .then_some(wire::Mount { fs_type, mount_flags }),
        secrets: volume.secrets.given.keys().map(|key| (key.clone(), REDACTED.into())).collect(),
        parameters: volume.parameters.clone(),
        context: volume.full_context(),
        requested_capacity_min: volume.capacity_min,
        requested_capacity_max: volume.capacity_max,
        requested_capabilities: volume.capabilities.iter().map(capability).collect(),
        release_after_frozen: volume.release_after_frozen,
        requested_topologies: wire::Topologies {
            required: topologies(&volume.genesis.required_topologies).collect(),
            preferred: topologies(&volume.genesis.preferred_topologies).collect(),
        },
        snapshot: or_empty(volume.genesis.snapshot.as_ref()),
        clone: or_empty(volume.genesis.clone.as_ref()),
        secrets_variable: or_empty(volume.secrets.variable.as_ref().map(|variable| &variable.path)),
        uid: volume.ownership.uid,
        gid: volume.ownership.gid,
        mode: volume.ownership.mode,
        snapshot_schedule: volume.snapshot_schedule.clone(),
        scheduled_snapshots: kept.map(|each| snapshot(&volume.disk.plugin, Some(volume), each)).collect(),
        read_allocs: ids(true),
        write_allocs: ids(false),
        allocations: alloc::entries(state, state.users_of(volume).map(|(alloc, _)| alloc)),
        backup: volume.backup.as_deref().cloned(),
        backups: Explainer::new(state, wall_clock()).backup_standing(volume.backup.as_deref(), &volume.backups),
        copies: copies_of(state, &volume.disk),
    }
}

pub fn snapshot(plugin: &PluginId, source: Option<&Volume>, snapshot: &DiskSnapshot) -> wire::Snapshot {
    wire::Snapshot {
        id: snapshot.id.clone(),
        plugin: plugin.clone(),
        external_source: snapshot.source.clone(),
        source: or_empty(source.map(|volume| &volume.key.id)),
        size_bytes: snapshot.size,
        create_time: snapshot.taken_at.0 / Span::secs(1).0,
        is_ready: snapshot.is_ready,
        name: None,
    }
}

pub fn listed_disk(disk: &ListedDisk) -> wire::ExternalVolume {
    let condition = disk.condition.clone().unwrap_or_default();
    wire::ExternalVolume {
        id: disk.id.clone(),
        capacity_bytes: disk.capacity,
        volume_context: disk.context.clone(),
        snapshot: or_empty(disk.snapshot.as_ref()),
        clone: or_empty(disk.clone.as_ref()),
        attached_to: disk.attached_to.clone(),
        is_abnormal: condition.is_abnormal,
        status: condition.message,
    }
}

pub fn measurement(Measurement { bytes, inodes, condition }: Measurement) -> wire::VolumeUsage {
    let condition = condition.map(|it| wire::Condition { is_abnormal: it.is_abnormal, message: it.message });
    wire::VolumeUsage { bytes, inodes, condition }
}

pub fn plugin_entry(state: &State, plugin: &Plugin) -> wire::PluginEntry {
    wire::PluginEntry {
        id: plugin.id.clone(),
        health: plugin_health(state, &plugin.id),
        indexes: Indexes::new(plugin.create_index, plugin.modify_index),
    }
}

pub fn plugin_detail(state: &State, plugin: &Plugin, is_shown: impl Fn(&Namespace) -> bool) -> wire::Plugin {
    let allocs = state.instances_of(&plugin.id).map(|each| each.alloc);
    let by_node = |show: fn(&PluginInstance) -> Option<wire::PluginInstance>| {
        state.instances_of(&plugin.id).filter_map(|each| Some((each.alloc.node, show(&each)?))).collect()
    };
    let mut nodes: BTreeMap<_, _> = by_node(node_info);
    let hosts = state.replica_hosts().take_while(|_| plugin.id.is_replicated());
    nodes.extend(hosts.map(|host| (host.id(), built_in_info(state, plugin, host))));
    wire::Plugin {
        entry: plugin_entry(state, plugin),
        version: plugin.version.clone(),
        controllers: by_node(controller_info),
        nodes,
        allocations: alloc::entries(state, allocs.filter(|alloc| is_shown(&alloc.job.spec.namespace))),
    }
}

fn built_in_info(state: &State, plugin: &Plugin, host: &Node) -> wire::PluginInstance {
    let is_healthy = state.is_heard(host.id());
    let room = size_text(state.replica_room(host.id()));
    wire::PluginInstance {
        plugin: plugin.id.clone(),
        alloc: AllocId::MIN,
        healthy: is_healthy,
        health_description: if is_healthy { format!("healthy, with room for {room}") } else { "down".into() },
        update_time: host.status_at.into(),
        controller_info: None,
        node_info: Some(abilities_info(NodeAbilities::built_in())),
    }
}

fn info(instance: &PluginInstance, is_healthy: bool) -> wire::PluginInstance {
    wire::PluginInstance {
        plugin: instance.config.id.clone(),
        alloc: instance.alloc.id,
        healthy: is_healthy,
        health_description: if is_healthy { "healthy" } else { "not answering" }.into(),
        update_time: instance.alloc.modified_at.into(),
        controller_info: None,
        node_info: None,
    }
}

pub fn controller_info(instance: &PluginInstance) -> Option<wire::PluginInstance> {
    let abilities = instance.healthy_controller();
    let can = abilities.unwrap_or_default();
    let controller_info = Some(wire::ControllerInfo {
        supports_create_delete: can.creates,
        supports_attach_detach: can.attaches,
        supports_read_only_attach: can.attaches_read_only,
        supports_list_volumes: can.lists,
        supports_list_volumes_attached_nodes: can.lists_attachments,
        supports_create_delete_snapshot: can.snapshots,
        supports_list_snapshots: can.lists_snapshots,
        supports_clone: can.clones,
        supports_expand: can.expands,
        supports_get: can.gets,
        supports_condition: can.knows_condition,
    });
    instance.is_controller().then(|| wire::PluginInstance { controller_info, ..info(instance, abilities.is_some()) })
}

pub fn node_info(instance: &PluginInstance) -> Option<wire::PluginInstance> {
    let abilities = instance.healthy_node();
    let node_info = Some(abilities_info(abilities.cloned().unwrap_or_default()));
    instance.is_node().then(|| wire::PluginInstance { node_info, ..info(instance, abilities.is_some()) })
}

fn abilities_info(can: NodeAbilities) -> wire::NodeInfo {
    wire::NodeInfo {
        id: can.external_id,
        max_volumes: i64::try_from(can.max_volumes).ok().filter(|limit| *limit > 0).unwrap_or(i64::MAX),
        requires_node_stage_volume: can.stages,
        supports_stats: can.measures,
        supports_expand: can.grows,
        supports_condition: can.knows_condition,
        accessible_topology: (!can.topology.is_empty()).then_some(wire::Topology { segments: can.topology }),
    }
}
