//! One group of a job on one node, and what the node says about it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use crate::job::keywords;
use crate::{
    AllocId, Capacity, Claim, ClaimState, CsiPluginConfig, DeploymentId, EvalId, GroupName, HealthCheck, Index, JobKey,
    JobVersion, NetworkStatus, NodeFacts, NodeId, PluginReport, Registration, Reschedule, Seldom, Task, TaskGroup,
    TaskName, Timestamp, is_default,
};

keywords! {
    ClientStatus {
        Pending = "pending",
        Running = "running",
        Complete = "complete",
        Failed = "failed",
        Lost = "lost",
        Unknown = "unknown",
    }
    TaskPhase { Pending = "pending", Running = "running", Dead = "dead" }
    TaskEventKind {
        Received = "Received",
        Setup = "Task Setup",
        SetupFailure = "Setup Failure",
        Driver = "Driver",
        DriverFailure = "Driver Failure",
        Started = "Started",
        Terminated = "Terminated",
        Restarting = "Restarting",
        RestartSignaled = "Restart Signaled",
        NotRestarting = "Not Restarting",
        Killing = "Killing",
        Killed = "Killed",
        SiblingFailed = "Sibling Task Failed",
        LeaderDead = "Leader Task Dead",
        MainDead = "Main Tasks Dead",
        PluginHealthy = "Plugin became healthy",
        PluginUnhealthy = "Plugin became unhealthy",
        Downloading = "Downloading Artifacts",
        DownloadFailure = "Failed Artifact Download",
        Template = "Template",
        Vault = "Vault",
        Service = "Service",
        Signaling = "Signaling",
        Unhealthy = "Alloc Unhealthy",
    }
}

impl ClientStatus {
    /// No later report changes such a status.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Complete | Self::Failed | Self::Lost)
    }
}

/// One instance of a group on one node: what the servers want of it, and what the node last reported.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default = "Allocation::blank")]
pub struct Allocation {
    pub id: AllocId,
    /// Shared, and so stored apart: whoever reads an allocation back links it by `job_index`.
    #[serde(skip)]
    pub job: Arc<JobVersion>,
    pub job_index: Index,
    pub group: GroupName,
    /// Its place among the group's `count`. No two that are meant to run share one, but for a canary and the
    /// allocation that it is to replace.
    pub slot: u32,
    /// Until its promotion.
    #[serde(skip_serializing_if = "is_default")]
    pub is_canary: bool,
    pub node: NodeId,
    pub eval: EvalId,
    #[serde(skip_serializing_if = "is_default")]
    pub deployment: Option<DeploymentId>,
    #[serde(skip_serializing_if = "is_default")]
    pub previous: Option<AllocId>,
    #[serde(skip_serializing_if = "is_default")]
    pub next: Option<AllocId>,
    #[serde(skip_serializing_if = "is_default")]
    pub ports: Vec<PortBinding>,
    #[serde(skip_serializing_if = "is_default")]
    pub claims: Vec<Claim>,
    /// The dynamic ones, by their names in its group.
    #[serde(skip_serializing_if = "is_default")]
    pub host_volumes: Seldom<BTreeMap<String, crate::HostVolumeId>>,
    /// Those that were still stopping when it was placed, and wrote to a host volume that allows one writer.
    #[serde(skip_serializing_if = "is_default")]
    pub follows: Seldom<Vec<AllocId>>,
    #[serde(skip_serializing_if = "is_default")]
    pub cores: Seldom<TaskCores>,
    /// What those cores are worth on its node.
    #[serde(skip_serializing_if = "is_default")]
    pub cores_mhz: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub devices: Seldom<crate::TaskDevices>,
    /// Whether its tasks may go up to their `memory_max`.
    #[serde(skip_serializing_if = "is_default")]
    pub oversubscribes_memory: bool,
    /// Those that were stopped to make room for it.
    #[serde(skip_serializing_if = "is_default")]
    pub preempted: Seldom<Vec<AllocId>>,
    #[serde(skip_serializing_if = "is_default")]
    pub preempted_by: Option<AllocId>,
    /// An operator's word on its health, which overrides its node's.
    #[serde(skip_serializing_if = "is_default")]
    pub verdict: Option<Box<Health>>,
    /// The failures that led to this allocation, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub reschedules: Seldom<Vec<Reschedule>>,
    /// Why it was asked to stop. Asked to stop is not stopped: see `report`.
    #[serde(skip_serializing_if = "is_default")]
    pub stop: Option<StopReason>,
    #[serde(skip_serializing_if = "is_default")]
    pub skips_shutdown_delay: bool,
    /// Set when it is to be replaced.
    #[serde(skip_serializing_if = "is_default")]
    pub evict: Option<Eviction>,
    /// The node to which a rebalancing moves it.
    #[serde(skip_serializing_if = "is_default")]
    pub bound_for: Option<NodeId>,
    /// The latest turn to restart that it was given.
    #[serde(skip_serializing_if = "is_default")]
    pub restart_turn: Option<u64>,
    /// Since when its node has been away, while `max_client_disconnect` lets it run on.
    #[serde(skip_serializing_if = "is_default")]
    pub disconnected_at: Option<Timestamp>,
    /// The IDs of the registrations that an operator has taken out of the catalogue.
    #[serde(skip_serializing_if = "is_default")]
    pub deleted_services: Seldom<BTreeSet<String>>,
    #[serde(skip_serializing_if = "is_unreported")]
    pub report: Arc<AllocReport>,
    #[serde(skip_serializing_if = "is_default")]
    pub create_index: Index,
    #[serde(skip_serializing_if = "is_default")]
    pub modify_index: Index,
    /// When what its node is told of it last changed. Below the feature level that has brought it, it is not set.
    #[serde(skip_serializing_if = "is_default")]
    pub order_index: Option<std::num::NonZero<Index>>,
    #[serde(skip_serializing_if = "is_default")]
    pub created_at: Timestamp,
    #[serde(skip_serializing_if = "is_default")]
    pub modified_at: Timestamp,
}

