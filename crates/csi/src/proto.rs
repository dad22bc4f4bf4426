//! Generated messages, clients and servers.

use std::fmt;

tonic::include_proto!("csi.v1");

/// Implements `Debug` with only the listed fields, so a field added later stays hidden until it is judged harmless.
macro_rules! debug_only {
    ($($message:ident { $($field:ident),* })*) => {$(
        impl fmt::Debug for $message {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($message))$(.field(stringify!($field), &self.$field))*.finish_non_exhaustive()
            }
        }
    )*};
}

debug_only! {
    MountVolume { fs_type }
    CreateVolumeRequest { name, capacity_range, volume_capabilities, content_source }
    DeleteVolumeRequest { volume_id }
    ControllerPublishVolumeRequest { volume_id, node_id, volume_capability, readonly }
    ControllerUnpublishVolumeRequest { volume_id, node_id }
    ValidateVolumeCapabilitiesRequest { volume_id, volume_capabilities }
    NodeStageVolumeRequest { volume_id, staging_target_path, volume_capability }
    NodePublishVolumeRequest { volume_id, staging_target_path, target_path, volume_capability, readonly }
    ControllerExpandVolumeRequest { volume_id, capacity_range }
    CreateSnapshotRequest { source_volume_id, name }
    DeleteSnapshotRequest { snapshot_id }
    ListSnapshotsRequest { max_entries, starting_token, source_volume_id, snapshot_id }
    NodeExpandVolumeRequest { volume_id, volume_path, capacity_range }
}

impl Capabilities {
    /// Lists the features of one service: [`PluginFeature`], [`ControllerFeature`] or [`NodeFeature`].
    pub fn of(features: impl IntoIterator<Item = impl Into<i32>>) -> Self {
        let capability = |number| Capability { kind: Some(CapabilityKind { number }), expansion: None };
        Self { capabilities: features.into_iter().map(Into::into).map(capability).collect() }
    }

    pub fn with_expansion(mut self, expansion: Expansion) -> Self {
        self.capabilities.push(Capability { kind: None, expansion: Some(CapabilityKind { number: expansion.into() }) });
        self
    }

    pub fn has_expansion(&self, expansion: Expansion) -> bool {
        let wanted = Some(CapabilityKind { number: expansion.into() });
        self.capabilities.iter().any(|capability| capability.expansion == wanted)
    }

    pub fn has(&self, feature: impl Into<i32>) -> bool {
        let wanted = Some(CapabilityKind { number: feature.into() });
        self.capabilities.iter().any(|capability| capability.kind == wanted)
    }
}
