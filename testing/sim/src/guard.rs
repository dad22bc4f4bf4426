//! The guard's process, as `pannier-guard` runs it.

use std::collections::{BTreeMap, BTreeSet};

use pannier_model::{AttachmentId, Span};
use pannier_node_core::{Custody, Duties, Event, GuardOrders, GuardedDisk, Stance, TaskKey};

use crate::focus::Focus;
use crate::world::{World, note};
use crate::{Breach, Rare};

const REPEAT_INTERVAL: Span = Span::secs(3);

#[derive(Clone, Default)]
pub(crate) struct Memory {
    orders: GuardOrders<TaskKey>,
    custody: Custody<TaskKey>,
}

pub(crate) struct Guard {
    memory: Memory,
    /// For each disk, its directories, and whether a thaw is owed if it leaves the orders.
    keepers: BTreeMap<AttachmentId, (Vec<String>, bool)>,
    purged: BTreeSet<AttachmentId>,
    rings_at: Option<Span>,
}

impl World {
    /// Whether leases would be enforced without the agent, also for disks that have no gate.
    pub fn is_guard_safe(&self, host: usize) -> bool {
        self.machines[host].guard.is_some()
    }

    pub fn repeat_orders(&mut self, host: usize) {
        self.in_agent(host, REPEAT_INTERVAL, move |world| {
            world.instruct_guard(host);
            world.repeat_orders(host);
        });
    }

    /// Passes on the orders that are the latest by then, and starts a guard if there is none.
    pub fn instruct_guard(&mut self, host: usize) {
        let delay = if self.strikes(2) { self.chance.millis(10, 300) } else { self.chance.millis(0, 2) };
        self.in_agent(host, delay, move |world| {
            if world.machines[host].guard.is_none() {
                let Memory { orders, custody } = world.machines[host].guard_memory.clone().unwrap_or_default();
                let mut memory = Memory { orders: world.recode(orders), custody: world.recode(custody) };
                memory.custody.resume(&memory.orders);
                world.machines[host].guard =
                    Some(Guard { memory, keepers: BTreeMap::new(), purged: BTreeSet::new(), rings_at: None });
                world.enforce(host, false);
            }
            let orders = world.agent(host).orders.clone();
            let Some(Guard { memory, .. }) = &mut world.machines[host].guard else { return };
            memory.orders.follow(orders);
            memory.custody.follow(&memory.orders);
            let gate = memory.custody.gate(&memory.orders);
            world.machines[host].gate = gate;
            world.enforce(host, false);
            let Some(memory) = world.remember(host) else { return };
            let number = memory.orders.number;
            let abandoned = memory.custody.abandoned.clone();
            let purged = world.machines[host].guard.as_ref().map(|guard| guard.purged.clone()).unwrap_or_default();
            world.agent(host).guard_follows = number;
            world.tell(host, Event::GateStands { fault: None, purged });
            world.tell(host, Event::GuardFollows { number, abandoned });
        });
    }

    fn remember(&mut self, host: usize) -> Option<&Memory> {
        let machine = &mut self.machines[host];
        machine.guard_memory = machine.guard.as_ref().map(|guard| guard.memory.clone());
        machine.guard_memory.as_ref()
    }

    pub fn end_guard(&mut self, host: usize, is_told_to: bool) {
        note!(self, "n{host}: the guard {}", if is_told_to { "is told to exit" } else { "is killed" });
        if is_told_to {
            self.enforce(host, true);
            self.remember(host);
        }
        self.machines[host].guard = None;
        self.in_agent(host, Span::millis(50), move |world| world.instruct_guard(host));
    }

    /// The guard renews a freeze several times a second, which catches a mount that appears after it.
    pub fn refreeze(&mut self, host: usize) {
        self.in_boot(host, Span::millis(250), move |world| world.enforce(host, false));
    }

