//! Vault's secrets.

use gotmpl::Value;
use serde_json::json;

use super::consul::sorted;
use crate::call::{ANY, Call, Function, Result};
use crate::values::from_json;
use crate::{Need, Query};

pub const FUNCTIONS: &[Function] = &[
    ("secret", 1, ANY, secret),
    ("secrets", 1, 1, |call| {
        let found = call.scope.recall(Need::SecretList(call.text(0)?.trim_matches('/').into()));
        Ok(from_json(&sorted(&found["data"]["keys"])))
    }),
];

/// With `NAME=VALUE` arguments it is a write.
fn secret(call: &Call) -> Result {
    let text = call.text(0)?.trim();
    let (path, params) = text.split_once('?').unwrap_or((text, ""));
    let mut query = Query::new(path.trim_matches('/'));
    let written = (1..call.args.len()).map(|at| call.text(at)).collect::<Result<Vec<_>>>()?;
    for pair in params.split('&').chain(written).filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').ok_or("each argument after the path must be NAME=VALUE")?;
        query.params.insert(name.trim().into(), value.trim().into());
    }
    if query.path.is_empty() {
        return Ok(Value::Nil);
    }
    let need = if call.args.len() > 1 { Need::SecretWrite(query) } else { Need::Secret(query) };
    let found = call.scope.recall_when(need, |found| !found.is_null());
    let auth = found["auth"].as_object().map(|_| &found["auth"]).map(|auth| {
        json!({
            "ClientToken": auth["client_token"], "Accessor": auth["accessor"], "Policies": auth["policies"],
            "Metadata": auth["metadata"], "LeaseDuration": auth["lease_duration"], "Renewable": auth["renewable"],
        })
    });
    let secret = json!({
        "RequestID": found["request_id"], "LeaseID": found["lease_id"], "LeaseDuration": found["lease_duration"],
        "Renewable": found["renewable"], "Data": found["data"], "Warnings": found["warnings"], "Auth": auth,
    });
    Ok(if found.is_null() { Value::Nil } else { from_json(&secret) })
}
