//! Keeps the log in proportion to the state. Raft itself counts only entries, and one may hold thousands of records.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use openraft::Raft;
use openraft::async_runtime::WatchReceiver;

use crate::format::Types;
use crate::machine::Machine;
use crate::snapshot::SnapshotFile;

const LOG_BYTES_MIN: u64 = 4 << 20;

/// Takes a snapshot once the log has grown by the size of the last, so that snapshots cost a fixed share of each
/// write. The log before the last is dropped then, and the rest stays for followers that lag. The leader knows whether
/// any does, and otherwise keeps nothing that a snapshot holds.
pub(crate) async fn compact_by_size(raft: Raft<Types, Machine>, file: SnapshotFile, bytes_applied: Arc<AtomicU64>) {
    let mut progress = raft.data_metrics();
    let mut asked_after = None;
    let mut purged = None;
    while progress.changed().await.is_ok() {
        let last = progress.borrow_watched().snapshot.map(|last| last.index);
        let has_grown = bytes_applied.load(Ordering::Relaxed) >= file.bytes().max(LOG_BYTES_MIN);
        let is_due = has_grown && asked_after != Some(last);
        if let Some(index) = last.filter(|index| last != purged && (is_due || is_held_by_all(&raft, *index))) {
            purged = last;
            let _stopped = raft.trigger().purge_log(index).await;
        }
        if is_due {
            asked_after = Some(last);
            let _stopped = raft.trigger().snapshot().await;
        }
    }
}

/// Whether this server leads, and every other has the log up to this index.
fn is_held_by_all(raft: &Raft<Types, Machine>, index: u64) -> bool {
    let metrics = raft.data_metrics();
    let matched = &metrics.borrow_watched().replication;
    matched.as_ref().is_some_and(|matched| matched.values().all(|last| last.is_some_and(|last| last.index >= index)))
}
