//! What every handler needs of a request: its parameters, the state to read, and Nomad's blocking queries.

use std::str::FromStr;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequestParts, Query};
use axum::http::Uri;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use pannier_acl::{Rights, Rule, Subject};
use pannier_hcl::units::parse_duration;
use pannier_model::{Index, Namespace, Span};
use pannier_server::Server;
use pannier_state::{Concern, State};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::Agent;
use crate::error::{Error, Result};
use crate::filter::{Filter, switch};
use crate::gate::Pass;
pub use crate::view::View;

const WAIT_DEFAULT: Span = Span::minutes(5);
const WAIT_MAX: Span = Span::minutes(10);
/// A waiting query rests this many times as long as it took, so that long lists cannot starve the leader.
const REST_FACTOR: u32 = 10;

#[derive(Clone)]
pub struct Params(Vec<(String, String)>);

impl Params {
    pub fn of(uri: &Uri) -> Result<Self> {
        Query::try_from_uri(uri).map(|Query(pairs)| Self(pairs)).map_err(Error::invalid)
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// An empty value counts as absent.
    pub fn text<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).find(|value| !value.is_empty())
    }

    /// As it was asked for, so it may be `*`.
    pub fn namespace(&self) -> &str {
        self.text("namespace").unwrap_or("default")
    }

    pub fn required<'a>(&'a self, name: &'a str) -> Result<&'a str> {
        self.text(name).ok_or_else(|| Error::invalid(format_args!("the parameter {name:?} is required")))
    }

    pub fn number(&self, name: &str) -> Result<Option<u64>> {
        let parse = |text: &str| {
            text.parse().map_err(|_| Error::invalid(format_args!("{name} must be a whole number, not {text:?}")))
        };
        self.text(name).map(parse).transpose()
    }

    /// The name alone means true.
    pub fn flag(&self, name: &str) -> Result<bool> {
        match self.all(name).next() {
            Some("") => Ok(true),
            None => Ok(false),
            Some(text) => {
                switch(text).ok_or_else(|| Error::invalid(format_args!("{name} must be true or false, not {text:?}")))
            }
        }
    }

    pub fn add(&mut self, name: &str, value: &str) {
        self.0.push((name.into(), value.into()));
    }
}

/// A request that has reached a server.
#[derive(Clone)]
pub struct Call {
    pub server: Server,
    pub params: Params,
    pub rights: Arc<Rights>,
    pub filter: Option<Filter>,
    rule: Rule,
    concern: Concern,
}

impl FromRequestParts<Arc<Agent>> for Call {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, agent: &Arc<Agent>) -> Result<Self> {
        let params = Params::of(&parts.uri)?;
        let filter = params.text("filter").map(Filter::parse).transpose()?;
        let server = agent.server.clone().ok_or_else(|| Error::invalid("this agent is not a server"))?;
        let Pass { rights, rule } = Pass::from_request_parts(parts, agent).await?;
        Ok(Self { server, params, rights, filter, rule, concern: Concern::Everything })
    }
}

/// Does work that may take long, without holding up the other requests of this thread.
pub fn at_length<T>(work: impl FnOnce() -> T) -> T {
    if Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread { block_in_place(work) } else { work() }
}

impl Call {
    pub fn prefix(&self) -> &str {
        self.params.text("prefix").unwrap_or_default()
    }

    /// For a request about one job or volume.
    pub fn namespace(&self) -> Result<Namespace> {
        match self.params.text("namespace") {
            Some("*") => Err(Error::invalid("the namespace \"*\" is only for lists; name one")),
            named => Ok(named.map_or_else(Namespace::standard, Namespace::from)),
        }
    }

    /// Whether a list includes the namespace: it was asked for, and the route's rule holds there.
    pub fn covers(&self, namespace: &Namespace) -> bool {
        let asked = self.params.namespace();
        (asked == "*" || asked == namespace.as_str()) && self.may(self.rule, namespace)
    }

    pub fn may(&self, rule: Rule, namespace: &Namespace) -> bool {
        self.rights.allows(rule, Subject { namespace: Some(namespace), name: None })
    }

    /// For a list of another kind than the route's own.
    pub fn under(&self, rule: Rule) -> Self {
        Self { rule, ..self.clone() }
    }

