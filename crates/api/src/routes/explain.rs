//! What things wait for.

use axum::extract::Path;
use pannier_acl::Subject;
use pannier_explain::{Concern, Explainer, Sight, crashes_of};
use pannier_model::JobKey;
use pannier_state::State;
use pannier_wire::Explanation;

use super::{host_volumes, jobs, nodes, volumes};
use crate::call::{Call, View};
use crate::error::Result;
use crate::reply::Answer;
use crate::rules::{EXPLAIN_NODE, READ_JOB, READ_LOGS, READ_VOLUME};

async fn answer(call: &Call, explain: impl Fn(Explainer, &State) -> Result<Explanation>) -> Answer<Explanation> {
    call.read(|state| Ok(View::at(None, explain(Explainer::new(state, pannier_host::wall_clock()), state)?))).await
}

/// Those that the caller may see.
pub fn concerns<'a>(call: &Call, explainer: Explainer<'a>) -> Vec<Concern<'a>> {
    let of_jobs = call.under(READ_JOB);
    let of_volumes = call.under(READ_VOLUME);
    explainer.concerns(&Sight {
        jobs: &|namespace| of_jobs.covers(namespace),
        volumes: &|namespace| of_volumes.covers(namespace),
        nodes: call.rights.allows(EXPLAIN_NODE, Subject::default()),
    })
}

pub async fn all(call: Call) -> Answer<Vec<Explanation>> {
    // Otherwise a caller without rights would be told that all is well.
    let namespace = Some(call.params.namespace()).filter(|name| *name != "*");
    call.rights.check(READ_VOLUME, Subject { namespace, name: None })?;
    call.read(|state| {
        let concerns = concerns(&call, Explainer::new(state, pannier_host::wall_clock()));
        Ok(View::list(concerns.into_iter().map(|concern| concern.explanation)))
    })
    .await
}

pub async fn job(call: Call, Path(id): Path<String>) -> Answer<Explanation> {
    let key = JobKey::new(call.namespace()?, id);
    let explain = |explainer: Explainer, state: &State| {
        let job = jobs::find(state, &key)?;
        let mut explanation = explainer.job(job);
        if call.may(READ_LOGS, &key.namespace) {
            explanation.crashes = explainer.crashes_behind(job, &explanation.waits);
        }
        Ok(explanation)
    };
    answer(&call, explain).await
}

pub async fn allocation(call: Call, Path(id): Path<String>) -> Answer<Explanation> {
    let explain = |explainer: Explainer, state: &State| {
        let alloc = crate::lookup::find_alloc(state, &id)?;
        let crashes = if call.may(READ_LOGS, &alloc.job.spec.namespace) { crashes_of(alloc) } else { Vec::new() };
        Ok(Explanation { crashes, ..explainer.alloc(alloc) })
    };
    answer(&call, explain).await
}

pub async fn volume(call: Call, Path(id): Path<String>) -> Answer<Explanation> {
    answer(&call, |explainer, state| Ok(explainer.volume(volumes::find(&call, state, &id)?))).await
}

pub async fn host_volume(call: Call, Path(id): Path<String>) -> Answer<Explanation> {
    let namespace = call.namespace()?;
    answer(&call, |explainer, state| Ok(explainer.host_volume(host_volumes::find(state, &namespace, &id)?))).await
}

pub async fn node(call: Call, Path(id): Path<String>) -> Answer<Explanation> {
    answer(&call, |explainer, state| Ok(explainer.node(nodes::find_even_purged(state, &id)?))).await
}
