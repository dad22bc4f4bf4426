//! Variables.

use axum::body::Bytes;
use axum::extract::Path;
use axum::http::StatusCode;
use pannier_model::{Namespace, Variable, VariableKey, VariableRight};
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
    }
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

pub async fn put(call: Call, Path(path): Path<String>, body: Bytes) -> Answer<wire::Variable> {
    // The parser's own message would quote the value.
    let invalid = || Error::invalid("the request needs \"Items\", an object whose values are strings");
    let request: wire::VariableRequest = serde_json::from_value(decode(&body)?).map_err(|_| invalid())?;
    let items = request.items.ok_or_else(invalid)?;
    let own = Some(request.namespace.as_str())
        .filter(|it| !["", "*"].contains(it) && call.params.text("namespace").is_none());
    let key = VariableKey { namespace: own.map_or(call.namespace()?, Namespace::from), path };
    call.require(Some(&key.namespace), Some(&key.path))?;
    super::namespaces::check_exists(&call.server.confirmed_state().await?, &key.namespace)?;
    match call.server.put_variable(key.clone(), &items, call.params.number("cas")?).await {
        Ok(index) => {
            let stored = call.server.state().variable(&key).cloned().unwrap_or_default();
            let written = Variable { key, modify_index: index, ..stored };
            Ok(call.reply(index, wire::Variable { entry: entry(&written), items: Some(items) }))
        }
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

/// A failed check-and-set is answered with the variable as it is, and with its items for one who may read them.
async fn conflict(call: &Call, key: VariableKey, error: pannier_server::Error) -> Answer<wire::Variable> {
    let pannier_server::Error::Refused(Refusal::VariableChanged { found, .. }) = error else {
        return Err(error.into());
    };
    let body = match call.server.state().variable(&key) {
        Some(present) if call.rights.on_variable(&key, VariableRight::Read) => opened(call, present).await?,
        Some(present) => wire::Variable { entry: entry(present), items: None },
        None => wire::Variable { entry: entry(&Variable { key, ..Variable::default() }), items: None },
    };
    Ok(call.reply(found, body).with_status(StatusCode::CONFLICT))
}
