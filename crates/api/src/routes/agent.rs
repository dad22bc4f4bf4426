//! The agent itself, and the group of servers.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use pannier_server::{Member, MemberStatus};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::call::Call;
use crate::error::{Error, Result};
use crate::forward::{ask_leader_for_index, is_reachable, leader_of};
use crate::wire::{merged, or_empty};
use crate::{Agent, AgentInfo};

/// What Nomad 1.6 reports, and its tools print.
const RAFT_PROTOCOL: &str = "3";
/// How long a healthy follower may take to apply what the leader has just confirmed.
const CATCH_UP_PATIENCE: Duration = Duration::from_secs(2);

/// Nomad's clients read these headers of every query.
pub fn reply(body: Value) -> Response {
    let headers = [("x-nomad-index", "1"), ("x-nomad-knownleader", "true"), ("x-nomad-lastcontact", "0")];
    (headers, Json(body)).into_response()
}

fn member(info: &AgentInfo, member: &Member, id: String, is_alive: bool) -> Value {
    json!({
        "Name": format!("{}.{}", member.name, info.region),
        // Nomad's tools find the leader by joining this to the `port` tag.
        "Addr": member.rpc.ip(),
        "Port": member.serf.port(),
        "Status": if is_alive { "alive" } else { "failed" },
        "Tags": {
            "id": id,
            "role": "nomad",
            "region": info.region,
            "dc": member.datacenter,
            "port": member.rpc.port().to_string(),
            "rpc_addr": member.rpc.ip(),
            "raft_vsn": RAFT_PROTOCOL,
            "build": info.version,
        },
    })
}

