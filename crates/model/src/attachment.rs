//! One disk on one node, and the calls that put it there and take it away.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::job::keywords;
use crate::{
    AllocId, AttachmentId, CallId, DiskId, DiskReservation, Evidence, ExternalNodeId, FeatureLevel, FenceStage,
    FenceTrial, Fencing, Index, Initiator, LeaseBasis, NetworkFence, NodeId, NodeLabel, Proofs, Properties,
    ReservationKey, Secrets, Span, StorageAddress, Timestamp, Usage, Volume, VolumeKey,
};

/// A disk that is, or lately was, in use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Disk {
    pub id: DiskId,
    /// At most one for each node.
    pub attachments: Vec<Attachment>,
    /// The latest events, oldest first.
    pub timeline: Vec<DiskEvent>,
    /// Machines that the provider has the disk attached to, although Pannier did not ask for that.
    pub strangers: BTreeSet<ExternalNodeId>,
    pub fence_trial: Option<FenceTrial>,
    pub reservation: DiskReservation,
    /// Only of a replicated disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<Box<crate::ReplicaSet>>,
    pub modify_index: Index,
}

impl Disk {
    /// A disk has at most one on each node.
    pub fn attachment_on(&self, node: NodeId) -> Option<&Attachment> {
        self.attachments.iter().find(|attachment| attachment.node.id == node)
    }

    /// At most one is in flight.
    pub fn call(&self) -> Option<Call> {
        self.attachments.iter().find_map(|attachment| attachment.call)
    }

    /// Adds to the timeline. A failure that repeats the last one of its node is counted, not listed.
    pub fn record(&mut self, at: Timestamp, node: NodeLabel, what: Happening) {
        const EVENTS_KEPT: usize = 64;
        if let Happening::Called { kind, took, error: error @ Some(_), .. } = &what
            && let Some(last) = self.timeline.iter_mut().rfind(|event| event.node.id == node.id)
            && let Happening::Called { kind: last_kind, error: Some(_), times, .. } = last.what
            && last_kind == *kind
        {
            let times = times.saturating_add(1);
            last.what = Happening::Called { kind: *kind, took: *took, error: error.clone(), times };
            return;
        }
        crate::push_bounded(&mut self.timeline, DiskEvent { at, node, what }, EVENTS_KEPT);
    }
}

/// It is committed before the first call and holds all that its detach needs, so it can outlive its job, volume and
/// node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attachment {
    pub id: AttachmentId,
    pub node: NodeLabel,
    pub external_node: ExternalNodeId,
    /// The volume through which it was last granted.
    pub volume: VolumeKey,
    pub usage: Usage,
    pub secrets: Secrets,
    pub volume_context: Properties,
    /// The context that it was attached and staged with, if that has changed since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_context: Option<Properties>,
    /// The plugin has attach and detach calls.
    pub needs_calls: bool,
    /// What the attach returned. Without it the node does not stage.
    pub publish_context: Option<Properties>,
    /// When the attach last succeeded.
    pub attached_index: Index,
    /// Set when someone else has detached the disk, or a network fence has hit it. It is attached again once the node
    /// confirms, by this number, that the stale mount is gone.
    pub severed: Option<Index>,
    /// The size that the node has to grow the file system to, or zero.
    pub grow_to: i64,
    /// An attach was sent, so a detach is owed whatever it answered.
    pub attach_sent: bool,
    /// An attach was never answered, and may still land.
    pub attach_unanswered: bool,
    /// The node was told that it may stage, so only its own word or a fence frees the disk.
    pub exposed: bool,
    /// It comes from a backup, and its node has not said whether it still has the disk.
    pub is_doubted: bool,
    /// While it is doubted: its machine may have been paused, and so have missed a fence that the backup lacks too.
    pub may_be_fenced: bool,
    pub fencing: Fencing,
    /// Earlier modes that the node may still be following. A fence has to satisfy them too.
    pub former_fencing: BTreeSet<Fencing>,
    pub fencing_index: Index,
    /// `None` if it was stored before proofs were worked out, until the leader has done that.
    pub proofs: Option<Proofs>,
    /// Why the node's kernel cannot stop the disk's traffic, once the node has said so.
    pub ungated: Option<String>,
    /// Set once the node has said that its gate stands before the disk's storage, with the addresses of that.
    pub gated_at: Option<BTreeSet<StorageAddress>>,
    pub network_fence: NetworkFence,
    /// Set if the node is to reserve the disk.
    pub reservation_key: Option<ReservationKey>,
    /// Set once the node has said that it holds the reservation.
    pub reserved_by: Option<Initiator>,
    pub release_after_frozen: bool,
    pub phase: Phase,
    /// A node confirms a release by this number, so a late confirmation of an earlier one is ignored.
    pub phase_index: Index,
    pub phase_since: Timestamp,
    pub call: Option<Call>,
    /// The node whose controller took the last call.
    pub last_controller: Option<NodeId>,
    /// Set until a call succeeds.
    pub failure: Option<Failure>,
}

impl Attachment {
    /// Later publishes get the new context. What is staged keeps the old.
    pub fn set_context(&mut self, context: Properties) {
        let earlier = std::mem::replace(&mut self.volume_context, context);
        self.first_context = Some(self.first_context.take().unwrap_or(earlier)).filter(|it| *it != self.volume_context);
    }

    /// Whether the stage is the one that this use of the volume would get by itself, or as good.
    pub fn is_staged_for(&self, usage: &Usage, volume: &Volume) -> bool {
        self.usage.can_serve(usage)
            && self.usage.mount_options == usage.mount_options
            && *self.first_context.as_ref().unwrap_or(&self.volume_context) == volume.full_context()
    }

