//! Volumes and plugins. Secrets and mount flags never leave through here.

use std::collections::BTreeSet;

use pannier_explain::{Fleet, proof_of, stage_of};
use pannier_model::*;
use pannier_state::{PluginInstance, State};
use serde_json::{Value, json};

use super::{REDACTED, alloc, merged, or_empty, redacted, time};

/// What a volume repeats of its plugin.
pub fn plugin_health(state: &State, id: &PluginId) -> Value {
    let (plugin, counts) = (state.plugin(id), state.plugin_counts(id));
    json!({
        "Provider": or_empty(plugin.map(|plugin| &plugin.provider)),
        "ControllerRequired": plugin.is_some_and(Plugin::attaches) || state.expects_controller(id),
        "ControllersHealthy": counts.controllers_healthy,
        "ControllersExpected": counts.controllers_expected,
        "NodesHealthy": counts.nodes_healthy,
        "NodesExpected": counts.nodes_expected,
    })
}

fn topologies(all: &[Properties]) -> Value {
    all.iter().map(|segments| json!({"Segments": segments})).collect()
}

fn users(state: &State, volume: &Volume, read_only: bool) -> BTreeSet<AllocId> {
    state.users_of(volume).filter(|(_, claim)| claim.usage.read_only == read_only).map(|(alloc, _)| alloc.id).collect()
}

/// What a plugin's volumes have in common. It takes a look at each node that runs the plugin.
pub struct PluginSummary {
    health: Value,
    fleet: Fleet,
}

impl PluginSummary {
    pub fn of(state: &State, id: &PluginId) -> Self {
        Self { health: plugin_health(state, id), fleet: Fleet::of(state, id) }
    }
}

pub fn volume_entry(state: &State, volume: &Volume, plugin: &PluginSummary) -> Value {
    let health = plugin.health.clone();
    let failover = plugin.fleet.failover(state, volume);
    let used_as = state.users_of(volume).next().map(|(_, claim)| claim.usage.capability);
    let has_controller = health["ControllerRequired"] == false || health["ControllersHealthy"] != 0;
    let own = json!({
        "ID": volume.key.id,
        "Namespace": volume.key.namespace,
        "Name": volume.name,
        "ExternalID": volume.disk.external_id,
        "PluginID": volume.disk.plugin,
        "Topologies": topologies(volume.topologies()),
        "AccessMode": or_empty(used_as.map(|capability| capability.access)),
        "AttachmentMode": or_empty(used_as.map(|capability| capability.attachment)),
        "CurrentReaders": users(state, volume, true).len(),
        "CurrentWriters": users(state, volume, false).len(),
        "Schedulable": health["NodesHealthy"] != 0 && has_controller && !volume.deleting,
        "ResourceExhausted": time(None),
        "Fencing": or_empty(volume.fencing),
        "EffectiveFencing": failover.proof,
        "Failover": failover,
        "CreateIndex": volume.create_index,
        "ModifyIndex": volume.modify_index,
    });
    merged(health, own)
}

pub fn volume_detail(state: &State, volume: &Volume) -> Value {
    let ids = |read_only| Value::from_iter(users(state, volume, read_only).iter().map(|id| (id.to_string(), ())));
    let capability = |each: &Capability| json!({"AccessMode": each.access, "AttachmentMode": each.attachment});
    let attachment = |each: &Attachment| {
        let holders = state.holders_of(&volume.disk).filter(|(holder, _)| holder.node == each.node.id);
        json!({
            "NodeID": each.node.id,
            "NodeName": each.node.name,
            "ExternalNodeID": each.external_node,
            "State": stage_of(each),
            "Since": time(each.phase_since),
            "Fencing": proof_of(state, each),
            "Holders": Value::from_iter(holders.map(|(holder, _)| json!({"ID": holder.id, "Name": holder.name()}))),
        })
    };
    let kept = volume.scheduled_snapshots.kept.iter();
    let more = json!({
        "ProviderVersion": or_empty(state.plugin(&volume.disk.plugin).map(|plugin| &plugin.version)),
        "MountOptions": (volume.mount_options != MountOptions::default()).then(|| redacted(&volume.mount_options)),
        "Secrets": Value::from_iter(volume.secrets.given.keys().map(|key| (key.clone(), REDACTED))),
        "Parameters": volume.parameters,
        "Context": volume.full_context(),
        "Capacity": volume.capacity(),
        "RequestedCapacityMin": volume.capacity_min,
        "RequestedCapacityMax": volume.capacity_max,
        "RequestedCapabilities": Value::from_iter(volume.capabilities.iter().map(capability)),
        "ReleaseAfterFrozen": volume.release_after_frozen,
        "RequestedTopologies": {
            "Required": topologies(&volume.genesis.required_topologies),
            "Preferred": topologies(&volume.genesis.preferred_topologies),
        },
        "SnapshotID": or_empty(volume.genesis.snapshot.as_ref()),
        "CloneID": or_empty(volume.genesis.clone.as_ref()),
        "SecretsVariable": or_empty(volume.secrets.variable.as_ref().map(|variable| &variable.path)),
        "UID": volume.ownership.uid,
        "GID": volume.ownership.gid,
        "Mode": volume.ownership.mode,
        "SnapshotSchedule": volume.snapshot_schedule,
        "ScheduledSnapshots": Value::from_iter(kept.map(|each| snapshot(&volume.disk.plugin, Some(volume), each))),
        "ReadAllocs": ids(true),
        "WriteAllocs": ids(false),
        "Allocations": alloc::entries(state, state.users_of(volume).map(|(alloc, _)| alloc)),
        "Attachments": Value::from_iter(state.attachments_of(&volume.disk).iter().map(attachment)),
    });
    merged(volume_entry(state, volume, &PluginSummary::of(state, &volume.disk.plugin)), more)
}

