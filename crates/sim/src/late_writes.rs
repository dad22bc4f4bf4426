//! Writes that no guard can stop: those of a machine that was paused, and those held up where the gate cannot see.

use pannier_model::{DiskOrder, Fencing, MachineKind, Observation, Span};
use pannier_protocol::ToServer;

use crate::chance::Chance;
use crate::world::World;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Hazards {
    /// Writes may come late, so no user or operator gives their word for leases.
    pub has_late_writes: bool,
    /// The storage's traffic bypasses the kernel's gate, as that of Fibre Channel does.
    pub is_ungated: bool,
}

impl Hazards {
    pub fn new(chance: &mut Chance) -> Self {
        Self { has_late_writes: chance.percent(35), is_ungated: chance.percent(25) }
    }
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

    /// The machine loses its network and its storage, with writes under way that land when those come back.
    pub fn hold_up_writes(&mut self, host: usize, outage: Span) -> bool {
        let state = &self.servers.state;
        let machine = &mut self.machines[host];
        if !self.hazards.has_late_writes || !state.is_node_ready(machine.id) {
            return false;
        }
        let until = self.now + outage;
        let mut has_any = false;
        // The documented limit: until the node's report has arrived, the servers take the disk to be gated.
        for (disk, _) in state.attachments_on(machine.id).filter(|(_, each)| each.ungated.is_some()) {
            if let Some(mounted) = machine.mounted.get_mut(&disk.external_id).filter(|each| each.takes_writes()) {
                mounted.writes_land_at = until;
                has_any = true;
            }
        }
        if has_any {
            machine.cut_off_until(until);
        }
        has_any
    }

    pub fn report_ungated(&mut self, host: usize, order: &DiskOrder) {
        if self.hazards.is_ungated && order.fencing == Fencing::Lease {
            let why = "the gate cannot see its traffic".into();
            let seen = Observation::Ungated { disk: order.disk.clone(), attachment: order.attachment, why };
            self.in_agent(host, Span::ZERO, move |world| world.send_to_server(host, ToServer::Observed(vec![seen])));
        }
    }
}
