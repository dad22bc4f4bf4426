//! Variables, and their locks.

use axum::body::Bytes;
use axum::extract::Path;
use axum::http::StatusCode;
use pannier_hcl::units::parse_duration;
use pannier_model::{Index, Items, LockTerms, Namespace, Secret, Variable, VariableKey, VariableRight};
use pannier_state::{Command, Concern, Refusal};
use pannier_wire as wire;

use crate::body::decode;
use crate::call::{Call, View};
use crate::error::{Error, Result};
use crate::paging::Position;
use crate::reply::{Answer, Reply};

fn entry(variable: &Variable) -> wire::VariableEntry {
    wire::VariableEntry {
        namespace: variable.key.namespace.clone(),
        path: variable.key.path.clone(),
        indexes: wire::Indexes::new(variable.create_index, variable.modify_index),
        create_time: variable.created_at,
        modify_time: variable.modified_at,
        lock: variable.lock.as_ref().map(|lock| shown_lock(Secret::default(), lock.terms)),
    }
}

fn shown_lock(id: Secret, terms: LockTerms) -> wire::VariableLock {
    wire::VariableLock { id, ttl: terms.ttl.to_string(), lock_delay: terms.delay.to_string() }
}

async fn opened(call: &Call, variable: &Variable) -> Result<wire::Variable> {
    Ok(wire::Variable { entry: entry(variable), items: Some(call.server.open_variable(variable).await?) })
}

pub fn matching<'a>(
    call: &'a Call,
    state: &'a pannier_state::State,
    prefix: &'a str,
) -> impl Iterator<Item = &'a Variable> {
    state.variables().filter(move |Variable { key, .. }| {
        call.covers(&key.namespace) && key.path.starts_with(prefix) && call.rights.on_variable(key, VariableRight::List)
    })
}

pub async fn list(call: Call) -> Answer<Vec<wire::VariableEntry>> {
    let position = |each: &&Variable| Position::named(&each.key.path, &each.key.namespace);
    let call = call.about(Concern::Variables);
    call.read(|state| call.page(matching(&call, state, call.prefix()), position, |each| entry(each))).await
}

/// A query for one that does not exist waits for it too.
pub async fn detail(call: Call, Path(path): Path<String>) -> Answer<wire::Variable> {
    let key = VariableKey { namespace: call.namespace()?, path };
    let look = |state: &pannier_state::State| {
        let index = state.variable(&key).map(|variable| variable.modify_index);
        Ok(View::at(index, index))
    };
    let call = call.about(Concern::Variable(key.clone()));
    let (state, _) = call.await_news(look).await?;
    Ok(match state.variable(&key) {
        Some(variable) => call.reply(variable.modify_index, opened(&call, variable).await?),
        None => Reply::of_response((call.headers(state.index()), Error::not_found("variable"))),
    })
}

/// What a `PUT` asks for.
enum Operation {
    Write(Items),
    WriteAsHolder(Secret, Items),
    Acquire(LockTerms, Items),
    Renew(Secret),
    Release(Secret),
}

/// The terms that a request names. The others are as in `usual`.
fn asked_terms(lock: &wire::VariableLock, usual: LockTerms) -> Result<LockTerms> {
    let span = |name: &str, text: &str, usual| match text {
        "" => Ok(usual),
        text => parse_duration(text).map_err(|error| Error::invalid(format_args!("the lock's {name}: {error}"))),
    };
    Ok(LockTerms { ttl: span("TTL", &lock.ttl, usual.ttl)?, delay: span("LockDelay", &lock.lock_delay, usual.delay)? })
}

fn needs_items() -> Error {
    Error::invalid("the request needs \"Items\", an object whose values are strings")
}

impl Operation {
    fn of(call: &Call, key: &VariableKey, request: wire::VariableRequest) -> Result<Self> {
        let is_given = |name| call.params.all(name).next().is_some();
        let lock = request.lock.unwrap_or_default();
        let id = Some(lock.id.clone()).filter(|id| !id.0.is_empty());
        let needs_id = || Error::invalid("the request needs the lock's ID, in \"Lock\"");
        match ["lock-acquire", "lock-renew", "lock-release"].map(is_given) {
            [true, false, false] => {
                let usual = LockTerms { ttl: LockTerms::USUAL, delay: LockTerms::USUAL };
                Ok(Self::Acquire(asked_terms(&lock, usual)?, request.items.unwrap_or_default()))
            }
            [false, true, false] | [false, false, true] if is_given("cas") => {
                Err(Error::invalid("cas cannot go with lock-renew or lock-release"))
            }
            [false, true, false] => id.map(Self::Renew).ok_or_else(needs_id),
            [false, false, true] if request.items.as_ref().is_some_and(|items| !items.is_empty()) => {
                Err(Error::invalid("a release cannot change the items; write them first"))
            }
            [false, false, true] => id.map(Self::Release).ok_or_else(needs_id),
            [false, false, false] => {
                let items = request.items.ok_or_else(needs_items)?;
                let Some(id) = id else { return Ok(Self::Write(items)) };
                let present = call.server.state().variable(key).and_then(|it| Some(it.lock.as_ref()?.terms));
                match present {
                    Some(terms) if asked_terms(&lock, terms)? != terms => {
                        Err(Error::invalid("a lock's TTL and LockDelay cannot change while it is held"))
                    }
                    _ => Ok(Self::WriteAsHolder(id, items)),
                }
            }
            _ => Err(Error::invalid("give only one of lock-acquire, lock-renew and lock-release")),
        }
    }

