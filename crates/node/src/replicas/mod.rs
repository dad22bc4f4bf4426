//! Carries out the core's effects on the copies of replicated disks.

mod actions;
mod calls;
mod offer;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use pannier_node_core::{Event, ReplicaEvent, Tunnels};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep, timeout};

pub(crate) use self::actions::{act, snapshot};
pub(crate) use self::calls::{grow, mount};
pub(crate) use self::offer::Offer;
use crate::shell::{Shell, blocking};
use crate::turnstile::Turnstile;

/// A primary's writes stay suspended until its loss of the peer has been seen and reported.
const READ_INTERVAL: Duration = Duration::from_millis(100);
/// With many copies a reading takes long, and is followed by a rest this many times as long.
const REST_FACTOR: u32 = 9;
const REST_MAX: Duration = Duration::from_secs(1);
/// A firewall that is reloaded flushes every rule.
const FILTER_INTERVAL: Duration = Duration::from_secs(30);

/// What the core has asked for.
#[derive(Default)]
pub(crate) struct Copies {
    /// The number of the last reading.
    pub reading: watch::Sender<u64>,
    pub tunnels: watch::Sender<Tunnels>,
    /// Those that the kernel has. `None` until this agent has set any.
    applied: Mutex<Option<Tunnels>>,
    brief_actions: Turnstile,
    long_actions: Turnstile,
}

/// Tells the core what the kernel shows, when it asks and whenever that changes.
pub(crate) async fn watch_statuses(shell: Arc<Shell>) {
    let mut asked = shell.copies.reading.subscribe();
    let mut told = (0, BTreeMap::new());
    loop {
        if told.1.is_empty() && told.0 == *asked.borrow() {
            let _sender_is_ours = asked.changed().await;
        }
        let number = *asked.borrow_and_update();
        let began = Instant::now();
        let read = blocking(pannier_drbd::read_all).await;
        let took = began.elapsed();
        match read {
            Ok(statuses) if (number, &statuses) != (told.0, &told.1) => {
                shell.tell(Event::Replica(ReplicaEvent::Read(number, statuses.clone())));
                told = (number, statuses);
            }
            Ok(_) => {}
            Err(error) => {
                tracing::warn!(%error, "cannot read the status of the replicated disks");
                sleep(Duration::from_secs(1)).await;
            }
        }
        // So that one reading serves all the actions that end meanwhile.
        sleep(took.min(REST_MAX)).await;
        let _unasked = timeout((took * REST_FACTOR).clamp(READ_INTERVAL, REST_MAX), asked.changed()).await;
    }
}

/// Gives the kernel the tunnels that the core wants, unless it has them.
async fn apply_tunnels(shell: &Arc<Shell>) -> io::Result<()> {
    let mut applied = shell.copies.applied.lock().await;
    let wanted = shell.copies.tunnels.borrow().clone();
    if applied.as_ref() != Some(&wanted) {
        let tunnel = shell.config.tunnel();
        *applied = Some(blocking(move || tunnel.apply(&wanted).map(|()| wanted)).await?);
    }
    Ok(())
}

/// Follows the core's tunnels, and keeps the rule that guards them in place.
pub(crate) async fn keep_tunnels(shell: Arc<Shell>) {
    let mut wanted = shell.copies.tunnels.subscribe();
    // A node that has never had a copy is left as it is.
    let _sender_is_ours = wanted.wait_for(|tunnels| !tunnels.is_empty()).await.is_ok();
    loop {
        if let Err(error) = apply_tunnels(&shell).await {
            tracing::warn!(%error, "cannot set up the tunnel for replicated disks");
        }
        if timeout(FILTER_INTERVAL, wanted.changed()).await.is_err()
            && let Some(applied) = &*shell.copies.applied.lock().await
        {
            let tunnel = shell.config.tunnel();
            let peers = applied.clone();
            if let Err(error) = blocking(move || tunnel.filter(&peers)).await {
                tracing::warn!(%error, "cannot guard the ports of replicated disks");
            }
        }
    }
}