    fn enforce(&mut self, host: usize, is_exiting: bool) {
        let Some(mut guard) = self.machines[host].guard.take() else { return };
        let now = self.time_on(host).up;
        let Memory { orders, custody } = &mut guard.memory;
        let Duties { freeze, stances, thaw } = custody.duties(orders, now, is_exiting);
        for task in freeze {
            if self.machines[host].frozen.insert(task.clone()) && self.machines[host].processes.contains_key(task) {
                note!(self, "n{host} freezes {:?}/{}", task.alloc, task.task);
                self.tally.add(Rare::TaskFrozen);
            }
        }
        let dropped = guard.keepers.extract_if(.., |id, _| !orders.disks.iter().any(|disk| disk.attachment == *id));
        for (_, (dirs, _)) in dropped.filter(|(_, (_, owes_thaw))| *owes_thaw) {
            self.machines[host].mounted_at(&dirs).for_each(|each| each.is_frozen = false);
        }
        guard.purged.retain(|id| orders.disks.iter().any(|disk| disk.attachment == *id && disk.must_purge));
        let purge_failures = if self.focus == Focus::Gate { 95 } else { 50 };
        for (stance, disk) in stances {
            let owes_thaw = !matches!(stance, Stance::Abandon | Stance::Leave);
            guard.keepers.insert(disk.attachment, (disk.dirs.clone(), owes_thaw));
            match stance {
                Stance::Hold | Stance::Leave => {}
                // A purge waits for the kernel to give up, which may take any number of tries.
                Stance::Abandon if disk.must_purge && self.strikes(purge_failures) => {}
                Stance::Abandon => {
                    self.purge(host, disk);
                    self.abandon(host, disk);
                    guard.purged.extend(disk.must_purge.then_some(disk.attachment));
                }
                Stance::Free | Stance::Flush | Stance::Freeze => self.flush(host, disk, stance == Stance::Freeze),
            }
        }
        for task in thaw {
            if self.machines[host].frozen.remove(&task) && self.machines[host].processes.contains_key(&task) {
                note!(self, "n{host} thaws {:?}/{}", task.alloc, task.task);
                self.tally.add(Rare::TaskThawed);
            }
            custody.thawed(&task);
        }

        // The end of the first missed renewal brings only a flush, which changes nothing here.
        let lease_end = orders.lease.map(|lease| lease.until()).filter(|end| *end > now);
        let wait = lease_end.map_or(Span::secs(1), |end| end - now);
        let wait = self.machines[host].clock.lasts(wait) + self.machines[host].guard_lag;
        let at = self.now + wait;
        if !orders.disks.is_empty() && guard.rings_at.is_none_or(|planned| at < planned) {
            guard.rings_at = Some(at);
            self.in_boot(host, wait, move |world| {
                let guard = world.machines[host].guard.as_mut();
                if guard.and_then(|guard| guard.rings_at.take_if(|planned| *planned == at)).is_some() {
                    world.enforce(host, false);
                }
            });
        }
        self.machines[host].guard = Some(guard);
    }

    fn flush(&mut self, host: usize, disk: &GuardedDisk<TaskKey>, freezes: bool) {
        let mut is_late = false;
        for each in self.machines[host].mounted_at(&disk.dirs).filter(|each| each.is_exclusive) {
            is_late |= freezes && each.is_overtaken && each.takes_writes();
            each.is_frozen = freezes;
        }
        if is_late {
            self.fail(Breach::TwoWriters, format!("the guard of n{host} flushes {:?} after the move", disk.dirs));
        }
    }

    fn abandon(&mut self, host: usize, disk: &GuardedDisk<TaskKey>) {
        self.kill_frozen(host, &disk.tasks);
        let mounted = &mut self.machines[host].mounted;
        if mounted.extract_if(.., |_, each| disk.dirs.iter().any(|dir| each.has(dir))).count() > 0 {
            note!(self, "n{host}: the guard gives up {:?}", disk.dirs);
            self.tally.add(Rare::DiskAbandoned);
        }
    }
}