    /// How long after its detach an unanswered attach is thought to be able to land.
    pub const LATE_LANDING: Span = Span::minutes(10);

    /// Whether a detach has to succeed before the attachment can go.
    pub fn owes_detach(&self) -> bool {
        self.needs_calls && self.attach_sent
    }

    /// Whether an attach has succeeded, and nothing is known to have changed since.
    pub fn is_attached(&self) -> bool {
        let is_at_rest =
            self.phase == Phase::InUse && !self.is_doubted && self.call.is_none() && self.severed.is_none();
        is_at_rest && self.needs_calls && self.publish_context.is_some()
    }

    /// Whether the disk may be on the node, as far as others who want it are concerned.
    pub fn blocks(&self) -> bool {
        !matches!(self.phase, Phase::Remembered { .. })
    }

    /// Whether the node may have the disk staged without having been fenced.
    pub fn is_on_node(&self) -> bool {
        matches!(self.phase, Phase::InUse | Phase::Releasing)
    }

    /// Whether the node is being cut off by the storage, which has yet to say that it is.
    pub fn awaits_storage(&self) -> bool {
        self.phase == Phase::Detaching(Evidence::Storage) || self.owes_network_fence()
    }

    /// Its detach relies on a network fence that does not stand yet.
    pub fn owes_network_fence(&self) -> bool {
        self.phase == Phase::Detaching(Evidence::NetworkFence) && self.network_fence.stage != FenceStage::Raised
    }

    /// Whether nothing has stopped the node from writing.
    pub fn may_write(&self) -> bool {
        self.is_on_node() || self.awaits_storage()
    }

    /// Whether the lease would count, but for the node's first mount. Only that shows what the gate has to stop, and
    /// its own writes, such as those of a journal's replay, could land late.
    pub fn awaits_gate(&self) -> bool {
        self.gated_at.is_none() && self.proofs.is_some_and(|proofs| proofs.lease == Some(LeaseBasis::BareMetal))
    }

    /// Every mode that the node may be following.
    pub fn fencing_modes(&self) -> impl Iterator<Item = Fencing> {
        self.former_fencing.iter().copied().chain([self.fencing])
    }
}

/// How far an attachment is on its way out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// Wanted on its node: attached, or on the way there.
    #[default]
    InUse,
    /// The node was asked to unstage it.
    Releasing,
    /// The node no longer writes, or will not once the detach has succeeded. There is no way back.
    Detaching(Evidence),
    /// Detached, but an unanswered attach may still land. It is `suspect` when an attach elsewhere has failed, and
    /// `swept` once detached again after a landing became unlikely. It is also kept here until its network fence is
    /// lifted.
    Remembered { suspect: bool, swept: bool },
}

keywords! {
    CallKind {
        Attach = "attach",
        Detach = "detach",
        Stage = "stage",
        Unstage = "unstage",
        Publish = "publish",
        Unpublish = "unpublish",
        Grow = "grow",
        Reserve = "reserve",
        Create = "create",
        Delete = "delete",
        Expand = "expand",
        Snapshot = "snapshot",
        Prune = "prune",
        Block = "block",
        Unblock = "unblock",
        FenceTrial = "fence-trial",
    }
}

impl CallKind {
    /// The level that brought it.
    pub fn level(self) -> FeatureLevel {
        if self == Self::Reserve || self.is_of_network_fence() { FeatureLevel::PROOFS } else { FeatureLevel::FIRST }
    }

    /// The call goes to the plugin's csi-addons service, not to CSI itself.
    pub fn is_of_network_fence(self) -> bool {
        matches!(self, Self::Block | Self::Unblock | Self::FenceTrial)
    }
}

/// A controller's call in flight. It is in the replicated state, so a new leader neither repeats nor abandons it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub id: CallId,
    pub kind: CallKind,
    /// The node whose controller runs it.
    pub runner: NodeId,
    pub started_at: Timestamp,
}

/// How a call to a plugin went wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallError {
    pub kind: CallErrorKind,
    pub message: String,
}

impl CallError {
    pub fn new(kind: CallErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for CallError {}

/// What a failed call to a plugin says about whether it took effect, and whether to repeat it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CallErrorKind {
    /// The plugin could not be reached, so nothing happened.
    NotSent,
    /// The work may still be going on.
    Unanswered,
    /// The provider is doing something else.
    Busy,
    NotFound,
    Unimplemented,
    /// Something has to change first, such as that the disk is in use.
    Precondition,
    /// Any other answer. The work may have been done all the same.
    Refused,
}

/// A run of failed calls.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub call: CallKind,
    pub error: CallError,
    pub count: u32,
    pub at: Timestamp,
}

impl Failure {
    /// When the call is made again. The delay grows with each failure.
    pub fn retry_at(&self) -> Timestamp {
        self.at + retry_delay(self.count)
    }
}

/// How long to wait after this many failures in a row.
pub fn retry_delay(failures: u32) -> Span {
    Span::millis(50).times(1 << failures.saturating_sub(1).min(10)).min(Span::secs(4))
}

/// A line of a disk's timeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiskEvent {
    pub at: Timestamp,
    pub node: NodeLabel,
    pub what: Happening,
}

/// What such a line tells.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Happening {
    Granted(AllocId),
    Released(AllocId),
    LeaseEnded,
    Fenced(Evidence),
    /// The provider no longer has the disk attached to the node.
    Severed,
    MountBroke(String),
    /// Something has happened to the node's copy of a replicated disk. The text says what.
    Replica(String),
    /// Failures of one kind in a row are one event, counted in `times`.
    Called {
        kind: CallKind,
        took: Span,
        error: Option<String>,
        times: u32,
    },
}
