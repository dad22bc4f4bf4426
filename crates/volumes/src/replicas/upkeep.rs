//! Growing the copies, comparing them, and dropping what is no longer needed.

use pannier_model::{CopyLink, Errand, ErrandId, Replica, ReplicaMode, ReplicaSnapshot, SnapshotStage, Span};
use pannier_state::ReplicaStep;

use super::Arbiter;

/// How soon a comparison that has to wait for another on its node is looked at again.
const COMPARISON_TURN: Span = Span::minutes(1);

impl Arbiter<'_> {
    pub(super) fn tidy(&self) -> Option<ReplicaStep> {
        let set = self.set;
        if set.nodes().next().is_none() {
            return Some(ReplicaStep::Forget);
        }
        if set.creation.is_some_and(|errand| !self.is_open(errand)) && !set.is_deleted() {
            return Some(ReplicaStep::Delete);
        }
        if let Some(snapshot) = set.snapshots.iter().find(|snapshot| self.is_unwanted(snapshot)) {
            return Some(ReplicaStep::RemoveSnapshot(snapshot.id));
        }
        // A node that returns after all says that it has the copy, which is then retired again.
        let removed = set.snapshots.iter().filter(|snapshot| snapshot.stage == SnapshotStage::Removing);
        let mut leftovers = set.retired.iter().map(|copy| copy.node.id).chain(removed.map(|snapshot| snapshot.node.id));
        leftovers.find(|node| self.state.node(*node).is_none()).map(ReplicaStep::ForgetNode)
    }

    fn is_open(&self, errand: ErrandId) -> bool {
        self.state.errand(errand).is_some_and(Errand::is_open)
    }

    fn is_unwanted(&self, snapshot: &ReplicaSnapshot) -> bool {
        match snapshot.stage {
            SnapshotStage::Removing => false,
            SnapshotStage::Ready if !snapshot.is_for_clone => false,
            SnapshotStage::NeedsQuiet if snapshot.precedes_repair => {
                self.set.layout.secondary().is_none_or(|copy| copy.node.id != snapshot.node.id)
            }
            _ => !self.is_open(snapshot.id),
        }
    }

    /// The device grows once each copy that takes writes has made room.
    pub(super) fn grow(&self) -> Option<ReplicaStep> {
        let layout = &self.set.layout;
        let has_room = |node| self.set.report_of(node).is_some_and(|report| report.allocated >= layout.size);
        let mut copies = layout.copies.iter().map(|copy| copy.node.id);
        let are_ready =
            copies.all(|node| has_room(node) || (layout.mode == ReplicaMode::Alone && node != layout.primary));
        (layout.served_size < layout.size && are_ready).then_some(ReplicaStep::ServeSize)
    }

    pub(super) fn compare(&mut self) -> Option<ReplicaStep> {
        let layout = &self.set.layout;
        let own = self.set.report_of(layout.primary).filter(|report| report.status.link == CopyLink::Connected)?;
        if layout.comparison.is_some() {
            return (own.compared == layout.comparison).then_some(ReplicaStep::EndComparison(own.status.differing));
        }
        let interval = self.settings()?.compare_every?;
        let has_room = |copy: &Replica| self.state.replica_room(copy.node.id) >= layout.served_size;
        let can_repair = self.set.compared.is_unrepaired && layout.secondary().is_some_and(has_room);
        if !(can_repair || self.alarm.has_reached(self.set.compared.at + interval)) || !layout.is_complete() {
            return None;
        }
        // A comparison reads all of both disks, so a node has one at a time.
        let mut neighbours = layout.copies.iter().flat_map(|copy| self.state.replica_sets_on(copy.node.id));
        if neighbours.any(|other| other.layout.comparison.is_some()) {
            self.alarm.has_waited(COMPARISON_TURN);
            return None;
        }
        Some(ReplicaStep::BeginComparison)
    }
}
