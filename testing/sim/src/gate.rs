//! The gate in a machine's kernel, and the writes that queue up behind it.

use std::net::SocketAddr;

use pannier_model::{ExternalId, Span};
use pannier_node_core::{GuardedDisk, Route, TaskKey};

use crate::machine::FileSystem;
use crate::world::{World, note};
use crate::{Breach, Rare};

impl World {
    /// Disks are spread over two servers, so that a purge hits some neighbours and spares others.
    pub fn route_of(&self, disk: &ExternalId) -> Route {
        let server = disk.bytes().last().unwrap_or_default() % 2;
        let endpoint = SocketAddr::from(([192, 0, 2, server], 2049)).into();
        let endpoints = self.provider.habits.is_on_network.then_some(endpoint).into_iter().collect();
        let unseen = self.hazards.is_ungated.then(|| "a second path".into());
        Route { endpoints, unseen, ..Route::default() }
    }

    pub fn is_behind_gate(&self, host: usize, disk: &ExternalId) -> bool {
        self.provider.habits.is_on_network
            && self.machines[host].gate.stops(&self.route_of(disk), self.time_on(host).up)
    }

    /// Whether the kernel alone would enforce the lease of all that the machine has mounted, or is mounting.
    pub fn is_all_gated(&self, host: usize) -> bool {
        let machine = &self.machines[host];
        let is_gated = |disk| self.route_of(disk).meets(&machine.gate.timed);
        machine.operations.is_empty() && !machine.mounted.is_empty() && machine.mounted.keys().all(is_gated)
    }

    /// A mount that has been behind the gate has writes queued, which leave when it opens.
    pub fn check_queued_writes(&mut self) {
        for host in (0..self.machines.len()).filter(|_| self.provider.habits.is_on_network).collect::<Vec<_>>() {
            for disk in self.machines[host].mounted.keys().cloned().collect::<Vec<_>>() {
                let is_stopped = self.is_behind_gate(host, &disk);
                let Some(mounted) = self.machines[host].mounted.get_mut(&disk) else { continue };
                let is_released = std::mem::replace(&mut mounted.has_queued_writes, is_stopped) && !is_stopped;
                if is_released && mounted.is_overtaken && !mounted.is_severed {
                    self.fail(Breach::TwoWriters, format!("the queued writes of n{host} reach {disk} after its move"));
                } else if is_released && mounted.has_lost_writes {
                    self.fail(
                        Breach::BadMount,
                        format!("n{host} goes on with {disk}, of which a purge dropped writes"),
                    );
                }
            }
        }
    }

    /// It fails every request that waits for the same storage, whichever disk it is for.
    pub fn purge(&mut self, host: usize, disk: &GuardedDisk<TaskKey>) {
        let is_hit = |other: &ExternalId| self.route_of(other).meets(&disk.route.endpoints);
        // A mount that no task has yet has no writes to lose.
        let used = self.machines[host].processes.values().flat_map(|process| &process.uses);
        let hit: Vec<_> = used.map(|each| each.disk.clone()).filter(is_hit).collect();
        let is_own = |mounted: &FileSystem| disk.dirs.iter().any(|dir| mounted.has(dir));
        if self.machines[host].mounted.values().any(is_own) {
            note!(self, "n{host} purges {:?}", disk.dirs);
            self.tally.add(Rare::DiskPurged);
            let mounted = self.machines[host].mounted.iter_mut().filter(|(other, _)| hit.contains(other));
            mounted.for_each(|(_, each)| each.has_lost_writes = true);
        }
    }

    pub fn kill_agent_and_guard(&mut self, host: usize, away_for: Span) {
        self.stop_agent(host, away_for);
        self.end_guard(host, false);
    }
}
