//! Submitted jobs, and the records of what the scheduler made of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::job::keywords;
use crate::{AllocId, DeploymentId, EvalId, GroupName, Index, Job, JobId, JobKey, JobType, Span, Timestamp};

/// One submission of a job. Its allocations share it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobVersion {
    pub spec: Arc<Job>,
    pub version: u64,
    pub stopped: bool,
    pub submitted_at: Timestamp,
    /// Identifies this version among those of all jobs.
    pub index: Index,
    /// The index of the first version. It tells a job from a purged one of the same name.
    pub create_index: Index,
    /// Set in a job that a periodic or parameterized one has launched.
    #[serde(default)]
    pub origin: Option<Arc<Origin>>,
}

impl JobVersion {
    /// Whether it runs nothing itself, and only launches other jobs.
    pub fn is_parent(&self) -> bool {
        self.spec.periodic.is_some() || self.spec.parameterized.is_some()
    }
}

/// The periodic or parameterized job that launched a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub parent: JobId,
    /// `None` in a periodic launch.
    pub dispatch: Option<Dispatch>,
}

/// What a parameterized job was launched with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dispatch {
    pub meta: BTreeMap<String, String>,
    pub payload: Vec<u8>,
    /// If it is not empty, a second dispatch with it launches nothing.
    pub idempotency_token: String,
}

impl Dispatch {
    /// As in Nomad.
    pub const PAYLOAD_BYTES_MAX: usize = 16 << 10;
}

/// A change of a group's count, or an autoscaler's note that it made none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScalingEvent {
    pub at: Timestamp,
    pub count: Option<u32>,
    pub previous_count: u32,
    pub message: String,
    pub is_error: bool,
    pub meta: BTreeMap<String, serde_json::Value>,
    pub eval: Option<EvalId>,
    pub index: Index,
}

/// The file that a job was read from, as Nomad's API spells it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct JobSource {
    pub source: String,
    pub format: String,
    pub variable_flags: Option<BTreeMap<String, String>>,
    /// The text of its variable files.
    pub variables: String,
}

/// A user's name for a version, as Nomad's API spells it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct VersionTag {
    pub name: String,
    pub description: String,
    pub tagged_time: Timestamp,
}

/// With this, a version that is shared is known to be the same by its address.
impl Eq for JobVersion {}

/// A job and its recent past.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobRecord {
    pub current: Arc<JobVersion>,
    /// Newest first.
    pub earlier: Vec<Arc<JobVersion>>,
    /// Versions whose deployment succeeded.
    pub stable: BTreeSet<u64>,
    /// A periodic job's launches up to this moment have been made or skipped.
    pub launched_until: Timestamp,
    /// The latest few, oldest first.
    pub scalings: BTreeMap<GroupName, Vec<ScalingEvent>>,
    /// By version.
    pub sources: BTreeMap<u64, Arc<JobSource>>,
    /// By version. Such a version is kept, and so is its job.
    pub tags: BTreeMap<u64, VersionTag>,
    /// Set while it is being spread again: the index and the time at which that was asked for.
    pub rebalancing: Option<(Index, Timestamp)>,
    /// Also moves when the job's allocations, evaluations or deployments do.
    pub modify_index: Index,
}

impl JobRecord {
    /// Newest first.
    pub fn versions(&self) -> impl Iterator<Item = &Arc<JobVersion>> {
        [&self.current].into_iter().chain(&self.earlier)
    }

    /// The number of the version that has this tag.
    pub fn version_tagged(&self, name: &str) -> Option<u64> {
        self.tags.iter().find(|(_, tag)| tag.name == name).map(|(version, _)| *version)
    }

    /// The version that an automatic revert goes back to.
    pub fn latest_stable(&self) -> Option<&Arc<JobVersion>> {
        self.versions().find(|each| self.stable.contains(&each.version))
    }
}

