//! Every reason why a node cannot take an allocation, in the words that `job status` and `explain` show.

use pannier_model::{
    AllocId, Capability, Constraint, HostVolumeState, Node, NodeLabel, PluginId, StickyClaimId, TransferId, Unplaced,
    VolumeId,
};
use pannier_state::{NoRoomForCopy, Refusal};
use thiserror::Error;

/// Why a node cannot take an allocation. Nomad's API counts the two kinds apart.
#[derive(Clone, Error, Debug)]
pub(super) enum Misfit {
    #[error(transparent)]
    Filtered(#[from] Objection),
    #[error(transparent)]
    Exhausted(#[from] Shortage),
}

/// A rule that the allocation would break there.
#[derive(Clone, Error, Debug)]
pub(super) enum Objection {
    #[error("{0}")]
    Constraint(Constraint),
    #[error("distinct_hosts")]
    DistinctHosts,
    #[error("distinct_property: {attribute}={value} used by {used} allocs")]
    DistinctProperty { attribute: String, value: String, used: usize },
    #[error("missing property {0:?}")]
    MissingProperty(String),
    #[error("missing driver {0:?}")]
    MissingDriver(String),
    #[error("missing devices: {count} of {name:?} that meet its constraints")]
    MissingDevices { count: u64, name: String },
    #[error("devices are given out once every server is upgraded")]
    DevicesAwaitUpgrade,
    #[error("missing CNI plugins or configuration for network mode {0:?}")]
    MissingNetworkMode(String),
    #[error("missing bridge_network_subnet_ipv6, which address_mode \"alloc_ipv6\" needs")]
    MissingIpv6,
    #[error("missing host network {network:?} for port {port:?}")]
    MissingHostNetwork { network: String, port: String },
    #[error("missing Consul, which a service needs unless it has provider = \"nomad\"")]
    MissingConsul,
    #[error("missing Vault, which a task's vault block needs")]
    MissingVault,

    #[error("missing CSI Volume {0}")]
    MissingVolume(VolumeId),
    #[error("CSI volume {0} {1}")]
    Volume(VolumeId, VolumeObjection),
    #[error("volumes {0:?} and {1:?} are one disk, which allows one user")]
    SameDisk(String, String),
    #[error("CSI plugin {0} is missing or unhealthy on the node")]
    MissingPlugin(PluginId),
    #[error("a network fence keeps the node from CSI plugin {0}")]
    FencedOff(PluginId),
    #[error("the node cannot keep a copy of CSI volume {0}: {1}")]
    NoCopy(VolumeId, NoRoomForCopy),

    #[error("missing host volume {0}")]
    MissingHostVolume(VolumeId),
    #[error("host volume {0} {1}")]
    HostVolume(VolumeId, HostVolumeObjection),
    #[error(
        "sticky host volume {volume} is on node {node}{standing}; \
         `pannier volume claim delete {}` lets it start without that data",
        claim.short()
    )]
    Sticky { volume: VolumeId, node: String, standing: &'static str, claim: StickyClaimId },
}

/// It follows the name of a CSI volume.
#[derive(Clone, Error, Debug)]
pub(super) enum VolumeObjection {
    #[error("cannot be created: {0}")]
    Refused(Box<Refusal>),
    #[error("cannot be created: plugin {0:?} has no healthy controller")]
    NoController(PluginId),
    #[error("is being deleted")]
    Deleting,
    #[error("is part of {noun} {}", transfer.short())]
    InTransfer { noun: &'static str, transfer: TransferId },
    #[error("is not reachable from the node's topology")]
    Unreachable,
    #[error("is in use by allocation {} ({name})", alloc.short())]
    InUse { alloc: AllocId, name: String },
    #[error("is in use by another allocation of this job")]
    InUseByPlan,
    #[error("is replicated, and only one node can mount it")]
    ReplicatedForOneNode,
    #[error("is replicated, and was made as a block device, without a file system")]
    ReplicatedWithoutFileSystem,
    #[error("is replicated, and cannot be a read-only block device")]
    ReplicatedReadOnlyDevice,
    #[error("has its newest data on node {0}, which is down")]
    NewestCopyDown(NodeLabel),
}

/// It follows the name of a host volume.
#[derive(Clone, Error, Debug)]
pub(super) enum HostVolumeObjection {
    #[error("is read-only")]
    ReadOnly,
    #[error("is not dynamic, so it is no block device")]
    NoBlockDevice,
    #[error("is {0}")]
    NotReady(HostVolumeState),
    #[error("has no capability for {} and {}", .0.access, .0.attachment)]
    NoCapability(Capability),
    #[error("allows one writer, and has one")]
    HasWriter,
    #[error("allows one writer, and another index of the group sticks to it")]
    StuckToSibling,
}

/// What the node has too little of.
#[derive(Clone, Error, Debug)]
pub(super) enum Shortage {
    /// Such as `cpu` or `memory`.
    #[error("{0}")]
    Of(&'static str),
    #[error("devices: {0}")]
    Devices(String),
    #[error("network: reserved port collision {label}={port}")]
    StaticPort { label: String, port: u16 },
    #[error("network: dynamic port selection failed")]
    DynamicPorts,
    #[error("attachments of CSI plugin {0}")]
    Attachments(PluginId),
    #[error("room for a copy of CSI volume {0}")]
    RoomForCopy(VolumeId),
}

impl Misfit {
    /// Counts these nodes as ruled out by it.
    pub fn count_in<'a>(&self, unplaced: &mut Unplaced, nodes: impl IntoIterator<Item = &'a Node>) {
        let counts = match self {
            Self::Filtered(_) => &mut unplaced.filtered,
            Self::Exhausted(_) => &mut unplaced.exhausted,
        };
        let count = counts.entry(self.to_string()).or_default();
        for node in nodes {
            *count += 1;
            *unplaced.nodes_available.entry(node.facts.datacenter.clone()).or_default() += 1;
        }
    }
}
