//! Getting a request to the agent that can answer it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Method, StatusCode, Uri, Version, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use pannier_acl::Rights;
use pannier_model::{AllocId, Index, Secret};
use pannier_rpc::{Purpose, Stream};
use pannier_server::Server;
use tokio::io::copy_bidirectional;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{Instant, sleep, timeout};

use crate::call::{Params, uuid};
use crate::error::{Error, NOT_LEADER, Result};
use crate::gate::{TOKEN, admit};
use crate::{Agent, Route, revocation};

const BODY_BYTES_MAX: usize = 8 << 20;
/// That of a snapshot.
const LARGE_BODY_BYTES_MAX: usize = 2 << 30;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
const LARGE_BODY_TIMEOUT: Duration = Duration::from_secs(3600);
/// The bodies that are worked on at one time may end up in one entry of the log, which a follower has to take whole.
static BODY_KIB_AT_WORK: Semaphore = Semaphore::const_new(64 << 10);
pub const HOPS: HeaderName = HeaderName::from_static("x-pannier-hops");
/// From a node to a server, and from there to the leader.
const HOPS_MAX: u32 = 2;
/// Long enough for an election, and short enough that a lost quorum is reported quickly.
const ELECTION_PATIENCE: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// A leader that hands over still sends the replies that it owes.
const HANDOVER_GRACE: Duration = Duration::from_secs(1);

/// How many agents have passed the request on.
pub fn hops_of(headers: &HeaderMap) -> u32 {
    headers.get(HOPS).and_then(|hops| hops.to_str().ok()?.parse().ok()).unwrap_or(0)
}

/// Who can answer a route.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Answerer {
    ThisAgent,
    AnyServer,
    /// Or any server, for a read that is marked `stale`.
    Leader,
    /// The node that it is about. The leader has that node call back, so it need not be reachable.
    Node,
}

pub async fn deliver(State((agent, route)): State<(Arc<Agent>, Arc<Route>)>, request: Request, next: Next) -> Result {
    let ((parts, body), answerer) = (request.into_parts(), route.answerer);
    let mut params = Params::of(&parts.uri)?;
    // Nomad's clients say "global" when they were told no region.
    if let Some(region) = params.text("region").filter(|region| !["global", &agent.info.region].contains(region)) {
        return Err(Error::invalid(format_args!(
            "this cluster is region {:?}, not {region:?}, and Pannier has no federation",
            agent.info.region
        )));
    }
    // The body is kept, so that the request can be sent again after an election.
    if route.has_large_body {
        admit(&agent, &route, &parts, &params).await?;
    }
    let body = read_up_to(body, if route.has_large_body { LARGE_BODY_BYTES_MAX } else { BODY_BYTES_MAX }).await?;
    // Nomad's clients name the node of a write in its body.
    if answerer == Answerer::Node
        && let Some(node) = serde_json::from_slice::<serde_json::Value>(&body).unwrap_or_default()["NodeID"].as_str()
    {
        params.add("node_id", node);
    }
    let is_stale_read = parts.method == Method::GET && params.flag("stale")?;
    let hops = hops_of(&parts.headers);
    let mut give_up_at = None;
    loop {
        let is_ours = match (&agent.server, answerer) {
            (_, Answerer::ThisAgent) | (Some(_), Answerer::AnyServer) => true,
            (Some(server), Answerer::Leader) => is_stale_read || server.is_leader(),
            (_, Answerer::Node) => is_about_this_node(&agent, &parts.uri, &params, hops).await?,
            (None, _) => false,
        };
        let began = Instant::now();
        let leading = agent.server.as_ref().filter(|server| server.is_leader() && answerer == Answerer::Node);
        let response = match leader_of(&agent) {
            _ if is_ours => Some(answer(&agent, &route, &parts, &params, &body, next.clone()).await.into_response()),
            _ if let Some(server) = leading => {
                let relayed = async {
                    admit(&agent, &route, &parts, &params).await?;
                    relay(server, &parts, &params, &body).await
                };
                Some(relayed.await.into_response())
            }
            Some(leader) if hops < HOPS_MAX => proxy(&agent, leader, &parts, &body, hops).await?,
            _ => None,
        };
        if let Some(response) = response.filter(|response| !response.headers().contains_key(NOT_LEADER)) {
            return Ok(response);
        }
        // Only the agent that the user asked waits, so that patience does not add up.
        if hops > 0 {
            return Err(Error::NotLeader);
        }
        // A blocking query may have waited for minutes before its leader went.
        if began.elapsed() > ELECTION_PATIENCE && params.text("index").is_some() {
            give_up_at = None;
        }
        if Instant::now() >= *give_up_at.get_or_insert(Instant::now() + ELECTION_PATIENCE) {
            return Err(no_leader());
        }
        sleep(RETRY_PAUSE).await;
    }
}

