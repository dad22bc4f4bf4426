//! The entries after which the servers compare their states.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use pannier_state::State;
use tokio::sync::Notify;

use crate::format::Tenure;
use crate::lock;

const INTERVAL: Duration = Duration::from_secs(300);

/// The state right after such an entry.
pub struct Milestone {
    /// Its index in Raft's log.
    pub entry: u64,
    pub state: State,
}

#[derive(Default)]
pub(crate) struct Milestones {
    last_proposed: Mutex<Option<(Tenure, Instant)>>,
    unread: Mutex<Option<Milestone>>,
    reached: Notify,
}

impl Milestones {
    /// Whether the entry that is proposed now is to be one. A new leader's first is, in case its own state is wrong.
    pub fn take_turn(&self, tenure: Tenure) -> bool {
        let mut last = lock(&self.last_proposed);
        let is_due = last.is_none_or(|(earlier, at)| earlier != tenure || at.elapsed() >= INTERVAL);
        if is_due {
            *last = Some((tenure, Instant::now()));
        }
        is_due
    }

    pub fn reach(&self, milestone: Milestone) {
        let _dropped_outside_the_lock = lock(&self.unread).replace(milestone);
        self.reached.notify_one();
    }

    /// The latest, once `settling` has passed since one was reached.
    pub async fn next(&self, settling: Duration) -> Milestone {
        loop {
            self.reached.notified().await;
            tokio::time::sleep(settling).await;
            if let Some(milestone) = lock(&self.unread).take() {
                return milestone;
            }
        }
    }
}
