//! The keys that seal variables and sign identities. No route gives a private one.

use axum::http::StatusCode;
use pannier_model::{KeyUse, RootKey};
use pannier_state::State;
use serde_json::{Value, json};

use crate::call::{Call, View};
use crate::error::{Error, Result};

fn entry(state: &State, key: &RootKey) -> Value {
    json!({
        "KeyID": key.id,
        "Algorithm": if key.purpose == KeyUse::Sealing { "aes256-gcm" } else { "RS256" },
        "State": if state.active_key(key.purpose) == Some(key.id) { "active" } else { "inactive" },
        "CreateTime": key.created_at,
        "CreateIndex": key.create_index,
        "ModifyIndex": key.create_index,
    })
}

pub async fn list(call: Call) -> Result {
    call.read(|state| Ok(View::list(state.root_keys().map(|key| entry(state, key))))).await
}

/// With `full`, every variable is sealed again, unless it changes meanwhile, which does the same.
pub async fn rotate(call: Call) -> Result {
    let (server, is_full) = (&call.server, call.params.flag("full")?);
    if server.confirmed_state().await?.active_key(KeyUse::Signing).is_some() {
        server.rotate_key(KeyUse::Signing).await?;
    }
    let (id, state) = (server.rotate_key(KeyUse::Sealing).await?, server.state());
    for variable in state.variables().filter(|variable| is_full && variable.items.key != id) {
        let items = server.open_variable(variable).await?;
        match server.put_variable(variable.key.clone(), &items, Some(variable.modify_index)).await {
            Err(error) if error.kind() != pannier_server::ErrorKind::Conflict => return Err(error.into()),
            _ => {}
        }
    }
    let key = state.root_keys().find(|key| key.id == id).map(|key| entry(&state, key));
    Ok(call.reply(state.index(), json!({"Key": key})))
}

pub async fn public(call: Call) -> Result {
    let keys = call.server.public_keys().await?;
    Ok(call.reply(call.server.state().index(), keys))
}

pub async fn discovery(call: Call) -> Result {
    let issuer = &call.server.config().issuer;
    if issuer.is_empty() {
        return Err(Error::Status(StatusCode::NOT_FOUND, "OIDC discovery needs the servers' `oidc_issuer`".into()));
    }
    let document = json!({
        "issuer": issuer,
        "jwks_uri": format!("{}/.well-known/jwks.json", issuer.trim_end_matches('/')),
        "id_token_signing_alg_values_supported": ["RS256"],
        "response_types_supported": ["code"],
        "subject_types_supported": ["public"],
    });
    Ok(call.reply(call.server.state().index(), document))
}
