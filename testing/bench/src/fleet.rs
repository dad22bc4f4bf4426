//! The simulated nodes together, and what they have seen.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use pannier_model::{ExternalId, Timestamp};
use pannier_rpc::Transport;
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinSet};

use crate::{SPARE_FILES, annex, node, protection};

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
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub node: u32,
    pub at: Timestamp,
}

/// What an annex has seen since it last said so.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    sums: [u64; 4],
    maxima: [u64; 2],
    grants: BTreeMap<ExternalId, Grant>,
}

impl Seen {
    fn sums(&self) -> [&Counter; 4] {
        [&self.joined, &self.started, &self.renewals, &self.losses]
    }

    fn maxima(&self) -> [&Counter; 2] {
        [&self.slowest_renewal_micros, &self.longest_lease_use_micros]
    }

    pub fn take(&self) -> Tally {
        let grants = std::mem::take(&mut *self.grants());
        Tally { sums: self.sums().map(Counter::take), maxima: self.maxima().map(Counter::take), grants }
    }

    pub fn add(&self, tally: Tally) {
        self.grants().extend(tally.grants);
        self.sums().into_iter().zip(tally.sums).for_each(|(counter, count)| counter.add(count));
        self.maxima().into_iter().zip(tally.maxima).for_each(|(counter, value)| counter.raise_to(value));
    }

    pub fn grants(&self) -> MutexGuard<'_, BTreeMap<ExternalId, Grant>> {
        self.grants.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Shared {
    pub servers: Vec<SocketAddr>,
    pub transport: Transport,
    pub dials: Semaphore,
    pub seen: Seen,
}

impl Shared {
    pub fn new(servers: Vec<SocketAddr>, certificates: &Path) -> Result<Arc<Self>> {
        let transport = protection::of_nodes(certificates)?;
        Ok(Arc::new(Self { servers, transport, dials: Semaphore::new(DIALS_AT_ONCE), seen: Seen::default() }))
    }
}

pub struct Fleet {
    shared: Arc<Shared>,
    certificates: PathBuf,
    running: JoinSet<()>,
    size: u32,
    /// The first nodes, which run in this process, each with the number of its allocations.
    nodes: Vec<(AbortHandle, Arc<Counter>)>,
}

impl Fleet {
    pub fn new(servers: Vec<SocketAddr>, certificates: &Path) -> Result<Self> {
        let shared = Shared::new(servers, certificates)?;
        Ok(Self { shared, certificates: certificates.into(), running: JoinSet::new(), size: 0, nodes: Vec::new() })
    }

    pub fn seen(&self) -> &Seen {
        &self.shared.seen
    }

    fn nodes_per_process(&self) -> u32 {
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).saturating_sub(SPARE_FILES);
        u32::try_from(files / self.shared.servers.len() as u64).unwrap_or(u32::MAX)
    }

    pub fn grow_to(&mut self, count: u32) {
        let per_process = self.nodes_per_process();
        for number in self.size..count.min(per_process) {
            let load = Arc::<Counter>::default();
            self.nodes.push((self.running.spawn(node::run(self.shared.clone(), number, load.clone())), load));
        }
        for first in (self.size.max(per_process)..count).step_by(per_process as usize) {
            let shared = self.shared.clone();
            let certificates = self.certificates.clone();
            self.running.spawn(async move {
                if let Err(error) = annex::keep(shared, &certificates, first..count.min(first + per_process)).await {
                    eprintln!("The process of the nodes from {first} on has failed: {error:#}");
                }
            });
        }
        self.size = self.size.max(count);
    }

    /// One of the first nodes. Returns the number of the allocations that it has started.
    pub fn kill(&self, number: u32) -> u64 {
        let (running, load) = &self.nodes[number as usize];
        running.abort();
        load.get()
    }
}