/// With this, a record that two states share is known to be the same by its address.
impl Eq for Allocation {}

fn is_unreported(report: &Arc<AllocReport>) -> bool {
    is_default::<AllocReport>(report)
}

impl Allocation {
    /// The default, without the cost of a job and a report of its own.
    pub fn blank() -> Self {
        static BLANK: LazyLock<Allocation> = LazyLock::new(Allocation::default);
        BLANK.clone()
    }

    /// The job that it belongs to, whatever the version.
    pub fn job_key(&self) -> JobKey {
        self.job.spec.key()
    }

    /// Such as `web.api[2]`.
    pub fn name(&self) -> String {
        format!("{}.{}[{}]", self.job.spec.id, self.group, self.slot)
    }

    /// Its group, in the version of the job that it runs.
    pub fn task_group(&self) -> &TaskGroup {
        static NONE: LazyLock<TaskGroup> = LazyLock::new(TaskGroup::default);
        // The state admits no allocation whose job lacks its group.
        self.job.spec.group(&self.group).unwrap_or(&NONE)
    }

    /// What users are shown: the node's last report, unless the servers know better.
    pub fn client_status(&self) -> ClientStatus {
        match self.stop {
            _ if self.report.status.is_terminal() => self.report.status,
            Some(StopReason::NodeLost | StopReason::Fenced) => ClientStatus::Lost,
            _ if self.disconnected_at.is_some() => ClientStatus::Unknown,
            _ => self.report.status,
        }
    }

    /// Meant to run, and not known to have ended. Only such allocations reserve room on their node.
    pub fn is_live(&self) -> bool {
        self.stop.is_none() && !self.report.status.is_terminal()
    }

    /// Live, and no canary, nor to be replaced, nor left on a node that is away.
    pub fn is_steady(&self) -> bool {
        self.is_live() && !self.is_canary && self.evict.is_none() && self.disconnected_at.is_none()
    }

    /// It is to be replaced, and runs on until its replacement is healthy.
    pub fn lingers(&self) -> bool {
        let is_unhurried = matches!(self.evict, Some(Eviction::Drain | Eviction::Rebalance));
        is_unhurried && self.is_live() && !self.is_canary && self.task_group().starts_first()
    }

    /// It has asked to restart for a template, and may not yet.
    pub fn awaits_turn(&self) -> bool {
        self.is_live() && self.report.restart_turn.is_some() && self.report.restart_turn != self.restart_turn
    }