fn no_leader() -> Error {
    let message = "No cluster leader: no quorum of servers can be reached, so nothing was changed";
    Error::Status(StatusCode::SERVICE_UNAVAILABLE, message.into())
}

/// A query that has waited is answered under the rights that its caller has by then.
async fn answer(
    agent: &Arc<Agent>,
    route: &Arc<Route>,
    parts: &Parts,
    params: &Params,
    body: &Bytes,
    next: Next,
) -> Result {
    let mut pass = admit(agent, route, parts, params).await?;
    let _turn = BODY_KIB_AT_WORK.acquire_many((body.len().min(BODY_BYTES_MAX) >> 10) as u32).await;
    loop {
        let mut request = Request::from_parts(parts.clone(), body.clone().into());
        request.extensions_mut().insert(pass.clone());
        let response = next.clone().run(request).await;
        let has_waited = parts.method == Method::GET && params.text("index").is_some();
        if !has_waited || std::mem::replace(&mut pass, admit(agent, route, parts, params).await?).rights == pass.rights
        {
            return Ok(revocation::while_admitted(response, agent, route, parts, params));
        }
    }
}

/// For an agent that has no state, or none that is new enough.
pub async fn ask_leader_for_rights(agent: &Arc<Agent>, secret: &Secret) -> Result<Rights> {
    let request = Request::get("/v1/acl/rights").header(header::HOST, "leader").header(TOKEN, &secret.0).body(());
    let (parts, ()) = request.map_err(|_| pannier_acl::Denial::UnknownToken)?.into_parts();
    let ask = async {
        loop {
            if let Some(leader) = leader_of(agent)
                && let Some(response) = proxy(agent, leader, &parts, &Bytes::new(), 0).await?
                && !response.headers().contains_key(NOT_LEADER)
            {
                return Ok::<_, Error>((response.status(), read_body(response.into_body()).await?));
            }
            sleep(RETRY_PAUSE).await;
        }
    };
    match timeout(ELECTION_PATIENCE, ask).await.map_err(|_| no_leader())?? {
        (StatusCode::OK, body) => crate::call::decode(&body),
        (status, body) => Err(Error::Status(status, String::from_utf8_lossy(&body).into())),
    }
}

/// The index of the state that a quorum has just confirmed.
pub async fn ask_leader_for_index(agent: &Arc<Agent>, leader: SocketAddr) -> Option<Index> {
    let (parts, ()) = Request::get("/v1/status/leader").header(header::HOST, "leader").body(()).ok()?.into_parts();
    let response = timeout(ELECTION_PATIENCE, proxy(agent, leader, &parts, &Bytes::new(), 0)).await.ok()?.ok()??;
    response.headers().get("x-nomad-index")?.to_str().ok()?.parse().ok()
}

pub async fn read_body(body: Body) -> Result<Bytes> {
    read_up_to(body, BODY_BYTES_MAX).await
}

async fn read_up_to(body: Body, limit: usize) -> Result<Bytes> {
    let patience = if limit > BODY_BYTES_MAX { LARGE_BODY_TIMEOUT } else { BODY_TIMEOUT };
    match timeout(patience, Limited::new(body, limit).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            let message = format!("the request is larger than {} MiB", limit >> 20);
            Err(Error::Status(StatusCode::PAYLOAD_TOO_LARGE, message))
        }
        Ok(Err(error)) => Err(Error::invalid(format_args!("the request's body cannot be read: {error}"))),
        Err(_) => Err(Error::Status(StatusCode::REQUEST_TIMEOUT, "the request's body did not arrive".into())),
    }
}

pub fn leader_of(agent: &Agent) -> Option<SocketAddr> {
    agent.server.as_ref().map_or_else(|| *agent.upstream.borrow(), |server| server.leader())
}

/// `None` if it is safe to try again.
async fn proxy(
    agent: &Arc<Agent>,
    leader: SocketAddr,
    parts: &Parts,
    body: &Bytes,
    hops: u32,
) -> Result<Option<Response>> {
    let Ok(stream) = agent.security.transport.dial(leader, Purpose::Http).await else { return Ok(None) };
    // A machine that lost power closes nothing, so the connection is dropped once it is no longer the leader's.
    let agent = agent.clone();
    match pass_on(stream, parts, body, hops + 1, async move { deposed(&agent, leader).await }).await {
        Ok(response) => Ok(Some(response)),
        Err(_) if parts.method == Method::GET => Ok(None),
        Err(_) => {
            let message = "the leader went away before it answered; the change may still take effect";
            Err(Error::Status(StatusCode::BAD_GATEWAY, message.into()))
        }
    }
}

