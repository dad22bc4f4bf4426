//! What the core is told, and what it asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pannier_model::{
    AllocId, Assignment, AttachmentId, AttachmentMode, CallError, CallId, CallKind, CallOrder, ChoreId, ChoreNews,
    ChoreOrder, ControllerAbilities, CsiPluginConfig, DiskId, DiskOrder, Done, ErrandOrder, Exit, Index, Initiator,
    JobVersion, Lease, Observation, PluginReport, Properties, ReplicaOrder, ReservableDevice, SnapshotOrder, Span,
    TaskEventKind, TaskName, Timestamp, Uptime, Usage, Wait,
};
use serde::{Deserialize, Serialize};

use crate::gate::Route;
use crate::guard::GuardOrders;
use crate::records::{AllocRecord, Backing, Save};
use crate::services::{Check, CheckResult, Offered, Reach, ServiceNews};
use crate::{DiskPressure, LentMount, Placed, ReplicaAction, ReplicaEvent, Tunnels};

/// Names a task on this node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TaskKey {
    pub alloc: AllocId,
    pub task: TaskName,
}

/// What the shell tells the core.
#[derive(Clone, Debug)]
pub enum Event {
    /// A stream to the leader has opened, in place of any other.
    Connected,
    Disconnected,
    Assigned {
        assignment: Assignment,
        jobs: Vec<Arc<JobVersion>>,
    },
    Renewed {
        sent: Uptime,
        lease: Option<Lease>,
    },
    RenewNow,
    /// The guard enforces the orders of this number, and has given up these attachments' mounts.
    GuardFollows {
        number: u64,
        abandoned: BTreeSet<AttachmentId>,
    },
    /// The guard could not set up the gate if there is a `fault`, and has finished these attachments' purges.
    GateStands {
        fault: Option<String>,
        purged: BTreeSet<AttachmentId>,
    },
    /// A mounted disk's writes also take this route.
    Traced {
        attachment: AttachmentId,
        route: Route,
    },
    Task(TaskKey, TaskNews),
    Service(AllocId, ServiceNews),
    NodeCallEnded {
        disk: DiskId,
        outcome: Box<Result<Mounted, CallError>>,
    },
    /// A path that should be a mount of this disk is not.
    MountLost(DiskId),
    CutOff(DiskId),
    ControllerCallEnded {
        call: CallId,
        outcome: Result<Properties, CallError>,
    },
    ErrandCallEnded {
        call: CallId,
        outcome: Result<Done, CallError>,
    },
    /// Each directory whose mount is dead, and how that showed.
    Probed {
        disk: DiskId,
        broken: BTreeMap<String, String>,
    },
    /// A probe found no dead mount, but one that did not answer.
    ProbeUnanswered(DiskId),
    DiskFilling(DiskPressure),
    Replica(ReplicaEvent),
    /// Any news but of its progress is its last, and comes once it has let go of its mounts.
    Chore(ChoreId, ChoreNews),
}

/// Each `Start` or `Adopt` ends in exactly one of `Exited`, `NotStarted`, `Failed` and `SetBack`.
#[derive(Clone, Debug)]
pub enum TaskNews {
    Running {
        since: Timestamp,
    },
    /// Every process is gone. `lost` says why there is no real status.
    Exited {
        exit: Exit,
        at: Timestamp,
        lost: Option<String>,
    },
    /// Nothing ran, through no fault of the task.
    NotStarted,
    Failed {
        message: String,
        may_retry: bool,
    },
    /// What the task needs could not be provided, so it was not started.
    SetBack(Setback),
    /// For the task's events.
    Note(TaskEventKind, String),
    Awaits(TaskEventKind, Option<Wait>),
    /// Said once its network is there, and again just before `Running`.
    Reachable(Arc<Reach>),
    /// Something that it was given has changed.
    NeedsRestart(String),
    /// The same, for a restart that waits for the allocation's turn.
    NeedsTurn(String),
    /// The end of its standard error. It comes just before an `Exited` that is no success.
    LastWords(String),
    MustFail(String),
    Plugin(Result<PluginReport, String>),
    Destroyed,
}

