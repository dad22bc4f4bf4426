//! The allocation and the task that a command is aimed at.

use pannier_model::ClientStatus;
use pannier_wire::{AllocEntry, Allocation, JobEntry, endpoint};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::lookup;

/// With `is_job`, the ID is a job's.
pub async fn find(client: &Client, typed: &str, is_job: bool) -> Result<Allocation> {
    let entry = if is_job { newest_of(client, typed).await? } else { lookup::find(client, typed).await? };
    Ok(client.call(endpoint::ALLOC, [&entry.id.to_string()]).read().await?)
}

async fn newest_of(client: &Client, typed: &str) -> Result<AllocEntry> {
    let job: JobEntry = lookup::find(client, typed).await?;
    let allocs = client.within(&job.namespace).call(endpoint::JOB_ALLOCS, [&job.id]).read().await?;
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
