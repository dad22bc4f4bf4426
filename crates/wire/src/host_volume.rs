//! Dynamic host volumes, and the claims of groups that stick to them.

use pannier_model::{
    AllocId, Constraint, GroupName, HostVolumeId, HostVolumeState, JobId, Namespace, NodeId, Properties, StickyClaimId,
    Timestamp, VolumeId,
};

use crate::alloc::AllocEntry;
use crate::record::records;
use crate::spelling::{Indexes, OrNull};
use crate::volume::Capability;

records! {
    /// A dynamic host volume, in a list.
    HostVolumeEntry [indexes: Indexes] {
        id as "ID": HostVolumeId,
        name: VolumeId,
        namespace: Namespace,
        /// Empty for one that was registered.
        plugin as "PluginID": String,
        node as "NodeID": NodeId,
        node_name: String,
        node_pool: String,
        capacity_bytes: i64,
        state: HostVolumeState,
        create_time: Timestamp,
        modify_time: Timestamp,
    }

    /// What a user may ask of one, and is shown again.
    HostVolumeWishes {
        constraints: OrNull<Vec<Constraint>>,
        capacity_min as "RequestedCapacityMinBytes": i64,
        capacity_max as "RequestedCapacityMaxBytes": i64,
        capabilities as "RequestedCapabilities": OrNull<Vec<Capability>>,
        parameters: OrNull<Properties>,
        host_path: String,
    }

    /// A whole dynamic host volume.
    DynamicHostVolume [entry: HostVolumeEntry, wishes: HostVolumeWishes] {
        /// Those that have it now.
        allocations: Vec<AllocEntry>,
    }

    /// One to create or register, or with an ID to change.
    HostVolumeSpec [wishes: HostVolumeWishes] {
        id as "ID": String,
        name: String,
        namespace: String,
        plugin as "PluginID": String,
        node as "NodeID": String,
        node_pool: String,
        capacity_bytes: i64,
    }

    /// Creates or registers a dynamic host volume.
    HostVolumeRequest {
        volume: Option<HostVolumeSpec>,
    }

    /// The volume, once its node has it.
    HostVolumeProvided {
        volume: DynamicHostVolume,
        warnings: String,
    }

    /// Ties one index of a group to a dynamic host volume.
    VolumeClaim [indexes: Indexes] {
        id as "ID": StickyClaimId,
        namespace: Namespace,
        job as "JobID": JobId,
        group as "TaskGroupName": GroupName,
        alloc_index: u32,
        alloc as "AllocID": AllocId,
        volume as "VolumeID": HostVolumeId,
        volume_name: VolumeId,
    }
}
