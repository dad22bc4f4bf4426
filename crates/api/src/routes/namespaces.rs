//! Namespaces.

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::extract::Path;
use pannier_acl::Denial;
use pannier_model::{Namespace, NamespaceRecord};
use pannier_state::{Command, State, TenancyChange};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::admit::job::no_namespace;
use crate::admit::label;
use crate::call::{Call, View, decode};
use crate::error::{Error, Result};
use crate::wire::stamped;

fn entry(record: &NamespaceRecord) -> Value {
    let (enabled, disabled) = (&record.enabled_drivers, &record.disabled_drivers);
    let capabilities = json!({"EnabledTaskDrivers": enabled, "DisabledTaskDrivers": disabled});
    let entry = json!({
        "Name": record.name,
        "Description": record.description,
        "Quota": "",
        "Capabilities": (!enabled.is_empty() || !disabled.is_empty()).then_some(capabilities),
        "NodePoolConfiguration": null,
        "Meta": (!record.meta.is_empty()).then_some(&record.meta),
    });
    stamped(record.stamp, entry)
}

pub fn check_exists(state: &State, name: &Namespace) -> Result<()> {
    state.namespace(name).map(drop).ok_or_else(|| Error::invalid(no_namespace(name)))
}

pub fn matching<'a>(call: &'a Call, state: &'a State, prefix: &'a str) -> impl Iterator<Item = &'a NamespaceRecord> {
    state.namespaces().filter(move |each| each.name.starts_with(prefix) && call.rights.knows_namespace(&each.name))
}

pub async fn list(call: Call) -> Result {
    call.read(|state| Ok(View::list(matching(&call, state, call.prefix()).map(entry)))).await
}

pub async fn detail(call: Call, Path(name): Path<String>) -> Result {
    if !call.rights.knows_namespace(&name) {
        return Err(Denial::Lacks("some right in the namespace".into()).into());
    }
    call.read(|state| {
        let record = state.namespace(&name).ok_or_else(|| Error::not_found(format_args!("namespace {name:?}")))?;
        Ok(View::at(record.stamp.modified, entry(record)))
    })
    .await
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Request {
    name: Option<String>,
    description: Option<String>,
    quota: Option<String>,
    capabilities: Option<Capabilities>,
    node_pool_configuration: Option<Value>,
    meta: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Capabilities {
    enabled_task_drivers: Option<Vec<String>>,
    disabled_task_drivers: Option<Vec<String>>,
}

pub async fn put(call: Call, name: Option<Path<String>>, body: Bytes) -> Result {
    let request: Request = decode(&body)?;
    if request.quota.is_some_and(|quota| !quota.is_empty()) {
        return Err(label::enterprise("Quota"));
    }
    if request.node_pool_configuration.is_some() {
        return Err(label::enterprise("NodePoolConfiguration"));
    }
    let capabilities = request.capabilities.unwrap_or_default();
    let record = NamespaceRecord {
        name: label::name("namespace", name.map(|name| name.0), request.name)?.into(),
        description: label::text("Description", request.description)?,
        meta: request.meta.unwrap_or_default(),
        enabled_drivers: capabilities.enabled_task_drivers.unwrap_or_default(),
        disabled_drivers: capabilities.disabled_task_drivers.unwrap_or_default(),
        ..NamespaceRecord::default()
    };
    change(call, TenancyChange::PutNamespace(record)).await
}

pub async fn delete(call: Call, Path(name): Path<String>) -> Result {
    change(call, TenancyChange::DeleteNamespace(name.into())).await
}

pub async fn change(call: Call, change: TenancyChange) -> Result {
    Ok(call.reply(call.server.submit(Command::Tenancy(change.into())).await?, Value::Null))
}
