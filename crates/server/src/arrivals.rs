//! When each new stream gets its first assignment.
//!
//! That assignment and the reports that answer it list all of a node's work. After an election every node returns at
//! once, and the last would not reach the leader within its lease if all the others were served in full before it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep};

use crate::session::Session;

/// Nodes count as still arriving until none has for this long.
const LULL: Duration = Duration::from_millis(50);
/// Meanwhile, the pause after each.
const PACE: Duration = Duration::from_millis(2);

/// A node whose work has changed in this term does not wait for its turn.
pub(crate) async fn brief_in_turn(mut arrivals: mpsc::UnboundedReceiver<Arc<Session>>) {
    while let Some(first) = arrivals.recv().await {
        let mut waiting = VecDeque::from([first]);
        let mut last_arrival = Instant::now();
        while let Some(session) = waiting.pop_front() {
            session.assignment_changed.notify_one();
            if last_arrival.elapsed() < LULL {
                sleep(PACE).await
            } else {
                yield_now().await
            }
            while let Ok(next) = arrivals.try_recv() {
                waiting.push_back(next);
                last_arrival = Instant::now();
            }
        }
    }
}
