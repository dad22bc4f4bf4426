//! Waits that a job has asked for: for a service, for a turn to restart, and for a replacement's health.

use pannier_model::{Allocation, JobRecord, TaskGroup, Timestamp};
use pannier_scheduler::out_of_service;
use pannier_wire::{Cause, Waiting};

use crate::{Explainer, alloc_name};

impl Explainer<'_> {
    /// Of a group that has allocations to place.
    pub(crate) fn dependency_wait(&self, job: &JobRecord, group: &TaskGroup, since: Timestamp) -> Option<Waiting> {
        let namespace = &job.current.spec.namespace;
        let name = self.state.awaited_service(namespace, group)?;
        let standing = match self.state.registrations_of(namespace, name).first() {
            Some((alloc, _)) => format!("job {:?} has an instance, which is not healthy", alloc.job.spec.id),
            None => "no job that runs has it, with provider = \"nomad\"".into(),
        };
        let what = format!("service {name:?}, which its wait_for names ({standing})");
        Some(Waiting::new(Cause::Dependency, since, what, "that service has a healthy instance"))
    }

    pub(crate) fn turn_wait(&self, alloc: &Allocation) -> Option<Waiting> {
        let job = self.state.job(&alloc.job_key()).filter(|_| alloc.awaits_turn())?;
        let ends_when = match out_of_service(self.state, &job.current, alloc.task_group()).first() {
            Some(other) => format!("{} is healthy again, or replaced", alloc_name(other)),
            None => "the leader gives it the turn".into(),
        };
        Some(Waiting::new(Cause::RestartTurn, alloc.modified_at, "its turn to restart for a template", ends_when))
    }

    pub(crate) fn rebalancing_wait(&self, job: &JobRecord) -> Option<Waiting> {
        let (_, since) = job.rebalancing?;
        let id = &job.current.spec.id;
        let ends_when = format!("no move would spread it better, or `pannier job rebalance -cancel {id}` is run");
        Some(
            Waiting::new(Cause::Rebalance, since, "its allocations to be spread again", ends_when)
                .by(format!("job {id:?}")),
        )
    }
}
