//! Work for a controller other than attaching and detaching: making, growing, copying and destroying disks.

use serde::{Deserialize, Serialize};

use crate::{
    Call, CallError, CallErrorKind, CallId, CallKind, DiskId, DiskSnapshot, ErrandId, ExternalId, Failure, GroupName,
    Index, JobKey, NodeId, Properties, Provided, Secrets, SnapshotId, Span, Timestamp, Usage, Volume, VolumeKey,
};

/// It is committed before its first call, so it outlasts the user's command, the controller and the leader.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Errand {
    pub id: ErrandId,
    pub volume: VolumeKey,
    /// The volume's `create_index`, which tells it from a later one of the same ID.
    pub volume_index: Index,
    /// A disk that is still to be made goes by the name that the plugin is given.
    pub disk: DiskId,
    /// For a delete, what the disk was created as. No other gets that name while the delete may land.
    pub disk_name: String,
    pub work: Work,
    /// From the user's command, on top of the volume's own.
    pub secrets: Secrets,
    pub call: Option<Call>,
    /// The node whose controller took the last call.
    pub last_controller: Option<NodeId>,
    pub failure: Option<Failure>,
    /// Until when an unanswered call may still land.
    pub in_doubt_until: Timestamp,
    /// A call was turned away as busy or unavailable, which plugins also say of work that they have begun.
    pub was_put_off: bool,
    /// Set when it is over. It is then kept for a moment, for whoever waits for it.
    pub outcome: Option<Result<Done, CallError>>,
    pub create_index: Index,
    /// When it began, or ended.
    pub since: Timestamp,
}

/// What an errand asks of a controller.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Create {
        volume: Box<Volume>,
        customer: Option<Customer>,
    },
    #[default]
    Delete,
    /// With `is_offline`, it waits until no node has the disk.
    Expand {
        capacity_min: i64,
        capacity_max: i64,
        is_offline: bool,
    },
    Snapshot {
        name: String,
        parameters: Properties,
        is_scheduled: bool,
    },
    /// Deletes a snapshot that the schedule no longer keeps.
    Prune(SnapshotId),
}

/// The allocation that a job's volume is made for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Customer {
    pub job: JobKey,
    pub job_index: Index,
    pub group: GroupName,
    /// Where the allocation is expected to land.
    pub node: NodeId,
}

/// What a controller has answered to an errand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Done {
    Created { external_id: ExternalId, provided: Provided },
    Expanded { capacity: i64, needs_node: bool },
    Snapshot(DiskSnapshot),
    Removed,
}

impl Work {
    /// The call that does this work.
    pub fn kind(&self) -> CallKind {
        match self {
            Self::Create { .. } => CallKind::Create,
            Self::Delete => CallKind::Delete,
            Self::Expand { .. } => CallKind::Expand,
            Self::Snapshot { .. } => CallKind::Snapshot,
            Self::Prune(_) => CallKind::Prune,
        }
    }
}

impl Errand {
    /// After this many failures in a row, whoever waits for an errand is told of them.
    pub const PATIENCE: u32 = 8;

    /// An errand that has the provider make this volume's disk.
    pub fn create(id: ErrandId, volume: Volume, customer: Option<Customer>) -> Self {
        let disk = DiskId { plugin: volume.disk.plugin.clone(), external_id: volume.disk_name().into() };
        let key = volume.key.clone();
        let work = Work::Create { volume: volume.into(), customer };
        Self { id, volume: key, disk, work, ..Self::default() }
    }

    /// An errand on a volume that exists.
    pub fn on(id: ErrandId, volume: &Volume, work: Work) -> Self {
        let volume_index = volume.create_index;
        let disk = volume.disk.clone();
        let disk_name = if work == Work::Delete { volume.disk_name() } else { String::new() };
        Self { id, volume: volume.key.clone(), volume_index, disk, disk_name, work, ..Self::default() }
    }

    /// It has neither succeeded nor failed for good.
    pub fn is_open(&self) -> bool {
        self.outcome.is_none()
    }

    /// The allocation that the volume is made for, if a job asked for it.
    pub fn customer(&self) -> Option<&Customer> {
        if let Work::Create { customer, .. } = &self.work { customer.as_ref() } else { None }
    }

    /// Whether the provider may be working on it, or may yet do so.
    pub fn may_land(&self, now: Timestamp) -> bool {
        self.call.is_some() || now < self.in_doubt_until
    }

    /// Whether an earlier call may have done the work, so that a refusal now proves nothing.
    pub fn may_be_done(&self) -> bool {
        self.was_put_off || self.in_doubt_until > Timestamp::default()
    }

    /// How many of its calls have failed in a row.
    pub fn failures(&self) -> u32 {
        self.failure.as_ref().map_or(0, |failure| failure.count)
    }

    /// The last error, if asking again is unlikely to change it.
    pub fn refusal(&self) -> Option<&CallError> {
        self.failure.as_ref().map(|failure| &failure.error).filter(|error| !error.kind.may_pass())
    }

    /// No task waits for most errands, so they back off further than an attach does.
    pub fn retry_at(&self) -> Option<Timestamp> {
        let delay = Span::millis(50).times(1 << self.failures().saturating_sub(1).min(10)).min(Span::secs(30));
        self.failure.as_ref().map(|failure| failure.at + delay)
    }
}

impl CallErrorKind {
    /// The same call may well succeed later.
    pub fn may_pass(self) -> bool {
        matches!(self, Self::NotSent | Self::Unanswered | Self::Busy)
    }
}

/// One call of an errand for the node's controller to run, once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ErrandOrder {
    pub id: CallId,
    pub disk: DiskId,
    pub work: Work,
    pub secrets: Secrets,
    /// How the disk is used, which tells an expansion whether there is a file system to grow.
    pub usage: Usage,
}
