//! What must hold at every moment. It is judged from the kernels and the provider, never from Pannier's records.

use pannier_model::{AccessMode, CallKind, CallOrder, Capability, ExternalId, Usage};
use pannier_node_core::{NodeCall, TaskKey};

use crate::machine::{FileSystem, Process};
use crate::provider::{Detach, SHARED_DISK};
use crate::world::{DRIFT_MAX, World};
use crate::{Breach, Rare};

fn may_both_write(first: &Usage, second: &Usage) -> bool {
    let shares = |usage: &Usage| usage.capability.access == AccessMode::MultiNodeMultiWriter;
    first.read_only || second.read_only || (shares(first) && shares(second))
}

impl World {
    /// Once a disk has a new writer, no earlier one may ever be able to write again, whether or not they overlap.
    pub fn check_writers(&mut self) {
        self.check_queued_writes();
        let stale = self.machines.iter().enumerate().find_map(|(host, machine)| {
            let mut mounted = machine.mounted.iter().filter(|(disk, _)| !self.is_behind_gate(host, disk));
            if let Some((disk, _)) = mounted.find(|(_, each)| each.is_overtaken && each.takes_writes()) {
                return Some(format!("the file system on n{host} can write {disk}, which another machine has mounted"));
            }
            let is_late = |each: &FileSystem| each.writes_land_at > self.now && !each.is_severed;
            if let Some((disk, _)) = machine.mounted.iter().find(|(_, each)| each.is_overtaken && is_late(each)) {
                return Some(format!(
                    "writes of n{host} are on their way to {disk}, which another machine has mounted"
                ));
            }
            machine.processes.iter().find_map(|(task, process)| {
                let can_write = |disk| {
                    !machine.frozen.contains(task)
                        && machine.mounted.get(disk).is_some_and(FileSystem::takes_writes)
                        && !self.is_behind_gate(host, disk)
                };
                let disk = &process.uses.iter().find(|each| each.is_overtaken && can_write(&each.disk))?.disk;
                Some(format!("{} {:?} on n{host} can write {disk}, which has a newer writer", process.job, task.alloc))
            })
        });
        stale.into_iter().for_each(|what| self.fail(Breach::TwoWriters, what));
    }

    pub fn mount(&mut self, host: usize, disk: &ExternalId) {
        self.provider.stock.doomed.remove(disk);
        let is_exclusive = self.provider.habits.has_block_devices && disk.as_str() != SHARED_DISK;
        for other in self.machines.iter_mut().filter_map(|machine| machine.mounted.get_mut(disk)) {
            other.is_overtaken = is_exclusive;
            if other.is_frozen {
                self.tally.add(Rare::DiskTakenFromFrozenNode);
            }
        }
        self.machines[host].mounted.insert(disk.clone(), FileSystem { is_exclusive, ..FileSystem::default() });
    }

    pub fn check_start(&mut self, host: usize, task: &TaskKey, process: &Process) {
        for new in &process.uses {
            let mounted = self.machines[host].mounted.get(&new.disk).filter(|each| each.has(&new.dir));
            // A node that is cut off by its storage cannot know, and its task only fails.
            if mounted.is_none_or(|each| !each.reaches_disk() && !each.is_sabotaged && self.holds_lease(host)) {
                self.fail(
                    Breach::BadMount,
                    format!("{task:?} on n{host} starts without a sound mount of {}", new.disk),
                );
            } else if mounted.is_some_and(FileSystem::reaches_disk) {
                let others = self.machines.iter_mut().flat_map(|machine| &mut machine.processes);
                for old in others.filter(|(other, _)| other.alloc != task.alloc).flat_map(|(_, each)| &mut each.uses) {
                    old.is_overtaken |= old.disk == new.disk && !may_both_write(&old.usage, &new.usage);
                }
            }
        }
    }

    /// Whether the machine has a lease that no leader's clock can have counted to its end.
    pub fn holds_lease(&self, host: usize) -> bool {
        let now = self.time_on(host).up;
        let machine = &self.machines[host];
        machine
            .lease
            .filter(|lease| machine.last_paused_at.is_none_or(|paused_at| lease.from > paused_at))
            .is_some_and(|lease| now + lease.length.times(2 * DRIFT_MAX).over(999_000) < lease.until())
    }

