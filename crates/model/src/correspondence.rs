//! What a node remembers from one stream to the next, so that it and a new leader exchange only what differs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{AllocId, Amendment, Assignment, Epoch, Index, Observation};

/// What a node tells a leader of its last assignment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recollection {
    pub epoch: Epoch,
    /// The index of the state that it was made from.
    pub number: Index,
    /// Its allocations in order, each with the revision of the last report that the node has tried to send.
    pub allocs: Vec<(AllocId, Option<u64>)>,
}

/// A node's end of its streams. It is not stored, so an agent that starts is told everything, and says everything.
#[derive(Clone, Debug, Default)]
pub struct Correspondence {
    assignment: Assignment,
    sent: BTreeMap<AllocId, u64>,
    /// The revisions in the last recollection. Once the leader has answered that, those that it has.
    recalled: BTreeMap<AllocId, u64>,
    is_answered: bool,
}

impl Correspondence {
    /// For the hello of a new stream.
    pub fn reopen(&mut self) -> Option<Recollection> {
        self.is_answered = false;
        self.recalled = self.sent.clone();
        let Assignment { epoch, number, allocs, .. } = &self.assignment;
        let allocs = allocs.iter().map(|order| (order.id, self.sent.get(&order.id).copied())).collect();
        (*number > 0).then_some(Recollection { epoch: *epoch, number: *number, allocs })
    }

    /// Returns the whole assignment.
    pub fn amend(&mut self, amendment: Amendment) -> &Assignment {
        if !std::mem::replace(&mut self.is_answered, true) {
            match &amendment.resumes_but_for {
                Some(lacking) => self.recalled.retain(|id, _| !lacking.contains(id)),
                None => *self = Self { is_answered: true, ..Self::default() },
            }
        }
        for id in &amendment.dropped {
            self.sent.remove(id);
        }
        amendment.apply_to(&mut self.assignment);
        &self.assignment
    }

    /// Leaves out the reports that the leader has.
    pub fn send(&mut self, seen: &mut Vec<Observation>) {
        seen.retain(|observation| {
            let Observation::Alloc(id, report) = observation else { return true };
            if self.assignment.allocs.binary_search_by_key(id, |order| order.id).is_ok() {
                self.sent.insert(*id, report.revision);
            }
            !self.is_answered || self.recalled.remove(id) != Some(report.revision)
        });
    }
}
