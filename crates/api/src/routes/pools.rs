//! Node pools.

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::extract::Path;
use pannier_model::{NodePool, PoolRight};
use pannier_state::{State, TenancyChange};
use serde::Deserialize;
use serde_json::{Value, json};

use super::namespaces::change;
use super::table::LIST_JOBS;
use crate::admit::label;
use crate::call::{Call, View, decode};
use crate::error::{Error, Result};
use crate::paging::Position;
use crate::wire::stamped;

pub fn entry(pool: &NodePool) -> Value {
    let meta = (!pool.meta.is_empty()).then_some(&pool.meta);
    let entry =
        json!({"Name": pool.name, "Description": pool.description, "Meta": meta, "SchedulerConfiguration": null});
    stamped(pool.stamp, entry)
}

fn find<'a>(state: &'a State, name: &str) -> Result<&'a NodePool> {
    state.pool(name).ok_or_else(|| Error::not_found(format_args!("node pool {name:?}")))
}

pub fn matching<'a>(call: &'a Call, state: &'a State, prefix: &'a str) -> impl Iterator<Item = &'a NodePool> {
    state.pools().filter(move |pool| pool.name.starts_with(prefix) && call.rights.on_pool(&pool.name, PoolRight::Read))
}

pub async fn list(call: Call) -> Result {
    call.read(|state| call.page(matching(&call, state, call.prefix()), |it| Position::of(&it.name), |it| entry(it)))
        .await
}

pub async fn detail(call: Call, Path(name): Path<String>) -> Result {
    call.read(|state| find(state, &name).map(|pool| View::at(pool.stamp.modified, entry(pool)))).await
}

pub async fn jobs(call: Call, Path(name): Path<String>) -> Result {
    call.read(|state| {
        find(state, &name)?;
        let jobs = super::jobs::matching(&call.under(LIST_JOBS), state, call.prefix()).into_iter();
        super::jobs::page(&call, state, jobs.filter(|job| job.current.spec.node_pool == name))
    })
    .await
}

pub async fn nodes(call: Call, Path(name): Path<String>) -> Result {
    call.read(|state| {
        find(state, &name)?;
        let nodes = super::nodes::matching(state, call.prefix(), false);
        let nodes = nodes.filter(|node| name == NodePool::ALL || node.facts.pool == name);
        super::nodes::page(&call, state, nodes)
    })
    .await
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Request {
    name: Option<String>,
    description: Option<String>,
    meta: Option<BTreeMap<String, String>>,
    scheduler_configuration: Option<Value>,
}

pub async fn put(call: Call, name: Option<Path<String>>, body: Bytes) -> Result {
    let request: Request = decode(&body)?;
    let name = label::name("node pool", name.map(|name| name.0), request.name)?;
    call.require(None, Some(&name))?;
    if request.scheduler_configuration.is_some() {
        return Err(label::enterprise("SchedulerConfiguration"));
    }
    let (description, meta) = (label::text("Description", request.description)?, request.meta.unwrap_or_default());
    change(call, TenancyChange::PutPool(NodePool { name, description, meta, ..NodePool::default() })).await
}

pub async fn delete(call: Call, Path(name): Path<String>) -> Result {
    change(call, TenancyChange::DeletePool(name)).await
}
