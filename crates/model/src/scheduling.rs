//! What an operator sets for the whole cluster's scheduling.

use serde::{Deserialize, Serialize};

use crate::JobType;
use crate::job::keywords;

keywords! {
    /// Whether fuller or emptier nodes are preferred.
    SchedulerAlgorithm { Binpack = "binpack", Spread = "spread" }
}

/// The scheduler's settings for the whole cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SchedulerConfig {
    pub algorithm: SchedulerAlgorithm,
    /// Without it, `memory_max` has no effect.
    pub oversubscribes_memory: bool,
    pub preemption: Preemption,
    /// Only a management token may then submit, dispatch or scale a job.
    pub rejects_jobs: bool,
}

/// Which types of job may push out work of a lower priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preemption {
    pub system: bool,
    pub sysbatch: bool,
    pub batch: bool,
    pub service: bool,
}

impl Default for Preemption {
    fn default() -> Self {
        Self { system: true, ..Self::NONE }
    }
}

impl Preemption {
    /// No type of job preempts.
    pub const NONE: Self = Self { system: false, sysbatch: false, batch: false, service: false };

    /// Jobs of this type may evict those of a lower priority.
    pub fn allows(self, job_type: JobType) -> bool {
        match job_type {
            JobType::System => self.system,
            JobType::Sysbatch => self.sysbatch,
            JobType::Batch => self.batch,
            JobType::Service => self.service,
        }
    }
}