/// The allocation that a node's route names.
fn alloc_in(uri: &Uri) -> Result<Option<AllocId>> {
    match uri.path().split('/').collect::<Vec<_>>()[..] {
        [_, _, _, "allocation", id, _] | [_, _, "allocation", id, _] | [_, _, _, "fs", _, id] => {
            uuid("allocation", id).map(Some)
        }
        _ => Ok(None),
    }
}

async fn is_about_this_node(agent: &Agent, uri: &Uri, params: &Params, hops: u32) -> Result<bool> {
    Ok(match (&agent.node, alloc_in(uri)?, params.text("node_id")) {
        (Some(_), ..) if hops > HOPS_MAX => true,
        (Some(node), Some(alloc), _) => node.inspect(alloc).await.is_some(),
        (Some(node), None, named) => named.is_none_or(|id| id == node.facts().id.to_string()),
        (None, None, None) => return Err(Error::invalid("this agent is no node; name one with \"node_id\"")),
        (None, ..) => false,
    })
}

async fn relay(server: &Server, parts: &Parts, params: &Params, body: &Bytes) -> Result {
    let state = server.confirmed_state().await?;
    let node = match alloc_in(&parts.uri)? {
        Some(id) => state.alloc(id).ok_or_else(|| Error::not_found(format_args!("allocation {id}")))?.node,
        None => uuid("node", params.required("node_id")?)?,
    };
    state.node(node).ok_or_else(|| Error::not_found(format_args!("node {node}")))?;
    let mut changes = server.watch();
    let lost = async move { drop(changes.wait_for(|state| state.is_node_lost(node)).await) };
    let passed = pass_on(server.call_node(node).await?, parts, body, HOPS_MAX + 1, lost).await;
    passed.map_err(|_| Error::Status(StatusCode::BAD_GATEWAY, "the node went away before it answered".into()))
}

/// Sends a request on. The reply, or the WebSocket that it opens, lasts no longer than `until`.
async fn pass_on(
    stream: Stream,
    parts: &Parts,
    body: &Bytes,
    hops: u32,
    until: impl Future<Output = ()> + Send + 'static,
) -> hyper::Result<Response> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let mut request = Request::from_parts(parts.clone(), Body::from(body.clone()));
    *request.version_mut() = Version::HTTP_11;
    let (caller, headers) = (request.extensions_mut().remove::<OnUpgrade>(), request.headers_mut());
    let of_upgrade = [header::CONNECTION, header::UPGRADE].into_iter().filter(|_| caller.is_none());
    for name in of_upgrade.chain([header::CONTENT_LENGTH, header::EXPECT, header::TRANSFER_ENCODING]) {
        headers.remove(name);
    }
    headers.insert(HOPS, hops.into());
    let (upgraded, upgrade) = oneshot::channel::<(OnUpgrade, OnUpgrade)>();
    let carry = async move {
        connection.with_upgrades().await.ok()?;
        let (caller, callee) = upgrade.await.ok()?;
        let (mut caller, mut callee) = (TokioIo::new(caller.await.ok()?), TokioIo::new(callee.await.ok()?));
        copy_bidirectional(&mut caller, &mut callee).await.ok()
    };
    tokio::spawn(async move {
        tokio::select! {
            _ = carry => {}
            () = until => {}
        }
    });
    let mut response = sender.send_request(request).await?;
    if let Some(caller) = caller.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
        let _given_up = upgraded.send((caller, hyper::upgrade::on(&mut response)));
    }
    response.headers_mut().remove(header::TRANSFER_ENCODING);
    Ok(response.map(Body::new))
}

/// Without a quorum no other is elected, so the leader that an agent knows may be long gone.
pub async fn is_reachable(agent: &Agent, leader: SocketAddr) -> bool {
    agent.security.transport.dial(leader, Purpose::Http).await.is_ok()
}

async fn deposed(agent: &Agent, leader: SocketAddr) {
    let (mut last_seen, mut last_reached) = (Instant::now(), Instant::now());
    while last_seen.elapsed() < HANDOVER_GRACE {
        sleep(HANDOVER_GRACE / 5).await;
        if last_reached.elapsed() >= ELECTION_PATIENCE {
            if !is_reachable(agent, leader).await {
                return;
            }
            last_reached = Instant::now();
        }
        if leader_of(agent) == Some(leader) {
            last_seen = Instant::now();
        }
    }
}
