//! What a node writes down. These are stored by field name, so a new field needs a default and none is renamed.

use std::collections::BTreeMap;
use std::sync::Arc;

use pannier_model::{
    AllocId, AllocOrder, AllocReport, DiskId, DiskOrder, Epoch, Index, Initiator, JobVersion, ReplicaOrder,
    ReplicaPeer, ReplicaSetId, ReservableDevice, TaskName, Timestamp,
};
use serde::{Deserialize, Serialize};

use crate::{Route, TaskKey};

/// What a node stores, from which a restarted agent carries on.
#[derive(Clone, Debug, Default)]
pub struct Records {
    pub progress: Progress,
    pub jobs: BTreeMap<Index, Arc<JobVersion>>,
    pub allocs: BTreeMap<AllocId, Arc<AllocRecord>>,
    pub disks: BTreeMap<DiskId, Arc<DiskRecord>>,
    pub replicas: BTreeMap<ReplicaSetId, Arc<ReplicaRecord>>,
}

/// A record to store, or with `None` to remove.
#[derive(Clone, Debug)]
pub enum Save {
    Progress(Progress),
    Job(Index, Option<Arc<JobVersion>>),
    Alloc(AllocId, Option<Arc<AllocRecord>>),
    Disk(DiskId, Option<Arc<DiskRecord>>),
    Replica(ReplicaSetId, Option<Arc<ReplicaRecord>>),
}

/// Which assignment the node last followed, and in which boot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The newest assignment that led to a change in the records.
    pub assignment: Index,
    pub epoch: Epoch,
    /// The boot that the records describe.
    pub boot: String,
    /// An assignment has arrived in that boot. Until then nothing starts.
    pub is_confirmed: bool,
}

/// What is stored of an allocation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AllocRecord {
    pub order: AllocOrder,
    pub report: AllocReport,
    pub tasks: BTreeMap<TaskName, TaskRecord>,
    /// Those on this node that may have its sticky data, newest first. One that never ran has not taken it over.
    pub forebears: Vec<AllocId>,
    /// Set once, when it is known that the tasks are to end.
    pub ending: Option<Ending>,
    /// When its `max_run_duration` began to count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timed_from: Option<Timestamp>,
}

/// That an allocation is to end, and since when.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub cause: EndCause,
    pub at: Timestamp,
}

/// Why it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EndCause {
    Asked,
    /// The servers gave it up for lost.
    Lost,
    /// `stop_after_client_disconnect` ran out.
    Disconnected,
    Fenced,
    TaskFailed,
    LeaderEnded,
    MainTasksEnded,
    /// `max_run_duration` ran out.
    OutOfTime,
}

/// What is stored of a task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskRecord {
    pub life: Life,
    /// Counts starts.
    pub run: u64,
    /// Restarts within the policy's present interval, and when that began.
    pub attempts: u32,
    pub interval_from: Timestamp,
    /// The end of this run is no fault of the task: it costs no attempt and no delay.
    pub is_excused: bool,
    /// What this run has yet to undergo.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub demand: Option<Demand>,
    /// Why this run is to end once the allocation has its turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaits_turn: Option<String>,
}

/// Why a running task is to be stopped, though its allocation is not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Demand {
    /// It starts again at once, and spends no attempt.
    Restart(String),
    /// Its restart policy decides.
    Fault(String),
    Fail(String),
}

/// Whether a task may have a process.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Life {
    Idle {
        until: Timestamp,
    },
    /// Written before the start, so there may be processes.
    Launched,
    Dead {
        is_destroyed: bool,
    },
}

impl Default for Life {
    fn default() -> Self {
        Self::Idle { until: Timestamp::default() }
    }
}

