//! The HTTP API, in the wire shapes of Nomad 1.6. It translates and forwards, and holds no policy.

mod admit;
mod call;
mod diff;
mod error;
mod forward;
mod paths;
mod routes;
mod wire;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use pannier_model::NodeId;
use pannier_server::Server;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

/// How long a connection may be idle, or take over a request's headers.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Agent {
    pub info: AgentInfo,
    pub server: Option<Server>,
    pub node: Option<pannier_node::Handle>,
    /// The leader's RPC address, as this agent's node knows it. An agent with a server asks that instead.
    pub upstream: watch::Receiver<Option<SocketAddr>>,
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

/// Serves `listener`, and the connections that other agents forward to this one's server or node. It never returns; dropping
/// it closes them all.
pub async fn serve(listener: TcpListener, agent: Agent) {
    let (server, node) = (agent.server.clone(), agent.node.clone());
    let router = routes::router(Arc::new(agent));
    let mut connections = JoinSet::new();
    let mut forwarded = Box::pin(next_forwarded(server.as_ref()));
    loop {
        let stream = tokio::select! {
            accepted = listener.accept() => accepted.map(|(stream, _)| stream),
            stream = &mut forwarded => {
                forwarded.set(next_forwarded(server.as_ref()));
                Ok(stream)
            }
            Some(stream) = async { node.as_ref()?.next_call_back().await } => Ok(stream),
            Some(_) = connections.join_next() => continue,
        };
        match stream {
            Ok(stream) => drop(connections.spawn(serve_connection(stream, router.clone()))),
            Err(error) => {
                tracing::warn!(%error, "cannot accept an HTTP connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn next_forwarded(server: Option<&Server>) -> TcpStream {
    if let Some(server) = server
        && let Some(stream) = server.next_forwarded().await
    {
        return stream;
    }
    std::future::pending().await
}

async fn serve_connection(stream: TcpStream, router: Router) {
    // Without it replies are only slower.
    let _ = stream.set_nodelay(true);
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request| router.call(paths::with_id_in_one_segment(request)));
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    if let Err(error) = builder.serve_connection(TokioIo::new(stream), service).with_upgrades().await {
        tracing::trace!(%error, "an HTTP connection ended");
    }
}
