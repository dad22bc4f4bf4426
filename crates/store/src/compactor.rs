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
/// write. The log before the last is dropped then, and the rest stays for followers that lag.
pub(crate) async fn compact_by_size(raft: Raft<Types, Machine>, file: SnapshotFile, bytes_applied: Arc<AtomicU64>) {
    let mut progress = raft.data_metrics();
    let mut asked_after = None;
    while progress.changed().await.is_ok() {
        let (applied, last) = {
            let progress = progress.borrow_watched();
            (bytes_applied.load(Ordering::Relaxed), progress.snapshot.map(|last| last.index))
        };
        if asked_after != Some(last) && applied >= file.bytes().max(LOG_BYTES_MIN) {
            asked_after = Some(last);
            if let Some(last) = last {
                let _stopped = raft.trigger().purge_log(last).await;
            }
            let _stopped = raft.trigger().snapshot().await;
        }
    }
}