pub fn snapshot(plugin: &PluginId, source: Option<&Volume>, snapshot: &DiskSnapshot) -> Value {
    json!({
        "ID": snapshot.id,
        "PluginID": plugin,
        "ExternalSourceVolumeID": snapshot.source,
        "SourceVolumeID": or_empty(source.map(|volume| &volume.key.id)),
        "SizeBytes": snapshot.size,
        "CreateTime": snapshot.taken_at.0 / Span::secs(1).0,
        "IsReady": snapshot.is_ready,
    })
}

pub fn listed_disk(disk: &ListedDisk) -> Value {
    let condition = disk.condition.clone().unwrap_or_default();
    json!({
        "ExternalID": disk.id,
        "CapacityBytes": disk.capacity,
        "VolumeContext": disk.context,
        "SnapshotID": or_empty(disk.snapshot.as_ref()),
        "CloneID": or_empty(disk.clone.as_ref()),
        "PublishedExternalNodeIDs": disk.attached_to,
        "IsAbnormal": condition.is_abnormal,
        "Status": condition.message,
    })
}

pub fn measurement(measurement: &Measurement) -> Value {
    let condition = |it: &Condition| json!({"IsAbnormal": it.is_abnormal, "Message": it.message});
    json!({
        "Bytes": measurement.bytes,
        "Inodes": measurement.inodes,
        "Condition": measurement.condition.as_ref().map(condition),
    })
}

pub fn plugin_entry(state: &State, plugin: &Plugin) -> Value {
    let own = json!({"ID": plugin.id, "CreateIndex": plugin.create_index, "ModifyIndex": plugin.modify_index});
    merged(plugin_health(state, &plugin.id), own)
}

pub fn plugin_detail(state: &State, plugin: &Plugin, is_shown: impl Fn(&Namespace) -> bool) -> Value {
    let allocs = state.instances_of(&plugin.id).map(|each| each.alloc);
    let by_node = |show: fn(&PluginInstance) -> Option<Value>| {
        Value::from_iter(
            state.instances_of(&plugin.id).filter_map(|each| Some((each.alloc.node.to_string(), show(&each)?))),
        )
    };
    let more = json!({
        "Version": plugin.version,
        "Controllers": by_node(controller_info),
        "Nodes": by_node(node_info),
        "Allocations": alloc::entries(state, allocs.filter(|alloc| is_shown(&alloc.job.spec.namespace))),
    });
    merged(plugin_entry(state, plugin), more)
}

fn info(instance: &PluginInstance, is_healthy: bool) -> Value {
    json!({
        "PluginID": instance.config.id,
        "AllocID": instance.alloc.id,
        "Healthy": is_healthy,
        "HealthDescription": if is_healthy { "healthy" } else { "not answering" },
        "UpdateTime": time(instance.alloc.modified_at),
    })
}

pub fn controller_info(instance: &PluginInstance) -> Option<Value> {
    let abilities = instance.healthy_controller();
    let can = abilities.unwrap_or_default();
    let own = json!({"ControllerInfo": {
        "SupportsCreateDelete": can.creates,
        "SupportsAttachDetach": can.attaches,
        "SupportsReadOnlyAttach": can.attaches_read_only,
        "SupportsListVolumes": can.lists,
        "SupportsListVolumesAttachedNodes": can.lists_attachments,
        "SupportsCreateDeleteSnapshot": can.snapshots,
        "SupportsListSnapshots": can.lists_snapshots,
        "SupportsClone": can.clones,
        "SupportsExpand": can.expands,
        "SupportsGet": can.gets,
        "SupportsCondition": can.knows_condition,
    }});
    instance.is_controller().then(|| merged(info(instance, abilities.is_some()), own))
}

pub fn node_info(instance: &PluginInstance) -> Option<Value> {
    let abilities = instance.healthy_node();
    let can = abilities.cloned().unwrap_or_default();
    let own = json!({"NodeInfo": {
        "ID": can.external_id,
        "MaxVolumes": i64::try_from(can.max_volumes).ok().filter(|limit| *limit > 0).unwrap_or(i64::MAX),
        "RequiresNodeStageVolume": can.stages,
        "SupportsStats": can.measures,
        "SupportsExpand": can.grows,
        "SupportsCondition": can.knows_condition,
        "AccessibleTopology": (!can.topology.is_empty()).then(|| json!({"Segments": can.topology})),
    }});
    instance.is_node().then(|| merged(info(instance, abilities.is_some()), own))
}
