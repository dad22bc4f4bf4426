//! What the API knows of the agent that it runs in.

use std::net::SocketAddr;
use std::sync::Arc;

use pannier_agent_config::{AclConfig, LimitsConfig, UiConfig};
use pannier_model::NodeId;
use pannier_rpc::Transport;
use pannier_server::Server;
use pannier_tls::Credentials;
use tokio::sync::watch;

use crate::scrapes::Metrics;

#[derive(Clone)]
pub struct Agent {
    pub info: AgentInfo,
    pub server: Option<Server>,
    pub node: Option<pannier_node::Handle>,
    /// The leader's RPC address, as this agent's node knows it. An agent with a server asks that instead.
    pub upstream: watch::Receiver<Option<SocketAddr>>,
    pub security: Security,
    pub ui: UiConfig,
    pub metrics: Metrics,
}

#[derive(Clone, Debug)]
pub struct AgentInfo {
    pub name: String,
    pub region: String,
    pub datacenter: String,
    pub version: String,
    /// Where others reach this API. A server's other addresses come from its own configuration.
    pub http: SocketAddr,
    /// Set if the agent runs a node.
    pub node: Option<NodeId>,
}

/// The default has neither TLS nor ACLs.
#[derive(Clone, Default)]
pub struct Security {
    pub acl: AclConfig,
    pub limits: LimitsConfig,
    pub allowed_hosts: Vec<String>,
    /// To other agents.
    pub transport: Transport,
    /// For users. Each new connection takes the latest.
    pub https: watch::Sender<Option<Arc<Credentials>>>,
}

impl Agent {
    /// A node follows its servers, so that one with an old file is no way around them.
    pub(crate) fn has_acls(&self) -> bool {
        self.security.acl.enabled || (self.server.is_none() && self.node.as_ref().is_some_and(|node| node.has_acls()))
    }
}
