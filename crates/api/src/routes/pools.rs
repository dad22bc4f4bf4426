//! Node pools.

use axum::body::Bytes;
use axum::extract::Path;
use pannier_model::{NodePool, PoolRight};
use pannier_state::{State, TenancyChange};
use pannier_wire as wire;

use super::namespaces::change;
use crate::admit::label;
use crate::body::decode;
use crate::call::{Call, View};
use crate::error::{Error, Result};
use crate::paging::Position;
use crate::render;
use crate::reply::Answer;
use crate::rules::LIST_JOBS;

fn find<'a>(state: &'a State, name: &str) -> Result<&'a NodePool> {
    state.pool(name).ok_or_else(|| Error::not_found(format_args!("node pool {name:?}")))
}

pub fn matching<'a>(call: &'a Call, state: &'a State, prefix: &'a str) -> impl Iterator<Item = &'a NodePool> {
    state.pools().filter(move |pool| pool.name.starts_with(prefix) && call.rights.on_pool(&pool.name, PoolRight::Read))
}

pub async fn list(call: Call) -> Answer<Vec<wire::PoolRecord>> {
    call.read(|state| {
        call.page(matching(&call, state, call.prefix()), |it| Position::of(&it.name), |it| render::tenancy::pool(it))
    })
    .await
}

pub async fn detail(call: Call, Path(name): Path<String>) -> Answer<wire::PoolRecord> {
    call.read(|state| find(state, &name).map(|pool| View::at(pool.stamp.modified, render::tenancy::pool(pool)))).await
}

pub async fn jobs(call: Call, Path(name): Path<String>) -> Answer<Vec<wire::JobEntry>> {
    call.read(|state| {
        find(state, &name)?;
        let jobs = super::jobs::matching(&call.under(LIST_JOBS), state, call.prefix()).into_iter();
        super::jobs::page(&call, state, jobs.filter(|job| job.current.spec.node_pool == name))
    })
    .await
}

pub async fn nodes(call: Call, Path(name): Path<String>) -> Answer<Vec<wire::NodeEntry>> {
    call.read(|state| {
        find(state, &name)?;
        let nodes = super::nodes::matching(state, call.prefix(), false);
        let nodes = nodes.filter(|node| name == NodePool::ALL || node.facts.pool == name);
        super::nodes::page(&call, state, nodes)
    })
    .await
}

pub async fn put(call: Call, name: Option<Path<String>>, body: Bytes) -> Answer<()> {
    let request: wire::PoolSpec = decode(&body)?;
    let name = label::name("node pool", name.map(|name| name.0), Some(request.name))?;
    call.require(None, Some(&name))?;
    if request.scheduler_configuration.is_some() {
        return Err(label::enterprise("SchedulerConfiguration"));
    }
    let description = label::text("Description", Some(request.description))?;
    let meta = request.meta.0;
    change(call, TenancyChange::PutPool(NodePool { name, description, meta, ..NodePool::default() })).await
}

pub async fn delete(call: Call, Path(name): Path<String>) -> Answer<()> {
    change(call, TenancyChange::DeletePool(name)).await
}
