//! Reading the copies of replicated disks, and the nodes that can keep them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use pannier_model::{
    DiskId, ErrandId, Node, NodeFacts, NodeId, REPLICATED, Replica, ReplicaDuty, ReplicaMode, ReplicaOrder,
    ReplicaPeer, ReplicaSet, ReplicaSnapshot, SnapshotDuty, SnapshotId, SnapshotOrder, SnapshotStage, size_text,
};

use crate::State;

/// The names under which a node may say which zone it is in.
const ZONE_NAMES: [&str; 4] = [
    "meta.zone",
    "attr.platform.aws.placement.availability-zone",
    "attr.platform.gce.zone",
    "attr.platform.azure.zone",
];

/// Why a node cannot take another copy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoRoomForCopy {
    #[error("{0}")]
    NotOffered(String),
    #[error("it is down")]
    Down,
    #[error("it has room for {} more", size_text(*.0))]
    Full(i64),
    #[error("it has {} copies already", Replica::SLOTS)]
    NoSlot,
}

impl State {
    /// `None` for a disk that is not replicated.
    pub fn replicas(&self, disk: &DiskId) -> Option<&ReplicaSet> {
        self.disk(disk)?.replicas.as_deref()
    }

    /// Those of every replicated disk, also of one that is deleted and has left something behind.
    pub fn replica_sets(&self) -> impl Iterator<Item = &ReplicaSet> {
        let first = DiskId { plugin: REPLICATED.into(), ..DiskId::default() };
        let disks = self.disks.range(first..).take_while(|(id, _)| id.plugin.is_replicated());
        disks.filter_map(|(_, disk)| disk.replicas.as_deref())
    }

    /// Those that have a copy or a snapshot on this node.
    pub fn replica_sets_on(&self, node: NodeId) -> impl Iterator<Item = &ReplicaSet> {
        self.replicas_by_node.of(&node).filter_map(|disk| self.replicas(disk))
    }

    /// The nodes whose silence has to be noted before their leases end, and those that count as silent.
    pub fn watched_for_silence(&self) -> impl Iterator<Item = &Node> {
        let nodes: BTreeSet<_> = self.replicas_by_node.keys().chain(self.silent.of(&())).collect();
        nodes.into_iter().filter_map(|node| self.node(*node))
    }

    /// The node is ready, and has missed no two renewals.
    pub fn is_heard(&self, node: NodeId) -> bool {
        self.node(node).is_some_and(|node| node.is_ready() && !node.is_silent)
    }

