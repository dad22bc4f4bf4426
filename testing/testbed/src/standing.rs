//! Where the cluster's nodes, servers and volumes stand, as the typed client reads it.

use std::sync::Arc;

use pannier_wire::{Endpoint, endpoint};
use serde::de::DeserializeOwned;

use crate::wait::until;
use crate::{Cluster, Host};

const NAMESPACE: &str = "default";

impl Cluster {
    /// Calls an endpoint at any server that is up. The namespace `*` stands for all.
    pub fn try_read<Reply: DeserializeOwned, const N: usize>(
        &self,
        namespace: &str,
        endpoint: Endpoint<(), Reply, N>,
        parameters: [&str; N],
    ) -> Result<Reply, String> {
        self.server().ok_or("no server is up")?.read(namespace, endpoint, parameters)
    }

    #[track_caller]
    pub fn await_node(&self, name: &str, status: &str) {
        until(&format!("{name} is {status}"), || {
            let nodes = self.try_read(NAMESPACE, endpoint::NODES, [])?;
            let found: Vec<_> = nodes.iter().filter(|node| node.name == name).map(|node| &*node.status).collect();
            if found.contains(&status) { Ok(()) } else { Err(format!("It is {found:?}")) }
        });
    }

    /// Waits until the servers have no attachment of the volume, but for one that only keeps a network fence.
    #[track_caller]
    pub fn await_free(&self, volume: &str) {
        self.await_attachments(NAMESPACE, volume, "blocked");
    }

    /// Waits until every attachment that the volume still has is in this state.
    #[track_caller]
    pub(crate) fn await_attachments(&self, namespace: &str, volume: &str, state: &str) {
        until(&format!("{volume} is free"), || {
            let attachments = self.try_read(namespace, endpoint::VOLUME, [volume])?.entry.attachments;
            match attachments.iter().find(|each| each.state != state) {
                Some(other) => Err(format!("It is {} on {}", other.state, other.node_name)),
                None => Ok(()),
            }
        });
    }

    /// The evidence of each fence in the volume's timeline.
    #[track_caller]
    pub fn fences(&self, volume: &str) -> Vec<String> {
        let explanation =
            until(&format!("{volume} is explained"), || self.try_read(NAMESPACE, endpoint::EXPLAIN_VOLUME, [volume]));
        explanation.timeline.into_iter().filter(|entry| entry.event == "fence").map(|entry| entry.text).collect()
    }

    #[track_caller]
    pub fn await_voters(&self, count: usize) {
        until(&format!("{count} servers vote"), || {
            let servers = self.try_read(NAMESPACE, endpoint::RAFT_CONFIGURATION, [])?.servers;
            let voters: Vec<_> = servers.iter().filter(|server| server.voter).map(|server| &server.node).collect();
            if voters.len() == count { Ok(()) } else { Err(format!("These do: {voters:?}")) }
        });
    }

    /// Waits until a server that is up leads.
    #[track_caller]
    pub fn leader(&self) -> Arc<Host> {
        until("there is a leader", || {
            let named = self.try_read(NAMESPACE, endpoint::LEADER, [])?;
            let is_named = |host: &Arc<Host>| named == format!("{}:4647", host.address) && host.is_up();
            self.hosts().into_iter().find(is_named).ok_or_else(|| format!("The leader is said to be {named}"))
        })
    }
}
