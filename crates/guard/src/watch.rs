//! Puts the stances into force.

use std::collections::{BTreeMap, BTreeSet};

use pannier_drivers::Cgroup;
use pannier_model::{AttachmentId, Span, Uptime};
use pannier_node_core::Stance;
use rustix::system::{RebootCommand, reboot};
use serde::{Deserialize, Serialize};

use crate::Instruction;
use crate::disk::Keeper;

/// How often a freeze is renewed, which catches a cgroup that was made or thawed meanwhile.
const REFREEZE_INTERVAL: Span = Span::millis(100);
const IDLE_INTERVAL: Span = Span::hours(1);

/// What a restarted guard carries on from.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Memory {
    pub instruction: Instruction,
    /// Frozen by a guard, and so to be thawed by one.
    pub frozen: Vec<Cgroup>,
    pub abandoned: BTreeSet<AttachmentId>,
}

#[derive(Default)]
pub(crate) struct Watch {
    pub memory: Memory,
    pub is_exiting: bool,
    keepers: BTreeMap<AttachmentId, Keeper>,
}

impl Watch {
    pub fn resume(mut memory: Memory) -> Self {
        // The last guard may have frozen these after it last wrote its memory.
        memory.frozen.extend(memory.instruction.orders.disks.iter().flat_map(|disk| disk.tasks.clone()));
        Self { memory, ..Self::default() }
    }

    pub fn follow(&mut self, instruction: Instruction) {
        let known = std::mem::take(&mut self.memory.instruction);
        let mut orders = if known.boot == instruction.boot { known.orders } else { Default::default() };
        orders.follow(instruction.orders);
        self.memory.abandoned.retain(|id| orders.disks.iter().any(|disk| disk.attachment == *id));
        self.memory.instruction = Instruction { orders, ..instruction };
    }

    pub fn is_idle(&self) -> bool {
        self.memory.instruction.orders.disks.is_empty() && self.memory.frozen.is_empty()
    }

    pub fn is_all_done(&self) -> bool {
        self.keepers.values().all(Keeper::is_done)
    }

    /// Never blocks on storage. Returns when it is next to be called.
    pub fn enforce(&mut self, now: Uptime) -> Uptime {
        let Memory { instruction, frozen, abandoned } = &mut self.memory;
        let orders = &instruction.orders;
        // With no disk left to guard there is nothing that a thaw could harm.
        let is_held = (self.is_exiting || !orders.has_lease(now)) && !orders.disks.is_empty();
        let tasks = || orders.disks.iter().flat_map(|disk| &disk.tasks);
        if is_held {
            for task in tasks().filter(|task| !task.is_freezing().unwrap_or(false)) {
                task.freeze().unwrap_or_else(|error| tracing::error!(%error, "the guard could not freeze a task"));
            }
            let newly: Vec<_> = tasks().filter(|task| !frozen.contains(task)).cloned().collect();
            if frozen.is_empty() && !newly.is_empty() {
                tracing::warn!("the guard froze the tasks on {} disks", orders.disks.len());
            }
            frozen.extend(newly);
        }

        self.keepers.retain(|id, _| orders.disks.iter().any(|disk| disk.attachment == *id));
        for disk in &orders.disks {
            if orders.stance(disk, now, self.is_exiting) == Stance::Abandon {
                abandoned.insert(disk.attachment);
            }
            let is_abandoned = abandoned.contains(&disk.attachment) && !disk.is_doomed;
            let stance = if is_abandoned { Stance::Abandon } else { orders.stance(disk, now, self.is_exiting) };
            if !self.keepers.contains_key(&disk.attachment) {
                let started =
                    Keeper::start().inspect_err(|error| tracing::error!(%error, "the guard has no thread for a disk"));
                self.keepers.extend(started.ok().map(|keeper| (disk.attachment, keeper)));
            }
            self.keepers.get_mut(&disk.attachment).into_iter().for_each(|keeper| keeper.assign((stance, disk.clone())));
        }

        if !is_held {
            let doomed = orders.disks.iter().filter(|disk| disk.is_doomed || abandoned.contains(&disk.attachment));
            let doomed: Vec<_> = doomed.flat_map(|disk| &disk.tasks).collect();
            frozen.retain(|task| doomed.contains(&task) || task.thaw().is_err());
        }
        let is_unsealed = |(id, keeper): (&AttachmentId, &Keeper)| !keeper.is_done() && !abandoned.contains(id);
        if instruction.reboots_when_late && orders.is_flush_late(now) && self.keepers.iter().any(is_unsealed) {
            // Nothing is logged first: the log may be on the storage that hangs.
            let error = reboot(RebootCommand::Restart).err();
            tracing::error!(?error, "a flush is late, and the guard could not reboot");
        }
        let is_busy = !frozen.is_empty() || is_held;
        let next = orders.next_change(now).unwrap_or(now + IDLE_INTERVAL);
        if is_busy { next.min(now + REFREEZE_INTERVAL) } else { next }
    }
}
