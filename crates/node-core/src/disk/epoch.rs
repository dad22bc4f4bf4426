//! A node's disks after the servers have restored a backup, which may not know of later fences and moves.

use std::collections::BTreeSet;

use pannier_model::{Assignment, ClaimState, DiskOrder, Epoch, Observation};

use super::Disks;
use crate::records::Doom;

impl Disks {
    /// A disk stays only if the backup has it here just as it is, and it cannot have been fenced meanwhile.
    pub fn enter_epoch(&mut self, assignment: &Assignment, has_lease: bool) {
        for (id, disk) in self.disks.iter_mut().filter(|(_, disk)| !disk.record.owes_unstage) {
            let record = &disk.record;
            let claims =
                assignment.allocs.iter().flat_map(|alloc| alloc.claims.iter().map(move |claim| (alloc.id, claim)));
            let held = claims.filter(|(_, claim)| claim.disk == *id && claim.state == ClaimState::Held);
            let held: BTreeSet<_> = held.map(|(alloc, claim)| (alloc, &claim.name, true)).collect();
            let published = record.targets.iter().map(|each| (each.alloc, &each.claim, each.mount.is_sure)).collect();
            let has_lease = has_lease && !assignment.disks.iter().any(|order| order.disk == *id && order.may_be_fenced);
            // Only an operator fences a `manual` disk, and only on a machine that is off.
            let is_unfenced = has_lease || (record.order.fencing.waits_for_node() && !record.order.fencing_unconfirmed);
            let is_same_mode = |order: &DiskOrder| order.disk == *id && order.fencing == record.order.fencing;
            if !(is_unfenced
                && record.doom.is_none()
                && !held.is_empty()
                && held == published
                && assignment.disks.iter().any(is_same_mode))
            {
                disk.record.edit().doom = Some(Doom::Fenced);
            }
        }
    }

    /// Nothing is said of a disk until it is known to be kept, or is gone.
    pub fn vouchers(&self, epoch: Epoch) -> impl Iterator<Item = Observation> {
        self.orders.values().filter(|order| order.is_doubted).filter_map(move |order| {
            let is_kept = match self.disks.get(&order.disk).filter(|disk| !disk.record.owes_unstage) {
                Some(disk) => disk.record.doom.is_none().then_some(true)?,
                None => false,
            };
            Some(Observation::Vouched { disk: order.disk.clone(), attachment: order.attachment, epoch, is_kept })
        })
    }
}
