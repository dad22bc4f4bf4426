//! What the leader has to look at, now and later.

use std::collections::{BTreeMap, BTreeSet};

use pannier_model::*;

/// In the order in which they are looked at. Disks come before drains, so a plugin is not stopped while a call is due.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Item {
    /// The end of the hold after a restore.
    Hold,
    Job(JobKey),
    Disk(DiskId),
    Errands(VolumeKey),
    Drain(NodeId),
    /// Everything that waits, in case a change failed to wake it.
    Sweep,
    Collect {
        forced: bool,
    },
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Agenda {
    due: BTreeSet<Item>,
    timers: BTreeSet<(Uptime, Item)>,
    timer_of: BTreeMap<Item, Uptime>,
}

impl Agenda {
    pub fn add(&mut self, items: impl IntoIterator<Item = Item>) {
        self.due.extend(items);
    }

    /// Replaces the item's timer.
    pub fn set_timer(&mut self, item: &Item, at: Option<Uptime>) {
        if let Some(old) = self.timer_of.remove(item) {
            self.timers.remove(&(old, item.clone()));
        }
        if let Some(at) = at {
            self.timer_of.insert(item.clone(), at);
            self.timers.insert((at, item.clone()));
        }
    }

    pub fn take(&mut self, now: Uptime) -> Option<Item> {
        while let Some((_, item)) = self.timers.first().filter(|(at, _)| *at <= now).cloned() {
            self.set_timer(&item, None);
            self.due.insert(item);
        }
        self.due.pop_first()
    }

    pub fn next_at(&self, now: Uptime) -> Option<Uptime> {
        if self.due.is_empty() { self.timers.first().map(|(at, _)| *at) } else { Some(now) }
    }
}
