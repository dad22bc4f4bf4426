//! Disks that take writes only from the machine that has reserved them.

use pannier_model::{CallError, CallErrorKind, CallKind, ExternalId, ReservableDevice};
use pannier_node_core::{Mounted, NodeCall};

use crate::mounts::error;
use crate::provider::SHARED_DISK;
use crate::world::{World, note};
use crate::{Breach, Rare};

impl World {
    /// Comes before each mount, and fails where that mount could not write.
    pub fn take_reservation(&mut self, host: usize, call: &NodeCall) -> Result<(), CallError> {
        let disk = &call.order.disk.external_id;
        let holder = self.provider.reservations.get(disk).copied();
        let Some(order) = &call.order.reservation else {
            return if holder.is_some() { error(CallErrorKind::Refused, "reservation conflict") } else { Ok(()) };
        };
        if holder.is_some_and(|holder| !order.key.may_preempt(holder)) {
            return error(CallErrorKind::Refused, "the disk is reserved by a later holder");
        }
        note!(self, "n{host} reserves {disk}");
        self.provider.reservations.insert(disk.clone(), order.key);
        self.provider.has_reserved = true;
        for other in (0..self.machines.len()).filter(|other| *other != host) {
            let has_lease = self.holds_lease(other);
            let Some(stale) = self.machines[other].mounted.get_mut(disk) else { continue };
            let is_in_use = has_lease && stale.reaches_disk();
            stale.is_severed = true;
            self.tally.add(Rare::ReservationPreempted);
            if is_in_use {
                self.fail(Breach::TeardownUnderTask, format!("n{host} takes {disk} from n{other}, which answers"));
            }
        }
        Ok(())
    }

    pub fn clear_reservation(&mut self, host: usize, call: &NodeCall) {
        let disk = &call.order.disk.external_id;
        let key = call.order.reservation.as_ref().map(|order| &order.key);
        if !call.clears_reservation || self.provider.reservations.get(disk) != key {
            return;
        }
        if self.strikes(self.provider.flakiness) {
            return note!(self, "n{host} fails to clear the reservation of {disk}");
        }
        note!(self, "n{host} clears the reservation of {disk}");
        self.provider.reservations.remove(disk);
        let is_stale = |other: &usize| self.machines[*other].mounted.get(disk).is_some_and(|each| !each.is_cut);
        let is_trusted =
            |other: &usize| self.machines[*other].mounted[disk].is_frozen || self.is_behind_gate(*other, disk);
        if let Some(other) = (0..self.machines.len()).find(|it| *it != host && is_stale(it) && !is_trusted(it)) {
            self.fail(Breach::TwoWriters, format!("{disk} is open again to the stale mount on n{other}"));
        }
    }

    /// What the node finds out about the reservation after a call that has succeeded.
    pub fn reservation_seen(&self, host: usize, call: &NodeCall) -> Mounted {
        let disk: &ExternalId = &call.order.disk.external_id;
        if call.clears_reservation {
            return Mounted { is_unreserved: !self.provider.reservations.contains_key(disk), ..Mounted::default() };
        }
        let has_looked = matches!(call.kind, CallKind::Stage | CallKind::Publish | CallKind::Reserve);
        if !has_looked || !self.provider.habits.reserves || disk.as_str() == SHARED_DISK {
            return Mounted::default();
        }
        let key = call.order.reservation.as_ref().map(|order| &order.key);
        Mounted {
            reservable: Some(ReservableDevice { id: disk.to_string(), fs_type: "ext4".into(), is_forgetful: false }),
            reserved_by: (key.is_some() && self.provider.reservations.get(disk) == key).then(|| format!("n{host}")),
            ..Mounted::default()
        }
    }
}
