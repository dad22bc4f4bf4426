//! The keys that seal variables and sign identities. No route gives a private one.

use axum::http::StatusCode;
use pannier_model::{KeyUse, RootKey};
use pannier_state::State;
use pannier_wire as wire;
use serde_json::Value;

use crate::call::{Call, View};
use crate::error::Error;
use crate::reply::Answer;

fn entry(state: &State, key: &RootKey) -> wire::RootKey {
    wire::RootKey {
        id: key.id,
        algorithm: if key.purpose == KeyUse::Sealing { "aes256-gcm" } else { "RS256" }.into(),
        state: if state.active_key(key.purpose) == Some(key.id) { "active" } else { "inactive" }.into(),
        create_time: key.created_at,
        indexes: wire::Indexes::new(key.create_index, key.create_index),
    }
}

pub async fn list(call: Call) -> Answer<Vec<wire::RootKey>> {
    call.read(|state| Ok(View::list(state.root_keys().map(|key| entry(state, key))))).await
}

/// With `full`, every variable is sealed again, unless it changes meanwhile, which does the same.
pub async fn rotate(call: Call) -> Answer<wire::Rotated> {
    let server = &call.server;
    let is_full = call.params.flag("full")?;
    if server.confirmed_state().await?.active_key(KeyUse::Signing).is_some() {
        server.rotate_key(KeyUse::Signing).await?;
    }
    let id = server.rotate_key(KeyUse::Sealing).await?;
    let state = server.state();
    for variable in state.variables().filter(|variable| is_full && variable.items.key != id) {
        let items = server.open_variable(variable).await?;
        match server.put_variable(variable.key.clone(), &items, Some(variable.modify_index)).await {
            Err(error) if error.kind() != pannier_server::ErrorKind::Conflict => return Err(error.into()),
            _ => {}
        }
    }
    let key = state.root_keys().find(|key| key.id == id).map(|key| entry(&state, key));
    Ok(call.reply(state.index(), wire::Rotated { key }))
}

pub async fn public(call: Call) -> Answer<Value> {
    let keys = call.server.public_keys().await?;
    Ok(call.reply(call.server.state().index(), keys))
}

pub async fn discovery(call: Call) -> Answer<wire::OidcDiscovery> {
    let issuer = &call.server.config().issuer;
    if issuer.is_empty() {
        return Err(Error::Status(StatusCode::NOT_FOUND, "OIDC discovery needs the servers' `oidc_issuer`".into()));
    }
    let document = wire::OidcDiscovery {
        issuer: issuer.clone(),
        keys: format!("{}{}", issuer.trim_end_matches('/'), wire::endpoint::PUBLIC_KEYS.path),
        algorithms: vec!["RS256".into()],
        response_types: vec!["code".into()],
        subject_types: vec!["public".into()],
    };
    Ok(call.reply(call.server.state().index(), document))
}
