//! The tasks' writes, and the judge: whatever was acknowledged is in the data of whoever has the disk now.

use pannier_model::{CopyData, ExternalId, ReplicaSetId, Span};
use pannier_node_core::TaskKey;

use crate::world::World;
use crate::{Breach, Rare};

/// The write that makes the file system.
pub(super) const FORMAT: usize = 0;

/// A set of writes, by their numbers.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Writes(Vec<u64>);

#[derive(Clone, Debug)]
pub(crate) struct Write {
    pub number: usize,
    /// The process that waits for it.
    pub author: Option<(TaskKey, u128)>,
    pub is_on_disk: bool,
    /// Set once the peer has answered, to whether it has the write.
    pub is_on_peer: Option<bool>,
}

#[derive(Default)]
pub(crate) struct Ledger {
    pub acknowledged: Writes,
    pub last_acknowledged_at: Span,
    begun: usize,
    /// The last host whose copy was promoted.
    pub holder: Option<usize>,
}

impl Writes {
    fn add(&mut self, number: usize) {
        self.0.resize(self.0.len().max(number / 64 + 1), 0);
        self.0[number / 64] |= 1 << (number % 64);
    }

    fn word(&self, at: usize) -> u64 {
        self.0.get(at).copied().unwrap_or(0)
    }

    pub fn includes(&self, other: &Self) -> bool {
        other.0.iter().enumerate().all(|(at, word)| word & !self.word(at) == 0)
    }

    pub fn keep_only(&mut self, other: &Self) {
        self.0.iter_mut().enumerate().for_each(|(at, word)| *word &= other.word(at));
    }
}

impl Write {
    pub fn new(number: usize, author: Option<(TaskKey, u128)>) -> Self {
        Self { number, author, is_on_disk: false, is_on_peer: None }
    }
}

impl World {
    pub(super) fn ledger(&mut self, set: ReplicaSetId) -> &mut Ledger {
        self.replication.ledgers.entry(set).or_default()
    }

    /// Moves each write on by a stage: to the disk, to the peer, and back to its author.
    pub(super) fn carry_writes(&mut self, host: usize, set: ReplicaSetId) {
        self.begin_write(host, set);
        if self.copy(host, set).device.is_suspended() {
            return;
        }
        for mut write in std::mem::take(&mut self.copy(host, set).device.pending) {
            if let Some(store) = self.copy(host, set).attached() {
                store.writes.add(write.number);
                write.is_on_disk = true;
            }
            if write.is_on_peer.is_some() || self.copy(host, set).device.session().is_none() {
                self.finish_write(host, set, &write);
                continue;
            }
            if let Some(other) = self.peer_of(host, set) {
                write.is_on_peer = Some(self.send_write(host, other, set, &write));
            }
            self.copy(host, set).device.pending.push(write);
        }
    }

    fn begin_write(&mut self, host: usize, set: ReplicaSetId) {
        // Once the faults are over, a writer's pause would pass for a volume that is stuck.
        if !self.copy(host, set).device.pending.is_empty() || self.strikes(60) {
            return;
        }
        let disk: ExternalId = set.disk().external_id;
        let machine = &self.machines[host];
        let mut users = machine.processes.iter().filter(|(_, process)| process.uses.iter().any(|it| it.disk == disk));
        let Some((task, process)) = users.find(|(task, _)| !machine.frozen.contains(task)) else { return };
        let author = (task.clone(), process.pid);
        self.ledger(set).begun += 1;
        let write = Write::new(self.ledger(set).begun, Some(author));
        self.copy(host, set).device.pending.push(write);
    }

    /// Returns whether the peer has a disk to take it.
    fn send_write(&mut self, host: usize, other: usize, set: ReplicaSetId, write: &Write) -> bool {
        let generation = self.chance.id();
        let peer = self.copy(other, set);
        let Some(store) = peer.attached() else {
            self.go_ahead(host, set);
            return false;
        };
        store.writes.add(write.number);
        if !write.is_on_disk {
            peer.diverge(generation);
            self.copy(host, set).device.exposed = peer.generation();
            self.tally.add(Rare::ServedFromPeer);
        }
        true
    }

    /// The primary has a write that its peer lacks.
    fn go_ahead(&mut self, host: usize, set: ReplicaSetId) {
        let generation = self.chance.id();
        let copy = self.copy(host, set);
        if copy.attached().is_some() {
            copy.diverge(generation);
            copy.device.exposed = copy.generation();
        }
    }

    fn finish_write(&mut self, host: usize, set: ReplicaSetId, write: &Write) {
        if write.is_on_peer.is_none() {
            self.go_ahead(host, set);
        }
        let is_heard = write.author.as_ref().is_some_and(|(task, pid)| self.machines[host].runs(task, *pid));
        if !(is_heard || write.number == FORMAT) || !(write.is_on_disk || write.is_on_peer == Some(true)) {
            return;
        }
        let now = self.now;
        let ledger = self.ledger(set);
        ledger.acknowledged.add(write.number);
        ledger.last_acknowledged_at = now;
        if let Some(holder) = ledger.holder {
            self.check_data(holder, set);
        }
    }

    /// A deposed primary may still mount old data, to which it can add nothing.
    pub(super) fn check_mount(&mut self, host: usize, set: ReplicaSetId) {
        if self.ledger(set).holder == Some(host) {
            self.check_data(host, set);
        }
    }

    /// A host whose reads would fail or wait has no data to be wrong.
    fn check_data(&mut self, host: usize, set: ReplicaSetId) {
        let mut readable = [Some(host), self.peer_of(host, set)].into_iter().flatten();
        let Some(source) = readable.find(|&host| self.copy(host, set).device.data == CopyData::UpToDate) else {
            return;
        };
        let writes = self.copy(source, set).store.as_ref().map(|store| store.writes.clone()).unwrap_or_default();
        if self.copy(host, set).device.is_primary && !writes.includes(&self.ledger(set).acknowledged) {
            self.fail(Breach::DataLost, format!("n{host} is the primary of {set:?}, and lacks an acknowledged write"));
        }
    }
}
