//! What nodes report of their copies.

use pannier_model::{
    CopyData, NodeId, NodeLabel, Replica, ReplicaLayout, ReplicaNews, ReplicaReport, ReplicaSet, ReplicaSetId,
    ReplicaStanding, SnapshotDuty, SnapshotFailure, SnapshotOrder, SnapshotStage,
};

use super::Writer;
use crate::Refusal;

impl Writer<'_> {
    /// Takes in what a node has seen of one disk's copies.
    pub fn observe_replica(&mut self, node: &NodeLabel, id: ReplicaSetId, news: &ReplicaNews) {
        let mut disk = self.disk(&id.disk());
        match (news, disk.replicas.as_deref_mut()) {
            (ReplicaNews::Report(report), Some(set)) => self.keep_report(set, node.id, report),
            (ReplicaNews::Removed(epoch), Some(set)) if *epoch == set.layout.epoch => {
                set.retired.retain(|copy| copy.node.id != node.id);
                self.changes.room = true;
            }
            (ReplicaNews::Snapshot(order, outcome), Some(set)) => self.end_snapshot(set, node.id, *order, outcome),
            (ReplicaNews::Recalled { cluster_epoch, last }, _) if *cluster_epoch == self.state.epoch() => {
                // A disk that a backup does not know can be registered again.
                let unknown = || ReplicaSet { doubt: Some(Default::default()), ..ReplicaSet::default() };
                let last = last.as_ref().filter(|(_, layout)| layout.id == id);
                if disk.replicas.is_none() && last.is_none() {
                    return;
                }
                let set = disk.replicas.get_or_insert_with(|| unknown().into());
                recall(set, node, last.map(|(slot, layout)| (*slot, &**layout)));
            }
            _ => return,
        }
        self.put_disk(disk);
    }

    fn keep_report(&self, set: &mut ReplicaSet, node: NodeId, report: &ReplicaReport) {
        let is_overtaken = set.report_of(node).is_some_and(|known| known.serial > report.serial);
        if is_overtaken || report.epoch != set.layout.epoch || set.layout.copy_on(node).is_none() {
            return;
        }
        if report.error.is_some() {
            set.failing.entry(node).or_insert(self.at);
        } else {
            set.failing.remove(&node);
        }
        if node == set.layout.primary && report.status.is_primary && report.status.data == CopyData::UpToDate {
            set.is_choice_untried = false;
        }
        set.reports.insert(node, report.clone());
    }

    fn end_snapshot(
        &mut self,
        set: &mut ReplicaSet,
        node: NodeId,
        order: SnapshotOrder,
        outcome: &Result<(), SnapshotFailure>,
    ) {
        if !self.state.snapshot_orders(node).contains(&order) {
            return;
        }
        let Some(at) = set.snapshots.iter().position(|snapshot| snapshot.id == order.id) else { return };
        let can_be_quiet = order.duty == SnapshotDuty::Take && node != set.layout.primary;
        set.snapshots[at].stage = match outcome {
            Ok(()) if order.duty == SnapshotDuty::Remove => {
                set.snapshots.remove(at);
                self.changes.room = true;
                return;
            }
            Err(_) if order.duty == SnapshotDuty::Remove => return,
            Ok(()) => SnapshotStage::Ready,
            Err(SnapshotFailure::Busy) if can_be_quiet => SnapshotStage::NeedsQuiet,
            Err(failure) => SnapshotStage::Failed(failure.to_string()),
        };
    }

    /// Two missed renewals are enough for a node's copies to be given up, since that needs no clock.
    pub fn note_silence(&mut self, id: NodeId, is_silent: bool) -> Result<(), Refusal> {
        let mut node = self.node(id)?;
        node.is_silent = is_silent;
        self.put_node(node);
        Ok(())
    }

    /// After a restore, the nodes may have followed later layouts than the backup has.
    pub fn doubt_replicas(&mut self) {
        let disks: Vec<_> = self.state.replica_sets().map(|set| set.layout.id.disk()).collect();
        for id in disks {
            let mut disk = self.disk(&id);
            if let Some(set) = disk.replicas.as_deref_mut().filter(|set| !set.is_deleted()) {
                set.doubt = Some(Default::default());
                // It may have got its volume since, so it must not go with its errand.
                set.creation = None;
                set.reports.clear();
            }
            self.put_disk(disk);
        }
    }
}

fn recall(set: &mut ReplicaSet, node: &NodeLabel, last: Option<(u16, &ReplicaLayout)>) {
    let is_newer = |layout: &ReplicaLayout| set.doubt.is_some() && layout.epoch > set.layout.epoch;
    let mut leftovers = Vec::new();
    if let Some((_, layout)) = last.filter(|(_, layout)| is_newer(layout)) {
        leftovers = std::mem::replace(&mut set.layout, layout.clone()).copies;
    }
    leftovers.append(&mut set.retired);
    leftovers.extend(last.map(|(slot, _)| Replica { node: node.clone(), slot, ..Replica::default() }));
    for copy in leftovers {
        if set.all_copies().all(|known| known.node.id != copy.node.id) {
            set.retired.push(Replica { standing: ReplicaStanding::Stale, ..copy });
        }
    }
    // A copy that had data and is gone was removed by a later layout, which another node still has to bring.
    let is_missing = last.is_none() && set.layout.copy_on(node.id).is_some_and(|copy| copy.current_until.is_some());
    if let Some(answered) = set.doubt.as_mut().filter(|_| !is_missing) {
        answered.insert(node.id);
    }
}
