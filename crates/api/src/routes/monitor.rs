//! Following an agent's log, through any agent.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Request, StatusCode, Uri, header};
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, stream};
use hyper_util::rt::TokioIo;
use pannier_acl::Subject;
use pannier_log::{Follower, Format};
use pannier_model::{NodeId, Secret};
use pannier_rpc::{Purpose, Stream};
use pannier_wire as wire;
use serde_json::json;
use tokio::time::{Interval, MissedTickBehavior, interval};
use tracing::level_filters::LevelFilter;

use crate::agent::Agent;
use crate::error::{Error, Result};
use crate::forward::{HOPS, TOKEN, hops_of, leader_of};
use crate::gate::{Pass, identify, secret_in};
use crate::params::{Params, uuid};

const HEARTBEAT: Duration = Duration::from_secs(10);
const LEVELS: [&str; 5] = ["trace", "debug", "info", "warn", "error"];
/// From a node to the leader, and from there to the agent that is meant.
const HOPS_MAX: u32 = 2;

struct Reader {
    agent: Arc<Agent>,
    pass: Pass,
    secret: Secret,
    follower: Follower,
    format: Format,
    is_plain: bool,
    heartbeat: Interval,
}

impl Reader {
    /// `None` once the token no longer allows it.
    async fn next(&mut self) -> Option<String> {
        let text = tokio::select! {
            line = self.follower.next() => line.render(self.format),
            _ = self.heartbeat.tick() => {
                return (!self.is_refused().await).then(|| if self.is_plain { "" } else { "{}\n" }.into());
            }
        };
        Some(if self.is_plain {
            text
        } else {
            format!("{}\n", json!(wire::FileFrame { data: Some(BASE64_STANDARD.encode(text)), ..Default::default() }))
        })
    }

    /// An agent that reaches no leader cannot tell, and that is when its log is wanted most.
    async fn is_refused(&self) -> bool {
        match identify(&self.agent, &self.secret).await {
            Ok(rights) => !rights.allows(self.pass.rule, Subject::default()),
            Err(error) => matches!(error, Error::Status(StatusCode::FORBIDDEN, _)),
        }
    }
}

pub async fn follow(State(agent): State<Arc<Agent>>, pass: Pass, uri: Uri, headers: HeaderMap) -> Result {
    let params = Params::of(&uri)?;
    let word = params.text("log_level").unwrap_or("info").to_lowercase();
    let level = word.parse::<LevelFilter>().ok().filter(|_| LEVELS.contains(&word.as_str()));
    let level =
        level.ok_or_else(|| Error::invalid(format_args!("log_level is one of {}, not {word:?}", LEVELS.join(", "))))?;
    let format = Format { is_json: params.flag("log_json")?, has_location: params.flag("log_include_location")? };
    let is_plain = params.flag("plain")?;
    let secret = secret_in(&headers);
    if let Some(stream) = way_to_another(&agent, &params).await? {
        return relay(stream, &uri, &secret, hops_of(&headers) + 1).await;
    }
    let mut heartbeat = interval(HEARTBEAT);
    heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let reader = Reader { agent, pass, secret, follower: Follower::new(level), format, is_plain, heartbeat };
    let frames = stream::unfold(reader, async |mut reader| Some((reader.next().await?, reader)));
    let kind = if is_plain { "text/plain; charset=utf-8" } else { "application/json" };
    let headers = [(header::CONTENT_TYPE, kind), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((headers, Body::from_stream(frames.map(Ok::<_, Infallible>))).into_response())
}

/// A connection to the agent that is named, or to one that knows the way. `None` if it is this one.
async fn way_to_another(agent: &Agent, params: &Params) -> Result<Option<Stream>> {
    let leader = || leader_of(agent).ok_or(Error::NotLeader);
    let address: SocketAddr = match (params.text("node_id"), params.text("server_id"), &agent.server) {
        (Some(_), Some(_), _) => return Err(Error::invalid("give either \"node_id\" or \"server_id\", not both")),
        (None, None, _) => return Ok(None),
        (Some(id), None, server) => {
            let node: NodeId = uuid("node", id)?;
            match server.as_ref().filter(|server| server.is_leader()) {
                _ if agent.node.as_ref().is_some_and(|own| own.facts().id == node) => return Ok(None),
                Some(server) if server.state().node(node).is_none() => {
                    return Err(Error::not_found(format_args!("node {node}")));
                }
                Some(server) => return Ok(Some(server.call_node(node).await?)),
                None => leader()?,
            }
        }
        (None, Some("leader"), Some(server)) if server.is_leader() => return Ok(None),
        (None, Some("leader"), _) | (None, Some(_), None) => leader()?,
        (None, Some(named), Some(server)) => {
            let name = named.strip_suffix(&format!(".{}", agent.info.region)).unwrap_or(named);
            let found =
                server.members().await.into_iter().find(|it| it.member.name == name || it.id.to_string() == name);
            match found.ok_or_else(|| Error::not_found(format_args!("server {named:?}")))? {
                found if found.id == server.id() => return Ok(None),
                found => found.member.rpc,
            }
        }
    };
    let unreachable = |error| Error::Status(StatusCode::BAD_GATEWAY, format!("cannot reach {address}: {error}"));
    agent.security.transport.dial(address, Purpose::Http).await.map(Some).map_err(unreachable)
}

/// The other agent checks the token for itself.
async fn relay(stream: Stream, uri: &Uri, secret: &Secret, hops: u32) -> Result {
    if hops > HOPS_MAX {
        return Err(Error::NotLeader);
    }
    let request = Request::get(uri).header(header::HOST, "agent").header(TOKEN, &secret.0).header(HOPS, hops);
    let request = request.body(Body::empty()).map_err(Error::invalid)?;
    let exchange = async {
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        sender.send_request(request).await
    };
    let gone = |_| Error::Status(StatusCode::BAD_GATEWAY, "the agent went away before it answered".into());
    let mut response = exchange.await.map_err(gone)?;
    response.headers_mut().remove(header::TRANSFER_ENCODING);
    Ok(response.map(Body::new))
}
