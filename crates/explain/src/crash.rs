//! What failed tasks wrote last. The caller has to check that its user may read logs.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use pannier_model::{Allocation, JobRecord};
use pannier_wire::{Cause, Crash, Waiting};

use crate::Explainer;

/// The allocations of a job mostly fail alike.
const CRASHES_MAX: usize = 3;

/// The latest of each task.
pub fn crashes_of(alloc: &Allocation) -> Vec<Crash> {
    let crashes = alloc.report.tasks.iter().filter_map(|(task, state)| {
        let event = state.events.iter().rfind(|event| !event.output.is_empty())?;
        let output = event.output.to_string();
        Some(Crash { alloc: alloc.id, task: task.clone(), time: event.at, message: event.message.clone(), output })
    });
    crashes.collect()
}

impl Explainer<'_> {
    /// The latest of each of a job's tasks, for as long as one of `waits` is about a failure.
    pub fn crashes_behind(&self, job: &JobRecord, waits: &[Waiting]) -> Vec<Crash> {
        use Cause::*;
        let is_of_failure = |wait: &Waiting| match wait.cause {
            AttemptsSpent | CrashLoop | RunFailed | Reschedule | DeploymentFailed | Deployment => true,
            Starting => wait.last_error.is_some(),
            _ => false,
        };
        if !waits.iter().any(is_of_failure) {
            return Vec::new();
        }
        let runs = self.state.children_of(&job.current.spec.key()).flat_map(|run| self.state.own_allocs(run));
        let current = self.state.own_allocs(job).filter(|alloc| alloc.job_index == job.current.index);
        let mut found: Vec<_> =
            current.chain(runs).flat_map(|alloc| crashes_of(alloc).into_iter().map(|it| (&alloc.group, it))).collect();
        found.sort_by_key(|(_, crash)| Reverse(crash.time));
        let mut told = BTreeSet::new();
        found.retain(|(group, crash)| told.insert((*group, crash.task.clone())));
        found.into_iter().take(CRASHES_MAX).map(|(_, crash)| crash).collect()
    }
}