    /// A copy on a node that is down, without which no other can be known to have every write.
    pub fn missed_copy<'a>(&self, set: &'a ReplicaSet) -> Option<&'a Replica> {
        let layout = &set.layout;
        if layout.copies.iter().any(|copy| copy.is_current() && self.is_heard(copy.node.id)) {
            return None;
        }
        let may_be_newest = |copy: &&Replica| layout.mode != ReplicaMode::Alone || copy.node.id == layout.primary;
        layout.copies.iter().filter(may_be_newest).find(|copy| !self.is_heard(copy.node.id))
    }

    /// The nodes that offer to keep copies, also those that are down.
    pub fn replica_hosts(&self) -> impl Iterator<Item = &Node> {
        self.replica_hosts.of(&()).filter_map(|node| self.node(*node))
    }

    /// The bytes that the node has left for copies and snapshots.
    pub fn replica_room(&self, node: NodeId) -> i64 {
        let capacity = self.node(node).and_then(|node| node.facts.replica_host()).map_or(0, |host| host.capacity);
        let taken: i64 = self.replica_sets_on(node).map(|set| set.bytes_on(node)).sum();
        (capacity - taken).max(0)
    }

    /// The lowest slot that no copy on the node has.
    pub fn free_slot(&self, node: NodeId) -> Option<u16> {
        let copies = self.replica_sets_on(node).flat_map(ReplicaSet::all_copies);
        let taken: BTreeSet<_> = copies.filter(|copy| copy.node.id == node).map(|copy| copy.slot).collect();
        (0..Replica::SLOTS).find(|slot| !taken.contains(slot))
    }

    /// Whether a copy of this size could be made on the node. One that `set` has retired there would be used again.
    pub fn check_room_for_copy(&self, node: &Node, size: i64, set: Option<&ReplicaSet>) -> Result<(), NoRoomForCopy> {
        match &node.facts.replication {
            Some(Ok(_)) => {}
            Some(Err(lack)) => return Err(NoRoomForCopy::NotOffered(lack.clone())),
            None => return Err(NoRoomForCopy::NotOffered("its version of Pannier has no replicated volumes".into())),
        }
        let room = self.replica_room(node.id());
        if !self.is_heard(node.id()) {
            Err(NoRoomForCopy::Down)
        } else if set.is_some_and(|set| set.all_copies().any(|copy| copy.node.id == node.id())) {
            Ok(())
        } else if room < size {
            Err(NoRoomForCopy::Full(room))
        } else {
            self.free_slot(node.id()).map(drop).ok_or(NoRoomForCopy::NoSlot)
        }
    }

    /// The best node for a new copy of this size, which is to pair with one on `beside`.
    ///
    /// A job can follow it only within its pool, and writes wait for it, so it stays in the pool and the datacenter if
    /// it can. Within those it goes to another zone, then to another rack, and then to where there is most room.
    pub fn host_for_copy(&self, size: i64, beside: Option<NodeId>, set: Option<&ReplicaSet>) -> Option<NodeId> {
        let is_new = |node: NodeId| Some(node) != beside && set.is_none_or(|set| set.layout.copy_on(node).is_none());
        let has_failed = |node: NodeId| set.is_some_and(|set| set.failing.contains_key(&node));
        let hosts = self.replica_hosts().filter(|node| node.takes_work() && is_new(node.id()));
        let hosts = hosts.filter(|node| self.check_room_for_copy(node, size, set).is_ok());
        let partner = beside.and_then(|node| self.node(node));
        let merit = |node: &&Node| {
            let nearness = partner.map(|partner| fitness_as_peers(&partner.facts, &node.facts));
            (!has_failed(node.id()), nearness, self.replica_room(node.id()), Reverse(node.id()))
        };
        hosts.max_by_key(merit).map(Node::id)
    }

    /// A snapshot that can be restored, with the copies that it was taken of.
    pub fn replica_snapshot(&self, id: &SnapshotId) -> Option<(&ReplicaSet, &ReplicaSnapshot)> {
        let id: ErrandId = id.parse().ok()?;
        let mut found = self.replica_sets().filter_map(|set| Some((set, set.snapshot(id)?)));
        found.find(|(_, snapshot)| snapshot.stage == SnapshotStage::Ready && !snapshot.is_for_clone)
    }

    pub(crate) fn replica_orders(&self, node: NodeId) -> Vec<ReplicaOrder> {
        let order = |set: &ReplicaSet| {
            let layout = &set.layout;
            let copy = set.all_copies().find(|copy| copy.node.id == node)?;
            let is_member = layout.copy_on(node).is_some();
            let duty = match set.doubt {
                Some(_) => ReplicaDuty::Recall,
                None if set.is_choice_untried && node != layout.primary && !set.is_deleted() => ReplicaDuty::Keep,
                None if is_member => ReplicaDuty::Serve,
                None if set.is_deleted() || layout.is_complete() => ReplicaDuty::Remove,
                None => ReplicaDuty::Keep,
            };
            let peer = layout.peer_of(node).filter(|_| is_member).and_then(|peer| self.replica_peer(peer));
            Some(ReplicaOrder { layout: layout.clone(), node, slot: copy.slot, duty, peer })
        };
        self.replica_sets_on(node).filter_map(order).collect()
    }

    fn replica_peer(&self, copy: &Replica) -> Option<ReplicaPeer> {
        let host = self.node(copy.node.id)?.facts.replica_host()?;
        Some(ReplicaPeer { node: copy.node.id, slot: copy.slot, key: host.key.clone(), endpoint: host.endpoint })
    }

    pub(crate) fn snapshot_orders(&self, node: NodeId) -> Vec<SnapshotOrder> {
        let order = |set: &ReplicaSet, snapshot: &ReplicaSnapshot| {
            let duty = match snapshot.stage {
                SnapshotStage::Taking => SnapshotDuty::Take,
                SnapshotStage::NeedsQuiet if set.layout.mode == ReplicaMode::Alone => SnapshotDuty::TakeInQuiet,
                SnapshotStage::Removing => SnapshotDuty::Remove,
                _ => return None,
            };
            (snapshot.node.id == node).then_some(SnapshotOrder { set: set.layout.id, id: snapshot.id, duty })
        };
        let sets = self.replica_sets_on(node);
        sets.flat_map(|set| set.snapshots.iter().filter_map(move |snapshot| order(set, snapshot))).collect()
    }
}

/// The greater, the better two nodes are for the copies of one volume.
fn fitness_as_peers(one: &NodeFacts, other: &NodeFacts) -> [bool; 4] {
    let differs = |name: &str| one.lookup(name).zip(other.lookup(name)).is_some_and(|(one, other)| one != other);
    [
        one.pool == other.pool,
        one.datacenter == other.datacenter,
        ZONE_NAMES.into_iter().any(differs),
        differs("meta.rack"),
    ]
}
