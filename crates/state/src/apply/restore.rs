//! Restoring a backup, and finding out afterwards what has happened since it was taken.

use pannier_model::{
    Attachment, AttachmentId, CallError, CallErrorKind, Disk, DiskId, Epoch, Evidence, Fencing, LeaseTerms,
    MachineKind, Node, NodeId, Phase, Span, Usage, Volume, VolumeKey,
};

use super::Writer;
use crate::refusal::require;
use crate::{Refusal, Restoration, Restore, State};

/// For how long after a restore a volume that is new to it may still be an old disk.
const NEW_VOLUMES_DOUBTED: Span = Span::hours(24);

impl Writer<'_> {
    /// Replaces the state with a backup's.
    pub fn restore(&mut self, Restore { snapshot, lineage, longest_lease }: &Restore) -> Result<(), Refusal> {
        let mut backup =
            State::restore((**snapshot).clone()).map_err(|_| Refusal::Illegal("a backup that is not whole"))?;
        // No cluster commits a command each microsecond, so this is above every index of every earlier epoch.
        let epoch = (self.at.0 / 1000).unsigned_abs().max(self.index).max(backup.index + 1);
        let nodes = || self.state.nodes(..).chain(backup.nodes(..));
        let hold = nodes().map(|node| node.lease.longest).fold(*longest_lease, Span::max);
        let earlier = self.state.restoration().into_iter().chain(backup.restoration());
        let mut restoration = Restoration {
            epoch,
            at: self.at,
            lineage: earlier.flat_map(|each| each.lineage.iter()).chain(lineage).copied().collect(),
            hold: Some(hold),
            unheard: nodes().map(Node::id).collect(),
            ..Restoration::default()
        };
        backup.fence_policy = backup.fence_policy.or_else(|| self.state.fence_policy.clone());
        [&*self.state, &backup].into_iter().for_each(|state| note_unguarded(state, &mut restoration));
        let newer: Vec<_> = self.state.nodes(..).filter(|node| backup.node(node.id()).is_none()).cloned().collect();

        let name_seed = backup.name_seed.or(self.state.name_seed);
        let level = backup.level.max(self.state.level);
        let restored = State { index: epoch, restoration: Some(restoration), name_seed, level, ..backup };
        let before = std::mem::replace(self.state, restored);
        self.index = epoch;
        self.keep_reservations(&before);
        self.keep_enrolments(&before);
        for node in self.state.nodes(..).cloned().chain(newer).collect::<Vec<_>>() {
            // Being longer than the lease, it has to be confirmed, which shows that the node has entered the epoch.
            let lease = LeaseTerms { longest: hold + Span(1), index: epoch, epoch, ..node.lease };
            self.abandon_calls(node.id(), "a backup was restored");
            self.put_node(Node { lease, last_fence: epoch, ..node });
        }
        self.drop_errands();
        self.drop_transfers();
        self.drop_host_deletes();
        self.doubt_replicas();
        for mut disk in self.state.disks().cloned().collect::<Vec<_>>() {
            disk.attachments.iter_mut().for_each(|each| each.network_fence.was_machine_off = false);
            for attachment in disk.attachments.iter_mut().filter(|each| each.is_on_node()) {
                // It may have been attached and staged since.
                attachment.attach_sent |= attachment.needs_calls;
                attachment.exposed = true;
                attachment.phase_index = epoch;
                attachment.is_doubted = true;
                attachment.may_be_fenced =
                    may_miss_a_fence(self.state, attachment) && !is_unfenced(&before, &disk.id, attachment);
            }
            self.put_disk(disk);
        }
        // A node that has forgotten an allocation counts its reports from one again.
        for mut alloc in self.state.allocs(..).filter(|alloc| !alloc.is_finished()).cloned().collect::<Vec<_>>() {
            std::sync::Arc::make_mut(&mut alloc.report).revision = 0;
            self.put_alloc(alloc);
        }
        Ok(())
    }

    /// A disk that the backup was about to delete may have been made again, and filled.
    fn drop_errands(&mut self) {
        for id in self.state.open_errands().map(|errand| errand.id).collect::<Vec<_>>() {
            self.state.set_errand(id, None);
        }
        for volume in self.state.volumes().filter(|volume| volume.deleting).cloned().collect::<Vec<_>>() {
            self.state.set_volume(&volume.key.clone(), Some(Volume { deleting: false, ..volume }.into()));
        }
    }

    /// Does nothing unless the state comes from a backup.
    pub fn edit_restoration(&mut self, edit: impl FnOnce(&mut Restoration)) {
        if let Some(restoration) = &mut self.state.restoration {
            edit(restoration);
            self.changes.plugins = true;
        }
    }

    /// The node runs nothing from an earlier epoch.
    pub fn hear_of(&mut self, node: NodeId) {
        if self.state.restoration().is_some_and(|restoration| restoration.unheard.contains(&node)) {
            self.edit_restoration(|restoration| _ = restoration.unheard.remove(&node));
        }
    }

    /// Lets disks be granted again after a restore.
    pub fn end_hold(&mut self, epoch: Epoch) -> Result<(), Refusal> {
        require(self.state.epoch() == epoch, "the end of another restore's hold")?;
        self.edit_restoration(|restoration| restoration.hold = None);
        self.changes.volumes.extend(self.state.volumes().map(|volume| volume.key.clone()));
        Ok(())
    }

    /// An operator's word that no machine but those that the cluster hears has the disk, or with `None` any disk.
    pub fn release_from_doubt(&mut self, volume: Option<&VolumeKey>) -> Result<(), Refusal> {
        let disk = volume.map(|key| self.volume(key)).transpose()?.map(|volume| volume.disk);
        self.edit_restoration(|restoration| match disk {
            Some(disk) => drop(restoration.accounted.insert(disk)),
            None => (restoration.unheard, restoration.unguarded) = Default::default(),
        });
        Ok(())
    }

    /// A node says whether it still has an attachment that the backup knew of.
    pub fn vouch(&mut self, node: NodeId, id: &DiskId, attachment: AttachmentId, is_kept: bool) {
        let mut disk = self.disk(id);
        let is_meant = |each: &&mut Attachment| {
            (each.id, each.node.id) == (attachment, node) && each.is_doubted && each.is_on_node()
        };
        let Some(attachment) = disk.attachments.iter_mut().find(is_meant) else { return };
        attachment.is_doubted = false;
        attachment.may_be_fenced = false;
        if is_kept {
            let is_alone = attachment.usage.excludes(&Usage { read_only: false, ..attachment.usage.clone() }, false);
            self.edit_restoration(|restoration| restoration.accounted.extend(is_alone.then(|| id.clone())));
        } else {
            self.enter(attachment, Phase::Detaching(Evidence::Unstaged));
            self.take_from_holders(id, node);
        }
        self.put_disk(disk);
    }

    /// An attach may fail because the disk went to some node after the backup. So it is detached from each.
    pub fn heed_attach(&mut self, disk: &mut Disk, attempt: &Attachment, error: Option<&CallError>) {
        let Some(restoration) = self.state.restoration().filter(|it| !it.attached.contains(&disk.id)) else { return };
        let is_old = self.state.volumes_of(&disk.id).any(|volume| volume.create_index < restoration.epoch);
        if !is_old && self.at > restoration.at + NEW_VOLUMES_DOUBTED {
            return;
        }
        match error.map(|error| error.kind) {
            // An attach from before the restore may still land.
            None if self.at < restoration.at + Attachment::LATE_LANDING => {}
            None => self.edit_restoration(|restoration| drop(restoration.attached.insert(disk.id.clone()))),
            Some(CallErrorKind::NotSent | CallErrorKind::Unanswered | CallErrorKind::Busy) => {}
            // Drivers disagree on the code for a disk that is attached elsewhere.
            Some(_) => {
                for node in self.state.nodes(..).filter(|node| node.id() != attempt.node.id) {
                    let known = node
                        .external_ids
                        .get(&disk.id.plugin)
                        .cloned()
                        .filter(|_| disk.attachment_on(node.id()).is_none());
                    disk.attachments.extend(known.map(|external_node| Attachment {
                        id: AttachmentId::from_bits(attempt.id.bits() ^ node.id().bits()),
                        node: (&*node.facts).into(),
                        external_node,
                        phase: Phase::Remembered { suspect: true, swept: true },
                        phase_index: self.index,
                        phase_since: self.at,
                        failure: None,
                        exposed: false,
                        publish_context: None,
                        ..attempt.clone()
                    }));
                }
            }
        }
    }
}