pub async fn describe(State(agent): State<Arc<Agent>>) -> Response {
    let info = &agent.info;
    let (mut stats, mut own) =
        (json!({}), json!({"Name": info.name, "Addr": info.http.ip(), "Status": "none", "Tags": {}}));
    let mut addresses = json!({"HTTP": info.http});
    if let Some(node) = info.node {
        stats["client"] = json!({"node_id": node, "known_servers": or_empty(leader_of(&agent))});
    }
    if let Some(server) = &agent.server {
        let advertised = &server.config().advertise;
        own = member(info, advertised, server.id().to_string(), true);
        addresses = merged(addresses, json!({"RPC": advertised.rpc, "Serf": advertised.serf}));
        stats["raft"] = json!({"num_peers": server.peers().len().saturating_sub(1).to_string(), "applied_index": server.state().index().to_string()});
        stats["nomad"] = json!({"server": "true", "leader": server.is_leader().to_string(), "leader_addr": or_empty(server.leader())});
    }
    let config = json!({
        "NodeName": info.name,
        "Region": info.region,
        "Datacenter": info.datacenter,
        "AdvertiseAddrs": addresses,
        "Version": {"Version": info.version, "VersionPrerelease": "", "VersionMetadata": "pannier"},
        "Server": {"Enabled": agent.server.is_some()},
        "Client": {"Enabled": info.node.is_some()},
        "ACL": {"Enabled": agent.has_acls()},
        "TLSConfig": {"EnableHTTP": agent.security.https.borrow().is_some(), "EnableRPC": agent.security.transport.is_secure()},
    });
    reply(json!({"config": config, "member": own, "stats": stats}))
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

pub async fn health(State(agent): State<Arc<Agent>>) -> Response {
    let ailment = ailment(&agent).await;
    let is_healthy = ailment.is_none();
    let verdict = json!({"ok": is_healthy, "message": ailment.unwrap_or("ok")});
    let roles = [("server", agent.server.is_some()), ("client", agent.info.node.is_some())];
    let body = roles.into_iter().filter(|(_, has_role)| *has_role).map(|(role, _)| (role, verdict.clone()));
    let status = if is_healthy { StatusCode::OK } else { StatusCode::INTERNAL_SERVER_ERROR };
    (status, reply(body.collect())).into_response()
}

pub async fn regions(State(agent): State<Arc<Agent>>) -> Response {
    reply(json!([agent.info.region]))
}

pub async fn members(State(agent): State<Arc<Agent>>, call: Call) -> Response {
    let (info, mut members) = (&agent.info, call.server.members().await);
    members.sort_by(|one, other| one.member.name.cmp(&other.member.name));
    let show = |each: &MemberStatus| {
        let mut shown = member(info, &each.member, each.id.to_string(), each.is_alive);
        if let Some(digest) = each.digest {
            shown["Tags"]["digest"] = digest.to_string().into();
        }
        merged(shown, json!({"Leader": each.is_leader && each.is_alive}))
    };
    let members = Value::from_iter(members.iter().map(show));
    let body =
        json!({"ServerName": info.name, "ServerRegion": info.region, "ServerDC": info.datacenter, "Members": members});
    call.reply(call.server.state().index(), body)
}

pub async fn leader(call: Call) -> Result {
    Ok(call.reply(call.state().await?.index(), or_empty(call.server.leader()).into()))
}

pub async fn peers(call: Call) -> Response {
    call.reply(call.server.state().index(), json!(call.server.peers()))
}

/// Nomad reports a failed join inside a reply that succeeds.
pub async fn join(call: Call) -> Result {
    call.params.required("address")?;
    let addresses: Vec<_> = call.params.all("address").map(String::from).collect();
    let joined = call.server.join(&addresses).await;
    Ok(reply(json!({"num_joined": joined.as_ref().unwrap_or(&0), "error": or_empty(joined.as_ref().err())})))
}

pub async fn force_leave(call: Call) -> Result {
    Ok(call.reply(call.server.remove_peer(call.params.required("node")?).await?, Value::Null))
}

pub async fn raft_configuration(State(agent): State<Arc<Agent>>, call: Call) -> Result {
    let index = call.state().await?.index();
    let peer = |each: &MemberStatus| {
        json!({
            "ID": each.id.to_string(),
            "Node": format!("{}.{}", each.member.name, agent.info.region),
            "Address": each.member.rpc,
            "Leader": each.is_leader && each.is_alive,
            "Voter": each.is_voter,
            "RaftProtocol": RAFT_PROTOCOL,
        })
    };
    let servers = Value::from_iter(call.server.members().await.iter().map(peer));
    Ok(call.reply(index, json!({"Servers": servers, "Index": index})))
}

pub async fn remove_peer(call: Call) -> Result {
    let ((Some(peer), None) | (None, Some(peer))) = (call.params.text("id"), call.params.text("address")) else {
        return Err(Error::invalid("give either the parameter \"id\" or \"address\""));
    };
    Ok(call.reply(call.server.remove_peer(peer).await?, Value::Null))
}

pub async fn collect(call: Call) -> Result {
    Ok(call.reply(call.server.collect_now().await?, Value::Null))
}

/// Summaries are computed whenever they are read, so there is never anything to correct.
pub async fn reconcile_summaries(call: Call) -> Result {
    Ok(call.reply(call.server.confirmed_state().await?.index(), Value::Null))
}

/// How many more voters can be lost.
pub fn failure_tolerance(members: &[MemberStatus]) -> usize {
    let voters = || members.iter().filter(|each| each.is_voter);
    voters().filter(|each| each.is_alive).count().saturating_sub(voters().count() / 2 + 1)
}

/// As in Nomad, a group with a server that does not answer gets a 429, with the same body.
pub async fn servers_health(State(agent): State<Arc<Agent>>, call: Call) -> Result {
    let (index, members) = (call.state().await?.index(), call.server.members().await);
    let server = |each: &MemberStatus| {
        json!({
            "ID": each.id.to_string(),
            "Name": format!("{}.{}", each.member.name, agent.info.region),
            "Address": each.member.rpc,
            "SerfStatus": if each.is_alive { "alive" } else { "failed" },
            "Leader": each.is_leader && each.is_alive,
            "Healthy": each.is_alive,
            "Voter": each.is_voter,
        })
    };
    let tolerance = failure_tolerance(&members);
    let is_healthy = members.iter().all(|each| each.is_alive);
    let body = json!({"Healthy": is_healthy, "FailureTolerance": tolerance, "Servers": Value::from_iter(members.iter().map(server))});
    Ok((if is_healthy { StatusCode::OK } else { StatusCode::TOO_MANY_REQUESTS }, call.reply(index, body))
        .into_response())
}
