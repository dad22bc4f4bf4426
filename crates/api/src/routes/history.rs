//! A job's versions: listing them, marking one stable, and going back to one.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, State};
use pannier_model::{Job, JobKey};
use pannier_state::{Command, Refusal};
use pannier_wire as wire;
use pannier_wire::VersionRequest;

use super::jobs::{check_id, find, read_job};
use super::submit::{evaluated, resubmit};
use crate::agent::Agent;
use crate::body::decode;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::reply::Answer;
use crate::{diff, render};

pub async fn versions(call: Call, Path(id): Path<String>) -> Answer<wire::JobVersions> {
    let wants_diffs = call.params.flag("diffs")?;
    read_job(call, id, |state, job| {
        let versions = job.versions().map(|each| render::job::job(state, each));
        let steps = job.versions().zip(&job.earlier).filter(|_| wants_diffs);
        let diffs = steps.map(|(new, old)| diff::between(Some((&old.spec, old.stopped)), (&new.spec, new.stopped)));
        wire::JobVersions { versions: versions.collect(), diffs: diffs.collect() }
    })
    .await
}

fn read(call: &Call, id: String, body: &Bytes) -> Result<(JobKey, VersionRequest)> {
    let request: VersionRequest = decode(body)?;
    check_id(&id, request.job.as_deref())?;
    Ok((JobKey::new(call.namespace()?, id), request))
}

pub async fn set_stable(call: Call, Path(id): Path<String>, body: Bytes) -> Answer<wire::Written> {
    let (job, request) = read(&call, id, &body)?;
    let index =
        call.server.submit(Command::SetStable { job, version: request.job_version, stable: request.stable }).await?;
    Ok(call.reply(index, wire::Written { index }))
}

pub async fn revert(
    State(agent): State<Arc<Agent>>,
    call: Call,
    Path(id): Path<String>,
    body: Bytes,
) -> Answer<wire::Evaluated> {
    let (key, VersionRequest { job_version: wanted, enforce_prior_version, vault_token, .. }) = read(&call, id, &body)?;
    let state = call.server.confirmed_state().await?;
    let job = find(&state, &key)?;
    let target = job.versions().find(|each| each.version == wanted);
    let target = target.ok_or_else(|| Refusal::UnknownVersion(key.clone(), wanted))?;
    let present = job.current.version;
    if let Some(expected) = enforce_prior_version.filter(|expected| *expected != present) {
        return Err(Error::conflict(format_args!("job {key} is at version {present}, not {expected}")));
    }
    if wanted == present {
        return Err(Error::invalid(format_args!("job {key} is at version {wanted} already")));
    }
    if target.stopped {
        return Err(Error::invalid(format_args!(
            "version {wanted} of job {key} only records that it was stopped; pick another, or stop the job"
        )));
    }
    call.rights.check_job(&state, &target.spec)?;
    call.server.check_vault_policies(&target.spec, vault_token).await?;
    let (eval, index, warnings) = resubmit(agent, &call, Job::clone(&target.spec), job.current.index).await?;
    Ok(evaluated(&call, &key, eval, index, &warnings))
}
