//! Requests and replies. Paths are as the plugin sees them.

use std::collections::BTreeMap;
use std::fmt;

/// Parameters, a volume context or a publish context.
pub type Context = BTreeMap<String, String>;

/// The segments of one place, such as a region and a zone.
pub type Topology = BTreeMap<String, String>;

/// Credentials for the storage provider. `Debug` shows only their names.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secrets(pub BTreeMap<String, String>);

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// Options for `mount`, which may hold passwords. `Debug` shows only their number.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct MountFlags(pub Vec<String>);

impl fmt::Debug for MountFlags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} redacted>", self.0.len())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessMode {
    SingleNodeWriter,
    SingleNodeReaderOnly,
    MultiNodeReaderOnly,
    MultiNodeSingleWriter,
    MultiNodeMultiWriter,
    /// These two are only for a plugin that has `single_node_multi_writer`.
    SingleNodeSingleWriter,
    SingleNodeMultiWriter,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AccessType {
    Block,
    /// An empty `fs_type` leaves the choice to the plugin.
    Mount {
        fs_type: String,
        mount_flags: MountFlags,
    },
}

/// One way to use a volume.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capability {
    pub access_mode: AccessMode,
    pub access_type: AccessType,
}

impl Capability {
    pub(crate) fn mount_flags(&self) -> &[String] {
        match &self.access_type {
            AccessType::Block => &[],
            AccessType::Mount { mount_flags, .. } => &mount_flags.0,
        }
    }
}

/// What a plugin says about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Description {
    pub name: String,
    pub version: String,
    /// Whether the plugin has a controller service at all, in this process or another.
    pub has_controller: bool,
    /// Whether its volumes can be reached from some nodes only.
    pub has_topology: bool,
    /// It has said that it expands only volumes that no node has.
    pub expands_offline: bool,
    /// Present if asked for and `has_controller`.
    pub controller: Option<ControllerCapabilities>,
    /// Present if asked for.
    pub node: Option<NodeDescription>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ControllerCapabilities {
    pub create_delete: bool,
    pub publish_unpublish: bool,
    pub publish_readonly: bool,
    pub list_volumes: bool,
    pub list_published_nodes: bool,
    pub create_delete_snapshot: bool,
    pub list_snapshots: bool,
    pub clone_volume: bool,
    pub expand_volume: bool,
    pub volume_condition: bool,
    pub get_volume: bool,
    pub single_node_multi_writer: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeCapabilities {
    pub stage_unstage: bool,
    pub volume_stats: bool,
    pub expand_volume: bool,
    pub volume_condition: bool,
    pub single_node_multi_writer: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeDescription {
    /// The provider's name for this node. Never empty.
    pub node_id: String,
    /// How many volumes can be attached, if the plugin sets a limit.
    pub max_volumes: Option<u64>,
    pub topology: Topology,
    pub capabilities: NodeCapabilities,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Volume {
    pub volume_id: String,
    /// Zero if the plugin does not know.
    pub capacity_bytes: u64,
    pub context: Context,
    /// Where the volume can be reached. Empty means everywhere.
    pub topologies: Vec<Topology>,
    pub source: Option<ContentSource>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ContentSource {
    Snapshot(String),
    Volume(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CreateVolume {
    pub name: String,
    /// Zero for no lower bound.
    pub required_bytes: u64,
    /// Zero for no upper bound.
    pub limit_bytes: u64,
    pub capabilities: Vec<Capability>,
    pub parameters: Context,
    pub secrets: Secrets,
    pub source: Option<ContentSource>,
    pub requisite: Vec<Topology>,
    pub preferred: Vec<Topology>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeleteVolume {
    pub volume_id: String,
    pub secrets: Secrets,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ValidateCapabilities {
    pub volume_id: String,
    pub capabilities: Vec<Capability>,
    pub volume_context: Context,
    pub parameters: Context,
    pub secrets: Secrets,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Validation {
    Confirmed,
    /// Some plugins never confirm anything, and then `message` tends to be empty.
    Unconfirmed {
        message: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ControllerPublish {
    pub volume_id: String,
    pub node_id: String,
    pub capability: Capability,
    /// May be true only if the plugin has [`ControllerCapabilities::publish_readonly`].
    pub readonly: bool,
    pub secrets: Secrets,
    pub volume_context: Context,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ControllerUnpublish {
    pub volume_id: String,
    /// An empty ID asks for a detach from every node.
    pub node_id: String,
    pub secrets: Secrets,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedVolume {
    pub volume: Volume,
    /// Meaningful only if the plugin has [`ControllerCapabilities::list_published_nodes`].
    pub published_nodes: Vec<String>,
    pub condition: Option<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub is_abnormal: bool,
    pub message: String,
}

/// Which part of a list is wanted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// Zero leaves it to the plugin.
    pub entries_max: u32,
    /// From the page before, or empty.
    pub token: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paged<T> {
    pub entries: Vec<T>,
    /// Empty after the last page.
    pub next_token: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub snapshot_id: String,
    pub source_volume_id: String,
    pub size_bytes: i64,
    /// Since 1970.
    pub created_at_seconds: i64,
    pub is_ready: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CreateSnapshot {
    pub source_volume_id: String,
    pub name: String,
    pub parameters: Context,
    pub secrets: Secrets,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expand {
    pub volume_id: String,
    pub required_bytes: i64,
    /// Zero for no upper bound.
    pub limit_bytes: i64,
    pub capability: Capability,
    pub secrets: Secrets,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expanded {
    pub capacity_bytes: i64,
    pub needs_node: bool,
}

/// Where a volume is published.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paths {
    pub target: String,
    pub staging: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Amounts {
    pub total: i64,
    pub used: i64,
    pub available: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statistics {
    pub bytes: Option<Amounts>,
    pub inodes: Option<Amounts>,
    pub condition: Option<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeStage {
    pub volume_id: String,
    pub staging_path: String,
    pub capability: Capability,
    pub publish_context: Context,
    pub volume_context: Context,
    pub secrets: Secrets,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeUnstage {
    pub volume_id: String,
    pub staging_path: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodePublish {
    pub volume_id: String,
    /// `None` for a plugin that does not stage.
    pub staging_path: Option<String>,
    pub target_path: String,
    pub capability: Capability,
    pub readonly: bool,
    pub publish_context: Context,
    pub volume_context: Context,
    pub secrets: Secrets,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeUnpublish {
    pub volume_id: String,
    pub target_path: String,
}
