//! Machines that run work.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{DiskId, ExternalNodeId, Index, MachineKind, NodeId, PluginId, RunId, Span, TaskGroup, Timestamp};

/// A node's attribute: the mounts that its gate would stop besides those of its guarded disks.
pub const GATE_HITS_ATTRIBUTE: &str = "unique.gate.other_mounts";
/// A node's attribute: the storage to which a stale mount keeps its gate shut.
pub const GATE_SHUT_ATTRIBUTE: &str = "unique.gate.shut";

/// How full a node's own disk is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DiskRoom {
    #[default]
    Enough,
    /// An allocation that is over its `ephemeral_disk` is stopped.
    NearlyFull,
    /// The agent may have to wait to write down what it does.
    Full,
}

/// A node's attributes or its metadata. Short texts lie in the map itself, since a constraint is checked against
/// hundreds of nodes, and each text that lies apart costs a cache miss.
pub type NodeProperties = BTreeMap<SmolStr, SmolStr>;

/// From plain texts.
pub fn node_properties(pairs: impl IntoIterator<Item = (impl Into<SmolStr>, impl Into<SmolStr>)>) -> NodeProperties {
    pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

/// And back.
pub fn plain_properties(properties: &NodeProperties) -> BTreeMap<String, String> {
    properties.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

/// What a node's agent says about its machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeFacts {
    pub id: NodeId,
    pub name: String,
    pub datacenter: String,
    pub class: String,
    pub pool: String,
    /// Where its tasks' ports are reached.
    pub address: String,
    pub http_address: String,
    pub serves_https: bool,
    pub attributes: NodeProperties,
    pub meta: NodeProperties,
    pub drivers: BTreeMap<String, DriverStatus>,
    pub host_volumes: BTreeMap<String, HostVolume>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub dynamic_volumes: BTreeMap<crate::HostVolumeId, crate::HostVolumeHealth>,
    /// The records of its dynamic host volumes are collected with its own.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub takes_volumes_along: bool,
    pub host_networks: BTreeMap<String, HostNetwork>,
    /// Those that tasks can reserve.
    pub cores: BTreeSet<u16>,
    pub core_mhz: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<crate::NodeDevice>,
    pub total: Capacity,
    pub reserved: Capacity,
    pub reserved_ports: BTreeSet<u16>,
    /// First and last.
    pub dynamic_ports: (u16, u16),
    /// How many live allocations it takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_allocs: Option<u32>,
    /// When it first registers, it takes no work until an operator says so.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub starts_ineligible: bool,
    pub machine: MachineKind,
    /// What it offers to replicated volumes, or what it lacks for that. `None` if its version does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replication: Option<Result<crate::ReplicaHost, String>>,
    /// Of the fuller of the disks that hold its state and its allocations.
    pub disk_room: DiskRoom,
    /// The firmware's ID for the machine, which a clone does not share. Empty where there is none.
    pub hardware: String,
    /// Changes when the machine starts again.
    pub boot: String,
    /// Changes when the agent starts again.
    pub run: RunId,
    /// Of the secret with which it first came. The leader sets it. Empty for an agent that has none.
    pub fingerprint: crate::Fingerprint,
    /// Whose certificate it came with, if the cluster manages those. The leader sets it.
    pub enrolment: Option<crate::EnrolmentId>,
    /// `None` without TLS between agents.
    pub certificate: Option<crate::Validity>,
}

impl NodeFacts {
    /// Each replaces one of the same name.
    pub fn add_attributes(&mut self, pairs: impl IntoIterator<Item = (impl Into<SmolStr>, impl Into<SmolStr>)>) {
        self.attributes.extend(node_properties(pairs));
    }

    /// What is left for allocations, after what the node reserves for itself.
    pub fn usable(&self) -> Capacity {
        self.total.minus(self.reserved)
    }

    /// The value of a name such as `node.unique.name`, `attr.kernel.name` or `meta.rack`.
    pub fn lookup(&self, name: &str) -> Option<Cow<'_, str>> {
        match name {
            "node.unique.id" => Some(self.id.to_string().into()),
            "node.unique.name" => Some(Cow::from(&self.name)),
            "node.datacenter" => Some(Cow::from(&self.datacenter)),
            "node.class" => Some(Cow::from(&self.class)),
            "node.pool" => Some(Cow::from(&self.pool)),
            _ => match name.split_once('.')? {
                ("attr", key) => self.attributes.get(key).map(|value| value.as_str().into()),
                ("meta", key) => self.meta.get(key).map(|value| value.as_str().into()),
                _ => None,
            },
        }
    }
}

/// Whether a node can run a driver's tasks, and if not why.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DriverStatus {
    pub detected: bool,
    pub healthy: bool,
    pub description: String,
}

/// A directory that a node offers to jobs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostVolume {
    pub path: String,
    pub read_only: bool,
}

/// A named address of a node, which a port may ask for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostNetwork {
    pub address: IpAddr,
    pub reserved_ports: BTreeSet<u16>,
}

/// An amount of processor, memory and disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Capacity {
    pub cpu_mhz: u64,
    pub memory_mb: u64,
    pub disk_mb: u64,
}

