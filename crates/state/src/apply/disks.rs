//! Grants, releases and fences.

use pannier_model::{
    AllocId, Allocation, Attachment, AttachmentId, Call, CallKind, Claim, ClaimState, Disk, DiskId, Evidence,
    FenceStage, Happening, Node, NodeId, Phase, Properties, StopReason, suffices,
};

use super::Writer;
use crate::refusal::require;
use crate::{Offer, Refusal, Step};

impl Writer<'_> {
    /// Gives a waiting allocation its disks.
    pub fn grant(&mut self, id: AllocId, offers: &[Offer]) -> Result<(), Refusal> {
        let mut alloc = self.alloc(id)?;
        let node = self.node(alloc.node)?;
        require(alloc.is_live() && alloc.awaits_grant(), "a grant to an allocation that does not wait")?;
        require(node.is_ready(), "a grant on a lost node")?;
        for claim in &mut alloc.claims {
            claim.state = ClaimState::Held;
        }
        self.put_alloc(alloc.clone());
        for claim in &alloc.claims {
            let offer = offers.iter().find(|offer| offer.disk == claim.disk);
            let offer = offer.ok_or(Refusal::Illegal("a grant of only some disks"))?;
            require(!node.stale_mounts.contains(&claim.disk), "a grant under a stale mount")?;
            require(!self.state.is_fenced_off(alloc.node, &claim.disk.plugin), "a grant behind a network fence")?;
            require(self.state.doubt_about(claim).is_none(), "a grant of a disk that a restore left in doubt")?;
            if claim.usage.excludes(&claim.usage, false) {
                self.state.restoration.iter_mut().for_each(|it| drop(it.accounted.insert(claim.disk.clone())));
            }
            let mut disk = self.disk(&claim.disk);
            let shuts_out = |each: &Attachment| {
                each.node.id != alloc.node && each.blocks() && each.usage.excludes(&claim.usage, false)
            };
            if disk.attachments.iter().any(shuts_out) {
                return Err(Refusal::TwoWriters(claim.disk.clone()));
            }
            self.attach(&mut disk, &node, claim, offer)?;
            self.follow_holders(&mut disk, alloc.node);
            disk.record(self.at, (&*node.facts).into(), Happening::Granted(id));
            self.put_disk(disk);
        }
        Ok(())
    }

    /// Sees that the disk has an attachment in use on the node.
    fn attach(&self, disk: &mut Disk, node: &Node, claim: &Claim, offer: &Offer) -> Result<(), Refusal> {
        let volume = self.volume(&claim.volume)?;
        require(volume.disk == claim.disk && !volume.deleting, "a grant of a volume that has changed")?;
        let at = disk.attachments.iter().position(|each| each.node.id == node.id());
        let mut attachment = match at.map(|at| disk.attachments.remove(at)) {
            Some(kept) if kept.is_on_node() => {
                require(kept.usage.can_serve(&claim.usage), "a grant of a disk that is staged for another use")?;
                require(!kept.is_doubted, "a grant on a doubted attachment").map(|()| kept)?
            }
            earlier => {
                let is_idle = earlier.as_ref().is_none_or(|earlier| {
                    !earlier.blocks() && earlier.call.is_none() && !earlier.network_fence.stands()
                });
                require(is_idle, "a grant on a node that the disk is being detached from")?;
                Attachment {
                    id: offer.attachment,
                    node: (&*node.facts).into(),
                    external_node: offer.external_node.clone(),
                    usage: claim.usage.clone(),
                    volume_context: volume.full_context(),
                    needs_calls: offer.needs_calls,
                    publish_context: (!offer.needs_calls).then(Properties::new),
                    exposed: !offer.needs_calls,
                    attach_sent: earlier.is_some(),
                    attach_unanswered: earlier.is_some(),
                    fencing: offer.fencing,
                    fencing_index: self.index,
                    proofs: offer.proofs,
                    release_after_frozen: volume.release_after_frozen,
                    phase: Phase::Releasing,
                    ..Attachment::default()
                }
            }
        };
        if attachment.phase != Phase::InUse {
            self.enter(&mut attachment, Phase::InUse);
        }
        // Even a node that will not rely on it has to take a reservation that stands, or it could not write.
        let access = claim.usage.capability.access;
        let reserves = self.state.expects_reservation(&disk.id, self.state.situation_on(&volume, access, node.id()))
            || (disk.reservation.may_stand && access.is_single_node());
        if reserves && attachment.reservation_key.is_none() {
            self.give_reservation_key(&mut disk.reservation, &mut attachment);
        }
        attachment.set_context(volume.full_context());
        let ungrown = self.state.volumes_of(&disk.id).filter_map(|each| Some(each.provided.as_ref()?.grow_to));
        attachment.grow_to = ungrown.fold(attachment.grow_to, i64::max);
        (attachment.volume, attachment.secrets) = (volume.key, volume.secrets);
        disk.attachments.push(attachment);
        Ok(())
    }

    /// An attachment counts as a writer while one of its holders is. Without holders it stays as it was.
    pub fn follow_holders(&self, disk: &mut Disk, node: NodeId) {
        let holders = self.state.holders_of(&disk.id).filter(|(alloc, _)| alloc.node == node);
        let read_only = holders.map(|(_, claim)| claim.usage.read_only).min();
        if let Some(attachment) = disk.attachments.iter_mut().find(|each| each.node.id == node) {
            attachment.usage.read_only = read_only.unwrap_or(attachment.usage.read_only);
        }
    }

    /// Moves one attachment on by a step that the leader has decided.
    pub fn step(&mut self, id: &DiskId, attachment: AttachmentId, step: Step) -> Result<(), Refusal> {
        let mut disk = self.disk(id);
        let is_calling = self.state.is_calling(id);
        let at = disk.attachments.iter().position(|each| each.id == attachment);
        let at = at.ok_or(Refusal::Illegal("a step for an unknown attachment"))?;
        let attachment = &mut disk.attachments[at];
        let node = attachment.node.id;
        match step {
            Step::Release => {
                require(attachment.phase == Phase::InUse, "a release of what is not in use")?;
                let phase = if attachment.exposed { Phase::Releasing } else { Phase::Detaching(Evidence::NeverStaged) };
                self.enter(attachment, phase);
            }
            Step::Fence(evidence) => {
                require(self.state.is_node_lost(node), "a fence of a node that holds its lease")?;
                require(attachment.is_on_node() && suffices(evidence, attachment), "a fence without evidence")?;
                if let Some(initiator) = attachment.reserved_by.clone().filter(|_| evidence == Evidence::Reservation) {
                    disk.reservation.shut_out.insert(node, initiator);
                }
                if evidence != Evidence::NetworkFence {
                    return self.fence(disk, node, evidence);
                }
                attachment.network_fence.stage = FenceStage::Ordered;
                self.fence(disk, node, evidence)?;
                self.sever_neighbours(node);
                return Ok(());
            }
            Step::Call { id, kind, runner } => {
                require(!is_calling, "two calls for one disk")?;
                require(self.state.is_node_ready(runner), "a call by a lost node")?;
                let is_in_order = match kind {
                    CallKind::Attach | CallKind::FenceTrial => attachment.is_on_node(),
                    CallKind::Block => attachment.owes_network_fence(),
                    CallKind::Detach => !attachment.is_on_node() && !attachment.owes_network_fence(),
                    CallKind::Unblock => !attachment.blocks() && self.state.lift_hold(attachment).is_none(),
                    _ => false,
                };
                require(is_in_order, "a call out of order")?;
                attachment.call = Some(Call { id, kind, runner, started_at: self.at });
                attachment.last_controller = Some(runner);
            }
            Step::Forget => {
                let is_done = match attachment.phase {
                    Phase::Detaching(_) => !attachment.owes_detach() && !attachment.owes_network_fence(),
                    Phase::Remembered { swept, .. } => swept && !attachment.network_fence.stands(),
                    Phase::InUse | Phase::Releasing => false,
                };
                require(is_done && attachment.call.is_none(), "an attachment forgotten before its detach")?;
                if attachment.network_fence.stands() {
                    attachment.attach_unanswered = false;
                    self.enter(attachment, Phase::Remembered { suspect: false, swept: true });
                } else {
                    disk.attachments.remove(at);
                }
            }
            Step::Resume => {
                let is_clear = attachment.severed.is_none() && self.state.standing_fences(node).next().is_none();
                require(is_clear && !attachment.needs_calls, "a mount allowed behind a network fence")?;
                attachment.publish_context = Some(Properties::new());
            }
            Step::SetFencing { mode, release_after_frozen } => {
                if attachment.exposed && attachment.fencing != mode {
                    attachment.former_fencing.insert(attachment.fencing);
                }
                (attachment.fencing, attachment.fencing_index) = (mode, self.index);
                attachment.release_after_frozen = release_after_frozen;
            }
            Step::SetProofs(proofs) => attachment.proofs = Some(proofs),
            Step::Reserve => self.give_reservation_key(&mut disk.reservation, attachment),
            Step::RequireCalls => (attachment.needs_calls, attachment.publish_context) = (true, None),
        }
        self.put_disk(disk);
        Ok(())
    }

    /// The allocations on this node no longer hold the disk.
    pub fn take_from_holders(&mut self, disk: &DiskId, node: NodeId) {
        let holders = self.state.holders_of(disk).filter(|(alloc, _)| alloc.node == node);
        for mut alloc in holders.map(|(alloc, _)| alloc.clone()).collect::<Vec<_>>() {
            for claim in alloc.claims.iter_mut().filter(|claim| claim.disk == *disk) {
                claim.state = ClaimState::Fenced;
            }
            self.put_alloc(Allocation { stop: Some(StopReason::Fenced), ..alloc });
        }
    }

    /// Takes the disk from a lost node. Whatever held it there never resumes.
    pub fn fence(&mut self, mut disk: Disk, id: NodeId, evidence: Evidence) -> Result<(), Refusal> {
        let mut node = self.node(id)?;
        self.take_from_holders(&disk.id, id);
        for attachment in disk.attachments.iter_mut().filter(|each| each.node.id == id) {
            if attachment.exposed && attachment.is_on_node() {
                node.stale_mounts.insert(disk.id.clone());
            }
            self.enter(attachment, Phase::Detaching(evidence));
        }
        disk.record(self.at, (&*node.facts).into(), Happening::Fenced(evidence));
        self.put_disk(disk);
        self.put_node(Node { last_fence: self.index, ..node });
        Ok(())
    }
}
