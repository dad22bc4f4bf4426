//! The built-in catalogue of services.

use std::collections::{BTreeMap, BTreeSet};

use axum::extract::Path;
use pannier_model::{Allocation, JobKey, Registration};
use pannier_state::{Command, Concern, State};
use pannier_wire as wire;
use sha2::{Digest, Sha256};

use super::jobs;
use crate::call::{Call, View};
use crate::error::Error;
use crate::paging::Position;
use crate::params::uuid;
use crate::render;
use crate::reply::Answer;

fn of_allocs<'a>(state: &State, allocs: impl IntoIterator<Item = &'a Allocation>) -> View<Vec<wire::ServiceInstance>> {
    View::list(
        allocs.into_iter().flat_map(|alloc| alloc.served().map(move |each| render::alloc::service(state, alloc, each))),
    )
}

pub async fn list(call: Call) -> Answer<Vec<wire::Services>> {
    let call = call.about(Concern::Services);
    call.read(|state| {
        let mut found = BTreeMap::<_, BTreeMap<_, BTreeSet<_>>>::new();
        for (alloc, service) in state.registrations().filter(|(alloc, _)| call.covers(&alloc.job.spec.namespace)) {
            found.entry(&alloc.job.spec.namespace).or_default().entry(&service.name).or_default().extend(&service.tags);
        }
        Ok(View::list(found.into_iter().map(|(namespace, services)| {
            let entry = |(name, tags): (&String, BTreeSet<&String>)| wire::ServiceEntry {
                service_name: name.clone(),
                tags: tags.into_iter().cloned().collect(),
            };
            wire::Services { namespace: namespace.clone(), services: services.into_iter().map(entry).collect() }
        })))
    })
    .await
}

pub async fn instances(call: Call, Path(name): Path<String>) -> Answer<Vec<wire::ServiceInstance>> {
    let choice = call.params.text("choose").map(|text| {
        let parts = text.split_once('|').filter(|(_, key)| !key.is_empty());
        let choice = parts.and_then(|(count, key)| Some((count.parse::<usize>().ok()?, key)));
        choice.ok_or_else(|| Error::invalid(format_args!("choose must be COUNT|KEY, not {text:?}")))
    });
    let namespace = call.namespace()?;
    let choice = choice.transpose()?;
    let tag = call.params.text("tag");
    let wants_healthy = call.params.flag("passing")?;
    let call = call.about(Concern::Service(namespace.clone(), name.clone()));
    call.read(|state| {
        let mut found = state.registrations_of(&namespace, &name);
        found.retain(|(_, service)| tag.is_none_or(|tag| service.tags.iter().any(|each| each == tag)));
        found.retain(|(alloc, service)| !wants_healthy || state.is_healthy(alloc, service));
        let position = |(_, service): &(_, &Registration)| match choice {
            // Rendezvous hashing: a key keeps its choice while other instances come and go.
            Some((_, key)) => Position::of(format!("{:x}", Sha256::digest(format!("{key}|{}", service.id)))),
            None => Position::of(&service.id),
        };
        let page = call.page(found, position, |(alloc, service)| render::alloc::service(state, alloc, service))?;
        Ok(page.truncated(choice.map_or(usize::MAX, |(count, _)| count)))
    })
    .await
}

pub async fn of_job(call: Call, Path(id): Path<String>) -> Answer<Vec<wire::ServiceInstance>> {
    let key = JobKey::new(call.namespace()?, id);
    let call = call.about(Concern::Job(key.clone()));
    call.read(|state| Ok(of_allocs(state, state.own_allocs(jobs::find(state, &key)?)))).await
}

pub async fn of_alloc(call: Call, Path(id): Path<String>) -> Answer<Vec<wire::ServiceInstance>> {
    let call = call.about(Concern::Alloc(uuid("allocation", &id)?));
    call.read(|state| Ok(of_allocs(state, [crate::lookup::find_alloc(state, &id)?]))).await
}

pub async fn delete(call: Call, Path((name, id)): Path<(String, String)>) -> Answer<()> {
    let state = call.server.confirmed_state().await?;
    let found = state.registrations_of(&call.namespace()?, &name).into_iter().find(|(_, service)| service.id == id);
    let (alloc, _) = found.ok_or_else(|| Error::not_found("service registration"))?;
    Ok(call.reply(call.server.submit(Command::DeleteRegistration { alloc: alloc.id, id }).await?, ()))
}
