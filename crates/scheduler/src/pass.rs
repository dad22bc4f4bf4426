//! One pass over a job's placements. A job that fits nowhere changes nothing in the state however long it is tried, so
//! its pass is split over several turns, and goes on where the last one stopped.

use std::collections::BTreeMap;

use pannier_model::{GroupName, Index, Unplaced};

use crate::draft::Draft;

/// In looks at a node or a slot that placed nothing. It takes some tens of milliseconds.
pub(crate) const EFFORT_PER_TURN: usize = 50_000;

/// What the earlier turns of an unfinished pass have found.
#[derive(Clone, Debug, Default)]
pub struct Pass {
    pub(crate) job_index: Index,
    pub(crate) resume_at: Attempt,
    pub(crate) unplaced: BTreeMap<GroupName, Unplaced>,
}

/// They are made in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Attempt {
    /// Its position in the job.
    group: usize,
    stage: Stage,
    /// A slot, or for a system job a node.
    post: u128,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    #[default]
    Canaries,
    /// Slots whose allocation has ended or has to move.
    Refills,
    Vacancies,
    UnhealthyReplacements,
    Replacements,
    /// Of a system job: whether any node suits it.
    AnyNode,
    /// Of a system job.
    Nodes,
}

impl Draft<'_> {
    /// Whether to try a placement in this turn. It may belong to an earlier one, or have to wait for a later.
    pub fn may_try(&mut self, stage: Stage, post: impl Into<u128>) -> bool {
        let attempt = Attempt { group: self.group_at, stage, post: post.into() };
        if attempt < self.resume_at || self.is_full() {
            return false;
        }
        if self.effort >= EFFORT_PER_TURN {
            self.stopped_at.get_or_insert(attempt);
        }
        self.stopped_at.is_none()
    }

    /// Where this turn begins in a stage. `None` if an earlier turn has finished that.
    pub fn first_post(&self, stage: Stage) -> Option<u128> {
        let stages = ((self.group_at, stage), (self.resume_at.group, self.resume_at.stage));
        match stages.0.cmp(&stages.1) {
            std::cmp::Ordering::Less => None,
            std::cmp::Ordering::Equal => Some(self.resume_at.post),
            std::cmp::Ordering::Greater => Some(0),
        }
    }

    /// `None` if the pass is over. A plan that places something ends it too, since the next one has a new state.
    pub fn unfinished_pass(&self, job_index: Index) -> Option<Pass> {
        let has_placed = !self.plan.place.is_empty() || !self.plan.errands.is_empty();
        let resume_at = self.stopped_at.filter(|_| !has_placed)?;
        Some(Pass { job_index, resume_at, unplaced: self.unplaced.clone() })
    }
}
