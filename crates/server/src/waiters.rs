//! Wakes each waiting reader for the changes that concern it, and for no other.

use std::collections::BTreeMap;
use std::sync::Mutex;

use pannier_state::Concern;
use tokio::sync::watch;

use crate::{Server, lock};

#[derive(Default)]
pub(crate) struct Waiters(Mutex<BTreeMap<Concern, watch::Sender<()>>>);

/// Hears of every change to a state that is read after it was made.
pub struct Waiter {
    server: Server,
    concern: Concern,
    woken: watch::Receiver<()>,
}

impl Waiter {
    /// False once the server has stopped.
    pub async fn changed(&mut self) -> bool {
        self.server.0.stopping.run_until_cancelled(self.woken.changed()).await.is_some()
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        let mut waiters = lock(&self.server.0.waiters.0);
        // Under the lock, so that exactly one of several finds that it was the last.
        self.woken = watch::channel(()).1;
        if waiters.get(&self.concern).is_some_and(watch::Sender::is_closed) {
            waiters.remove(&self.concern);
        }
    }
}

impl Server {
    pub fn wait_on(&self, concern: Concern) -> Waiter {
        let woken = lock(&self.0.waiters.0).entry(concern.clone()).or_default().subscribe();
        Waiter { server: self.clone(), concern, woken }
    }

    pub(crate) async fn wake_waiters(self, mut last: pannier_state::State) {
        let mut changes = self.watch();
        changes.mark_changed();
        while changes.changed().await.is_ok() {
            let state = changes.borrow_and_update().clone();
            let old = std::mem::replace(&mut last, state.clone());
            let server = self.clone();
            let wake = move || {
                let waiters = &server.0.waiters.0;
                // One that comes later reads this state, or a newer one.
                if !lock(waiters).is_empty() {
                    let concerns = state.concerns_since(&old);
                    let waiters = lock(waiters);
                    concerns.iter().filter_map(|concern| waiters.get(concern)).for_each(|it| it.send_replace(()));
                }
            };
            let _woken = tokio::task::spawn_blocking(wake).await;
        }
    }
}
