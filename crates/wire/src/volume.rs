//! CSI volumes and their snapshots. No reply holds a secret or a mount flag.

use std::collections::BTreeMap;

use pannier_model::{
    AccessMode, AllocId, AttachmentMode, BackupPolicy, ExternalId, ExternalNodeId, Fencing, FileMode, Fill, Namespace,
    NodeId, PluginId, Proof, Properties, SnapshotId, SnapshotSchedule, Span, VolumeId,
};
use serde_json::Value;

use crate::alloc::AllocEntry;
use crate::plugin::{PluginHealth, Topology};
use crate::record::records;
use crate::spelling::{Indexes, OrEmpty, Time};
use crate::transfer::BackupStanding;

records! {
    /// A volume, in a list.
    VolumeEntry [health: PluginHealth, indexes: Indexes] {
        id as "ID": VolumeId,
        namespace: Namespace,
        name: String,
        external_id as "ExternalID": ExternalId,
        plugin as "PluginID": PluginId,
        topologies: Vec<Option<Topology>>,
        /// As it is used now.
        access_mode: OrEmpty<AccessMode>,
        attachment_mode: OrEmpty<AttachmentMode>,
        current_readers: usize,
        current_writers: usize,
        schedulable: bool,
        resource_exhausted: Time,
        fencing: OrEmpty<Fencing>,
        effective_fencing: Proof,
        failover: Failover,
        /// In a list, these two are only for a caller who may read the volume.
        capacity: i64,
        attachments: Vec<Attachment>,
    }

    /// A whole volume.
    Volume [entry: VolumeEntry] {
        provider_version: String,
        mount_options: Option<Mount>,
        secrets: Properties,
        parameters: Properties,
        context: Properties,
        requested_capacity_min: i64,
        requested_capacity_max: i64,
        requested_capabilities: Vec<Capability>,
        release_after_frozen: bool,
        requested_topologies: Topologies,
        snapshot as "SnapshotID": String,
        clone as "CloneID": String,
        secrets_variable: String,
        uid as "UID": Option<u32>,
        gid as "GID": Option<u32>,
        mode: Option<FileMode>,
        snapshot_schedule: Option<SnapshotSchedule>,
        scheduled_snapshots: Vec<Snapshot>,
        #[serde(skip_serializing_if = "Option::is_none")]
        backup: Option<BackupPolicy>,
        backups: BackupStanding,
        /// Only the keys count.
        read_allocs: BTreeMap<AllocId, Value>,
        write_allocs: BTreeMap<AllocId, Value>,
        allocations: Vec<AllocEntry>,
        /// Only of a replicated volume.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        copies: Vec<VolumeCopy>,
    }

    /// One copy of a replicated volume.
    VolumeCopy {
        node as "NodeID": NodeId,
        node_name: String,
        /// `primary`, `secondary`, or `retired` once another has taken its place.
        role: String,
        /// `up-to-date`, `resyncing`, `stale`, `new`, `failed` or `down`.
        state: String,
        /// Of one that is not up to date: when it last had every write.
        current_until: Time,
        /// Of a resync.
        percent_done: Option<u8>,
        time_left: Option<Span>,
        error: Option<String>,
    }

    /// What becomes of a volume when its node is lost.
    #[derive(Debug, PartialEq)]
    Failover {
        /// The least automatic that the volume gets on any node that can have it.
        proof: Proof,
        /// False if its users share it, and so need no fence among themselves.
        is_needed: bool,
        /// Completes "Failover is …".
        rule: String,
        /// What would make it automatic, in sentences.
        remedy: Option<String>,
    }

    /// A volume's disk on one node.
    Attachment {
        node as "NodeID": NodeId,
        node_name: String,
        external_node as "ExternalNodeID": ExternalNodeId,
        state: String,
        since: Time,
        fencing: Proof,
        holders: Vec<Holder>,
    }

    /// An allocation that has it there.
    Holder {
        id as "ID": AllocId,
        name: String,
    }

    /// One way in which a volume may be used.
    Capability {
        access_mode: String,
        attachment_mode: String,
    }

    /// How it is mounted.
    Mount {
        fs_type as "FSType": String,
        mount_flags: Vec<String>,
    }

    /// Where its disk has to be made, and where it should.
    Topologies {
        required: Vec<Topology>,
        preferred: Vec<Topology>,
    }

    /// A volume as its file describes it.
    VolumeSpec {
        id as "ID": Option<String>,
        name: Option<String>,
        namespace: Option<String>,
        plugin_id as "PluginID": Option<String>,
        external_id as "ExternalID": Option<String>,
        snapshot_id as "SnapshotID": Option<String>,
        clone_id as "CloneID": Option<String>,
        requested_capabilities: Vec<Capability>,
        requested_capacity_min: i64,
        requested_capacity_max: i64,
        requested_topologies: Topologies,
        mount_options: Mount,
        secrets: Properties,
        parameters: Properties,
        context: Properties,
        fencing: Option<String>,
        release_after_frozen: bool,
        secrets_variable: Option<String>,
        uid as "UID": Option<u32>,
        gid as "GID": Option<u32>,
        mode: Option<FileMode>,
        snapshot_schedule: Option<SnapshotSchedule>,
        #[serde(skip_serializing_if = "Option::is_none")]
        replicas: Option<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        backup: Option<BackupPolicy>,
    }

    /// Registers or creates volumes.
    VolumesRequest {
        volumes: Vec<VolumeSpec>,
    }

    /// Those that were created.
    VolumesCreated {
        volumes: Vec<Volume>,
    }

    /// For a call to a plugin. Unlike those in Nomad's header, they may hold commas.
    SecretsRequest {
        secrets: Properties,
    }

    /// A snapshot at the provider.
    Snapshot {
        id as "ID": SnapshotId,
        plugin as "PluginID": PluginId,
        external_source as "ExternalSourceVolumeID": ExternalId,
        source as "SourceVolumeID": String,
        size_bytes: i64,
        /// In seconds.
        create_time: i64,
        is_ready: bool,
        /// Only of one that has just been taken.
        #[serde(skip_serializing_if = "Option::is_none")]
        name: Option<String>,
    }

    /// A page of them.
    Snapshots {
        snapshots: Vec<Snapshot>,
        next_token: String,
    }

    /// Takes snapshots.
    SnapshotsRequest {
        snapshots: Vec<SnapshotSpec>,
    }

    /// One that is to be taken.
    SnapshotSpec {
        volume as "SourceVolumeID": String,
        plugin as "PluginID": String,
        name: String,
        secrets: Properties,
        parameters: Properties,
    }

    /// A page of the disks that a provider has.
    ExternalVolumes {
        volumes: Vec<ExternalVolume>,
        next_token: String,
    }

    /// One of them.
    ExternalVolume {
        id as "ExternalID": ExternalId,
        capacity_bytes: i64,
        volume_context: Properties,
        snapshot as "SnapshotID": String,
        clone as "CloneID": String,
        attached_to as "PublishedExternalNodeIDs": Vec<ExternalNodeId>,
        is_abnormal: bool,
        status: String,
    }

    /// How full a volume is, as far as its plugin tells.
    VolumeUsage {
        bytes: Option<Fill>,
        inodes: Option<Fill>,
        condition: Option<Condition>,
    }

    /// What the plugin thinks of it.
    Condition {
        is_abnormal: bool,
        message: String,
    }
}

impl Failover {
    /// Whether a person would be needed, although the user has not asked for that.
    pub fn is_unexpected(&self, volume: &pannier_model::Volume) -> bool {
        self.remedy.is_some() && volume.fencing != Some(Fencing::Manual)
    }

    /// The rule, and the remedy if there is one.
    pub fn text(&self) -> String {
        format!("{}.{}", self.rule, self.remedy.iter().map(|remedy| format!(" {remedy}")).collect::<String>())
    }
}