/// A machine that was paused takes its lease to run on. Whoever chose `lease` fencing has ruled that out.
fn may_miss_a_fence(state: &State, attachment: &Attachment) -> bool {
    let is_physical = state.node(attachment.node.id).is_some_and(|node| node.facts.machine == MachineKind::Physical);
    !is_physical && attachment.fencing_modes().any(|mode| mode != Fencing::Lease)
}

/// Whether the state that a backup replaces knows that nothing has fenced this attachment.
fn is_unfenced(before: &State, disk: &DiskId, attachment: &Attachment) -> bool {
    let is_held = |known: &Attachment| known.id == attachment.id && known.is_on_node() && !known.may_be_fenced;
    before.node(attachment.node.id).is_some_and(|node| node.loss.is_none())
        && before.attachments_of(disk).iter().any(is_held)
}

fn note_unguarded(state: &State, restoration: &mut Restoration) {
    let machine = state.any_machine();
    let of_volumes = state.volumes().flat_map(|volume| {
        volume.capabilities.iter().map(move |each| (&volume.disk, state.mode_in_doubt(volume, each.access, machine)))
    });
    let attachments = state.disks().flat_map(|disk| disk.attachments.iter().map(move |each| (&disk.id, each)));
    let of_attachments = attachments.flat_map(|(disk, each)| {
        let has_no_detach_to_trust = move |mode| mode == Fencing::Storage && each.network_fence.client.is_some();
        each.fencing_modes().map(move |mode| (disk, if has_no_detach_to_trust(mode) { Fencing::Manual } else { mode }))
    });
    let earlier = state.restoration().into_iter().flat_map(|earlier| {
        earlier
            .unguarded
            .iter()
            .filter(|(disk, _)| !earlier.accounted.contains(*disk))
            .map(|(disk, mode)| (disk, *mode))
    });
    for (disk, mode) in of_volumes.chain(of_attachments).chain(earlier).filter(|(_, mode)| *mode != Fencing::Lease) {
        if restoration.unguarded.get(disk) != Some(&Fencing::Manual) {
            restoration.unguarded.insert(disk.clone(), mode);
        }
    }
}
