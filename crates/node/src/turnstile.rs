//! Lets work through a few pieces at a time.
//!
//! A hundred programs that start together leave the agent a hundredth of the processor, and its lease ends.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::timeout;

const PIECES_PER_CORE: usize = 4;
/// A piece that takes longer waits for a disk, a peer or a daemon, and must not hold up the others.
const PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct Turnstile(Semaphore);

impl Default for Turnstile {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self(Semaphore::new(cores * PIECES_PER_CORE))
    }
}

impl Turnstile {
    /// Begins `work` in its turn.
    pub async fn pass<T>(&self, work: impl Future<Output = T>) -> T {
        let turn = self.0.acquire().await;
        let mut work = pin!(work);
        if let Ok(outcome) = timeout(PATIENCE, &mut work).await {
            return outcome;
        }
        drop(turn);
        work.await
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    /// The second at which each piece begins, if each takes so many.
    async fn beginnings(seconds: [u64; 4]) -> Vec<u64> {
        let turnstile = Turnstile(Semaphore::new(2));
        let start = Instant::now();
        let piece = async |length| {
            let began = start.elapsed().as_secs();
            sleep(Duration::from_secs(length)).await;
            began
        };
        join_all(seconds.map(|length| turnstile.pass(piece(length)))).await
    }

    #[tokio::test(start_paused = true)]
    async fn pieces_take_turns_and_one_that_hangs_gives_up_its_place() {
        assert_eq!(beginnings([1, 2, 2, 1]).await, [0, 0, 1, 2]);
        assert_eq!(beginnings([900, 900, 1, 1]).await, [0, 0, 3, 3]);
    }
}
