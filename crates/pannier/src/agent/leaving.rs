//! An agent that takes its machine out of the cluster for good.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, ensure};
use pannier_model::Span;
use pannier_protocol::CertificateErrand;
use pannier_server::Server;
use tokio::time::{Instant, sleep};

use super::Agent;
use super::certificates::{ErrandError, ask_leader};

/// Long enough for an election.
const LEADER_PATIENCE: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

impl Agent {
    /// Whether the cluster's state would go with it.
    pub fn is_last_server(&self) -> bool {
        self.server.as_ref().is_some_and(|server| server.peers() == [server.config().advertise.rpc])
    }

    /// Returns once a leader has taken the agent's certificate.
    pub async fn await_leader(&self) -> anyhow::Result<()> {
        let known = || {
            let of_node = self.node.as_ref().and_then(|node| *node.upstream().borrow());
            Vec::from_iter(self.server.as_ref().map_or(of_node, Server::leader))
        };
        self.ask_patiently(known, CertificateErrand::Confirm).await.context("no leader takes this machine's word")
    }

    async fn ask_patiently(
        &self,
        servers: impl Fn() -> Vec<SocketAddr>,
        errand: CertificateErrand,
    ) -> Result<(), ErrandError> {
        let give_up_at = Instant::now() + LEADER_PATIENCE;
        loop {
            match ask_leader(&self.security.transport, servers(), &errand).await {
                Err(ErrandError::NoAnswer(_)) if Instant::now() < give_up_at => sleep(RETRY_INTERVAL).await,
                outcome => return outcome.map(drop),
            }
        }
    }

    /// Ends so that the next agent can carry on, as a restart does.
    pub async fn pause(&self) {
        if let Some(node) = &self.node {
            node.pause().await;
            node.stop();
        }
        if let Some(server) = &self.server {
            server.stop().await;
        }
    }

    /// Moves the node's work elsewhere. If this fails, the agent's next start takes work again.
    pub async fn drain(&self, deadline: Span) -> anyhow::Result<()> {
        let Some(node) = &self.node else { return Ok(()) };
        let give_up_at = Instant::now() + LEADER_PATIENCE;
        while !node.handle().has_leader() {
            ensure!(Instant::now() < give_up_at, "the leader does not let the node in");
            sleep(RETRY_INTERVAL).await;
        }
        ensure!(node.vacate(Some(deadline), false).await, "the node has not let go of all its work");
        Ok(())
    }

    /// Gives up the server's vote, and has the node purged and the certificate revoked.
    pub async fn sign_off(&self) -> anyhow::Result<()> {
        let mut servers = Vec::from_iter(self.node.as_ref().and_then(|node| *node.upstream().borrow()));
        if let Some(server) = &self.server {
            servers = server.peers();
            servers.retain(|peer| *peer != server.config().advertise.rpc);
            server.leave().await.context("cannot leave the servers")?;
        }
        self.ask_patiently(|| servers.clone(), CertificateErrand::Leave)
            .await
            .context("cannot have this machine purged")
    }

    /// As [`Self::dismantle`], but it asks nothing of the servers.
    pub async fn clear_out(&self) -> anyhow::Result<()> {
        if let Some(node) = &self.node {
            node.dismantle().await.context("cannot clean up the node")?;
        }
        if let Some(server) = &self.server {
            server.stop().await;
        }
        self.discovery.lock().await.withdraw().await;
        Ok(())
    }
}
