//! Puts the stances into force.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::JoinHandle;

use pannier_linux::Cgroup;
use pannier_model::{AttachmentId, Span, Uptime};
use pannier_node_core::{Custody, Duties, GateSetting, GuardedDisk, Stance};
use rustix::system::{RebootCommand, reboot};
use serde::{Deserialize, Serialize};

use crate::disk::{Keeper, Surroundings};
use crate::{Instruction, filesystem};

/// How often a freeze is renewed, which catches a cgroup that was made or thawed meanwhile.
const REFREEZE_INTERVAL: Span = Span::millis(100);
/// How long tasks wait for their file system to thaw. One of them may be the plugin that other disks need.
const THAW_PATIENCE: Span = Span::secs(2);
const IDLE_INTERVAL: Span = Span::hours(1);

/// What a restarted guard carries on from.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Memory {
    pub instruction: Instruction,
    pub custody: Custody<Cgroup>,
}

#[derive(Default)]
pub(crate) struct Watch {
    pub memory: Memory,
    pub is_exiting: bool,
    /// The gate could not be set as the latest orders ask.
    pub lacks_gate: bool,
    keepers: BTreeMap<AttachmentId, Keeper>,
    dismissed: Vec<JoinHandle<()>>,
}

impl Watch {
    pub fn resume(mut memory: Memory) -> Self {
        memory.custody.resume(&memory.instruction.orders);
        Self { memory, ..Self::default() }
    }

    pub fn follow(&mut self, instruction: Instruction) {
        let known = std::mem::take(&mut self.memory.instruction);
        let mut orders = if known.boot == instruction.boot { known.orders } else { Default::default() };
        orders.follow(instruction.orders);
        self.memory.custody.follow(&orders);
        self.memory.instruction = Instruction { orders, ..instruction };
    }

    pub fn gate_setting(&self) -> GateSetting {
        self.memory.custody.gate(&self.memory.instruction.orders)
    }

    pub fn is_idle(&self) -> bool {
        self.memory.instruction.orders.disks.is_empty() && !self.memory.custody.holds_tasks()
    }

    pub fn is_all_done(&self) -> bool {
        self.keepers.values().all(Keeper::is_done) && self.dismissed.iter().all(JoinHandle::is_finished)
    }

    pub fn lagging(&self) -> BTreeSet<AttachmentId> {
        self.keepers.iter().filter(|(_, keeper)| keeper.lags()).map(|(id, _)| *id).collect()
    }

    pub fn purged(&self) -> BTreeSet<AttachmentId> {
        self.keepers.iter().filter(|(_, keeper)| keeper.is_purged()).map(|(id, _)| *id).collect()
    }

    /// Never blocks on storage. Returns when it is next to be called.
    pub fn enforce(&mut self, now: Uptime) -> Uptime {
        let Memory { instruction, custody } = &mut self.memory;
        let orders = &instruction.orders;
        let held_tasks = custody.holds_tasks();
        let Duties { freeze, stances, thaw } = custody.duties(orders, now, self.is_exiting);
        for task in freeze.into_iter().filter(|task| !task.is_freezing().unwrap_or(false)) {
            task.freeze().unwrap_or_else(|error| tracing::error!(%error, "the guard could not freeze a task"));
        }
        if !held_tasks && custody.holds_tasks() {
            tracing::warn!("the guard froze the tasks on {} disks", orders.disks.len());
        }

        let spare = self.keepers.extract_if(.., |id, _| orders.disks.iter().all(|disk| disk.attachment != *id));
        self.dismissed.retain(|thread| !thread.is_finished());
        self.dismissed.extend(spare.map(|(_, keeper)| keeper.dismiss()));
        let node = instruction.home.as_ref().and_then(Cgroup::parent);
        let surroundings = Surroundings { has_gate: !self.lacks_gate, node };
        let mut late = Vec::new();
        for (stance, disk) in stances {
            if !self.keepers.contains_key(&disk.attachment) {
                let started = Keeper::start(now)
                    .inspect_err(|error| tracing::error!(%error, "the guard has no thread for a disk"));
                self.keepers.extend(started.ok().map(|keeper| (disk.attachment, keeper)));
            }
            let Some(keeper) = self.keepers.get_mut(&disk.attachment) else { continue };
            keeper.allow_writes_until(orders.writes_until());
            keeper.assign(stance, disk, &surroundings, now);
            if stance.keeps_frozen() && keeper.is_sealed() {
                custody.sealed.insert(disk.attachment);
            }
            let may_be_unsealed = stance == Stance::Hold && !custody.sealed.contains(&disk.attachment);
            late.extend((may_be_unsealed && orders.is_flush_late(keeper.started_at, now)).then_some(disk));
        }

        // The file system thaws first, or a plugin could unmount it frozen.
        let is_behind = |keeper: &Keeper| keeper.lags() && now < keeper.last_frozen_at + THAW_PATIENCE;
        let behind = || orders.disks.iter().filter(|disk| self.keepers.get(&disk.attachment).is_some_and(is_behind));
        let free = thaw.iter().filter(|task| !behind().any(|disk| disk.tasks.contains(task)));
        free.filter(|task| task.thaw().is_ok()).for_each(|task| custody.thawed(task));

        if instruction.reboots_when_late && late.into_iter().any(may_be_mounted) {
            let error = reboot(RebootCommand::Restart).err();
            tracing::error!(?error, "a flush is late, and the guard could not reboot");
        }
        let is_busy = custody.holds_tasks() || (!orders.has_lease(now) && !orders.disks.is_empty());
        let next = orders.next_change(now).unwrap_or(now + IDLE_INTERVAL);
        if is_busy { next.min(now + REFREEZE_INTERVAL) } else { next }
    }
}

fn may_be_mounted(disk: &GuardedDisk<Cgroup>) -> bool {
    disk.backing.is_some() || !filesystem::mount_points(&disk.dirs).is_ok_and(|points| points.is_empty())
}
