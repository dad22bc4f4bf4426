//! How far Raft has come on this server, for its metrics.

use std::time::Duration;

use openraft::Instant;
use openraft::async_runtime::WatchReceiver;

use crate::Store;

#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub term: u64,
    pub last_index: u64,
    pub applied_index: u64,
    /// Since a quorum last answered. Only a leader knows.
    pub last_contact: Option<Duration>,
}

impl Store {
    pub fn progress(&self) -> Progress {
        let metrics = self.raft.metrics().borrow_watched().clone();
        Progress {
            term: metrics.current_term,
            last_index: metrics.last_log_index.unwrap_or(0),
            applied_index: metrics.last_applied.map_or(0, |entry| entry.index),
            last_contact: metrics.last_quorum_acked.map(|at| at.elapsed()),
        }
    }
}
