//! What operators do to a node itself: its metadata, its garbage and its servers.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use pannier_node::Meta;
use pannier_wire as wire;

use super::{Visit, own_node};
use crate::agent::Agent;
use crate::body::decode;
use crate::browsers::is_from_browser;
use crate::error::{Error, Result};
use crate::params::Params;
use crate::reply::{Answer, Reply};

fn failed(error: io::Error) -> Error {
    let is_callers = error.kind() == ErrorKind::InvalidInput;
    Error::Status(
        if is_callers { StatusCode::BAD_REQUEST } else { StatusCode::INTERNAL_SERVER_ERROR },
        error.to_string(),
    )
}

fn shown(meta: &Meta) -> Reply<wire::NodeMeta> {
    Reply::of_agent(wire::NodeMeta {
        meta: meta.merged(),
        dynamic: meta.dynamic.clone(),
        configured: meta.configured.clone(),
    })
}

pub async fn meta(State(agent): State<Arc<Agent>>) -> Answer<wire::NodeMeta> {
    Ok(shown(&own_node(&agent)?.meta().await))
}

pub async fn change_meta(State(agent): State<Arc<Agent>>, body: Bytes) -> Answer<wire::NodeMeta> {
    let changes = Some(decode::<wire::MetaRequest>(&body)?.meta).filter(|changes| !changes.is_empty());
    let changes = changes.ok_or_else(|| Error::invalid("the request needs \"Meta\", with at least one key"))?;
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|it| it.is_alphanumeric() || "_-".contains(it));
    if let Some(key) = changes.keys().find(|key| !key.split('.').all(is_word)) {
        return Err(Error::invalid(format_args!(
            "the key {key:?} is not letters, digits, _ and -, in parts between dots"
        )));
    }
    if let Some((key, _)) = changes.iter().find(|(_, value)| value.as_ref().is_some_and(|it| it.contains('\0'))) {
        return Err(Error::invalid(format_args!(
            "the value of {key:?} has a NUL, which no task's environment can hold"
        )));
    }
    Ok(shown(&own_node(&agent)?.change_meta(changes).await.map_err(failed)?))
}

/// Nomad's clients collect with a GET, which any page can have a browser send without naming its origin.
fn check_deliberate(method: &Method, headers: &HeaderMap) -> Result<()> {
    match method != Method::PUT
        && method != Method::POST
        && (is_from_browser(headers) || headers.contains_key("sec-fetch-site"))
    {
        true => Err(Error::forbidden("a browser must use PUT or POST for this")),
        false => Ok(()),
    }
}

pub async fn collect(State(agent): State<Arc<Agent>>, method: Method, headers: HeaderMap) -> Answer<wire::Empty> {
    check_deliberate(&method, &headers)?;
    own_node(&agent)?.discard(None).await.ok_or_else(|| failed(io::Error::other("the node is stopping")))?;
    Ok(Reply::of_agent(wire::Empty {}))
}

pub async fn collect_one(visit: Visit, method: Method, headers: HeaderMap) -> Answer<wire::Empty> {
    check_deliberate(&method, &headers)?;
    match visit.node.discard(Some(visit.id)).await {
        Some(1..) => Ok(Reply::of_agent(wire::Empty {})),
        _ => Err(Error::conflict(format_args!(
            "allocation {} is not eligible for garbage collection: it is not over, or its replacement needs its data",
            visit.id.short()
        ))),
    }
}

pub async fn servers(State(agent): State<Arc<Agent>>) -> Answer<Vec<String>> {
    Ok(Reply::of_agent(own_node(&agent)?.servers().await.map_err(failed)?.iter().map(ToString::to_string).collect()))
}

pub async fn suggest_servers(State(agent): State<Arc<Agent>>, uri: Uri) -> Answer<()> {
    let params = Params::of(&uri)?;
    params.required("address")?;
    let is_address =
        |text: &str| text.parse::<std::net::IpAddr>().is_ok() || text.parse::<axum::http::uri::Authority>().is_ok();
    if let Some(text) = params.all("address").find(|text| !is_address(text)) {
        return Err(Error::invalid(format_args!("{text:?} is not HOST or HOST:PORT")));
    }
    own_node(&agent)?.suggest_servers(params.all("address").map(String::from).collect());
    Ok(Reply::of_agent(()))
}
