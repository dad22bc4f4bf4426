//! What the leader tells a node, and what the node says back.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    AllocId, AllocReport, AttachmentId, CallError, CallId, CallKind, Claim, DeploymentId, DiskId, Done, Epoch,
    ErrandOrder, ExternalNodeId, FeatureLevel, FenceUse, Fencing, GroupName, Index, Initiator, PortBinding, Properties,
    ReservableDevice, ReservationOrder, Secrets, Span, StopReason, StorageAddress, TaskCores, TaskName, Usage,
    VolumeKey, is_default,
};

/// All that a node should be doing. Each one replaces the last, so a lost one does no harm.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Assignment {
    /// A node ignores a number lower than one it has seen.
    pub number: Index,
    #[serde(skip_serializing_if = "is_default")]
    pub epoch: Epoch,
    pub allocs: Vec<AllocOrder>,
    /// A disk that the node has staged and that is missing here was fenced.
    #[serde(skip_serializing_if = "is_default")]
    pub disks: Vec<DiskOrder>,
    #[serde(skip_serializing_if = "is_default")]
    pub calls: Vec<CallOrder>,
    #[serde(skip_serializing_if = "is_default")]
    pub errands: Vec<ErrandOrder>,
    #[serde(skip_serializing_if = "is_default")]
    pub replicas: Vec<crate::ReplicaOrder>,
    #[serde(skip_serializing_if = "is_default")]
    pub snapshots: Vec<crate::SnapshotOrder>,
    #[serde(skip_serializing_if = "is_default")]
    pub chores: Vec<crate::ChoreOrder>,
    /// The node has no lease until it has acted on this assignment and asked to return.
    #[serde(skip_serializing_if = "is_default")]
    pub lost: bool,
    /// The fenced disks that the servers take to be mounted still.
    #[serde(skip_serializing_if = "is_default")]
    pub stale_mounts: BTreeSet<DiskId>,
    #[serde(skip_serializing_if = "is_default")]
    pub draining: bool,
}

impl Assignment {
    /// The node has calls to make to a controller plugin.
    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty() || !self.errands.is_empty()
    }
}

/// An assignment, told as a change to the last one on the same stream. The first changes an empty one, unless it resumes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Amendment {
    /// Of the allocations it has only those that are new or have changed. The rest is whole.
    pub news: Assignment,
    #[serde(skip_serializing_if = "is_default")]
    pub dropped: BTreeSet<AllocId>,
    /// Set in a stream's first, if that changes the assignment which the node has recalled. The leader has each
    /// report that the node has named, but for these.
    #[serde(skip_serializing_if = "is_default")]
    pub resumes_but_for: Option<BTreeSet<AllocId>>,
}

impl Amendment {
    /// Brings the assignment that a node holds up to date.
    pub fn apply_to(self, assignment: &mut Assignment) {
        let mut allocs = std::mem::take(&mut assignment.allocs);
        allocs.retain(|order| !self.dropped.contains(&order.id));
        for order in self.news.allocs {
            match allocs.binary_search_by_key(&order.id, |each| each.id) {
                Ok(at) => allocs[at] = order,
                Err(at) => allocs.insert(at, order),
            }
        }
        *assignment = Assignment { allocs, ..self.news };
    }
}

/// What a node is told about one allocation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AllocOrder {
    pub id: AllocId,
    pub job_index: Index,
    pub group: GroupName,
    pub slot: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub is_canary: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub deployment: Option<DeploymentId>,
    #[serde(skip_serializing_if = "is_default")]
    pub previous: Option<AllocId>,
    #[serde(skip_serializing_if = "is_default")]
    pub ports: Vec<PortBinding>,
    #[serde(skip_serializing_if = "is_default")]
    pub claims: Vec<Claim>,
    #[serde(skip_serializing_if = "is_default")]
    pub host_volumes: BTreeMap<String, crate::HostVolumeId>,
    #[serde(skip_serializing_if = "is_default")]
    pub cores: TaskCores,
    #[serde(skip_serializing_if = "is_default")]
    pub devices: crate::TaskDevices,
    #[serde(skip_serializing_if = "is_default")]
    pub oversubscribes_memory: bool,
    /// It starts once these have stopped.
    #[serde(skip_serializing_if = "is_default")]
    pub preempted: Vec<AllocId>,
    #[serde(skip_serializing_if = "is_default")]
    pub stop: Option<StopReason>,
    #[serde(skip_serializing_if = "is_default")]
    pub skips_shutdown_delay: bool,
    /// See [`AllocReport::restart_turn`].
    #[serde(skip_serializing_if = "is_default")]
    pub restart_turn: Option<u64>,
}

