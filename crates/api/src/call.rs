//! What every handler needs of a request: its parameters, the state to read, and Nomad's blocking queries.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use pannier_acl::{Rights, Rule, Subject};
use pannier_hcl::units::parse_duration;
use pannier_model::{Index, Namespace, Span};
use pannier_server::Server;
use pannier_state::{Concern, State};
use serde::Serialize;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::agent::Agent;
use crate::error::{Error, Result};
use crate::filter::Filter;
use crate::gate::Pass;
use crate::params::Params;
use crate::reply::{Answer, Reply};
pub use crate::view::View;

const WAIT_DEFAULT: Span = Span::minutes(5);
const WAIT_MAX: Span = Span::minutes(10);
/// A waiting query rests this many times as long as it took, so that long lists cannot starve the leader.
const REST_FACTOR: u32 = 10;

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
    pub async fn read<T>(&self, look: impl Fn(&State) -> Result<View<T>>) -> Answer<T> {
        let (state, view) = self.await_news(look).await?;
        Ok(at_length(|| Reply::of_response((self.headers(view.index.unwrap_or(state.index())), view.body))))
    }

    /// The waiting alone, for a reply that takes more than a look.
    pub async fn await_news<T>(&self, look: impl Fn(&State) -> Result<View<T>>) -> Result<(State, View<T>)> {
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
            let began = Instant::now();
            let state = self.server.state();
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

    pub fn reply<T: Serialize>(&self, index: Index, body: T) -> Reply<T> {
        Reply::of_response((self.headers(index), Reply::bare(body)))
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
