//! A disk's persistent reservation. A mount takes it first, once the servers know the device; see `docs/failover.md`.

use pannier_model::{CallKind, Observation};

use super::mounts::Disk;
use crate::{Mounted, Turn};

impl Disk {
    /// Keeps what a mount found out about the device's reservation.
    pub fn note_reservation(&mut self, mounted: &Mounted) {
        let record = self.record.edit();
        record.reservable = mounted.reservable.clone().or(record.reservable.take());
        record.reserved_by = mounted.reserved_by.clone().or(record.reserved_by.take());
    }

    /// Tells the leader whether the device can be reserved, and who has reserved it.
    pub fn report_reservation(&self, turn: &mut Turn) {
        let order = &self.record.order;
        let attachment = order.attachment;
        let reservable = |device| Observation::Reservable { disk: order.disk.clone(), attachment, device };
        let reserved = |by| Observation::Reserved { disk: order.disk.clone(), attachment, by };
        turn.facts.extend(self.record.reservable.clone().map(reservable));
        turn.facts.extend(self.record.reserved_by.clone().map(reserved));
    }

    /// The first time, the key comes only after the mount. A disk that refuses it is left at that.
    pub fn reserve_in_use(&mut self, turn: &mut Turn) {
        let record = &self.record;
        let ordered = record.order.reservation.as_ref().map(|order| &order.device);
        let is_due = ordered.is_some() && ordered == record.reservable.as_ref() && record.reserved_by.is_none();
        if is_due && !self.has_tried_to_reserve && !self.is_changing() && !record.targets.is_empty() {
            self.has_tried_to_reserve = true;
            self.call(turn, CallKind::Reserve, None, String::new(), None);
        }
    }

    /// The plugin may log out in this call, after which the node could no longer clear the reservation.
    pub fn clears_reservation(&self, kind: CallKind) -> bool {
        let record = &self.record;
        let is_dispensable = record.order.reservation.as_ref().is_some_and(|order| order.shut_out.is_empty());
        self.is_last_unmount(kind) && is_dispensable && record.doom.is_none() && !record.owes_unstage
    }
}
