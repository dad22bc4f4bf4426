//! The allocation and the task that a command is aimed at.

use pannier_model::{ClientStatus, JobId};
use pannier_wire::{AllocEntry, Allocation, JobEntry, endpoint};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::lookup;

/// With `is_job`, the ID is a job's.
pub async fn find(client: &Client, typed: &str, is_job: bool) -> Result<Allocation> {
    let entry = if is_job { newest_of(client, typed).await? } else { lookup::find(client, typed).await? };
    Ok(client.call(endpoint::ALLOC, [&entry.id.to_string()]).read().await?)
}

/// The jobs that a periodic or parameterized job has launched, oldest first. Any other job is its own only run.
pub async fn runs_of(client: &Client, job: &JobEntry) -> Result<Vec<JobId>> {
    if !job.periodic && !job.parameterized_job {
        return Ok(vec![job.id.clone()]);
    }
    let mut runs: Vec<JobEntry> = lookup::list(&client.within(&job.namespace), &format!("{}/", job.id)).await?;
    runs.retain(|run| run.parent == job.id.as_str());
    runs.sort_by_key(|run| run.indexes.create_index);
    Ok(runs.into_iter().map(|run| run.id).collect())
}

async fn newest_of(client: &Client, typed: &str) -> Result<AllocEntry> {
    let job: JobEntry = lookup::find(client, typed).await?;
    let mut allocs = Vec::new();
    for run in runs_of(client, &job).await?.iter().rev() {
        allocs = client.within(&job.namespace).call(endpoint::JOB_ALLOCS, [run]).read().await?;
        if !allocs.is_empty() {
            break;
        }
    }
    let rank = |alloc: &AllocEntry| (alloc.client_status == ClientStatus::Running, alloc.indexes.create_index);
    allocs.into_iter().max_by_key(rank).ok_or_else(|| Error::input(format!("Job {:?} has no allocations", job.id)))
}

pub fn pick_task<'a>(alloc: &'a Allocation, asked: Option<&'a str>) -> Result<&'a str> {
    let names: Vec<_> =
        alloc.group().into_iter().flat_map(|group| &group.tasks).map(|task| task.name.as_str()).collect();
    match (asked, &names[..]) {
        (None, [only]) => Ok(only),
        (Some(name), _) if names.contains(&name) => Ok(name),
        (Some(name), _) => {
            Err(Error::input(format!("The allocation has no task {name:?}. Its tasks: {}", names.join(", "))))
        }
        _ => Err(Error::input(format!("Name one of the allocation's tasks: {}", names.join(", ")))),
    }
}
