//! Ends a stream once its token no longer allows it.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use futures::{StreamExt, stream};
use tokio::time::sleep;

use crate::agent::Agent;
use crate::error::{Error, Result};
use crate::gate::admit;
use crate::params::Params;
use crate::route::Route;

const INTERVAL: Duration = Duration::from_secs(5);
/// These check at each heartbeat, and tell their readers why they end.
const SELF_CHECKING: [&str; 2] = ["/v1/agent/monitor", "/v1/event/stream"];

/// Returns once `check` is refused. Without a leader nobody can say, and nobody can have changed a token either.
pub async fn revoked<T, F: Future<Output = Result<T>>>(check: impl Fn() -> F) -> Error {
    loop {
        sleep(INTERVAL).await;
        if let Err(refusal @ Error::Status(StatusCode::FORBIDDEN, _)) = check().await {
            return refusal;
        }
    }
}

/// A reply that has no end of its own breaks off, so that its reader does not take it for whole.
pub fn while_admitted(
    reply: Response,
    agent: &Arc<Agent>,
    route: &Arc<Route>,
    parts: &Parts,
    params: &Params,
) -> Response {
    if !agent.has_acls() || SELF_CHECKING.contains(&parts.uri.path()) || reply.body().size_hint().exact().is_some() {
        return reply;
    }
    let request = (agent.clone(), route.clone(), parts.clone(), params.clone());
    let refusal = Box::pin(async move {
        let (agent, route, parts, params) = &request;
        revoked(|| admit(agent, route, parts, params)).await
    });
    reply.map(|body| {
        let chunks = stream::unfold(Some((body.into_data_stream(), refusal)), async |open| {
            let (mut chunks, mut refusal) = open?;
            tokio::select! {
                chunk = chunks.next() => Some((chunk?, Some((chunks, refusal)))),
                why = &mut refusal => Some((Err(axum::Error::new(why.to_string())), None)),
            }
        });
        Body::from_stream(chunks)
    })
}
