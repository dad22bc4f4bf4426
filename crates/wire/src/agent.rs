//! Agents, the group of servers, and the scheduler's configuration.

use std::collections::BTreeMap;

use pannier_model::{Index, Properties};

use crate::record::records;
use crate::spelling::Indexes;

records! {
    /// An agent's account of itself.
    AgentSelf {
        config as "config": AgentConfig,
        member as "member": Member,
        /// By topic, and then by name.
        stats as "stats": BTreeMap<String, Properties>,
    }

    /// The part of an agent's configuration that tools read.
    AgentConfig {
        node_name: String,
        region: String,
        datacenter: String,
        /// By `HTTP`, `RPC` and `Serf`.
        advertise_addrs: Properties,
        version: Version,
        server: Switch,
        client: Switch,
        acl as "ACL": Switch,
        tls as "TLSConfig": TlsSwitches,
    }

    /// The agent's release.
    Version {
        version: String,
        version_prerelease: String,
        version_metadata: String,
    }

    /// Whether a part of an agent is on.
    Switch {
        enabled: bool,
    }

    /// Which of an agent's ports have TLS.
    TlsSwitches {
        http as "EnableHTTP": bool,
        rpc as "EnableRPC": bool,
    }

    /// A server, as Serf would show it.
    Member {
        name: String,
        /// Nomad's tools find the leader by joining this to the `port` tag.
        addr: String,
        port: u16,
        status: String,
        tags: Properties,
        leader: bool,
    }

    /// The servers, as the one that was asked knows them.
    Members {
        server_name: String,
        server_region: String,
        datacenter as "ServerDC": String,
        members: Vec<Member>,
    }

    /// Whether each of an agent's roles can do its work.
    AgentHealth {
        #[serde(skip_serializing_if = "Option::is_none")]
        server as "server": Option<RoleHealth>,
        #[serde(skip_serializing_if = "Option::is_none")]
        client as "client": Option<RoleHealth>,
    }

    /// The health of one role.
    RoleHealth {
        ok as "ok": bool,
        message as "message": String,
    }

    /// As in Nomad, a join that fails is a reply that succeeds.
    Joined {
        count as "num_joined": usize,
        error as "error": String,
    }

    /// The members of the Raft group.
    RaftConfiguration {
        servers: Vec<RaftPeer>,
        index: Index,
    }

    /// One of them.
    RaftPeer {
        id as "ID": String,
        node: String,
        address: String,
        leader: bool,
        voter: bool,
        raft_protocol: String,
    }

    /// Whether every server answers.
    ServersHealth {
        healthy: bool,
        failure_tolerance: usize,
        servers: Vec<ServerHealth>,
    }

    /// Whether one does.
    ServerHealth {
        id as "ID": String,
        name: String,
        address: String,
        serf_status: String,
        leader: bool,
        healthy: bool,
        voter: bool,
    }

    /// How the scheduler places work.
    SchedulerSettings {
        scheduler_algorithm: String,
        memory_oversubscription_enabled: bool,
        preemption_config: PreemptionSettings,
        reject_job_registration: bool,
        pause_eval_broker: bool,
    }

    /// Which types of job may evict others.
    PreemptionSettings {
        system as "SystemSchedulerEnabled": bool,
        sysbatch as "SysBatchSchedulerEnabled": bool,
        batch as "BatchSchedulerEnabled": bool,
        service as "ServiceSchedulerEnabled": bool,
    }

    /// The settings as they are stored.
    StoredSchedulerSettings [settings: SchedulerSettings, indexes: Indexes] {}

    /// The reply to a read of them.
    SchedulerConfiguration {
        scheduler_config: StoredSchedulerSettings,
        index: Index,
    }

    /// `Updated` is false if `cas` did not match.
    SchedulerUpdate {
        updated: bool,
        index: Index,
    }
}
