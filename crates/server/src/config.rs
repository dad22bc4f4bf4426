//! How a server is set up.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use pannier_consul::Consul;
use pannier_model::{FencePolicy, PowerFence, Span};
use pannier_rpc::Transport;
use pannier_store::{Compaction, Member};
use pannier_vault::Vault;
use tokio::sync::watch;

#[derive(Clone, Debug)]
pub struct Config {
    pub dir: PathBuf,
    pub region: String,
    /// What other agents are told. A port of zero in `rpc` or `serf` stands for the first listener's.
    pub advertise: Member,
    /// Each serves all that agents ask of a server.
    pub listen: Vec<SocketAddr>,
    /// How many servers found a new cluster. Zero waits to be let into one.
    pub bootstrap_expect: u32,
    /// Other servers' addresses, as written.
    pub join: Vec<String>,
    /// How long to keep trying `join`. `None` is for ever.
    pub join_patience: Option<Span>,
    pub node_lease: Span,
    /// A program that powers a machine off, and its arguments. Empty when there is none.
    pub fence_command: Vec<String>,
    pub power_fences: Vec<PowerFence>,
    /// The operator's word that no machine is ever paused.
    pub trusts_leases: bool,
    /// Its `fences` are worked out from the three fields above.
    pub leader: pannier_leader::Settings,
    pub compaction: Compaction,
    pub raft_multiplier: u32,
    /// More servers' addresses, as they are found.
    pub discovered: watch::Receiver<Vec<String>>,
    pub consul: Option<Consul>,
    pub vault: Option<Vault>,
    /// The `iss` of workload identities. Empty leaves it out.
    pub issuer: String,
    /// The most that one job's counts may add up to.
    pub job_max_count: Option<u64>,
    pub transport: Transport,
    pub has_acls: bool,
    pub handshake_timeout: Duration,
    /// How many connections from one address may be in their handshake at once. Zero is no limit.
    pub handshakes_per_client: usize,
}

impl Config {
    pub(crate) fn fence_policy(&self) -> FencePolicy {
        FencePolicy {
            trusts_leases: self.trusts_leases,
            power_fences: self.power_fences.iter().map(|fence| fence.scope.clone()).collect(),
            has_command: !self.fence_command.is_empty(),
        }
    }

    /// A lone server on a free port of the loopback interface.
    pub fn alone(dir: impl Into<PathBuf>) -> Self {
        let any_port = SocketAddr::from(([127, 0, 0, 1], 0));
        Self {
            dir: dir.into(),
            region: "global".into(),
            advertise: Member {
                name: "server".into(),
                datacenter: "dc1".into(),
                rpc: any_port,
                serf: any_port,
                http: any_port,
            },
            listen: vec![any_port],
            bootstrap_expect: 1,
            join: Vec::new(),
            join_patience: None,
            node_lease: Span::secs(10),
            fence_command: Vec::new(),
            power_fences: Vec::new(),
            trusts_leases: false,
            leader: pannier_leader::Settings::default(),
            compaction: Compaction { entries_between_snapshots: 8192, entries_kept: 10240 },
            raft_multiplier: 1,
            discovered: watch::channel(Vec::new()).1,
            consul: None,
            vault: None,
            issuer: String::new(),
            job_max_count: None,
            transport: Transport::default(),
            has_acls: false,
            handshake_timeout: Duration::from_secs(5),
            handshakes_per_client: 100,
        }
    }
}
