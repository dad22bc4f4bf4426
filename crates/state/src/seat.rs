//! A job's index of its allocations.

use std::num::NonZero;
use std::sync::Arc;

use pannier_model::{Allocation, Index, JobVersion, NodeId};

/// Where an allocation is. It repeats that much of the record, so that a look at a large job need not fetch each one.
#[derive(Clone, Debug, PartialEq)]
pub struct Seat {
    pub node: NodeId,
    pub slot: u32,
    /// The position of its group in its version of the job.
    group: u32,
    steady_on: Option<NonZero<Index>>,
    alloc: Arc<Allocation>,
}

impl From<Arc<Allocation>> for Seat {
    fn from(alloc: Arc<Allocation>) -> Self {
        let group = alloc.job.spec.task_groups.iter().position(|group| group.name == alloc.group);
        let steady_on = NonZero::new(alloc.job_index).filter(|_| alloc.is_steady() && !alloc.awaits_grant());
        Self { node: alloc.node, slot: alloc.slot, group: group.map_or(u32::MAX, |at| at as u32), steady_on, alloc }
    }
}

impl Seat {
    /// The whole record, which costs a cache miss that the seat's own fields do not.
    pub fn alloc(&self) -> &Allocation {
        &self.alloc
    }

    /// The position of its group, if it is steady, runs this version of the job and waits for no disk.
    pub fn steady_in(&self, job: &JobVersion) -> Option<usize> {
        self.steady_on.filter(|index| index.get() == job.index).map(|_| self.group as usize)
    }
}