keywords! {
    JobStatus { Pending = "pending", Running = "running", Dead = "dead" }
    EvalStatus { Pending = "pending", Complete = "complete", Blocked = "blocked" }
    /// Why the scheduler looked at a job.
    Trigger {
        JobRegister = "job-register",
        JobDeregister = "job-deregister",
        NodeUpdate = "node-update",
        NodeDrain = "node-drain",
        AllocFailure = "alloc-failure",
        AllocStop = "alloc-stop",
        Deployment = "deployment-watcher",
        RollingUpdate = "rolling-update",
        QueuedAllocs = "queued-allocs",
        Periodic = "periodic-job",
        Preemption = "preemption",
    }
    DeploymentStatus {
        Running = "running",
        Paused = "paused",
        Successful = "successful",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

impl DeploymentStatus {
    /// It has not ended.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Paused)
    }
}

/// A record of one look at a job. Nothing depends on it: the scheduler works from the job and its allocations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evaluation {
    pub id: EvalId,
    pub job: JobKey,
    pub job_type: JobType,
    pub priority: u32,
    pub job_index: Index,
    pub trigger: Trigger,
    pub status: EvalStatus,
    pub deployment: Option<DeploymentId>,
    pub unplaced: BTreeMap<GroupName, Unplaced>,
    /// The evaluation that waits for room for what this one could not place.
    pub blocked: Option<EvalId>,
    pub create_index: Index,
    pub modify_index: Index,
    pub created_at: Timestamp,
    pub modified_at: Timestamp,
}

impl Evaluation {
    /// A record that this version of the job is to be scheduled, and why.
    pub fn new(id: EvalId, job: &JobVersion, trigger: Trigger) -> Self {
        let Job { job_type, priority, .. } = *job.spec;
        Self { id, job: job.spec.key(), job_type, priority, job_index: job.index, trigger, ..Self::default() }
    }
}

/// Why some of a group's allocations fit nowhere. Each map counts the nodes that a rule excluded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unplaced {
    pub count: u32,
    /// Ready and eligible nodes in the job's pool and datacenters.
    pub nodes_available: BTreeMap<String, u32>,
    pub filtered: BTreeMap<String, u32>,
    pub exhausted: BTreeMap<String, u32>,
}

impl Unplaced {
    /// Across all datacenters.
    pub fn nodes_evaluated(&self) -> u32 {
        self.nodes_available.values().sum()
    }
}

/// The rollout of one version of a service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Deployment {
    pub id: DeploymentId,
    pub job: JobKey,
    pub job_version: u64,
    pub job_index: Index,
    pub job_create_index: Index,
    pub status: DeploymentStatus,
    pub description: String,
    pub groups: BTreeMap<GroupName, GroupRollout>,
    pub create_index: Index,
    pub modify_index: Index,
    pub modified_at: Timestamp,
}

impl Deployment {
    /// What it says of itself while it runs.
    pub fn running_description(&self) -> &'static str {
        match self.groups.values().any(GroupRollout::awaits_promotion) {
            false => "Deployment is running",
            true if self.promotes_itself() => "Deployment is running pending automatic promotion",
            true => "Deployment is running but requires manual promotion",
        }
    }

    /// Each group that has canaries has `auto_promote`.
    pub fn promotes_itself(&self) -> bool {
        self.groups.values().all(|group| group.desired_canaries == 0 || group.auto_promote)
    }
}

/// How far one group is in a deployment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GroupRollout {
    pub desired_canaries: u32,
    pub canaries: Vec<AllocId>,
    pub promoted: bool,
    pub auto_promote: bool,
    pub auto_revert: bool,
    pub desired: u32,
    pub placed: u32,
    pub healthy: u32,
    pub unhealthy: u32,
    pub progress_deadline: Span,
    /// The deployment fails unless another allocation turns healthy by then.
    pub progress_by: Option<Timestamp>,
}

impl GroupRollout {
    /// It has canaries, and may replace nothing until they are promoted.
    pub fn awaits_promotion(&self) -> bool {
        self.desired_canaries > 0 && !self.promoted
    }
}
