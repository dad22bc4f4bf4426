//! The agent itself, and the group of servers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use pannier_model::Properties;
use pannier_server::{Member, MemberStatus, ServerId};
use pannier_wire as wire;
use tokio::time::timeout;

use crate::agent::{Agent, AgentInfo};
use crate::call::Call;
use crate::error::Error;
use crate::forward::{ask_leader_for_index, is_reachable, leader_of};
use crate::json::or_empty;
use crate::reply::{Answer, Reply};

/// What Nomad 1.6 reports, and its tools print.
const RAFT_PROTOCOL: &str = "3";
/// How long a healthy follower may take to apply what the leader has just confirmed.
const CATCH_UP_PATIENCE: Duration = Duration::from_secs(2);

fn status_word(is_alive: bool) -> String {
    if is_alive { "alive" } else { "failed" }.into()
}

fn properties<const N: usize>(pairs: [(&str, String); N]) -> Properties {
    pairs.map(|(key, value)| (key.into(), value)).into()
}

fn member(info: &AgentInfo, member: &Member, id: ServerId, is_alive: bool) -> wire::Member {
    let tags = properties([
        ("id", id.to_string()),
        ("role", "nomad".into()),
        ("region", info.region.clone()),
        ("dc", member.datacenter.clone()),
        ("port", member.rpc.port().to_string()),
        ("rpc_addr", member.rpc.ip().to_string()),
        ("raft_vsn", RAFT_PROTOCOL.into()),
        ("build", info.version.clone()),
    ]);
    wire::Member {
        name: format!("{}.{}", member.name, info.region),
        addr: member.rpc.ip().to_string(),
        port: member.serf.port(),
        status: status_word(is_alive),
        tags,
        leader: false,
    }
}

pub async fn describe(State(agent): State<Arc<Agent>>) -> Reply<wire::AgentSelf> {
    let info = &agent.info;
    let mut stats = BTreeMap::new();
    let mut addresses = properties([("HTTP", info.http.to_string())]);
    let mut own = wire::Member {
        name: info.name.clone(),
        addr: info.http.ip().to_string(),
        status: "none".into(),
        ..Default::default()
    };
    if let Some(node) = info.node {
        let of_node = [("node_id", node.to_string()), ("known_servers", or_empty(leader_of(&agent)))];
        stats.insert("client".into(), properties(of_node));
    }
    if let Some(server) = &agent.server {
        let advertised = &server.config().advertise;
        own = wire::Member { leader: server.is_leader(), ..member(info, advertised, server.id(), true) };
        addresses.extend(properties([("RPC", advertised.rpc.to_string()), ("Serf", advertised.serf.to_string())]));
        let of_raft = [
            ("num_peers", server.peers().len().saturating_sub(1).to_string()),
            ("applied_index", server.state().index().to_string()),
        ];
        let of_server =
            [("server", "true".into()), ("leader", own.leader.to_string()), ("leader_addr", or_empty(server.leader()))];
        stats.insert("raft".into(), properties(of_raft));
        stats.insert("nomad".into(), properties(of_server));
    }
    let config = wire::AgentConfig {
        node_name: info.name.clone(),
        region: info.region.clone(),
        datacenter: info.datacenter.clone(),
        advertise_addrs: addresses,
        version: wire::Version {
            version: info.version.clone(),
            version_metadata: "pannier".into(),
            ..Default::default()
        },
        server: wire::Switch { enabled: agent.server.is_some() },
        client: wire::Switch { enabled: info.node.is_some() },
        acl: wire::Switch { enabled: agent.has_acls() },
        tls: wire::TlsSwitches {
            http: agent.security.https.borrow().is_some(),
            rpc: agent.security.transport.is_secure(),
        },
    };
    Reply::of_agent(wire::AgentSelf { config, member: own, stats })
}

/// Why the agent cannot do its work, if it cannot.
async fn ailment(agent: &Arc<Agent>) -> Option<&'static str> {
    const NO_LEADER: Option<&str> = Some("no leader");
    let is_disk_full = agent.server.as_ref().is_some_and(|server| !server.has_room())
        || agent.node.as_ref().is_some_and(|node| node.is_disk_full());
    match (&agent.server, leader_of(agent)) {
        _ if is_disk_full => Some("its disk is full"),
        (Some(server), _) if server.is_leader() => server.confirmed_state().await.err().and(NO_LEADER),
        (Some(server), Some(leader)) => {
            let Some(index) = ask_leader_for_index(agent, leader).await else { return NO_LEADER };
            let mut states = server.watch();
            if timeout(CATCH_UP_PATIENCE, states.wait_for(|state| state.index() >= index)).await.is_err() {
                return Some("it is behind the leader");
            }
            (!server.is_voter()).then_some("it has no vote yet")
        }
        // The last leader that a node knew may be up, and lead no more.
        (None, _) if agent.node.as_ref().is_some_and(|node| !node.has_leader()) => NO_LEADER,
        (None, Some(leader)) if is_reachable(agent, leader).await => None,
        _ => NO_LEADER,
    }
}

