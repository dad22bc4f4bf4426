//! How a simulated node finds the leader: it dials every server, and stands by at those that follow.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use pannier_protocol::Greeting;
use pannier_rpc::{Inbox, Outbox, Purpose, channel, stand_by};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::fleet::Shared;

const INTERVAL: Duration = Duration::from_secs(1);

pub struct Offer {
    pub greeting: Greeting,
    pub outbox: Outbox,
    pub inbox: Inbox,
}

pub struct Search {
    shared: Arc<Shared>,
    tries: JoinSet<(SocketAddr, io::Result<Offer>)>,
    trying: BTreeSet<SocketAddr>,
    doubts: watch::Sender<()>,
}

impl Search {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, tries: JoinSet::new(), trying: BTreeSet::new(), doubts: watch::Sender::new(()) }
    }

    pub async fn find_leader(&mut self) -> Offer {
        loop {
            self.doubts.send_replace(());
            for &server in self.shared.servers.iter().filter(|server| self.trying.insert(**server)) {
                let leading = await_leading(self.shared.clone(), server, self.doubts.subscribe());
                self.tries.spawn(async move { (server, leading.await) });
            }
            if let Ok(offer) = timeout(INTERVAL, self.next_leader()).await {
                return offer;
            }
        }
    }

    async fn next_leader(&mut self) -> Offer {
        while let Some(Ok((server, offer))) = self.tries.join_next().await {
            self.trying.remove(&server);
            if let Ok(offer) = offer {
                return offer;
            }
        }
        std::future::pending().await
    }
}

async fn await_leading(shared: Arc<Shared>, server: SocketAddr, doubts: watch::Receiver<()>) -> io::Result<Offer> {
    let turn = shared.dials.acquire().await;
    let (mut outbox, mut inbox) = channel(shared.transport.dial(server, Purpose::Node).await?);
    let mut greeting: Greeting = inbox.receive().await?;
    drop(turn);
    if !greeting.is_leader {
        greeting = stand_by(&mut outbox, &mut inbox, doubts).await?;
    }
    Ok(Offer { greeting, outbox, inbox })
}
