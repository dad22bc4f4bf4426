//! Submitted jobs, and the records of what the scheduler made of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::job::keywords;
use crate::{DeploymentId, EvalId, GroupName, Index, Job, JobKey, JobType, Span, Timestamp};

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
}

/// A job and its recent past.
#[derive(Clone, Debug, PartialEq)]
pub struct JobRecord {
    pub current: Arc<JobVersion>,
    /// Newest first.
    pub earlier: Vec<Arc<JobVersion>>,
    /// Versions whose deployment succeeded.
    pub stable: BTreeSet<u64>,
    /// Also moves when the job's allocations, evaluations or deployments do.
    pub modify_index: Index,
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
    }
    DeploymentStatus { Running = "running", Successful = "successful", Failed = "failed", Cancelled = "cancelled" }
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

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GroupRollout {
    pub desired: u32,
    pub placed: u32,
    pub healthy: u32,
    pub unhealthy: u32,
    pub progress_deadline: Span,
    /// The deployment fails unless another allocation turns healthy by then.
    pub progress_by: Option<Timestamp>,
}
