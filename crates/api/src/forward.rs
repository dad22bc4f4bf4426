//! Getting a request to the server that can answer it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderName, Method, StatusCode, Version, header};
use axum::middleware::Next;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper_util::rt::TokioIo;
use pannier_protocol::{Purpose, dial};
use tokio::time::{Instant, sleep, timeout};

use crate::Agent;
use crate::call::Params;
use crate::error::{Error, NOT_LEADER, Result};

const BODY_BYTES_MAX: usize = 8 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
const HOPS: HeaderName = HeaderName::from_static("x-pannier-hops");
/// From a node to a server, and from there to the leader.
const HOPS_MAX: u32 = 2;
/// Long enough for an election, and short enough that a lost quorum is reported quickly.
const ELECTION_PATIENCE: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// A leader that hands over still sends the replies that it owes.
const HANDOVER_GRACE: Duration = Duration::from_secs(1);

/// Who can answer a route.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Answerer {
    ThisAgent,
    AnyServer,
    /// Or any server, for a read that is marked `stale`.
    Leader,
}

pub async fn deliver(State((agent, answerer)): State<(Arc<Agent>, Answerer)>, request: Request, next: Next) -> Result {
    let (parts, body) = request.into_parts();
    let params = Params::of(&parts.uri)?;
    // Nomad's clients say "global" when they were told no region.
    if let Some(region) = params.text("region").filter(|region| !["global", &agent.info.region].contains(region)) {
        return Err(Error::invalid(format_args!("this cluster is region {:?}, not {region:?}", agent.info.region)));
    }
    // The body is kept, so that the request can be sent again after an election.
    let body = read_body(body).await?;
    let is_stale_read = parts.method == Method::GET && params.flag("stale")?;
    let hops = parts.headers.get(HOPS).and_then(|hops| hops.to_str().ok()?.parse().ok()).unwrap_or(0);
    let mut give_up_at = None;
    loop {
        let is_ours = match (&agent.server, answerer) {
            (_, Answerer::ThisAgent) | (Some(_), Answerer::AnyServer) => true,
            (Some(server), Answerer::Leader) => is_stale_read || server.is_leader(),
            (None, _) => false,
        };
        let began = Instant::now();
        let response = match leader_of(&agent) {
            _ if is_ours => Some(next.clone().run(Request::from_parts(parts.clone(), body.clone().into())).await),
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
            let message = "No cluster leader: no quorum of servers can be reached, so nothing was changed";
            return Err(Error::Status(StatusCode::SERVICE_UNAVAILABLE, message.into()));
        }
        sleep(RETRY_PAUSE).await;
    }
}

async fn read_body(body: Body) -> Result<Bytes> {
    match timeout(BODY_TIMEOUT, Limited::new(body, BODY_BYTES_MAX).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            let message = format!("the request is larger than {} MiB", BODY_BYTES_MAX >> 20);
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
) -> Result<Option<axum::response::Response>> {
    let Ok(stream) = dial(leader, Purpose::Http).await else { return Ok(None) };
    let Ok((mut sender, connection)) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await else {
        return Ok(None);
    };
    // A machine that lost power closes nothing, so the connection is dropped once it is no longer the leader's.
    let agent = agent.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = connection => {}
            () = deposed(&agent, leader) => {}
        }
    });
    let mut request = Request::from_parts(parts.clone(), Body::from(body.clone()));
    *request.version_mut() = Version::HTTP_11;
    for name in [header::CONNECTION, header::CONTENT_LENGTH, header::EXPECT, header::TRANSFER_ENCODING, header::UPGRADE]
    {
        request.headers_mut().remove(name);
    }
    request.headers_mut().insert(HOPS, (hops + 1).into());
    match sender.send_request(request).await {
        Ok(mut response) => {
            response.headers_mut().remove(header::TRANSFER_ENCODING);
            Ok(Some(response.map(Body::new)))
        }
        Err(_) if parts.method == Method::GET => Ok(None),
        Err(_) => {
            let message = "the leader went away before it answered; the change may still take effect";
            Err(Error::Status(StatusCode::BAD_GATEWAY, message.into()))
        }
    }
}

/// Without a quorum no other is elected, so the leader that an agent knows may be long gone.
pub async fn is_reachable(leader: SocketAddr) -> bool {
    dial(leader, Purpose::Http).await.is_ok()
}

async fn deposed(agent: &Agent, leader: SocketAddr) {
    let (mut last_seen, mut last_reached) = (Instant::now(), Instant::now());
    while last_seen.elapsed() < HANDOVER_GRACE {
        sleep(HANDOVER_GRACE / 5).await;
        if last_reached.elapsed() >= ELECTION_PATIENCE {
            if !is_reachable(leader).await {
                return;
            }
            last_reached = Instant::now();
        }
        if leader_of(agent) == Some(leader) {
            last_seen = Instant::now();
        }
    }
}