pub async fn health(State(agent): State<Arc<Agent>>) -> Reply<wire::AgentHealth> {
    let ailment = ailment(&agent).await;
    let verdict = wire::RoleHealth { ok: ailment.is_none(), message: ailment.unwrap_or("ok").into() };
    let status = if verdict.ok { StatusCode::OK } else { StatusCode::INTERNAL_SERVER_ERROR };
    let server = agent.server.as_ref().map(|_| verdict.clone());
    let client = agent.info.node.map(|_| verdict);
    Reply::of_agent(wire::AgentHealth { server, client }).with_status(status)
}

pub async fn regions(State(agent): State<Arc<Agent>>) -> Reply<Vec<String>> {
    Reply::of_agent(vec![agent.info.region.clone()])
}

pub async fn members(State(agent): State<Arc<Agent>>, call: Call) -> Reply<wire::Members> {
    let info = &agent.info;
    let mut members = call.server.members().await;
    members.sort_by(|one, other| one.member.name.cmp(&other.member.name));
    let show = |each: &MemberStatus| {
        let mut shown = member(info, &each.member, each.id, each.is_alive);
        shown.tags.extend(each.digest.map(|digest| ("digest".into(), digest.to_string())));
        wire::Member { leader: each.is_leader && each.is_alive, ..shown }
    };
    let body = wire::Members {
        server_name: info.name.clone(),
        server_region: info.region.clone(),
        datacenter: info.datacenter.clone(),
        members: members.iter().map(show).collect(),
    };
    call.reply(call.server.state().index(), body)
}

pub async fn leader(call: Call) -> Answer<String> {
    Ok(call.reply(call.state().await?.index(), or_empty(call.server.leader())))
}

pub async fn peers(call: Call) -> Reply<Vec<String>> {
    call.reply(call.server.state().index(), call.server.peers().iter().map(ToString::to_string).collect())
}

/// Nomad reports a failed join inside a reply that succeeds.
pub async fn join(call: Call) -> Answer<wire::Joined> {
    call.params.required("address")?;
    let addresses: Vec<_> = call.params.all("address").map(String::from).collect();
    let joined = call.server.join(&addresses).await;
    Ok(Reply::of_agent(wire::Joined { error: or_empty(joined.as_ref().err()), count: joined.unwrap_or(0) }))
}

pub async fn force_leave(call: Call) -> Answer<()> {
    Ok(call.reply(call.server.remove_peer(call.params.required("node")?).await?, ()))
}

pub async fn raft_configuration(State(agent): State<Arc<Agent>>, call: Call) -> Answer<wire::RaftConfiguration> {
    let index = call.state().await?.index();
    let peer = |each: &MemberStatus| wire::RaftPeer {
        id: each.id.to_string(),
        node: format!("{}.{}", each.member.name, agent.info.region),
        address: each.member.rpc.to_string(),
        leader: each.is_leader && each.is_alive,
        voter: each.is_voter,
        raft_protocol: RAFT_PROTOCOL.into(),
    };
    let servers = call.server.members().await.iter().map(peer).collect();
    Ok(call.reply(index, wire::RaftConfiguration { servers, index }))
}

pub async fn remove_peer(call: Call) -> Answer<()> {
    let ((Some(peer), None) | (None, Some(peer))) = (call.params.text("id"), call.params.text("address")) else {
        return Err(Error::invalid("give either the parameter \"id\" or \"address\""));
    };
    Ok(call.reply(call.server.remove_peer(peer).await?, ()))
}

pub async fn collect(call: Call) -> Answer<()> {
    Ok(call.reply(call.server.collect_now().await?, ()))
}

/// Summaries are computed whenever they are read, so there is never anything to correct.
pub async fn reconcile_summaries(call: Call) -> Answer<()> {
    Ok(call.reply(call.server.confirmed_state().await?.index(), ()))
}

/// How many more voters can be lost.
pub fn failure_tolerance(members: &[MemberStatus]) -> usize {
    let voters = || members.iter().filter(|each| each.is_voter);
    voters().filter(|each| each.is_alive).count().saturating_sub(voters().count() / 2 + 1)
}

/// As in Nomad, a group with a server that does not answer gets a 429, with the same body.
pub async fn servers_health(State(agent): State<Arc<Agent>>, call: Call) -> Answer<wire::ServersHealth> {
    let index = call.state().await?.index();
    let members = call.server.members().await;
    let server = |each: &MemberStatus| wire::ServerHealth {
        id: each.id.to_string(),
        name: format!("{}.{}", each.member.name, agent.info.region),
        address: each.member.rpc.to_string(),
        serf_status: status_word(each.is_alive),
        leader: each.is_leader && each.is_alive,
        healthy: each.is_alive,
        voter: each.is_voter,
    };
    let body = wire::ServersHealth {
        healthy: members.iter().all(|each| each.is_alive),
        failure_tolerance: failure_tolerance(&members),
        servers: members.iter().map(server).collect(),
    };
    let status = if body.healthy { StatusCode::OK } else { StatusCode::TOO_MANY_REQUESTS };
    Ok(call.reply(index, body).with_status(status))
}