/// It exists from before the first call until nothing of the disk is mounted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DiskRecord {
    pub order: DiskOrder,
    /// The plugin's directory, under which all of this disk's paths lie.
    pub mounts_dir: String,
    /// `None` for a plugin that does not stage.
    pub staging: Option<Mount>,
    /// The stage left a mount in its directory, so a publish without one there would expose the node's own disk.
    pub stage_mounts: bool,
    pub targets: Vec<Target>,
    pub backing: Option<Backing>,
    pub route: Route,
    /// The plugin whose FUSE daemon serves the mounts. It has writes queued too, so a purge ends it.
    pub daemon: Option<TaskKey>,
    pub doom: Option<Doom>,
    pub purge: Purge,
    /// The run of a plugin that was asked to mount, and may yet do so. Until it has answered, undone that or ended,
    /// no unmount by the node itself is final.
    pub mounting: Option<(TaskKey, u64)>,
    /// The node unmounted by itself, and the disk is released. The plugin is still to clean up.
    pub owes_unstage: bool,
    /// The directories of the targets that the node unmounted by itself. The plugin is still to clean up.
    pub owed_unpublishes: Vec<String>,
    pub knows_single_node_modes: bool,
    /// The address by which the storage knows its mounts.
    pub client: Option<std::net::IpAddr>,
    pub reservable: Option<ReservableDevice>,
    /// Set once the node has held the reservation.
    pub reserved_by: Option<Initiator>,
    /// Its mounts are probed.
    pub may_die: bool,
    /// The staged mount is dead, and so every target. All are made again.
    pub is_broken: bool,
    /// The size that the file system was last grown to.
    pub grown_to: i64,
}

/// What is stored of a copy of a replicated disk, from before it is made until it is removed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplicaRecord {
    /// The last that it was given.
    pub order: ReplicaOrder,
    /// Whom it was last told to connect to. DRBD has to be told that again to disconnect.
    pub link: Option<ReplicaPeer>,
    /// The [`pannier_model::Replica::joined`] that its metadata belongs to.
    pub joined: Index,
}

/// A directory where a plugin has mounted a disk, or may have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mount {
    /// Stored once, so that the unmount uses the path of the mount.
    pub dir: String,
    /// Otherwise it may or may not be mounted.
    pub is_sure: bool,
}

/// One allocation's mount of a disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Target {
    pub alloc: AllocId,
    pub claim: String,
    pub mount: Mount,
    pub is_broken: bool,
}

/// A block device that holds this disk's file system alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Backing {
    pub device: (u32, u32),
    /// The kernel's count, which tells this disk from a later one on the same device.
    pub sequence: String,
}

/// Why the mounts must never be written again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Doom {
    Fenced,
    /// The guard killed the tasks, or a purge hits their storage. They start again on a new mount if the disk is still
    /// this node's.
    Abandoned,
}

/// Getting rid of a doomed disk's mounts and queued writes. The gate to its storage stays shut while that is due.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purge {
    #[default]
    NotDue,
    Due,
    Done,
}

/// A record, and whether it has changed since it was last saved.
#[derive(Debug)]
pub(crate) struct Tracked<T> {
    value: Arc<T>,
    is_dirty: bool,
}

impl<T: Clone> Tracked<T> {
    /// A record as it was read from the disk.
    pub fn saved(value: Arc<T>) -> Self {
        Self { value, is_dirty: false }
    }

    /// A new record, which has yet to be stored.
    pub fn unsaved(value: T) -> Self {
        Self { value: value.into(), is_dirty: true }
    }

    /// Marks it as changed.
    pub fn edit(&mut self) -> &mut T {
        self.is_dirty = true;
        Arc::make_mut(&mut self.value)
    }

    /// A copy that costs nothing until one of them is edited.
    pub fn share(&self) -> Arc<T> {
        self.value.clone()
    }

    /// The record, if it has changed since the last time.
    pub fn take_change(&mut self) -> Option<Arc<T>> {
        std::mem::take(&mut self.is_dirty).then(|| self.share())
    }
}

impl<T> std::ops::Deref for Tracked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}
