//! Writes that no guard can stop: those of a machine that was paused, and those held up where the gate cannot see.

use pannier_model::{ExternalId, MachineKind, Span};

use crate::Rare;
use crate::focus::Focus;
use crate::world::World;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Hazards {
    /// Writes may come late, so no user or operator gives their word for leases.
    pub has_late_writes: bool,
    /// The storage's traffic bypasses the kernel's gate, as that of Fibre Channel does.
    pub is_ungated: bool,
}

impl World {
    /// Nothing on it runs, and its clock misses the gap. Returns whether it is a machine that can be paused.
    pub fn pause(&mut self, host: usize, outage: Span) -> bool {
        let uptime = self.time_on(host).up;
        let until = self.now + outage;
        let machine = &mut self.machines[host];
        let is_running = machine.is_on && machine.paused_until <= self.now;
        if !self.hazards.has_late_writes || machine.kind == MachineKind::Physical || !is_running {
            return false;
        }
        machine.paused_until = until;
        machine.last_paused_at = Some(uptime);
        machine.clock.started_at = machine.clock.started_at + outage;
        machine.cut_off_until(until);
        if let Some(agent) = &mut machine.agent {
            agent.hung_until = agent.hung_until.max(until);
        }
        true
    }

    /// The machine loses its network and its storage, with writes under way that land when those come back. The gate
    /// stops those that it sees and knows of.
    pub fn hold_up_writes(&mut self, host: usize, outage: Span) -> bool {
        let machine = &self.machines[host];
        if !self.hazards.has_late_writes || !self.servers.state.is_node_ready(machine.id) {
            return false;
        }
        let is_unknown = |disk| self.provider.habits.is_on_network && !self.route_of(disk).meets(&machine.gate.timed);
        let writable = machine.mounted.iter().filter(|(_, mounted)| mounted.takes_writes()).map(|(disk, _)| disk);
        let held: Vec<_> = writable.filter(|disk| self.hazards.is_ungated || is_unknown(disk)).cloned().collect();
        let until = self.now + outage;
        let machine = &mut self.machines[host];
        for (_, mounted) in machine.mounted.iter_mut().filter(|(disk, _)| held.contains(disk)) {
            mounted.writes_land_at = until;
        }
        if !held.is_empty() {
            machine.cut_off_until(until);
        }
        !held.is_empty()
    }

    /// A mount's own writes, as of a journal's replay, can be held up too.
    pub fn may_hold_up_mount(&mut self, host: usize, disk: &ExternalId) {
        let is_counted_on = (self.servers.state.attachments_on(self.machines[host].id))
            .any(|(id, attachment)| id.external_id == *disk && attachment.gated_at.is_some());
        // There it has to outlast the disk's move.
        let outage = if is_counted_on { self.chance.millis(20_000, 60_000) } else { self.chance.outage() };
        let share = match self.focus {
            _ if is_counted_on => 90,
            Focus::Gate => 15,
            _ => 5,
        };
        if self.strikes(share) && self.hold_up_writes(host, outage) {
            self.tally.add(Rare::WritesHeldUp);
        }
    }

    /// Whether the machine acts on a lease that ended while it was paused.
    pub fn has_overslept(&self, host: usize) -> bool {
        self.machines[host].last_paused_at.is_some() && !self.holds_lease(host)
    }
}