    /// For a read that shows only this, and so need not be woken by any other change.
    pub fn about(&self, concern: Concern) -> Self {
        Self { concern, ..self.clone() }
    }

    /// Applies the route's rule to what the body turned out to name.
    pub fn require(&self, namespace: Option<&Namespace>, name: Option<&str>) -> Result<()> {
        Ok(self.rights.check(self.rule, Subject { namespace: namespace.map(Namespace::as_str), name })?)
    }

    pub async fn state(&self) -> Result<State> {
        if self.params.flag("stale")? { Ok(self.server.state()) } else { Ok(self.server.confirmed_state().await?) }
    }

    /// Answers a read. With `index` it waits until there is something newer, or `wait` is over.
    pub async fn read(&self, look: impl Fn(&State) -> Result<View>) -> Result {
        let (state, view) = self.await_news(look).await?;
        Ok(at_length(|| (self.headers(view.index.unwrap_or(state.index())), view.body).into_response()))
    }

    /// The waiting alone, for a reply that takes more than a look.
    pub async fn await_news(&self, look: impl Fn(&State) -> Result<View>) -> Result<(State, View)> {
        let known = self.params.number("index")?.unwrap_or(0);
        let wait = self.params.text("wait").map(parse_duration).transpose();
        let wait = wait.map_err(|error| Error::invalid(format_args!("wait is not a duration: {error}")))?;
        if let Some(wait) = wait.filter(|wait| *wait > WAIT_MAX) {
            return Err(Error::invalid(format_args!("wait is at most {WAIT_MAX}, not {wait}")));
        }
        let deadline = Instant::now() + wait.filter(|wait| *wait > Span::ZERO).unwrap_or(WAIT_DEFAULT).to_std();

        let look = |state: &State| at_length(|| look(state)?.filtered(self.filter.as_ref()));
        let waiter = (known > 0).then(|| self.server.wait_on(self.concern.clone()));
        let state = self.state().await?;
        let mut view = look(&state)?;
        let Some(mut waiter) = waiter.filter(|_| view.index.unwrap_or(state.index()) <= known) else {
            return Ok((state, view));
        };
        // A state that was kept while waiting would keep all that has been replaced since.
        drop(state);
        loop {
            let is_woken = timeout_at(deadline, waiter.changed()).await == Ok(true);
            let (began, state) = (Instant::now(), self.server.state());
            let earlier = std::mem::replace(&mut view, look(&state)?);
            let is_news =
                view.index.is_some_and(|index| index > known) || (state.index() >= known && view.body != earlier.body);
            if is_news || !is_woken {
                return Ok((state, view));
            }
            drop((state, earlier));
            sleep_until(deadline.min(Instant::now() + began.elapsed() * REST_FACTOR)).await;
        }
    }

    pub fn reply(&self, index: Index, body: Value) -> Response {
        (self.headers(index), Json(body)).into_response()
    }

    pub fn headers(&self, index: Index) -> [(&'static str, String); 3] {
        [
            // A client that is told zero would not block on its next query.
            ("x-nomad-index", index.max(1).to_string()),
            ("x-nomad-knownleader", self.server.leader().is_some().to_string()),
            ("x-nomad-lastcontact", "0".into()),
        ]
    }
}

/// No body at all counts as an empty object.
pub fn decode<T: DeserializeOwned>(body: &Bytes) -> Result<T> {
    let body = if matches!(body.trim_ascii(), b"" | b"null") { &b"{}"[..] } else { body };
    let invalid = |at: &str, error| Error::invalid(format_args!("the request's JSON is not valid{at}: {error}"));
    let mut reader = serde_json::Deserializer::from_slice(body);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        let field = error.path().iter().next().map(|_| format!(" at {}", error.path()));
        invalid(&field.unwrap_or_default(), error.into_inner())
    })?;
    reader.end().map(|()| value).map_err(|error| invalid("", error))
}

/// Text that is no UUID names nothing, which Nomad's clients expect to hear as 404.
pub fn uuid<T: FromStr>(noun: &str, text: &str) -> Result<T> {
    text.parse().map_err(|_| Error::not_found(format_args!("{noun} {text:?}")))
}
