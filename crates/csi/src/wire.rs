//! Converts between the plain types and the generated ones.

use crate::proto::{self, ControllerFeature, NodeFeature, content_source::Origin, volume_capability};
use crate::types::{
    AccessMode, AccessType, Amounts, Capability, Condition, ContentSource, ControllerCapabilities, ControllerPublish,
    ControllerUnpublish, CreateVolume, DeleteVolume, Expand, NodeCapabilities, NodePublish, NodeStage, NodeUnpublish,
    NodeUnstage, Snapshot, Statistics, Topology, ValidateCapabilities, Volume,
};

impl From<&Capability> for proto::VolumeCapability {
    fn from(capability: &Capability) -> Self {
        let mode = match capability.access_mode {
            AccessMode::SingleNodeWriter => proto::AccessMode::SingleNodeWriter,
            AccessMode::SingleNodeReaderOnly => proto::AccessMode::SingleNodeReaderOnly,
            AccessMode::MultiNodeReaderOnly => proto::AccessMode::MultiNodeReaderOnly,
            AccessMode::MultiNodeSingleWriter => proto::AccessMode::MultiNodeSingleWriter,
            AccessMode::MultiNodeMultiWriter => proto::AccessMode::MultiNodeMultiWriter,
            AccessMode::SingleNodeSingleWriter => proto::AccessMode::SingleNodeSingleWriter,
            AccessMode::SingleNodeMultiWriter => proto::AccessMode::SingleNodeMultiWriter,
        };
        let access_type = match &capability.access_type {
            AccessType::Block => volume_capability::AccessType::Block(proto::Empty {}),
            AccessType::Mount { fs_type, mount_flags } => volume_capability::AccessType::Mount(proto::MountVolume {
                fs_type: fs_type.clone(),
                mount_flags: mount_flags.0.clone(),
            }),
        };
        Self { access: Some(proto::Access { mode: mode.into() }), access_type: Some(access_type) }
    }
}

impl From<proto::Volume> for Volume {
    fn from(volume: proto::Volume) -> Self {
        Self {
            volume_id: volume.volume_id,
            capacity_bytes: volume.capacity_bytes.try_into().unwrap_or(0),
            context: volume.volume_context,
            topologies: volume.accessible_topology.into_iter().map(|topology| topology.segments).collect(),
            source: volume.content_source.and_then(|source| source.origin).map(|origin| match origin {
                Origin::Snapshot(source) => ContentSource::Snapshot(source.id),
                Origin::Volume(source) => ContentSource::Volume(source.id),
            }),
        }
    }
}

impl From<proto::VolumeCondition> for Condition {
    fn from(condition: proto::VolumeCondition) -> Self {
        Self { is_abnormal: condition.abnormal, message: condition.message }
    }
}

impl From<proto::Snapshot> for Snapshot {
    fn from(snapshot: proto::Snapshot) -> Self {
        Self {
            snapshot_id: snapshot.snapshot_id,
            source_volume_id: snapshot.source_volume_id,
            size_bytes: snapshot.size_bytes,
            created_at_seconds: snapshot.creation_time.unwrap_or_default().seconds,
            is_ready: snapshot.ready_to_use,
        }
    }
}

impl From<proto::NodeGetVolumeStatsResponse> for Statistics {
    fn from(reply: proto::NodeGetVolumeStatsResponse) -> Self {
        let amounts = |unit| {
            let usage = reply.usage.iter().find(|usage| usage.unit() == unit)?;
            Some(Amounts { total: usage.total, used: usage.used, available: usage.available })
        };
        let bytes = amounts(proto::UsageUnit::Bytes);
        let inodes = amounts(proto::UsageUnit::Inodes);
        Self { bytes, inodes, condition: reply.volume_condition.map(Into::into) }
    }
}

impl From<&Expand> for proto::CapacityRange {
    fn from(request: &Expand) -> Self {
        Self { required_bytes: request.required_bytes, limit_bytes: request.limit_bytes }
    }
}

impl From<proto::Capabilities> for ControllerCapabilities {
    fn from(listed: proto::Capabilities) -> Self {
        Self {
            create_delete: listed.has(ControllerFeature::CreateDeleteVolume),
            publish_unpublish: listed.has(ControllerFeature::PublishUnpublishVolume),
            publish_readonly: listed.has(ControllerFeature::PublishReadonly),
            list_volumes: listed.has(ControllerFeature::ListVolumes),
            list_published_nodes: listed.has(ControllerFeature::ListVolumesPublishedNodes),
            create_delete_snapshot: listed.has(ControllerFeature::CreateDeleteSnapshot),
            list_snapshots: listed.has(ControllerFeature::ListSnapshots),
            clone_volume: listed.has(ControllerFeature::CloneVolume),
            expand_volume: listed.has(ControllerFeature::ExpandVolume),
            volume_condition: listed.has(ControllerFeature::VolumeCondition),
            get_volume: listed.has(ControllerFeature::GetVolume),
            single_node_multi_writer: listed.has(ControllerFeature::SingleNodeMultiWriter),
        }
    }
}

