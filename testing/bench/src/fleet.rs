//! The simulated nodes together, and what they have seen.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pannier_model::{ExternalId, Timestamp};
use pannier_rpc::Transport;
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinSet};

use crate::node;

/// More would overflow the queue of the server's listener, and wait a second for a retry.
const DIALS_AT_ONCE: usize = 100;

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn add(&self, count: u64) {
        self.0.fetch_add(count, Ordering::Relaxed);
    }

    pub fn raise_to(&self, value: u64) {
        self.0.fetch_max(value, Ordering::Relaxed);
    }

    pub fn take(&self) -> u64 {
        self.0.swap(0, Ordering::Relaxed)
    }
}

/// Counted at the nodes, so nothing here is the servers' own word.
#[derive(Default)]
pub struct Seen {
    pub joined: Counter,
    pub started: Counter,
    pub renewals: Counter,
    pub slowest_renewal_micros: Counter,
    /// From when a node asked for one lease until it had the next. Its lease runs out if that takes 10 s.
    pub longest_lease_use_micros: Counter,
    /// Times that a live node's lease ran out, or that it was told that it is lost.
    pub losses: Counter,
    grants: Mutex<BTreeMap<ExternalId, Grant>>,
}

/// The latest of one disk.
#[derive(Clone, Copy)]
pub struct Grant {
    pub node: u32,
    pub at: Timestamp,
}

impl Seen {
    pub fn grants(&self) -> MutexGuard<'_, BTreeMap<ExternalId, Grant>> {
        self.grants.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Shared {
    pub servers: Vec<SocketAddr>,
    pub transport: Transport,
    pub dials: Semaphore,
    pub standbys: Semaphore,
    pub seen: Seen,
}

pub struct Fleet {
    shared: Arc<Shared>,
    running: JoinSet<()>,
    /// Each with the number of its allocations.
    nodes: Vec<(AbortHandle, Arc<Counter>)>,
}

impl Fleet {
    pub fn new(servers: Vec<SocketAddr>, transport: Transport, standbys_max: u64) -> Self {
        let standbys = Semaphore::new(standbys_max as usize);
        let shared =
            Shared { servers, transport, standbys, dials: Semaphore::new(DIALS_AT_ONCE), seen: Seen::default() };
        Self { shared: shared.into(), running: JoinSet::new(), nodes: Vec::new() }
    }

    pub fn seen(&self) -> &Seen {
        &self.shared.seen
    }

    pub fn grow_to(&mut self, count: u32) {
        for number in self.nodes.len() as u32..count {
            let load = Arc::<Counter>::default();
            self.nodes.push((self.running.spawn(node::run(self.shared.clone(), number, load.clone())), load));
        }
    }

    /// Returns the number of the allocations that it has started.
    pub fn kill(&self, number: u32) -> u64 {
        let (running, load) = &self.nodes[number as usize];
        running.abort();
        load.get()
    }
}