    /// It is restarting for a template, or not healthy again yet.
    pub fn has_turn(&self) -> bool {
        self.is_live() && self.report.restart_turn.is_some() && self.report.restart_turn == self.restart_turn
    }

    /// Its node has said that its processes are gone and its volumes unpublished.
    pub fn is_finished(&self) -> bool {
        self.report.status.is_terminal() && self.report.released
    }

    /// Whether it keeps its slot for as long as its node is away, unless an operator stops it.
    pub fn is_irreplaceable(&self) -> bool {
        self.task_group().disconnect.as_ref().is_some_and(|disconnect| !disconnect.replace)
    }

    /// It has finished, or it runs or is on its way without a sign of trouble. It then waits for nothing but its start,
    /// as long as its node is ready.
    pub fn is_untroubled(&self) -> bool {
        let report = &*self.report;
        if self.stop.is_some() {
            return self.is_finished();
        }
        let is_calm = |task: &TaskState| task.phase != TaskPhase::Pending && task.restarts <= 1;
        match report.status {
            ClientStatus::Pending => true,
            ClientStatus::Complete => self.is_finished() && self.job.spec.job_type.runs_to_completion(),
            ClientStatus::Running => {
                report.waiting.is_none()
                    && report.restart_turn.is_none()
                    && self.claims.is_empty()
                    && report.tasks.values().all(is_calm)
            }
            ClientStatus::Failed | ClientStatus::Lost | ClientStatus::Unknown => false,
        }
    }

    /// One of its volumes is granted to it, and not yet released.
    pub fn holds_a_disk(&self) -> bool {
        self.claims.iter().any(|claim| claim.state == ClaimState::Held)
    }

    /// It cannot start until one more of its volumes is granted to it.
    pub fn awaits_grant(&self) -> bool {
        self.claims.iter().any(|claim| claim.state == ClaimState::Waiting)
    }

    /// What it takes of its node, with its reserved cores.
    pub fn capacity(&self) -> Capacity {
        Capacity::needed_by(self.task_group()).plus(Capacity { cpu_mhz: self.cores_mhz, ..Capacity::default() })
    }

    /// Those of its tasks that are CSI plugins.
    pub fn plugin_tasks(&self) -> impl Iterator<Item = (&Task, &CsiPluginConfig)> {
        self.task_group().tasks.iter().filter_map(|task| Some((task, task.csi_plugin_config.as_ref()?)))
    }

    /// The verdict on its health within its present deployment.
    pub fn health(&self) -> Option<&Health> {
        let update = self.task_group().update.as_ref().filter(|_| self.deployment.is_some());
        let is_manual = update.is_some_and(|update| update.health_check == HealthCheck::Manual);
        let mut verdicts = self.verdict.as_deref().into_iter().chain(self.report.health.iter().filter(|_| !is_manual));
        verdicts.find(|health| health.deployment == self.deployment)
    }

    /// When its last task ended, or else when it last changed.
    pub fn ended_at(&self) -> Timestamp {
        self.report.tasks.values().filter_map(|task| task.finished_at).max().unwrap_or(self.modified_at)
    }
}

/// The processor cores that each task has to itself.
pub type TaskCores = BTreeMap<TaskName, BTreeSet<u16>>;

/// A port of the host that an allocation has been given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortBinding {
    pub label: String,
    pub host: u16,
    /// The port inside the task, if it is mapped.
    pub to: Option<u16>,
    /// Set if it is not the node's usual address.
    #[serde(default)]
    pub ip: Option<IpAddr>,
}

/// A port on one of a node's addresses.
pub type HostPort = (Option<IpAddr>, u16);

impl PortBinding {
    /// The address and port that no other allocation on the node may have.
    pub fn on_host(&self) -> HostPort {
        (self.ip, self.host)
    }

    /// Where others reach it: its host network's address, or else the node's.
    pub fn ip_on(&self, node: &NodeFacts) -> String {
        self.ip.map_or_else(|| node.address.clone(), |ip| ip.to_string())
    }
}