/// Why a task could not be started, and whether to try again.
#[derive(Clone, Debug)]
pub struct Setback {
    pub kind: TaskEventKind,
    pub message: String,
    pub may_retry: bool,
}

/// An allocation as it stands, for a user who asks its node.
pub struct Inspection {
    pub record: Arc<AllocRecord>,
    pub job: Arc<JobVersion>,
    /// Nothing may be run in it.
    pub is_frozen: bool,
    pub checks: Vec<(Offered, Check, CheckResult)>,
}

/// What a call found of the disk. An unmount fills in only `is_unreserved`.
#[derive(Clone, Debug, Default)]
pub struct Mounted {
    pub is_mount: bool,
    /// The address by which the storage knows the mount, if a network fence could name it.
    pub client: Option<std::net::IpAddr>,
    pub reservable: Option<ReservableDevice>,
    /// Set if the node holds the reservation that its order names.
    pub reserved_by: Option<Initiator>,
    /// The call was to clear the reservation, and the disk has said that it has none now.
    pub is_unreserved: bool,
    pub backing: Option<Backing>,
    /// It depends on a process or a server, as FUSE and network file systems do.
    pub may_die: bool,
    pub route: Route,
}

/// One step's work. [`crate::WriteBehind`] says which of `effects` may begin before all of `saves` is on disk.
#[derive(Default)]
pub struct Output {
    pub saves: Vec<Save>,
    pub effects: Vec<Effect>,
    /// Every server is to be dialled.
    pub seeks_leader: bool,
    pub wake_in: Option<Span>,
}

/// One that `is_guarded` must wait until the guard follows the latest orders.
pub enum Effect {
    Guard(GuardOrders<TaskKey>),
    Renew {
        sent: Uptime,
        terms: Index,
    },
    Report(Vec<Observation>),
    /// Pulls the image while the task waits for something else. Nothing is reported.
    Prepare(Launch),
    Start(Launch),
    /// It has no `targets`.
    Adopt(Launch),
    Stop {
        task: TaskKey,
        how: Stop,
    },
    /// Removes what the driver keeps of a task that will not run again.
    Destroy {
        task: TaskKey,
        plugin: Option<PluginTask>,
        /// The allocation has no task left, so its network goes too.
        is_last: bool,
    },
    /// All of an allocation's services, in place of those offered before.
    Offer {
        alloc: AllocId,
        services: Vec<Offered>,
        pauses_checks: bool,
    },
    RemoveAllocDir(AllocId),
    /// Removes all but its logs.
    EmptyAllocDir(AllocId),
    NodeCall(Box<NodeCall>),
    /// Kills the tasks without letting them run, and shuts the file system down.
    CutOff {
        disk: DiskId,
        attachment: AttachmentId,
        tasks: Vec<TaskKey>,
        dirs: Vec<String>,
        is_guarded: bool,
        /// The guard purges the mounts, or DRBD has cut them off, so only the tasks are to be killed.
        is_purged: bool,
    },
    ControllerCall {
        order: Box<CallOrder>,
        plugin: PluginTask,
        abilities: ControllerAbilities,
    },
    ErrandCall {
        order: Box<ErrandOrder>,
        plugin: PluginTask,
        abilities: ControllerAbilities,
    },
    /// Ends in [`ReplicaEvent::ActionEnded`].
    Replica {
        order: Box<ReplicaOrder>,
        action: ReplicaAction,
    },
    /// Reads every copy's status now, and from then on whenever one changes.
    ReadReplicas(u64),
    /// In place of those before.
    Tunnels(Tunnels),
    Snapshot(SnapshotOrder),
    StartChore {
        order: Box<ChoreOrder>,
        /// In the order of its work's own.
        mounts: Vec<LentMount>,
    },
    StopChore(ChoreId),
    /// Looks whether the mounts in these directories still answer.
    Probe {
        disk: DiskId,
        dirs: Vec<String>,
        /// They have been silent for so long that a FUSE daemon which does not answer now counts as dead.
        is_last_chance: bool,
    },
}

