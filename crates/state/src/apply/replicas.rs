//! The arbiter's steps for a replicated disk. Of two copies that have parted, only one is ever let go on.

use pannier_model::{
    Attachment, Comparison, Disk, ErrandId, Evidence, Happening, NodeId, NodeLabel, Replica, ReplicaLayout,
    ReplicaMode, ReplicaSet, ReplicaSetId, ReplicaSnapshot, ReplicaStanding, SnapshotStage, size_text,
};

use super::Writer;
use crate::refusal::require;
use crate::{Founding, Refusal, ReplicaStep};

impl Writer<'_> {
    /// Moves a disk's copies on by a step that the leader, or for a loss an operator, has decided.
    pub fn step_replicas(&mut self, id: ReplicaSetId, step: &ReplicaStep) -> Result<(), Refusal> {
        let mut disk = self.disk(&id.disk());
        let known = disk.replicas.take();
        require(known.is_some() || matches!(step, ReplicaStep::Found(_)), "a step for copies that do not exist")?;
        let mut set = known.unwrap_or_default();
        let before = set.layout.clone();
        set.layout.id = id;
        self.change_set(&mut disk, &mut set, step)?;
        // A new epoch would pass for later than those that the nodes are about to recall.
        require(set.doubt.is_none() || set.layout == before, "a change to a layout that may be out of date")?;
        if set.layout != before || *step == ReplicaStep::Trust {
            set.layout.epoch = self.index;
        }
        if (set.layout.mode, set.layout.primary) != (before.mode, before.primary) {
            set.since = self.at;
        }
        let primary = set.layout.primary;
        disk.replicas = (*step != ReplicaStep::Forget).then_some(set);
        self.put_disk(disk);
        if matches!(step, ReplicaStep::GoOnAlone(_) | ReplicaStep::AcceptLoss(_) | ReplicaStep::Trust) {
            self.depose_all_but(id, primary)?;
        }
        Ok(())
    }

    fn change_set(&mut self, disk: &mut Disk, set: &mut ReplicaSet, step: &ReplicaStep) -> Result<(), Refusal> {
        let mode = set.layout.mode;
        match *step {
            ReplicaStep::Found(ref founding) => self.found_set(set, founding)?,
            ReplicaStep::Establish => {
                require(mode == ReplicaMode::Founding, "copies established twice")?;
                for copy in &mut set.layout.copies {
                    self.mark(copy, ReplicaStanding::Current);
                    // Until the primary has heard of this epoch, it would write on without its peer.
                    if copy.node.id != set.layout.primary {
                        self.mark(copy, ReplicaStanding::CaughtUp);
                    }
                }
                set.layout.mode = if set.layout.copies.len() == 2 { ReplicaMode::Paired } else { ReplicaMode::Alone };
                set.compared = Comparison { at: self.at, ..Comparison::default() };
            }
            ReplicaStep::Part => {
                require(mode == ReplicaMode::Paired, "copies parted that were not paired")?;
                set.layout.mode = ReplicaMode::Parted;
            }
            ReplicaStep::GoOnAlone(node) => {
                require(set.may_go_on_alone(node), "a copy let go on without proof that it has every write")?;
                self.leave_alone(disk, set, node, "its copy goes on alone");
            }
            ReplicaStep::AcceptLoss(node) => self.accept_loss(disk, set, node)?,
            ReplicaStep::Pair => {
                require(is_ready_to_pair(set), "copies paired before the stale one was marked as such")?;
                set.layout.mode = ReplicaMode::Paired;
                set.layout.accepts_loss = false;
            }
            ReplicaStep::Mark(node, standing) => {
                let copy =
                    set.layout.copies.iter_mut().find(|copy| copy.node.id == node && mode == ReplicaMode::Paired);
                let copy = copy.ok_or(Refusal::Illegal("a mark on a copy that is not paired"))?;
                self.mark(copy, standing);
                if copy.is_current() {
                    self.tell(disk, &copy.node, "its copy is up to date");
                }
            }
            ReplicaStep::HandOver(node) => {
                let heir = set.layout.copy_on(node).filter(|copy| copy.is_current() && mode == ReplicaMode::Paired);
                let heir = heir.ok_or(Refusal::Illegal("a handover to a copy that is not up to date"))?;
                require(!disk.attachments.iter().any(Attachment::may_write), "a handover of a disk in use")?;
                self.tell(disk, &heir.node, "its copy is now the primary");
                set.layout.primary = node;
                set.layout.comparison = None;
            }
            ReplicaStep::Replace(node) => {
                require(mode == ReplicaMode::Alone, "a copy replaced that may have the newest data")?;
                let nodes: Vec<_> = [set.layout.primary].into_iter().chain(node).collect();
                self.place_copies(set, &nodes)?;
                if let Some(copy) = set.layout.secondary() {
                    self.tell(disk, &copy.node, "a copy is being made there");
                }
            }
            ReplicaStep::Want(count) => set.layout.wanted = count,
            ReplicaStep::Grow(size) => set.layout.size = set.layout.size.max(size),
            ReplicaStep::ServeSize => set.layout.served_size = set.layout.size,
            ReplicaStep::BeginComparison => set.layout.comparison = Some(self.index),
            ReplicaStep::EndComparison(differed) => self.end_comparison(disk, set, differed),
            ReplicaStep::Trust => {
                set.doubt = None;
                set.is_choice_untried = set.layout.accepts_loss;
            }
            ReplicaStep::Delete => {
                require(!disk.attachments.iter().any(Attachment::may_write), "the copies of a disk in use deleted")?;
                self.place_copies(set, &[])?;
                set.doubt = None;
            }
            ReplicaStep::ForgetNode(node) => {
                set.retired.retain(|copy| copy.node.id != node);
                set.snapshots.retain(|snapshot| snapshot.node.id != node);
                set.failing.remove(&node);
            }
            ReplicaStep::Forget => require(set.nodes().next().is_none(), "copies forgotten that a node still has")?,
            ReplicaStep::TakeSnapshot { id, node, is_for_clone } => self.take_snapshot(set, id, node, is_for_clone)?,
            ReplicaStep::RemoveSnapshot(id) => {
                let found = set.snapshots.iter_mut().filter(|snapshot| snapshot.id == id);
                found.for_each(|snapshot| snapshot.stage = SnapshotStage::Removing);
            }
        }
        Ok(())
    }

    fn found_set(&mut self, set: &mut ReplicaSet, founding: &Founding) -> Result<(), Refusal> {
        require(set.layout.mode == ReplicaMode::Founding, "a disk founded twice")?;
        let primary = *founding.nodes.first().ok_or(Refusal::Illegal("a disk without a copy"))?;
        set.layout = ReplicaLayout {
            primary,
            wanted: founding.wanted,
            size: founding.size,
            served_size: founding.size,
            fs_type: founding.fs_type.clone(),
            seed: founding.seed,
            ..set.layout.clone()
        };
        set.creation = Some(founding.errand);
        self.place_copies(set, &founding.nodes)?;
        // One that is left from an earlier try may have had another partner.
        set.layout.copies.iter_mut().for_each(|copy| copy.joined = self.index);
        Ok(())
    }

    /// Retires the copies on all other nodes. A copy that was retired on one of these is used again.
    fn place_copies(&self, set: &mut ReplicaSet, nodes: &[NodeId]) -> Result<(), Refusal> {
        let all = set.all_copies().cloned();
        let (mut copies, mut retired): (Vec<_>, Vec<_>) = all.partition(|copy| nodes.contains(&copy.node.id));
        retired.iter_mut().for_each(|copy| self.mark(copy, ReplicaStanding::Stale));
        for &node in nodes {
            if copies.iter().all(|copy| copy.node.id != node) {
                let slot = self.state.free_slot(node).ok_or(Refusal::Illegal("a copy on a node without a slot"))?;
                copies.push(Replica { node: (&*self.node(node)?.facts).into(), slot, ..Replica::default() });
            }
        }
        let newcomers = copies.iter_mut().filter(|copy| set.layout.copy_on(copy.node.id).is_none());
        newcomers.for_each(|copy| copy.joined = self.index);
        // A node that is tried again gets all the time that a new one would.
        set.failing.retain(|node, _| !nodes.contains(node) || set.layout.copy_on(*node).is_some());
        set.reports.retain(|node, _| nodes.contains(node));
        set.layout.copies = copies;
        set.retired = retired;
        Ok(())
    }

    fn mark(&self, copy: &mut Replica, standing: ReplicaStanding) {
        if copy.is_current() || standing == ReplicaStanding::Current {
            copy.current_until = Some(self.at);
        }
        copy.standing = standing;
    }

    fn leave_alone(&self, disk: &mut Disk, set: &mut ReplicaSet, node: NodeId, what: &str) {
        for copy in &mut set.layout.copies {
            if copy.node.id == node {
                self.mark(copy, ReplicaStanding::Current);
                self.tell(disk, &copy.node, what);
            } else {
                self.mark(copy, ReplicaStanding::Stale);
            }
        }
        set.layout.mode = ReplicaMode::Alone;
        set.layout.primary = node;
        set.layout.comparison = None;
    }

    fn accept_loss(&self, disk: &mut Disk, set: &mut ReplicaSet, node: NodeId) -> Result<(), Refusal> {
        self.state.check_loss(set, node)?;
        let former = set.layout.primary;
        if set.layout.copy_on(node).is_none() {
            self.place_copies(set, &[node, former])?;
        }
        self.leave_alone(disk, set, node, "an operator chose its copy, and accepted the loss of any later writes");
        // The two have gone different ways, possibly with other partners.
        set.layout.copies.iter_mut().for_each(|copy| copy.joined = self.index);
        set.layout.accepts_loss = true;
        set.is_choice_untried = true;
        // The other reports nothing meanwhile, and what it last said must not keep it from being chosen after all.
        set.reports.retain(|reporter, _| *reporter == node);
        set.doubt = None;
        Ok(())
    }

    /// The copies part for the snapshot. Pairing again then copies each block that differed from the primary.
    fn end_comparison(&mut self, disk: &mut Disk, set: &mut ReplicaSet, differed: i64) {
        set.layout.comparison = None;
        set.compared = Comparison { at: self.at, differed, is_unrepaired: false };
        let Some(secondary) = set.layout.secondary().filter(|_| differed > 0) else { return };
        let node = secondary.node.clone();
        let size = set.layout.served_size;
        let finding = format!("its copy differed in {}", size_text(differed));
        if self.state.replica_room(node.id) < size {
            set.compared.is_unrepaired = true;
            return self.tell(disk, &node, &format!("{finding}, and there is no room to keep it before a repair"));
        }
        let id = ErrandId::from_bits(set.layout.id.bits() ^ u128::from(self.index));
        self.tell(disk, &node, &format!("{finding}; it is kept as the snapshot {id}, and then repaired"));
        let owner = self.state.volumes_of(&disk.id).next().map(|volume| volume.key.namespace.clone());
        self.state.snapshot_owners.extend(owner.map(|owner| ((disk.id.plugin.clone(), id.to_string().into()), owner)));
        set.snapshots.push(ReplicaSnapshot {
            id,
            node,
            size,
            taken_at: self.at,
            stage: SnapshotStage::NeedsQuiet,
            is_for_clone: false,
            precedes_repair: true,
        });
    }

    fn take_snapshot(
        &self,
        set: &mut ReplicaSet,
        id: ErrandId,
        node: NodeId,
        is_for_clone: bool,
    ) -> Result<(), Refusal> {
        let copy = set.layout.copy_on(node).filter(|copy| copy.is_current());
        let node = copy.ok_or(Refusal::Illegal("a snapshot of a stale copy"))?.node.clone();
        let size = set.layout.served_size;
        set.snapshots.push(ReplicaSnapshot {
            id,
            node,
            size,
            taken_at: self.at,
            stage: SnapshotStage::Taking,
            is_for_clone,
            precedes_repair: false,
        });
        Ok(())
    }

    /// Takes the disk from every node that is not its primary, whether or not that holds a lease.
    fn depose_all_but(&mut self, id: ReplicaSetId, primary: NodeId) -> Result<(), Refusal> {
        let disk = id.disk();
        let writers = self.state.attachments_of(&disk).iter().filter(|each| each.may_write());
        let deposed: Vec<_> = writers.map(|each| each.node.id).filter(|node| *node != primary).collect();
        deposed.into_iter().try_for_each(|node| self.fence(self.disk(&disk), node, Evidence::Promotion))
    }

    fn tell(&self, disk: &mut Disk, node: &NodeLabel, what: &str) {
        disk.record(self.at, node.clone(), Happening::Replica(what.into()));
    }
}

/// A stale copy's kernel has to know that it is, or it would pass for up to date once the two have parted again.
fn is_ready_to_pair(set: &ReplicaSet) -> bool {
    let secondary = set.layout.secondary().and_then(|copy| set.status_of(copy.node.id));
    match set.layout.mode {
        ReplicaMode::Parted => true,
        ReplicaMode::Alone => secondary.is_some_and(|status| status.data.is_behind() && !status.is_primary),
        ReplicaMode::Founding | ReplicaMode::Paired => false,
    }
}