/// Why an allocation has to leave although its job still wants it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Eviction {
    Drain,
    Operator,
    Rebalance,
    /// A drain can wait no longer.
    Deadline,
}

/// Why the servers have told an allocation to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopReason {
    NotNeeded,
    Updated,
    Migrated,
    Rescheduled,
    NodeLost,
    Fenced,
    Reconnected,
    Preempted,
}

impl StopReason {
    /// The sentence that the API shows, in Nomad's words where Nomad has the reason.
    pub fn description(self) -> &'static str {
        match self {
            Self::NotNeeded => "alloc not needed due to job update",
            Self::Updated => "alloc is being updated due to job update",
            Self::Migrated => "alloc is being migrated",
            Self::Rescheduled => "alloc was rescheduled because it failed",
            Self::NodeLost => "alloc is lost since its node is down",
            Self::Fenced => "alloc was fenced from its volume",
            Self::Reconnected => "alloc not needed due to disconnected client reconnect",
            Self::Preempted => "alloc was preempted by work of a higher priority",
        }
    }
}

/// What a node observes of an allocation. What few reports have is boxed, since a cluster has a million.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AllocReport {
    /// Grows with each change, so that a late report cannot undo a newer one.
    pub revision: u64,
    /// Terminal only once every process is gone.
    pub status: ClientStatus,
    #[serde(skip_serializing_if = "is_default")]
    pub tasks: crate::TaskStates,
    #[serde(skip_serializing_if = "is_default")]
    pub health: Option<Health>,
    /// What keeps its tasks from starting, where the node knows more than the servers.
    #[serde(skip_serializing_if = "is_default")]
    pub waiting: Option<Box<Wait>>,
    #[serde(skip_serializing_if = "is_default")]
    pub services: Vec<Registration>,
    #[serde(skip_serializing_if = "is_default")]
    pub network: Option<Box<NetworkStatus>>,
    /// Set from a change of a `rolling` template until the allocation has restarted and is healthy. It restarts once
    /// its order has the same number.
    #[serde(skip_serializing_if = "is_default")]
    pub restart_turn: Option<u64>,
    /// Its processes are gone for good and its volumes are unpublished.
    #[serde(skip_serializing_if = "is_default")]
    pub released: bool,
}

/// A verdict on an allocation, for the deployment that it belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    pub healthy: bool,
    pub at: Timestamp,
    pub deployment: Option<DeploymentId>,
}

/// Something awaited, in words for an operator.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Wait {
    /// Completes "waiting for …".
    pub what: String,
    pub since: Timestamp,
    /// Completes "the wait ends when …".
    pub ends_when: String,
    pub last_error: Option<String>,
    pub retry_at: Option<Timestamp>,
}

/// A task, as its node reports it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskState {
    pub phase: TaskPhase,
    #[serde(skip_serializing_if = "is_default")]
    pub failed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub restarts: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub last_restart: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub started_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub finished_at: Option<Timestamp>,
    /// The latest few, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub events: Vec<TaskEvent>,
    /// Set while the task is a CSI plugin that answers.
    #[serde(skip_serializing_if = "is_default")]
    pub plugin: Option<Box<PluginReport>>,
}

impl TaskState {
    const EVENTS_KEPT: usize = 10;

    /// Adds an event, and drops the oldest if there are too many.
    pub fn record(&mut self, event: TaskEvent) {
        if !event.output.is_empty() {
            self.events.iter_mut().for_each(|earlier| earlier.output = Box::default());
        }
        crate::push_bounded(&mut self.events, event, Self::EVENTS_KEPT);
    }
}

/// A line of a task's history.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskEvent {
    pub kind: TaskEventKind,
    pub at: Timestamp,
    pub message: String,
    #[serde(skip_serializing_if = "is_default")]
    pub exit: Option<Exit>,
    /// Of the task's latest failure: the end of its standard error. Only those who may read its logs may see it.
    #[serde(skip_serializing_if = "is_default")]
    pub output: Box<str>,
}

/// How a task's process ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exit {
    pub code: i32,
    pub signal: i32,
    pub out_of_memory: bool,
}

impl Exit {
    /// It ended by itself, with status 0.
    pub fn is_success(self) -> bool {
        self.code == 0 && self.signal == 0
    }
}
