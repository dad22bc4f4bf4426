//! What happens when tasks fail, jobs change and nodes drain.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::JobType;
use super::keyword::keywords;
use crate::Span;

keywords! {
    /// What follows the last restart of an interval.
    RestartMode { Fail = "fail", Delay = "delay" }
    DelayFunction { Constant = "constant", Exponential = "exponential", Fibonacci = "fibonacci" }
    /// What makes an allocation healthy.
    HealthCheck { Checks = "checks", TaskStates = "task_states", Manual = "manual" }
    /// Which allocation stays when a node returns after its own was replaced.
    Reconcile {
        BestScore = "best_score",
        KeepOriginal = "keep_original",
        KeepReplacement = "keep_replacement",
        LongestRunning = "longest_running",
    }
}

/// A `restart` block: how often a failed task is started again where it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct RestartPolicy {
    pub attempts: u32,
    pub interval: Span,
    pub delay: Span,
    pub mode: RestartMode,
    pub render_templates: bool,
}

impl RestartPolicy {
    /// What a group gets without a `restart` block.
    pub fn default_for(job_type: JobType) -> Self {
        let (attempts, interval) =
            if job_type.runs_to_completion() { (3, Span::hours(24)) } else { (2, Span::minutes(30)) };
        Self { attempts, interval, delay: Span::secs(15), mode: RestartMode::Fail, render_templates: false }
    }
}

impl Default for RestartPolicy {
    fn default() -> Self {
        Self::default_for(JobType::Service)
    }
}

/// The default never reschedules.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct ReschedulePolicy {
    pub attempts: u32,
    pub interval: Span,
    pub delay: Span,
    pub delay_function: DelayFunction,
    pub max_delay: Span,
    pub unlimited: bool,
}

impl ReschedulePolicy {
    /// What a group gets without a `reschedule` block.
    pub fn default_for(job_type: JobType) -> Self {
        match job_type {
            JobType::Service => Self {
                delay: Span::secs(30),
                delay_function: DelayFunction::Exponential,
                max_delay: Span::hours(1),
                unlimited: true,
                ..Self::default()
            },
            JobType::Batch => Self { attempts: 1, interval: Span::hours(24), delay: Span::secs(5), ..Self::default() },
            JobType::System | JobType::Sysbatch => Self::default(),
        }
    }

    /// A failed allocation may be replaced at all.
    pub fn is_enabled(&self) -> bool {
        self.unlimited || self.attempts > 0
    }
}

/// What a job keeps of its own `update` block. The rest is merged into each group's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct JobUpdate {
    pub stagger: Span,
    pub max_parallel: u32,
}

/// An `update` block: how a new version replaces the old one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct UpdateStrategy {
    pub stagger: Span,
    /// Zero replaces everything at once, without a deployment.
    pub max_parallel: u32,
    pub health_check: HealthCheck,
    pub min_healthy_time: Span,
    pub healthy_deadline: Span,
    pub progress_deadline: Span,
    pub auto_revert: bool,
    pub auto_promote: bool,
    pub canary: u32,
}

impl Default for UpdateStrategy {
    fn default() -> Self {
        Self {
            stagger: Span::secs(30),
            max_parallel: 1,
            health_check: HealthCheck::Checks,
            min_healthy_time: Span::secs(10),
            healthy_deadline: Span::minutes(5),
            progress_deadline: Span::minutes(10),
            auto_revert: false,
            auto_promote: false,
            canary: 0,
        }
    }
}

/// A `migrate` block: how fast a group leaves a draining node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct MigrateStrategy {
    pub max_parallel: u32,
    pub health_check: HealthCheck,
    pub min_healthy_time: Span,
    pub healthy_deadline: Span,
    /// An allocation is stopped only once its replacement is healthy.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub start_first: bool,
}

impl Default for MigrateStrategy {
    fn default() -> Self {
        Self {
            max_parallel: 1,
            health_check: HealthCheck::Checks,
            min_healthy_time: Span::secs(10),
            healthy_deadline: Span::minutes(5),
            start_first: false,
        }
    }
}

/// A `scaling` block: the bounds of a group's count, and settings for an autoscaler.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct ScalingPolicy {
    #[serde(rename = "Type")]
    pub policy_type: String,
    pub min: i64,
    pub max: i64,
    pub enabled: bool,
    /// Read only by an autoscaler.
    pub policy: BTreeMap<String, serde_json::Value>,
}

impl Default for ScalingPolicy {
    fn default() -> Self {
        Self { policy_type: "horizontal".into(), min: 0, max: 0, enabled: true, policy: BTreeMap::new() }
    }
}

/// What happens to an allocation whose node is silent. The block's two durations are fields of the group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct Disconnect {
    pub replace: bool,
    pub reconcile: Reconcile,
}

impl Default for Disconnect {
    fn default() -> Self {
        Self { replace: true, reconcile: Reconcile::BestScore }
    }
}