/// How a task is to be stopped.
#[derive(Clone, Debug, PartialEq)]
pub enum Stop {
    /// An empty signal leaves the choice to the driver.
    Gently {
        signal: String,
        grace: Span,
    },
    Kill,
}

/// All that the shell needs to start a task.
#[derive(Clone)]
pub struct Launch {
    pub key: TaskKey,
    pub run: u64,
    pub record: Arc<AllocRecord>,
    pub job: Arc<JobVersion>,
    /// Each claim's disk and target, by the claim's name.
    pub targets: BTreeMap<String, (DiskId, String)>,
    pub plugin: Option<PluginTask>,
    pub is_guarded: bool,
}

impl Launch {
    /// The task's part of its job. `None` if the job lacks it.
    pub fn placed(&self) -> Option<Placed<'_>> {
        let job = &*self.job.spec;
        let order = &self.record.order;
        let group = job.group(&order.group)?;
        Some(Placed { job, group, task: group.task(&self.key.task)?, order })
    }
}

/// A task that is a CSI plugin. Directories here and in calls are relative to the node's CSI directory.
#[derive(Clone, Debug, PartialEq)]
pub struct PluginTask {
    pub key: TaskKey,
    pub config: CsiPluginConfig,
    pub socket_dir: String,
    /// The task sees the host's paths, not its own mounts.
    pub shares_root: bool,
}

impl PluginTask {
    /// Stands for the plugin of replicated volumes, whose calls the agent answers itself.
    pub fn built_in() -> Self {
        Self {
            key: TaskKey { alloc: AllocId::MIN, task: pannier_model::REPLICATED.into() },
            config: CsiPluginConfig { id: pannier_model::REPLICATED.into(), ..CsiPluginConfig::default() },
            socket_dir: String::new(),
            shares_root: true,
        }
    }

    /// Whether it is that one, and no task at all.
    pub fn is_built_in(&self) -> bool {
        self.key.alloc == AllocId::MIN
    }

    /// Where the plugin stages and publishes.
    pub fn mounts_dir(&self) -> String {
        format!("{}/{}", self.config.plugin_type, self.config.id)
    }
}

/// A call to a node plugin.
#[derive(Clone, Debug)]
pub struct NodeCall {
    pub kind: CallKind,
    /// `None` when the node is to unmount by itself.
    pub plugin: Option<PluginTask>,
    pub order: DiskOrder,
    /// The directory that is made for this call's mount, or removed after its unmount.
    pub dir: String,
    /// For a publish: the staging directory, and whether the stage left a mount there.
    pub staging: Option<(String, bool)>,
    /// For a publish: how its allocation uses the disk, which may differ from how it was staged.
    pub user: Option<Usage>,
    pub knows_single_node_modes: bool,
    /// For an unstage: the device that must be free afterwards.
    pub backing: Option<Backing>,
    pub is_guarded: bool,
    /// For an unmount: a network file system's writes must have reached its server first. Never so after a fence.
    pub must_flush: bool,
    /// For an unmount: it is the last, and no stale mount elsewhere needs the disk to stay reserved.
    pub clears_reservation: bool,
    /// For an unmount: the SCSI disks that were removed to cut it off, and are to be brought back.
    pub scans_for: BTreeSet<String>,
}

/// Where a disk can be measured.
#[derive(Clone, Debug)]
pub struct Gauge {
    /// `None` unless the plugin is healthy and gives statistics.
    pub plugin: Option<PluginTask>,
    pub target: String,
    pub staging: Option<String>,
    pub attachment: AttachmentMode,
}