    /// Returns the variable as this request has left it. It shows only items that the caller sent.
    async fn carry_out(
        self,
        call: &Call,
        key: &VariableKey,
        check_index: Option<Index>,
    ) -> Result<wire::Variable, pannier_server::Error> {
        let server = &call.server;
        let (index, items, id) = match self {
            Self::Write(items) => (server.put_variable(key.clone(), &items, check_index).await?, Some(items), None),
            Self::WriteAsHolder(id, items) => {
                (server.put_locked_variable(key, &id, &items, check_index).await?, Some(items), Some(id))
            }
            Self::Acquire(terms, items) => {
                let (id, index) = server.acquire_lock(key, &items, terms, check_index).await?;
                (index, Some(items).filter(|items| !items.is_empty()), Some(id))
            }
            Self::Renew(id) => (server.renew_lock(key, &id).await?.modify_index, None, Some(id)),
            Self::Release(id) => (server.release_lock(key, &id).await?, None, None),
        };
        let stored = server.state().variable(key).cloned().unwrap_or_default();
        let lock = id.zip(stored.lock.as_ref()).map(|(id, lock)| shown_lock(id, lock.terms));
        let written = Variable { key: key.clone(), modify_index: index, ..stored };
        Ok(wire::Variable { entry: wire::VariableEntry { lock, ..entry(&written) }, items })
    }
}

pub async fn put(call: Call, Path(path): Path<String>, body: Bytes) -> Answer<wire::Variable> {
    // The parser's own message would quote the value.
    let request: wire::VariableRequest = serde_json::from_value(decode(&body)?).map_err(|_| needs_items())?;
    let own = Some(request.namespace.as_str())
        .filter(|it| !["", "*"].contains(it) && call.params.text("namespace").is_none());
    let key = VariableKey { namespace: own.map_or(call.namespace()?, Namespace::from), path };
    call.require(Some(&key.namespace), Some(&key.path))?;
    super::namespaces::check_exists(&call.server.confirmed_state().await?, &key.namespace)?;
    let operation = Operation::of(&call, &key, request)?;
    match operation.carry_out(&call, &key, call.params.number("cas")?).await {
        Ok(written) => Ok(call.reply(written.entry.indexes.modify_index, written)),
        Err(error) => conflict(&call, key, error).await,
    }
}

pub async fn purge(call: Call, Path(path): Path<String>) -> Answer<Option<wire::Variable>> {
    let key = VariableKey { namespace: call.namespace()?, path };
    let check_index = call.params.number("cas")?;
    match call.server.submit(Command::SetVariable { key: key.clone(), items: None, check_index }).await {
        Ok(index) => Ok(Reply::of_response((StatusCode::NO_CONTENT, call.headers(index)))),
        Err(error) => conflict(&call, key, error).await.map(Reply::of_response),
    }
}

/// A failed check-and-set or lock is answered with the variable as it is, and with its items for one who may read them.
async fn conflict(call: &Call, key: VariableKey, error: pannier_server::Error) -> Answer<wire::Variable> {
    let state = call.server.state();
    let found = match error {
        pannier_server::Error::Refused(Refusal::VariableChanged { found, .. }) => found,
        pannier_server::Error::Refused(Refusal::VariableLocked(_) | Refusal::LockNotHeld(_)) => state.index(),
        other => return Err(other.into()),
    };
    let body = match state.variable(&key) {
        Some(present) if call.rights.on_variable(&key, VariableRight::Read) => opened(call, present).await?,
        Some(present) => wire::Variable { entry: entry(present), items: None },
        None => wire::Variable { entry: entry(&Variable { key, ..Variable::default() }), items: None },
    };
    Ok(call.reply(found, body).with_status(StatusCode::CONFLICT))
}