impl Capacity {
    /// What one allocation of `group` reserves. Tasks that end before the main ones start share their room.
    pub fn needed_by(group: &TaskGroup) -> Self {
        use crate::LifecycleHook::{Poststop, Prestart};
        let [mut sidecars, mut before, mut during, mut after] = [Self::default(); 4];
        for task in &group.tasks {
            let phase = match &task.lifecycle {
                Some(lifecycle) if lifecycle.hook == Poststop => &mut after,
                Some(lifecycle) if lifecycle.hook == Prestart && lifecycle.sidecar => &mut sidecars,
                Some(lifecycle) if lifecycle.hook == Prestart => &mut before,
                _ => &mut during,
            };
            phase.cpu_mhz += u64::from(task.resources.cpu);
            phase.memory_mb += u64::from(task.resources.memory_mb);
        }
        let peak = before.zip(during, u64::max).zip(after, u64::max);
        Self { disk_mb: group.ephemeral_disk.size_mb.into(), ..peak.plus(sidecars) }
    }

    /// Saturates, so that no job's numbers overflow.
    pub fn plus(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }

    /// Stops at zero.
    pub fn minus(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }

    /// The first dimension in which this is more than `limit`.
    pub fn exceeds(self, limit: Self) -> Option<&'static str> {
        [
            ("cpu", self.cpu_mhz > limit.cpu_mhz),
            ("memory", self.memory_mb > limit.memory_mb),
            ("disk", self.disk_mb > limit.disk_mb),
        ]
        .into_iter()
        .find_map(|(dimension, over)| over.then_some(dimension))
    }

    fn zip(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            cpu_mhz: combine(self.cpu_mhz, other.cpu_mhz),
            memory_mb: combine(self.memory_mb, other.memory_mb),
            disk_mb: combine(self.disk_mb, other.disk_mb),
        }
    }
}

/// What the servers know about a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    pub facts: Arc<NodeFacts>,
    /// Set once its lease has ended.
    pub loss: Option<Loss>,
    /// Hidden from users. The record stays while a disk still has to be taken from the node.
    pub purged: bool,
    /// It has missed two renewals. That is noted only of a node that has copies of replicated volumes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_silent: bool,
    pub eligible: bool,
    pub drain: Option<Drain>,
    pub last_drain: Option<DrainOutcome>,
    pub lease: LeaseTerms,
    /// The node has no lease again until it has acted on an assignment at least this new.
    pub last_fence: Index,
    /// Disks that were fenced here and are not yet unmounted. None is attached under its stale mount.
    pub stale_mounts: BTreeSet<DiskId>,
    /// Why the last try to turn it off failed, during its present loss.
    pub power_fence_error: Option<String>,
    /// What each plugin has called it, for a detach when the plugin no longer runs there.
    pub external_ids: BTreeMap<PluginId, ExternalNodeId>,
    pub status_at: Timestamp,
    pub events: Vec<NodeEvent>,
    pub create_index: Index,
    pub modify_index: Index,
}

impl Node {
    pub fn id(&self) -> NodeId {
        self.facts.id
    }

    /// It is neither lost nor purged.
    pub fn is_ready(&self) -> bool {
        self.loss.is_none() && !self.purged
    }

    /// New allocations may be placed on it.
    pub fn takes_work(&self) -> bool {
        self.is_ready() && self.eligible
    }
}

/// One occasion on which a node's lease ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    /// Fences name it, so one that was decided for an earlier loss is refused.
    pub index: Index,
    pub at: Timestamp,
    /// An operator or a power fence has said that the machine is off.
    #[serde(default)]
    pub is_off: bool,
}

/// The index at which a backup was last restored, or zero. Nothing that was granted in one counts in another.
pub type Epoch = Index;

/// How long a node's lease lasts, as the servers have committed it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LeaseTerms {
    /// What a renewal grants.
    pub length: Span,
    /// The longest lease that the node may still hold. This is what a leader waits out.
    pub longest: Span,
    /// When `length` was set. A node confirms these terms by this number.
    pub index: Index,
    pub epoch: Epoch,
}

/// A drain that is under way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Drain {
    pub started_at: Timestamp,
    /// When whatever is left is stopped. `None` waits for ever.
    pub force_at: Option<Timestamp>,
    pub ignore_system_jobs: bool,
    /// The agent asked for it as it shut down, so the node is eligible again when the agent is back.
    pub until_restart: bool,
    pub meta: BTreeMap<String, String>,
}

/// How a node's last drain ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DrainOutcome {
    pub drain: Drain,
    pub ended_at: Timestamp,
    pub cancelled: bool,
}

/// A line of a node's history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeEvent {
    pub at: Timestamp,
    pub subsystem: Subsystem,
    pub message: String,
    pub index: Index,
}

/// What such a line is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Subsystem {
    Cluster,
    Drain,
    Storage,
}

/// How a node is named in a sentence.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeLabel {
    pub id: NodeId,
    pub name: String,
}

impl From<&NodeFacts> for NodeLabel {
    fn from(facts: &NodeFacts) -> Self {
        Self { id: facts.id, name: facts.name.clone() }
    }
}

impl std::fmt::Display for NodeLabel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.name, self.id.short())
    }
}
