//! The guard's account of what it has frozen and given up, and so of what may thaw.

use std::collections::BTreeSet;

use pannier_model::{AttachmentId, Uptime};
use serde::{Deserialize, Serialize};

use crate::gate::GateSetting;
use crate::guard::{GuardOrders, GuardedDisk, Stance};

/// What the guard has done to the disks in its care.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Custody<T> {
    /// Frozen by a guard, and so to be thawed by one.
    frozen: Vec<T>,
    pub abandoned: BTreeSet<AttachmentId>,
    /// Flushed and frozen. A guard that starts after the lease has ended may not try that again to find out.
    #[serde(default)]
    pub sealed: BTreeSet<AttachmentId>,
}

impl<T> Default for Custody<T> {
    fn default() -> Self {
        Self { frozen: Vec::new(), abandoned: BTreeSet::new(), sealed: BTreeSet::new() }
    }
}

/// What the guard has to bring about, in this order.
pub struct Duties<'a, T> {
    pub freeze: Vec<&'a T>,
    pub stances: Vec<(Stance, &'a GuardedDisk<T>)>,
    /// Each stays due until it is reported as `thawed`.
    pub thaw: Vec<T>,
}

impl<T: Clone + PartialEq> Custody<T> {
    /// For a restarted guard. The last one may have frozen these tasks after it last wrote its memory.
    pub fn resume(&mut self, orders: &GuardOrders<T>) {
        self.hold(orders.disks.iter().flat_map(|disk| &disk.tasks));
    }

    /// Forgets the disks that the agent's orders no longer name.
    pub fn follow(&mut self, orders: &GuardOrders<T>) {
        let is_ordered = |id: &AttachmentId| orders.disks.iter().any(|disk| disk.attachment == *id);
        self.abandoned.retain(is_ordered);
        self.sealed.retain(is_ordered);
    }

    /// A lease opens the gate only to storage for which no stale mount can have writes queued.
    pub fn gate(&self, orders: &GuardOrders<T>) -> GateSetting {
        let mut setting = GateSetting { open_until: orders.writes_until(), ..GateSetting::default() };
        for disk in &orders.disks {
            let is_stale = disk.is_doomed || self.abandoned.contains(&disk.attachment);
            let endpoints = if is_stale { &mut setting.shut } else { &mut setting.timed };
            endpoints.extend(disk.route.endpoints.iter().cloned());
        }
        setting
    }

    /// What the guard must do now.
    pub fn duties<'a>(&mut self, orders: &'a GuardOrders<T>, now: Uptime, is_exiting: bool) -> Duties<'a, T> {
        let stance = |disk: &'a GuardedDisk<T>| {
            let stance = orders.stance(disk, now, is_exiting);
            if stance == Stance::Abandon {
                self.abandoned.insert(disk.attachment);
            }
            if !stance.keeps_frozen() {
                self.sealed.remove(&disk.attachment);
            }
            let is_abandoned = self.abandoned.contains(&disk.attachment) && !disk.is_doomed;
            (if is_abandoned { Stance::Abandon } else { stance }, disk)
        };
        let stances = orders.disks.iter().map(stance).collect();
        // With no disk left to guard there is nothing that a thaw could harm.
        if (is_exiting || !orders.has_lease(now)) && !orders.disks.is_empty() {
            let freeze: Vec<_> = orders.disks.iter().flat_map(|disk| &disk.tasks).collect();
            self.hold(freeze.iter().copied());
            return Duties { freeze, stances, thaw: Vec::new() };
        }
        let doomed = || orders.disks.iter().filter(|disk| disk.is_doomed || self.abandoned.contains(&disk.attachment));
        let thaw = self.frozen.iter().filter(|task| !doomed().any(|disk| disk.tasks.contains(task)));
        Duties { freeze: Vec::new(), stances, thaw: thaw.cloned().collect() }
    }

    /// Notes that this task runs again.
    pub fn thawed(&mut self, task: &T) {
        self.frozen.retain(|each| each != task);
    }

    /// Some task is frozen.
    pub fn holds_tasks(&self) -> bool {
        !self.frozen.is_empty()
    }

    fn hold<'a>(&mut self, tasks: impl Iterator<Item = &'a T>)
    where
        T: 'a,
    {
        for task in tasks {
            if !self.frozen.contains(task) {
                self.frozen.push(task.clone());
            }
        }
    }
}
