//! A service with a JSON API in HashiCorp's style.

use std::io;
use std::time::Duration;

use pannier_model::Secret;
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Method, RequestBuilder, Url, redirect};
use serde_json::Value;

use crate::{Tls, cause, is_loopback};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(30);
const MESSAGE_CHARS_MAX: usize = 300;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("{peer} does not answer: {cause}")]
    Unreachable { peer: String, cause: String },
    #[error("{peer} answered {status}: {message}")]
    Refused { peer: String, status: u16, message: String },
}

impl Failure {
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Unreachable { .. } => None,
            Self::Refused { status, .. } => Some(*status),
        }
    }

    /// The peer is away or overloaded, or a quota is used up. That says nothing about what was asked.
    pub fn may_pass(&self) -> bool {
        self.status().is_none_or(|status| status >= 500 || status == 429)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// Null if there was none.
    pub body: Value,
    /// What to pass to the next blocking query.
    pub index: u64,
}

#[derive(Clone)]
pub struct Peer {
    /// Such as "Consul at http://127.0.0.1:8500".
    name: String,
    base: Url,
    http: reqwest::Client,
}

impl std::fmt::Debug for Peer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl Peer {
    /// `address` is a URL, or `unix://PATH`.
    pub fn new(name: &str, address: &str, tls: &Tls) -> io::Result<Self> {
        let invalid =
            |why: &dyn std::fmt::Display| io::Error::other(format!("the address of {name} is invalid: {why}"));
        let socket = address.strip_prefix("unix://");
        let base = Url::parse(if socket.is_some() { "http://localhost" } else { address }).map_err(|e| invalid(&e))?;
        if !["http", "https"].contains(&base.scheme()) {
            return Err(invalid(&"it must start with http://, https:// or unix://"));
        }
        // A standby Vault sends its clients on to the active one.
        let mut builder = tls.builder()?.connect_timeout(CONNECT_TIMEOUT).redirect(redirect::Policy::limited(2));
        // Or a redirect would send the token in the clear.
        builder = builder.https_only(base.scheme() == "https");
        if is_loopback(&base) {
            builder = builder.no_proxy();
        }
        if let Some(socket) = socket {
            builder = builder.unix_socket(socket);
        }
        let shown = socket.map_or_else(|| base.origin().ascii_serialization(), String::from);
        Ok(Self { name: format!("{name} at {shown}"), base, http: builder.build().map_err(io::Error::other)? })
    }

    /// `path` is below `/v1/`. Only its slashes have a meaning.
    pub fn request(&self, method: &str, path: &str) -> Request<'_> {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("v1").extend(path.split('/'));
        }
        let method = Method::from_bytes(method.as_bytes()).unwrap_or_default();
        Request { peer: self, builder: self.http.request(method, url).timeout(TIMEOUT) }
    }
}

pub struct Request<'a> {
    peer: &'a Peer,
    builder: RequestBuilder,
}

impl Request<'_> {
    /// An empty value is left out.
    pub fn header(mut self, name: &'static str, Secret(value): &Secret) -> Self {
        if let Some(mut value) = HeaderValue::from_str(value.trim()).ok().filter(|value| !value.is_empty()) {
            value.set_sensitive(true);
            self.builder = self.builder.header(HeaderName::from_static(name), value);
        }
        self
    }

    pub fn query(self, name: &str, value: impl ToString) -> Self {
        Self { builder: self.builder.query(&[(name, value.to_string())]), ..self }
    }

    pub fn body(self, body: &Value) -> Self {
        Self { builder: self.builder.json(body), ..self }
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { builder: self.builder.timeout(timeout), ..self }
    }

    pub async fn send(self) -> Result<Value, Failure> {
        self.exchange(false).await.map(|reply| reply.body)
    }

    /// What is not found reads as null.
    pub async fn find(self) -> Result<Reply, Failure> {
        self.exchange(true).await
    }

    async fn exchange(self, may_be_absent: bool) -> Result<Reply, Failure> {
        let peer = || self.peer.name.clone();
        let unreachable = |error| Failure::Unreachable { peer: peer(), cause: cause(&error) };
        let response = self.builder.send().await.map_err(unreachable)?;
        let status = response.status();
        let index = response.headers().get("x-consul-index");
        let index = index.and_then(|index| index.to_str().ok()?.parse().ok()).unwrap_or(0);
        let bytes = response.bytes().await.map_err(unreachable)?;
        let refused = |message: &str| {
            let words = message.split_whitespace().collect::<Vec<_>>().join(" ");
            let message = words.chars().take(MESSAGE_CHARS_MAX).collect();
            Failure::Refused { peer: peer(), status: status.as_u16(), message }
        };
        match serde_json::from_slice::<Value>(&bytes) {
            _ if may_be_absent && status == 404 => Ok(Reply { body: Value::Null, index }),
            Ok(body) if status.is_success() => Ok(Reply { body, index }),
            Err(_) if status.is_success() && bytes.is_empty() => Ok(Reply { body: Value::Null, index }),
            Err(_) if status.is_success() => Err(refused("something that is not JSON")),
            Ok(ref body) if let Some(first) = body["errors"][0].as_str() => Err(refused(first)),
            _ => Err(refused(&String::from_utf8_lossy(&bytes))),
        }
    }
}
