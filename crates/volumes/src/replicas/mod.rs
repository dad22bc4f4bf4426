//! The arbiter of replicated disks: which copy goes on when two part, and where the copies should be.
//!
//! A step that is taken on an old report costs at most a pause. Only [`ReplicaStep::GoOnAlone`] needs proof, and the
//! state checks that again.

mod errands;
mod moves;
mod pairing;
mod upkeep;

use pannier_model::{Alarm, NodeId, Replica, ReplicaMode, ReplicaSet, ReplicaSettings};
use pannier_state::{ReplicaStep, State};

pub(crate) use self::errands::errand_command;
pub use self::moves::{Move, wanted_move};

/// Decides about the copies of one disk.
pub(crate) struct Arbiter<'a> {
    pub state: &'a State,
    pub set: &'a ReplicaSet,
    pub alarm: &'a mut Alarm,
}

impl Arbiter<'_> {
    /// One step at a time: apply it, and ask again.
    pub fn next_step(&mut self) -> Option<ReplicaStep> {
        if let Some(step) = self.tidy() {
            return Some(step);
        }
        if let Some(answered) = &self.set.doubt {
            let layout = &self.set.layout;
            // A stale copy cannot have taken over from a primary that was alone, and need not be waited for.
            let is_excused =
                |node| layout.mode == ReplicaMode::Alone && node != layout.primary && self.state.is_node_lost(node);
            let has_answered = |copy: &Replica| answered.contains(&copy.node.id) || is_excused(copy.node.id);
            return layout.copies.iter().all(has_answered).then_some(ReplicaStep::Trust);
        }
        if let Some(settings) = self.settings().filter(|settings| settings.replicas != self.set.layout.wanted) {
            return Some(ReplicaStep::Want(settings.replicas));
        }
        match self.set.layout.mode {
            _ if self.set.is_deleted() => None,
            ReplicaMode::Founding => self.while_founding(),
            ReplicaMode::Paired => self.while_paired(),
            ReplicaMode::Parted => self.while_parted(),
            ReplicaMode::Alone => self.while_alone(),
        }
    }

    /// Whether a change elsewhere in the cluster, such as a new node, could let it go on.
    pub fn is_stalled(&mut self) -> bool {
        let is_done = self.set.layout.is_complete() && self.set.retired.is_empty() && !self.set.compared.is_unrepaired;
        !is_done || wanted_move(self.state, self.set, self.alarm).is_some()
    }

    /// `None` for a disk without a volume.
    fn settings(&self) -> Option<ReplicaSettings> {
        ReplicaSettings::of(self.state.volumes_of(&self.set.layout.id.disk()).next()?).ok()
    }

    fn is_heard(&self, node: NodeId) -> bool {
        self.state.is_heard(node)
    }
}
