//! What the node does when the disk of its allocations fills up.

use std::collections::BTreeMap;

use pannier_model::{AllocId, DiskRoom, TaskEventKind, size_text};

use super::{Alloc, Allocs};
use crate::records::EndCause;
use crate::{Effect, Turn};

/// The disk is fuller than the thresholds for collection.
#[derive(Clone, Debug)]
pub struct DiskPressure {
    pub room: DiskRoom,
    /// The bytes in each allocation's directory. They are measured only once the disk is nearly full.
    pub used: BTreeMap<AllocId, u64>,
}

impl Allocs {
    /// One remedy at a time, the mildest first, since each may be enough.
    pub fn relieve(&mut self, turn: &mut Turn, pressure: &DiskPressure) {
        if let Some(oldest) = self.collectable().first() {
            self.discarded.insert(*oldest);
            return;
        }
        let over = self.allocs.iter_mut().filter_map(|(id, alloc)| {
            let used = *pressure.used.get(id)?;
            Some((used.checked_sub(alloc.disk_bytes()).filter(|excess| *excess > 0)?, used, alloc))
        });
        let Some((_, used, alloc)) = over.max_by_key(|(excess, ..)| *excess) else { return };
        if alloc.record.ending.is_none() {
            alloc.fail_for_disk(turn, used);
        } else if pressure.room == DiskRoom::Full && alloc.may_be_emptied() {
            // It would be collected next, but first the node has to write down that it has ended.
            turn.effects.push(Effect::EmptyAllocDir(alloc.record.order.id));
        }
    }
}

impl Alloc {
    fn disk_bytes(&self) -> u64 {
        let group = self.job.spec.group(&self.record.order.group);
        group.map_or(0, |group| u64::from(group.ephemeral_disk.size_mb) << 20)
    }

    fn may_be_emptied(&self) -> bool {
        let is_kept = self.job.spec.group(&self.record.order.group).is_some_and(|it| it.ephemeral_disk.is_kept());
        !is_kept && self.activity.values().all(|activity| !activity.is_running)
    }

    fn fail_for_disk(&mut self, turn: &mut Turn, used: u64) {
        let [used, allowed] = [used, self.disk_bytes()].map(|bytes| size_text(bytes.cast_signed()));
        let why =
            format!("The node's disk is nearly full, and the allocation uses {used} of an ephemeral_disk of {allowed}");
        let tasks: Vec<_> = self.record.tasks.keys().filter(|task| !self.is_dead(task)).cloned().collect();
        for task in &tasks {
            self.note(task, turn.now.wall, TaskEventKind::Killing, &why);
        }
        self.exceeded_disk = true;
        self.end(EndCause::TaskFailed, turn.now.wall);
        for name in tasks.iter() {
            self.state(name).failed = true;
        }
    }
}
