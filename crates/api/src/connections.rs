//! Accepting connections, within limits.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{Request, StatusCode};
use axum::response::IntoResponse;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use pannier_model::Span;
use pannier_rpc::{Seat, Seats, Stream};
use pannier_tls::starts_handshake;
use rustix::net::sockopt::{set_socket_keepalive, set_tcp_keepidle, set_tcp_user_timeout};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::io::InspectReader;

use crate::agent::Agent;
use crate::browsers::Entrance;
use crate::dns::DnsListener;
use crate::error::Error;
use crate::forward::HOPS;
use crate::{gate, paths, routes};

/// How long a connection may be idle, or take over a request's headers.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);
const HEADER_BYTES_MAX: usize = 64 << 10;
/// Of what is held for a reader that is slow. A stream is read no faster than it is taken.
const BUFFER_BYTES_MAX: usize = 256 << 10;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// Another agent brings the requests of all its clients, and a node one for each thing that its templates watch.
const FORWARDED_PER_AGENT: usize = 8192;
/// So many connections beyond a client's limit are told why. Any more are just closed.
const REFUSALS_PER_CLIENT: usize = 32;
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
struct Doors {
    agent: Arc<Agent>,
    router: Router,
    users: Seats,
    agents: Seats,
    refusals: Seats,
}

/// Serves `listener`, and the connections that other agents forward to this one's server or node. It never returns;
/// dropping it closes them all.
pub async fn serve(listener: TcpListener, agent: Agent) {
    serve_with_dns(listener, Vec::new(), agent).await;
}

/// The same, and answers DNS from the same routes.
pub async fn serve_with_dns(listener: TcpListener, dns: Vec<DnsListener>, agent: Agent) {
    let server = agent.server.clone();
    let node = agent.node.clone();
    let agent = Arc::new(agent);
    let doors = Doors {
        router: routes::router(&agent),
        users: Seats::new(agent.security.limits.http_max_conns_per_client),
        agents: Seats::new(FORWARDED_PER_AGENT),
        refusals: Seats::new(REFUSALS_PER_CLIENT),
        agent,
    };
    let mut connections = JoinSet::new();
    for each in dns {
        connections.spawn(each.serve(doors.router.clone()));
    }
    loop {
        let doors = doors.clone();
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, peer)) => drop(connections.spawn(doors.admit_user(stream, peer))),
                Err(error) => {
                    tracing::warn!(%error, "cannot accept an HTTP connection");
                    sleep(ACCEPT_PAUSE).await;
                }
            },
            Some((stream, peer)) = async { server.as_ref()?.next_forwarded().await } => {
                connections.spawn(doors.admit_agent(stream, peer));
            }
            Some(stream) = async { node.as_ref()?.next_call_back().await } => {
                connections.spawn(doors.answer(stream, None));
            }
            Some(stream) = async { node.as_ref()?.next_task_call().await } => {
                connections.spawn(doors.answer(stream, Some(Entrance::Task)));
            }
            Some(_) = connections.join_next() => {}
        }
    }
}

/// The kernel ends a connection whose peer takes nothing for this long, or has gone without a word.
fn drop_when_stalled(stream: &TcpStream, limit: Span) -> io::Result<()> {
    set_socket_keepalive(stream, true)?;
    set_tcp_keepidle(stream, HEADER_TIMEOUT)?;
    Ok(set_tcp_user_timeout(stream, limit.to_std().as_millis().min(i32::MAX as u128) as u32)?)
}

/// The seat goes with the stream, which a WebSocket takes away from HTTP.
fn seated(stream: Stream, seat: Seat) -> Stream {
    Box::new(InspectReader::new(stream, move |_| _ = &seat as &Seat))
}

