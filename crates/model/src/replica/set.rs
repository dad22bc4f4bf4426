//! What the servers know about one volume's copies.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    CopyData, CopyLink, CopyStatus, DiskSnapshot, ErrandId, NodeId, NodeLabel, Replica, ReplicaLayout, ReplicaMode,
    ReplicaReport, Span, Timestamp,
};

/// The copies of a replicated disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplicaSet {
    pub layout: ReplicaLayout,
    /// When its mode or its primary last changed.
    pub since: Timestamp,
    /// The latest of each node, of whichever epoch.
    pub reports: BTreeMap<NodeId, ReplicaReport>,
    /// Since when each of these nodes has reported an error.
    pub failing: BTreeMap<NodeId, Timestamp>,
    /// Copies that no longer count, and that their nodes still have.
    pub retired: Vec<Replica>,
    pub snapshots: Vec<ReplicaSnapshot>,
    /// The errand that makes it, until it has a volume.
    pub creation: Option<ErrandId>,
    /// Set while the layout may be older than one that the nodes have followed. It has those that have said not.
    pub doubt: Option<BTreeSet<NodeId>>,
    /// An operator has chosen the primary, which has yet to show that it can be used. The other copy stays as it is.
    pub is_choice_untried: bool,
    /// The last, or else when the copies were made.
    pub compared: Comparison,
}

/// A comparison of two copies, block by block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Comparison {
    pub at: Timestamp,
    /// The bytes that differed.
    pub differed: i64,
    /// They differ still, since there was no room to keep the secondary's version first.
    #[serde(default)]
    pub is_unrepaired: bool,
}

/// A snapshot, which stays on the node that took it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplicaSnapshot {
    /// That of the errand which asked for it, if one did.
    pub id: ErrandId,
    pub node: NodeLabel,
    pub size: i64,
    pub taken_at: Timestamp,
    pub stage: SnapshotStage,
    /// It goes once that errand has made its clone.
    pub is_for_clone: bool,
    /// It is the secondary as it was before a repair, since no one knows which of two copies that differ is right.
    #[serde(default)]
    pub precedes_repair: bool,
}

/// How far a snapshot has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SnapshotStage {
    Taking,
    /// The copy changed too fast, so the primary goes on alone until the snapshot is taken.
    NeedsQuiet,
    Ready,
    Failed(String),
    Removing,
}

impl ReplicaSet {
    /// How long a copy may be lost or failing before it is made again on another node.
    pub const REBUILD_AFTER: Span = Span::minutes(10);

    /// Its volume is deleted, and only retired copies and snapshots may be left.
    pub fn is_deleted(&self) -> bool {
        self.layout.copies.is_empty()
    }

    /// The node's report for the present epoch.
    pub fn report_of(&self, node: NodeId) -> Option<&ReplicaReport> {
        self.reports.get(&node).filter(|report| report.epoch == self.layout.epoch)
    }

    /// The kernel's part of that.
    pub fn status_of(&self, node: NodeId) -> Option<CopyStatus> {
        self.report_of(node).map(|report| report.status)
    }

    /// The status of a resync's source, while there is one.
    pub fn resync(&self) -> Option<CopyStatus> {
        let statuses = self.layout.copies.iter().filter_map(|copy| self.status_of(copy.node.id));
        statuses.filter(|status| status.link == CopyLink::Resyncing).find(|status| status.data == CopyData::UpToDate)
    }

    /// Whether this node may be granted the disk.
    pub fn serves(&self, node: NodeId) -> bool {
        let is_usable = matches!(self.layout.mode, ReplicaMode::Paired | ReplicaMode::Alone);
        is_usable && self.layout.primary == node && self.doubt.is_none() && !self.is_deleted()
    }

    /// Whether the copy has every acknowledged write, and its peer can never acknowledge another.
    pub fn may_go_on_alone(&self, node: NodeId) -> bool {
        let parted = |node| self.status_of(node).filter(|status| status.link == CopyLink::Off);
        let (Some(copy), Some(own)) = (self.layout.copy_on(node), parted(node)) else { return false };
        // DRBD calls no copy up to date that has been detached, or whose machine has rebooted, since it lost its peer.
        let has_kept_up = own.data == CopyData::UpToDate && (own.is_primary || copy.is_current());
        let peer = self.layout.peer_of(node).and_then(|peer| parted(peer.node.id));
        let is_ahead = matches!(own.data, CopyData::Consistent | CopyData::UpToDate)
            && peer.is_some_and(|peer| peer.data.is_behind());
        self.layout.mode == ReplicaMode::Parted && (has_kept_up || is_ahead)
    }

    /// Those that count, and then those that are retired.
    pub fn all_copies(&self) -> impl Iterator<Item = &Replica> {
        self.layout.copies.iter().chain(&self.retired)
    }

    /// Each node that has a copy or a snapshot, possibly twice.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.all_copies().map(|copy| copy.node.id).chain(self.snapshots.iter().map(|snapshot| snapshot.node.id))
    }

    /// The bytes that it takes on this node.
    pub fn bytes_on(&self, node: NodeId) -> i64 {
        let copies = self.all_copies().filter(|copy| copy.node.id == node).map(|_| self.layout.size);
        let snapshots = self.snapshots.iter().filter(|each| each.node.id == node).map(|each| each.size);
        copies.chain(snapshots).sum()
    }

    /// The snapshot that this errand asked for.
    pub fn snapshot(&self, id: ErrandId) -> Option<&ReplicaSnapshot> {
        self.snapshots.iter().find(|snapshot| snapshot.id == id)
    }

    /// One of its snapshots, as any plugin's is shown.
    pub fn described(&self, snapshot: &ReplicaSnapshot) -> DiskSnapshot {
        DiskSnapshot {
            id: snapshot.id.to_string().into(),
            source: self.layout.id.disk().external_id,
            size: snapshot.size,
            taken_at: snapshot.taken_at,
            is_ready: snapshot.stage == SnapshotStage::Ready,
        }
    }
}
