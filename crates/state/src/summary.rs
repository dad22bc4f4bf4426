//! A job's status and counts, computed from its allocations.

use std::collections::BTreeMap;

use pannier_model::*;

use crate::State;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GroupSummary {
    pub queued: u32,
    pub starting: u32,
    pub running: u32,
    pub complete: u32,
    pub failed: u32,
    pub lost: u32,
    pub unknown: u32,
}

impl State {
    /// Without those of a purged job of the same name.
    pub fn own_allocs<'a>(&'a self, job: &'a JobRecord) -> impl Iterator<Item = &'a Allocation> {
        self.allocs_of(&job.current.spec.key()).filter(|alloc| alloc.job.create_index == job.current.create_index)
    }

    pub fn job_status(&self, job: &JobRecord) -> JobStatus {
        if job.current.stopped {
            JobStatus::Dead
        } else if job.current.is_parent()
            || job.current.spec.job_type == JobType::System
            || self.own_allocs(job).any(Allocation::is_live)
        {
            JobStatus::Running
        } else if self.open_evals_of(&job.current.spec.key()).next().is_some()
            || self.own_allocs(job).any(|alloc| alloc.reschedule_at().is_some())
        {
            JobStatus::Pending
        } else {
            JobStatus::Dead
        }
    }

    pub fn job_summary(&self, job: &JobRecord) -> BTreeMap<GroupName, GroupSummary> {
        let groups = job.current.spec.task_groups.iter();
        let mut summary: BTreeMap<_, _> = groups.map(|group| (group.name.clone(), GroupSummary::default())).collect();
        for alloc in self.own_allocs(job) {
            let group = summary.entry(alloc.group.clone()).or_default();
            *match alloc.client_status() {
                ClientStatus::Pending => &mut group.starting,
                ClientStatus::Running => &mut group.running,
                ClientStatus::Complete => &mut group.complete,
                ClientStatus::Failed => &mut group.failed,
                ClientStatus::Lost => &mut group.lost,
                ClientStatus::Unknown => &mut group.unknown,
            } += 1;
        }
        for (group, unplaced) in self.blocked_eval(&job.current.spec.key()).iter().flat_map(|eval| &eval.unplaced) {
            summary.entry(group.clone()).or_default().queued = unplaced.count;
        }
        summary
    }
}
