//! What the leader has to look at, now and later.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use pannier_model::{DiskId, JobKey, NodeId, Uptime, VolumeKey};

/// In the order in which they are looked at. Disks come before drains, so a plugin is not stopped while a call is due.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Item {
    /// The end of the hold after a restore.
    Hold,
    /// The jobs that lacked room. However many changes make some, they are woken once.
    Room,
    Job(JobKey),
    Disk(DiskId),
    Errands(VolumeKey),
    /// The disks and errands that could not go on. They are woken once those that can have.
    Stalled,
    Transfer(pannier_model::TransferId),
    /// The jobs that no disk waits for. A failover does not queue behind them.
    Queue,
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
    /// By priority, and then in the order of their arrival.
    queue: BTreeMap<(Reverse<u32>, u64), JobKey>,
    queued: BTreeSet<JobKey>,
    arrivals: u64,
}

impl Agenda {
    /// These are due at once.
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

    /// A job that has a `queue_priority` waits its turn in the queue.
    pub fn take(&mut self, now: Uptime, queue_priority: impl Fn(&JobKey) -> Option<u32>) -> Option<Item> {
        while let Some((_, item)) = self.timers.first().filter(|(at, _)| *at <= now).cloned() {
            self.set_timer(&item, None);
            self.due.insert(item);
        }
        loop {
            match self.due.pop_first()? {
                Item::Job(job) if let Some(priority) = queue_priority(&job) => self.enqueue(job, priority),
                Item::Queue => return self.dequeue().map(Item::Job),
                item => return Some(item),
            }
        }
    }

    fn enqueue(&mut self, job: JobKey, priority: u32) {
        if self.queued.insert(job.clone()) {
            self.arrivals += 1;
            self.queue.insert((Reverse(priority), self.arrivals), job);
            self.due.insert(Item::Queue);
        }
    }

    fn dequeue(&mut self) -> Option<JobKey> {
        let (_, job) = self.queue.pop_first()?;
        self.queued.remove(&job);
        self.due.extend((!self.queue.is_empty()).then_some(Item::Queue));
        Some(job)
    }

    /// When there is next something to do.
    pub fn next_at(&self, now: Uptime) -> Option<Uptime> {
        if self.due.is_empty() { self.timers.first().map(|(at, _)| *at) } else { Some(now) }
    }
}
