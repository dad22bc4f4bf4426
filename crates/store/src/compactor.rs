//! Keeps the log in proportion to the state. Raft itself counts only entries, and one may hold thousands of records.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use openraft::Raft;
use openraft::async_runtime::WatchReceiver;

use crate::format::Types;
use crate::machine::Machine;
use crate::snapshot::SnapshotFile;

const LOG_BYTES_MIN: u64 = 4 << 20;
/// A state whose snapshot has this size takes no new work. With what may follow, it still fits in a message.
pub(crate) const STATE_BYTES_MAX: u64 = 1536 << 20;
/// Near that size, the state is measured again after this much of the log.
const LOG_BYTES_NEAR_LIMIT: u64 = 128 << 20;
/// Past it, this often, so that deleting something opens the door again.
const FULL_INTERVAL: Duration = Duration::from_secs(60);

fn is_due(log_bytes: u64, snapshot_bytes: u64, since_last: Duration) -> bool {
    let is_near_limit = log_bytes + snapshot_bytes >= STATE_BYTES_MAX;
    (log_bytes >= LOG_BYTES_MIN && log_bytes >= snapshot_bytes)
        || (is_near_limit && log_bytes >= LOG_BYTES_NEAR_LIMIT)
        || (snapshot_bytes >= STATE_BYTES_MAX && log_bytes > 0 && since_last >= FULL_INTERVAL)
}

/// Takes a snapshot once the log has grown by the size of the last, so that snapshots cost a fixed share of each
/// write. The log before the last is dropped then, and the rest stays for followers that lag.
pub(crate) async fn compact_by_size(raft: Raft<Types, Machine>, file: SnapshotFile, bytes_applied: Arc<AtomicU64>) {
    let mut progress = raft.data_metrics();
    let mut asked_after = None;
    let mut asked_at = Instant::now();
    while !matches!(tokio::time::timeout(FULL_INTERVAL, progress.changed()).await, Ok(Err(_))) {
        let (applied, last) = {
            let progress = progress.borrow_watched();
            (bytes_applied.load(Ordering::Relaxed), progress.snapshot.map(|last| last.index))
        };
        if asked_after != Some(last) && is_due(applied, file.bytes(), asked_at.elapsed()) {
            asked_at = Instant::now();
            asked_after = Some(last);
            if let Some(last) = last {
                let _stopped = raft.trigger().purge_log(last).await;
            }
            let _stopped = raft.trigger().snapshot().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_near_its_limit_is_measured_before_it_can_outgrow_a_message() {
        let due = |log_mib: u64, snapshot_mib: u64, seconds| {
            is_due(log_mib << 20, snapshot_mib << 20, Duration::from_secs(seconds))
        };
        assert_eq!([due(500, 1000, 0), due(536, 1000, 0), due(128, 1535, 0)], [false, true, true]);
        assert_eq!([due(1, 1536, 59), due(1, 1536, 60), due(0, 1536, 60)], [false, true, false]);
    }
}
