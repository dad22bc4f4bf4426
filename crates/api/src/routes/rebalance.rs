//! Spreading a job again.

use axum::extract::Path;
use pannier_model::{JobKey, JobType};
use pannier_state::Command;
use pannier_wire::Written;

use super::jobs;
use crate::call::Call;
use crate::error::Error;
use crate::reply::Answer;

pub async fn begin(call: Call, Path(id): Path<String>) -> Answer<Written> {
    let job = JobKey::new(call.namespace()?, id);
    let state = call.server.confirmed_state().await?;
    let current = &jobs::find(&state, &job)?.current;
    if current.spec.job_type != JobType::Service || current.stopped {
        return Err(Error::invalid(format_args!("only a service job that runs can be rebalanced, and {job} is none")));
    }
    submit(&call, job, true).await
}

pub async fn stop(call: Call, Path(id): Path<String>) -> Answer<Written> {
    submit(&call, JobKey::new(call.namespace()?, id), false).await
}

async fn submit(call: &Call, job: JobKey, is_wanted: bool) -> Answer<Written> {
    let index = call.server.submit(Command::Rebalance { job, is_wanted }).await?;
    Ok(call.reply(index, Written { index }))
}