impl Doors {
    async fn admit_user(self, stream: TcpStream, peer: SocketAddr) {
        let limits = &self.agent.security.limits;
        let seat = self.users.take(peer.ip());
        let is_full = seat.is_none();
        let Some(seat) = seat.or_else(|| self.refusals.take(peer.ip())) else { return };
        let patience = Some(limits.https_handshake_timeout.to_std()).filter(|limit| !limit.is_zero());
        match timeout(patience.unwrap_or(HEADER_TIMEOUT), self.secure(stream)).await.map_err(io::Error::from).flatten()
        {
            Err(error) => tracing::debug!(%peer, %error, "an HTTP connection could not be set up"),
            Ok((stream, None)) => {
                refuse(stream, StatusCode::BAD_REQUEST, "this agent serves HTTPS; use https:// in its address").await;
            }
            Ok((stream, _)) if is_full => {
                let limit = self.users.limit();
                let why = format!("your address has {limit} connections, all that http_max_conns_per_client allows");
                refuse(stream, StatusCode::TOO_MANY_REQUESTS, &why).await;
            }
            Ok((stream, entrance)) => self.answer(seated(stream, seat), entrance).await,
        }
    }

    /// There is no entrance for a client that should have used TLS.
    async fn secure(&self, stream: TcpStream) -> io::Result<(Stream, Option<Entrance>)> {
        stream.set_nodelay(true)?;
        drop_when_stalled(&stream, self.agent.security.limits.http_stall_timeout)?;
        let is_loopback = stream.local_addr()?.ip().to_canonical().is_loopback();
        let credentials = self.agent.security.https.borrow().clone();
        Ok(match credentials {
            None => (Box::new(stream), Some(if is_loopback { Entrance::Loopback } else { Entrance::Network })),
            Some(credentials) if starts_handshake(&stream).await? => {
                (Box::new(credentials.accept(stream).await?), Some(Entrance::Tls))
            }
            Some(_) => (Box::new(stream), None),
        })
    }

    async fn admit_agent(self, stream: Stream, peer: SocketAddr) {
        match self.agents.take(peer.ip()) {
            Some(seat) => self.answer(seated(stream, seat), None).await,
            None => {
                let why =
                    format!("this agent has {FORWARDED_PER_AGENT} requests open at the leader, which is the limit");
                refuse(stream, StatusCode::TOO_MANY_REQUESTS, &why).await;
            }
        }
    }

    /// Without an entrance, the request has passed that of another agent.
    async fn answer(self, stream: Stream, entrance: Option<Entrance>) {
        let router = TowerToHyperService::new(self.router);
        let service = service_fn(|mut request: Request<Incoming>| {
            let verdict = entrance.map_or(Ok(()), |entrance| {
                request.headers_mut().remove(HOPS);
                entrance.check(request.headers(), &self.agent.security.allowed_hosts)
            });
            let tasks_token = (entrance == Some(Entrance::Task)).then(|| gate::secret_in(request.headers()));
            let answer = verdict.map(|()| router.call(paths::with_id_in_one_segment(request)));
            let agent = self.agent.clone();
            async move {
                if let Some(token) = tasks_token
                    && let Err(refusal) = gate::authenticate(&agent, &token).await
                {
                    return Ok(refusal.into_response());
                }
                match answer {
                    Ok(answer) => answer.await,
                    Err(refusal) => Ok(refusal.into_response()),
                }
            }
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(BUFFER_BYTES_MAX);
        builder.max_header_size(HEADER_BYTES_MAX);
        if let Err(error) = builder.serve_connection(TokioIo::new(stream), service).with_upgrades().await {
            tracing::trace!(%error, "an HTTP connection ended");
        }
    }
}

/// The request is read first, or its sender would see only a reset.
async fn refuse(stream: Stream, status: StatusCode, why: &str) {
    let service = service_fn(|request: Request<Incoming>| async {
        let _unread = crate::body::read_body(axum::body::Body::new(request.into_body())).await;
        Ok::<_, Infallible>(Error::Status(status, why.into()).into_response())
    });
    let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
    let _gone = timeout(REFUSAL_TIMEOUT, connection).await;
}
