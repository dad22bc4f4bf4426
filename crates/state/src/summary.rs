//! A job's status and counts, computed from its allocations. None is stored.

use std::collections::BTreeMap;

use imbl::OrdMap;
use pannier_model::{Allocation, ClientStatus, GroupName, Index, JobKey, JobRecord, JobStatus, JobType, JobVersion};

use crate::State;

/// The counts of a group's allocations, by how they fare.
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

impl GroupSummary {
    /// Those that are placed.
    pub fn by_status(&self) -> [(ClientStatus, u32); 6] {
        use ClientStatus::*;
        [Pending, Running, Complete, Failed, Lost, Unknown].map(|status| (status, *self.clone().count_of(status)))
    }

    fn count_of(&mut self, status: ClientStatus) -> &mut u32 {
        match status {
            ClientStatus::Pending => &mut self.starting,
            ClientStatus::Running => &mut self.running,
            ClientStatus::Complete => &mut self.complete,
            ClientStatus::Failed => &mut self.failed,
            ClientStatus::Lost => &mut self.lost,
            ClientStatus::Unknown => &mut self.unknown,
        }
    }
}

/// An index of allocations by their job's create index and their group, of which only the counts are kept.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tallies(OrdMap<(Index, JobKey, GroupName), GroupSummary>);

impl Tallies {
    /// Moves an allocation from the count of its old status to that of its new one.
    pub fn recount(&mut self, old: Option<&Allocation>, new: Option<&Allocation>) {
        let column = |alloc: &Allocation| {
            ((alloc.job.create_index, alloc.job_key(), alloc.group.clone()), alloc.client_status())
        };
        let old = old.map(column);
        let new = new.map(column);
        if old == new {
            return;
        }
        if let Some((group, status)) = new {
            *self.0.entry(group).or_default().count_of(status) += 1;
        }
        if let Some((group, status)) = old
            && let Some(counts) = self.0.get_mut(&group)
        {
            *counts.count_of(status) -= 1;
            if *counts == GroupSummary::default() {
                self.0.remove(&group);
            }
        }
    }

    fn of(&self, job: &JobVersion) -> impl Iterator<Item = (GroupName, GroupSummary)> {
        let created = job.create_index;
        let key = job.spec.key();
        let from_first = self.0.range((created, key.clone(), GroupName::default())..);
        let own = from_first.take_while(move |((index, job, _), _)| *index == created && *job == key);
        own.map(|((.., group), counts)| (group.clone(), *counts))
    }
}

impl State {
    /// Without those of a purged job of the same name.
    pub fn own_allocs<'a>(&'a self, job: &'a JobRecord) -> impl Iterator<Item = &'a Allocation> {
        self.allocs_of(&job.current.spec.key()).filter(|alloc| alloc.job.create_index == job.current.create_index)
    }

    /// Nomad's `Status`. It says nothing of the job's health.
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

    /// The counts of each group that has allocations, also of jobs that were purged.
    pub fn group_summaries(&self) -> impl Iterator<Item = (&JobKey, &GroupSummary)> {
        self.tallies.0.iter().map(|((_, job, _), counts)| (job, counts))
    }

    /// Each group's allocations, counted by status.
    pub fn job_summary(&self, job: &JobRecord) -> BTreeMap<GroupName, GroupSummary> {
        let groups = job.current.spec.task_groups.iter();
        let mut summary: BTreeMap<_, _> = groups.map(|group| (group.name.clone(), GroupSummary::default())).collect();
        summary.extend(self.tallies.of(&job.current));
        for (group, unplaced) in self.blocked_eval(&job.current.spec.key()).iter().flat_map(|eval| &eval.unplaced) {
            summary.entry(group.clone()).or_default().queued = unplaced.count;
        }
        summary
    }
}
