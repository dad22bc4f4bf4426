//! Parsing, checking, submitting and stopping jobs.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use pannier_jobspec::{JobInputs, Source, parse_job};
use pannier_model::*;
use pannier_server::new_id;
use pannier_state::Command;
use serde::Deserialize;
use serde_json::{Value, json};

use super::jobs::find;
use crate::Agent;
use crate::admit::job::{Verdict, bulleted, judge};
use crate::call::{Call, decode};
use crate::error::{Error, Result};

/// A large job takes long enough to hold up renewals on the same thread.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let failed = |_| Error::Status(StatusCode::INTERNAL_SERVER_ERROR, "the job could not be read".into());
    tokio::task::spawn_blocking(work).await.map_err(failed)?
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ParseRequest {
    #[serde(rename = "JobHCL")]
    text: String,
    variables: Option<String>,
    canonicalize: bool,
}

/// The job file can read nothing of this machine: no files and no environment.
pub async fn parse(body: Bytes) -> Result {
    let job = off_thread(move || {
        let request: ParseRequest = decode(&body)?;
        let var_files = Vec::from_iter(request.variables.map(|text| Source::new("variables.hcl", &text)));
        let inputs = JobInputs { var_files: &var_files, ..JobInputs::default() };
        let job = parse_job(&Source::new("input.hcl", &request.text), &inputs).map_err(Error::invalid)?;
        if request.canonicalize { Ok(json!(Job::from_wire(job).map_err(Error::invalid)?)) } else { Ok(job) }
    });
    Ok(Json(job.await?).into_response())
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Submission {
    #[serde(alias = "job")]
    job: Value,
    namespace: Option<String>,
    enforce_index: bool,
    job_modify_index: Index,
    preserve_counts: bool,
}

async fn examine(agent: Arc<Agent>, call: &Call, body: Bytes) -> Result<(Submission, Verdict)> {
    let (state, namespace) = (call.server.confirmed_state().await?, call.params.text("namespace").map(String::from));
    off_thread(move || {
        let mut submission: Submission = decode(&body)?;
        if submission.job.is_null() {
            return Err(Error::invalid("the request needs a \"Job\""));
        }
        let namespace = namespace.or(submission.namespace.take()).filter(|name| !name.is_empty());
        let verdict = judge(submission.job.take(), namespace.as_deref(), &agent.info.region, &state);
        Ok((submission, verdict))
    })
    .await
}

pub async fn validate(State(agent): State<Arc<Agent>>, call: Call, body: Bytes) -> Result {
    let (_, Verdict { job, warnings }) = examine(agent, &call, body).await?;
    let errors = job.err().unwrap_or_default();
    let body = json!({
        "DriverConfigValidated": true,
        "ValidationErrors": (!errors.is_empty()).then_some(&errors),
        "Error": bulleted("error", &errors),
        "Warnings": bulleted("warning", &warnings),
    });
    Ok(call.reply(call.server.state().index(), body))
}

pub async fn register(State(agent): State<Arc<Agent>>, call: Call, body: Bytes) -> Result {
    store(agent, call, None, body).await
}

pub async fn update(State(agent): State<Arc<Agent>>, call: Call, Path(id): Path<String>, body: Bytes) -> Result {
    store(agent, call, Some(id), body).await
}

async fn store(agent: Arc<Agent>, call: Call, id: Option<String>, body: Bytes) -> Result {
    let (submission, Verdict { job, warnings }) = examine(agent, &call, body).await?;
    let mut job = job.map_err(|errors| Error::invalid(format_args!("the job has {}", bulleted("error", &errors))))?;
    if let Some(id) = id.filter(|id| id != job.id.as_str()) {
        return Err(Error::invalid(format_args!("the path names job {id:?}, and the body job {:?}", job.id)));
    }
    if let Some(stored) = call.server.state().job(&job.key()).filter(|_| submission.preserve_counts) {
        for group in &mut job.task_groups {
            group.count = stored.current.spec.group(&group.name).map_or(group.count, |stored| stored.count);
        }
        // Some rules, such as one writer for a disk, depend on the count.
        job = Job::from_wire(json!(job)).map_err(Error::invalid)?;
    }
    let (key, eval) = (job.key(), EvalId::from_bits(new_id()));
    let check_index = submission.enforce_index.then_some(submission.job_modify_index);
    let index = call.server.submit(Command::RegisterJob { spec: job.into(), eval, check_index }).await?;
    Ok(evaluated(&call, &key, eval, index, &warnings))
}

fn evaluated(call: &Call, key: &JobKey, eval: EvalId, index: Index, warnings: &[String]) -> Response {
    let job_index = call.server.state().job(key).map_or(index, |job| job.current.index);
    let body = json!({
        "EvalID": eval,
        "EvalCreateIndex": index,
        "JobModifyIndex": job_index,
        "Index": index,
        "Warnings": bulleted("warning", warnings),
    });
    call.reply(index, body)
}

pub async fn stop(call: Call, Path(id): Path<String>) -> Result {
    let (job, eval) = (JobKey::new(call.namespace()?, id), EvalId::from_bits(new_id()));
    let index =
        call.server.submit(Command::StopJob { job: job.clone(), purge: call.params.flag("purge")?, eval }).await?;
    Ok(evaluated(&call, &job, eval, index, &[]))
}

pub async fn evaluate(call: Call, Path(id): Path<String>, body: Bytes) -> Result {
    let (job, eval) = (JobKey::new(call.namespace()?, id), EvalId::from_bits(new_id()));
    if decode::<Value>(&body)?["EvalOptions"]["ForceReschedule"] == true {
        let state = call.server.confirmed_state().await?;
        let failed =
            state.own_allocs(find(&state, &job)?).filter(|alloc| alloc.client_status() == ClientStatus::Failed);
        let allocs = failed.filter(|alloc| alloc.next.is_none()).map(|alloc| alloc.id).collect();
        call.server.submit(Command::Evict { allocs, why: Eviction::Operator }).await?;
    }
    let index = call.server.submit(Command::Evaluate { job: job.clone(), trigger: Trigger::JobRegister, eval }).await?;
    Ok(evaluated(&call, &job, eval, index, &[]))
}