/// What a node is told about one disk, with all that the plugin's calls need.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DiskOrder {
    pub attachment: AttachmentId,
    pub disk: DiskId,
    pub volume: VolumeKey,
    pub usage: Usage,
    pub secrets: Secrets,
    pub volume_context: Properties,
    /// `None` until the disk is attached.
    pub publish_context: Option<Properties>,
    /// Of a replicated disk: that of the node's copy.
    #[serde(skip_serializing_if = "is_default")]
    pub slot: Option<u16>,
    pub fencing: Fencing,
    /// The servers wait to hear that the node follows `fencing`.
    pub fencing_unconfirmed: bool,
    pub release_after_frozen: bool,
    /// Unstage the disk, and confirm with this number.
    pub release: Option<Index>,
    /// It comes from a backup. The node mounts nothing for it, and says whether it has kept the disk.
    pub is_doubted: bool,
    /// It may have been fenced since that backup, whatever the node's own clock says of its lease.
    #[serde(skip_serializing_if = "is_default")]
    pub may_be_fenced: bool,
    /// The disk was detached under its mounts. Unmount it, and confirm with this number.
    pub severed: Option<Index>,
    /// The size to grow the file system to, or zero.
    pub grow_to: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub reservation: Option<ReservationOrder>,
    /// What the node has told the servers of its gate. A later mount is behind it from the start.
    #[serde(skip_serializing_if = "is_default")]
    pub gated_at: Option<BTreeSet<StorageAddress>>,
    #[serde(skip_serializing_if = "is_default")]
    pub network_fence: FenceUse,
}

/// An attach, a detach or a call about a network fence for the node's controller to run, once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallOrder {
    pub id: CallId,
    pub kind: CallKind,
    pub disk: DiskId,
    pub external_node: ExternalNodeId,
    pub usage: Usage,
    pub secrets: Secrets,
    pub volume_context: Properties,
    /// What to block or unblock.
    #[serde(skip_serializing_if = "is_default")]
    pub address: Option<IpAddr>,
}

/// Which of an allocation's tasks to restart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Restart {
    Task(TaskName),
    Running,
    /// Also those that have run to their end.
    All,
}

/// Something that a node saw. Hearing it twice, or late, does no harm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Observation {
    Alloc(AllocId, Arc<AllocReport>),
    Unstaged {
        disk: DiskId,
        attachment: AttachmentId,
        release: Index,
        /// Its last call for the disk left it without a reservation. A mount that was cut off leaves one standing.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_unreserved: bool,
    },
    /// The node and its guard follow the fencing mode that this assignment gave the disk.
    FencingConfirmed {
        disk: DiskId,
        assignment: Index,
    },
    /// The node's kernel cannot stop the disk's traffic. `why` completes "the lease is no proof, because …".
    Ungated {
        disk: DiskId,
        attachment: AttachmentId,
        why: String,
    },
    /// The disk is mounted, and the node's gate stops all of its traffic once the lease has ended.
    Gated {
        disk: DiskId,
        attachment: AttachmentId,
        at: BTreeSet<StorageAddress>,
    },
    /// The storage knows the node's mount by this address, which is one of the machine's own.
    ClientAddress {
        disk: DiskId,
        attachment: AttachmentId,
        address: IpAddr,
    },
    /// The disk is mounted from this device.
    Reservable {
        disk: DiskId,
        attachment: AttachmentId,
        device: ReservableDevice,
    },
    /// The node holds the reservation of the device that its order names.
    Reserved {
        disk: DiskId,
        attachment: AttachmentId,
        by: Initiator,
    },
    /// An attach, which returns its publish context, or a detach has ended.
    CallEnded {
        disk: DiskId,
        call: CallId,
        outcome: Result<Properties, CallError>,
    },
    ErrandEnded {
        call: CallId,
        outcome: Result<Done, CallError>,
    },
    /// Nothing is mounted any more of a disk that was detached under its mounts.
    Unmounted {
        disk: DiskId,
        severed: Index,
    },
    /// The file system fills this many bytes.
    Grown {
        disk: DiskId,
        bytes: i64,
    },
    /// Whether the node has had a doubted attachment all along. If not, nothing of the disk is mounted there.
    Vouched {
        disk: DiskId,
        attachment: AttachmentId,
        epoch: Epoch,
        is_kept: bool,
    },
    /// For the disk's timeline.
    MountBroke {
        disk: DiskId,
        why: String,
    },
    /// For the disk's timeline.
    NodeCall {
        disk: DiskId,
        kind: CallKind,
        took: Span,
        error: Option<String>,
    },
    Replica(crate::ReplicaSetId, Box<crate::ReplicaNews>),
    Chore(crate::ChoreId, crate::ChoreNews),
    /// The disks that were fenced as of this assignment and are still mounted.
    StaleMounts {
        assignment: Index,
        disks: BTreeSet<DiskId>,
    },
    /// The node has stopped all that was fenced as of this assignment, and wants a lease again.
    Returned {
        assignment: Index,
    },
}

impl Observation {
    /// The lowest level at which a leader may be told of it.
    pub fn level(&self) -> FeatureLevel {
        match self {
            Self::Ungated { .. }
            | Self::Gated { .. }
            | Self::ClientAddress { .. }
            | Self::Reservable { .. }
            | Self::Replica(..)
            | Self::Chore(..)
            | Self::Reserved { .. } => FeatureLevel::PROOFS,
            Self::NodeCall { kind, .. } => kind.level(),
            Self::Alloc(..)
            | Self::Unstaged { .. }
            | Self::FencingConfirmed { .. }
            | Self::CallEnded { .. }
            | Self::ErrandEnded { .. }
            | Self::Unmounted { .. }
            | Self::Grown { .. }
            | Self::Vouched { .. }
            | Self::MountBroke { .. }
            | Self::StaleMounts { .. }
            | Self::Returned { .. } => FeatureLevel::FIRST,
        }
    }
}