impl From<proto::Capabilities> for NodeCapabilities {
    fn from(listed: proto::Capabilities) -> Self {
        Self {
            stage_unstage: listed.has(NodeFeature::StageUnstageVolume),
            volume_stats: listed.has(NodeFeature::GetVolumeStats),
            expand_volume: listed.has(NodeFeature::ExpandVolume),
            volume_condition: listed.has(NodeFeature::VolumeCondition),
            single_node_multi_writer: listed.has(NodeFeature::SingleNodeMultiWriter),
        }
    }
}

impl From<&CreateVolume> for proto::CreateVolumeRequest {
    fn from(request: &CreateVolume) -> Self {
        let signed = |bytes: u64| i64::try_from(bytes).unwrap_or(i64::MAX);
        let topologies = |all: &[Topology]| all.iter().map(|each| proto::Topology { segments: each.clone() }).collect();
        let origin = request.source.clone().map(|source| match source {
            ContentSource::Snapshot(id) => Origin::Snapshot(proto::SourceId { id }),
            ContentSource::Volume(id) => Origin::Volume(proto::SourceId { id }),
        });
        // Plugins reject a range or a requirement that is present but empty.
        let has_range = request.required_bytes > 0 || request.limit_bytes > 0;
        let has_topology = !request.requisite.is_empty() || !request.preferred.is_empty();
        Self {
            name: request.name.clone(),
            capacity_range: has_range.then(|| proto::CapacityRange {
                required_bytes: signed(request.required_bytes),
                limit_bytes: signed(request.limit_bytes),
            }),
            volume_capabilities: request.capabilities.iter().map(Into::into).collect(),
            parameters: request.parameters.clone(),
            secrets: request.secrets.0.clone(),
            content_source: origin.map(|origin| proto::ContentSource { origin: Some(origin) }),
            accessibility_requirements: has_topology.then(|| proto::TopologyRequirement {
                requisite: topologies(&request.requisite),
                preferred: topologies(&request.preferred),
            }),
        }
    }
}

impl From<&DeleteVolume> for proto::DeleteVolumeRequest {
    fn from(request: &DeleteVolume) -> Self {
        Self { volume_id: request.volume_id.clone(), secrets: request.secrets.0.clone() }
    }
}

impl From<&ValidateCapabilities> for proto::ValidateVolumeCapabilitiesRequest {
    fn from(request: &ValidateCapabilities) -> Self {
        Self {
            volume_id: request.volume_id.clone(),
            volume_context: request.volume_context.clone(),
            volume_capabilities: request.capabilities.iter().map(Into::into).collect(),
            parameters: request.parameters.clone(),
            secrets: request.secrets.0.clone(),
        }
    }
}

impl From<&ControllerPublish> for proto::ControllerPublishVolumeRequest {
    fn from(request: &ControllerPublish) -> Self {
        Self {
            volume_id: request.volume_id.clone(),
            node_id: request.node_id.clone(),
            volume_capability: Some((&request.capability).into()),
            readonly: request.readonly,
            secrets: request.secrets.0.clone(),
            volume_context: request.volume_context.clone(),
        }
    }
}

impl From<&ControllerUnpublish> for proto::ControllerUnpublishVolumeRequest {
    fn from(request: &ControllerUnpublish) -> Self {
        Self {
            volume_id: request.volume_id.clone(),
            node_id: request.node_id.clone(),
            secrets: request.secrets.0.clone(),
        }
    }
}

impl From<&NodeStage> for proto::NodeStageVolumeRequest {
    fn from(request: &NodeStage) -> Self {
        Self {
            volume_id: request.volume_id.clone(),
            publish_context: request.publish_context.clone(),
            staging_target_path: request.staging_path.clone(),
            volume_capability: Some((&request.capability).into()),
            secrets: request.secrets.0.clone(),
            volume_context: request.volume_context.clone(),
        }
    }
}

impl From<&NodeUnstage> for proto::NodeUnstageVolumeRequest {
    fn from(request: &NodeUnstage) -> Self {
        Self { volume_id: request.volume_id.clone(), staging_target_path: request.staging_path.clone() }
    }
}

impl From<&NodePublish> for proto::NodePublishVolumeRequest {
    fn from(request: &NodePublish) -> Self {
        Self {
            volume_id: request.volume_id.clone(),
            publish_context: request.publish_context.clone(),
            staging_target_path: request.staging_path.clone().unwrap_or_default(),
            target_path: request.target_path.clone(),
            volume_capability: Some((&request.capability).into()),
            readonly: request.readonly,
            secrets: request.secrets.0.clone(),
            volume_context: request.volume_context.clone(),
        }
    }
}

impl From<&NodeUnpublish> for proto::NodeUnpublishVolumeRequest {
    fn from(request: &NodeUnpublish) -> Self {
        Self { volume_id: request.volume_id.clone(), target_path: request.target_path.clone() }
    }
}