    pub fn check_unmount(&mut self, host: usize, disk: &ExternalId, dir: &str) {
        let machine = &self.machines[host];
        let Some(mounted) = machine.mounted.get(disk).filter(|each| each.has(dir)) else { return };
        let is_stage = mounted.staging.as_deref() == Some(dir);
        if let Some((task, _)) = machine.processes.iter().find(|(_, each)| each.uses.iter().any(|it| it.dir == dir)) {
            self.fail(Breach::TeardownUnderTask, format!("n{host} unpublishes {disk} under {task:?}"));
        } else if is_stage && !mounted.targets.is_empty() {
            self.fail(Breach::CallOrder, format!("n{host} unstages {disk} while it is published"));
        } else if mounted.is_overtaken && mounted.reaches_disk() {
            self.fail(Breach::TwoWriters, format!("n{host} flushes a stale file system to {disk} as it unmounts"));
        }
    }

    pub fn check_detach(&mut self, disk: &ExternalId, host: usize) {
        let is_in_use = self.machines[host].mounted.get(disk).is_some_and(|each| !each.is_cut);
        if is_in_use && self.holds_lease(host) {
            self.fail(Breach::TeardownUnderTask, format!("{disk} is detached under a mount on n{host}, which answers"));
        } else if is_in_use {
            self.tally.add(Rare::DetachedUnderLostNode);
        }
    }

    pub fn check_node_call(&mut self, host: usize, call: &NodeCall) {
        let disk = &call.order.disk.external_id;
        let kind = call.kind;
        if kind == CallKind::Grow {
            return self.check_growth(host, call);
        }
        let mounts = matches!(kind, CallKind::Stage | CallKind::Publish);
        let lacks_attach = self.provider.habits.detach != Detach::Absent && !self.provider.is_attached(disk, host);
        let could_know = !self.provider.detached_by_hand.contains(&(disk.clone(), host));
        if mounts && lacks_attach && could_know && self.holds_lease(host) {
            self.fail(Breach::CallOrder, format!("n{host} calls {kind} for {disk}, which is not attached there"));
        }
        if call.plugin.is_some() {
            let is_mounted = self.machines[host].mounted.get(disk).is_some_and(|each| each.has(&call.dir));
            self.check_need(kind, disk, host, call.order.usage.capability, is_mounted != mounts);
        } else if !call.dir.is_empty() {
            self.waste(format!("n{host} has to {kind} {disk} without its plugin"));
        }
    }

    pub fn check_controller_call(&mut self, host: usize, order: &CallOrder) {
        let disk = &order.disk.external_id;
        let kind = order.kind;
        if self.provider.habits.detach == Detach::Absent {
            self.fail(Breach::CallOrder, format!("{kind} {disk} is sent to a plugin without that call"));
        }
        if self.provider.pending.values().any(|(_, each, _)| each == disk) {
            self.waste(format!("{kind} {disk} overlaps another call"));
        }
        let is_stale = self.machines[host].mounted.get(disk).is_some_and(|each| each.is_severed);
        let was_noticed = self
            .servers
            .state
            .attachments_on(self.machines[host].id)
            .any(|(id, each)| *id == order.disk && each.severed.is_some());
        if kind == CallKind::Attach && is_stale && was_noticed {
            self.fail(Breach::CallOrder, format!("{disk} is attached under a stale mount on n{host}"));
        }
        let changes = self.provider.is_attached(disk, host) == (kind == CallKind::Detach);
        let is_in_doubt = self.provider.refused.contains(&(disk.clone(), host));
        self.check_need(kind, disk, host, order.usage.capability, changes || is_in_doubt);
    }

    fn check_need(&mut self, kind: CallKind, disk: &ExternalId, host: usize, capability: Capability, changes: bool) {
        let was_undone = |by| self.provider.undone.contains(&(by, disk.clone(), host, capability));
        match kind {
            _ if !changes => self.waste(format!("{kind} {disk} on n{host} changes nothing")),
            CallKind::Attach if was_undone(CallKind::Detach) => {
                self.waste(format!("{disk} is detached to stay on n{host}"))
            }
            CallKind::Stage if was_undone(CallKind::Unstage) => {
                self.waste(format!("{disk} is unstaged to stay on n{host}"))
            }
            _ => self.provider.undone.push((kind, disk.clone(), host, capability)),
        }
    }

    /// A call without a cause, unless the run has faults.
    pub fn waste(&mut self, what: String) {
        if !self.has_faults {
            self.fail(Breach::WastedCall, what);
        }
    }
}
