//! Who is to reserve a disk, who has, and whom that keeps out.

use pannier_model::{Attachment, AttachmentId, Disk, DiskId, DiskReservation, NodeId, ReservableDevice};

use super::Writer;
use crate::State;

impl Writer<'_> {
    /// Gives an attachment a key that no earlier holder of the disk has had.
    pub fn give_reservation_key(&self, reservation: &mut DiskReservation, attachment: &mut Attachment) {
        reservation.last_key = reservation.last_key.next(self.at);
        reservation.may_stand = true;
        attachment.reservation_key = Some(reservation.last_key);
    }

    /// A node has found that the disk's device takes persistent reservations.
    pub fn note_reservable(&mut self, id: &DiskId, attachment: AttachmentId, device: &ReservableDevice) {
        let mut disk = self.disk(id);
        let Some(reporter) = disk.attachments.iter().find(|each| each.id == attachment && each.is_on_node()) else {
            return;
        };
        let is_same = disk.reservation.device.as_ref().is_some_and(|known| known.id == device.id);
        if is_same || (reporter.reserved_by.is_none() && disk.reservation.shut_out.is_empty()) {
            disk.reservation.device = Some(device.clone());
            self.put_disk(disk);
        }
    }

    /// The node has unmounted the disk in good order, and has cleared its reservation.
    pub fn note_reservation_cleared(&mut self, id: &DiskId) {
        let mut disk = self.disk(id);
        if disk.reservation.may_stand {
            disk.reservation.may_stand = false;
            self.put_disk(disk);
        }
    }

    /// The node's stale mount of the disk is gone.
    pub fn stop_shutting_out(&mut self, id: &DiskId, node: NodeId) {
        let mut disk = self.disk(id);
        if disk.reservation.shut_out.remove(&node).is_some() {
            self.put_disk(disk);
        }
    }

    /// It went with its disk. But the next one may get that ID, and then a stale mount could reach it.
    pub fn forget_reservation(&mut self, id: &DiskId) {
        let is_needless = |disk: &&Disk| disk.reservation.device.is_some() && disk.reservation.shut_out.is_empty();
        if let Some(disk) = self.state.disk(id).filter(is_needless) {
            let reservation = DiskReservation { last_key: disk.reservation.last_key, ..DiskReservation::default() };
            self.put_disk(Disk { reservation, ..disk.clone() });
        }
    }

    /// A backup turns back the state, and not what the disks themselves remember.
    pub fn keep_reservations(&mut self, before: &State) {
        for Disk { id, reservation: known, .. } in before.disks().filter(|disk| disk.reservation.device.is_some()) {
            let mut disk = self.disk(id);
            disk.reservation.device.clone_from(&known.device);
            disk.reservation.last_key = disk.reservation.last_key.max(known.last_key);
            disk.reservation.may_stand |= known.may_stand;
            self.put_disk(disk);
        }
    }
}
