//! The node's connections to the servers that do not lead. See [`pannier_rpc::stand_by`].

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use pannier_protocol::Greeting;
use pannier_rpc::{Inbox, Outbox, stand_by};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;

/// While the node seeks a leader, it checks them this often.
const DOUBT_INTERVAL: Duration = Duration::from_secs(2);

/// A server that has greeted.
pub(crate) struct Offer {
    pub address: SocketAddr,
    pub greeting: Greeting,
    pub outbox: Outbox,
    pub inbox: Inbox,
}

#[derive(Default)]
pub(crate) struct Standbys {
    waiting: JoinSet<(SocketAddr, io::Result<Offer>)>,
    /// Each server has one, by whichever names it was dialled.
    names: BTreeMap<SocketAddr, BTreeSet<String>>,
    doubts: watch::Sender<()>,
    doubted_at: Option<Instant>,
}

impl Standbys {
    pub fn add(&mut self, name: &str, mut offer: Offer) {
        let address = offer.address;
        let doubts = self.doubts.subscribe();
        let names = self.names.entry(address).or_insert_with(|| {
            self.waiting.spawn(async move {
                let greeting = stand_by(&mut offer.outbox, &mut offer.inbox, doubts).await;
                (address, greeting.map(|greeting| Offer { greeting, ..offer }))
            });
            [address.to_string()].into()
        });
        names.insert(name.into());
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.values().any(|names| names.contains(name))
    }

    /// Has each checked, since its server may have gone without a word.
    pub fn doubt(&mut self) {
        if self.doubted_at.is_none_or(|at| at.elapsed() >= DOUBT_INTERVAL) {
            self.doubted_at = Some(Instant::now());
            self.doubts.send_replace(());
        }
    }

    /// Waits until one of the servers leads. It can be cancelled without loss.
    pub async fn next_leader(&mut self) -> Offer {
        while let Some(ended) = self.waiting.join_next().await {
            let Ok((address, offer)) = ended else { continue };
            self.names.remove(&address);
            if let Ok(offer) = offer {
                return offer;
            }
        }
        std::future::pending().await
    }
}
