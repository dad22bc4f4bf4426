//! The allocation and the task that a command is aimed at.

use serde_json::Value;

use super::alloc::group_of;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::format::Fields;
use crate::lookup::Kind;

/// With `is_job`, the ID is a job's.
pub async fn find(client: &Client, typed: &str, is_job: bool) -> Result<Value> {
    let entry = if is_job { newest_of(client, typed).await? } else { Kind::Alloc.find(client, typed).await? };
    client.get(&["allocation", entry.str("ID")]).json().await
}

async fn newest_of(client: &Client, typed: &str) -> Result<Value> {
    let job = Kind::Job.find(client, typed).await?;
    let allocs = client.within(&job).get(&["job", job.str("ID"), "allocations"]).json().await?;
    let newest =
        allocs.items().iter().max_by_key(|alloc| (alloc["ClientStatus"] == "running", alloc.int("CreateIndex")));
    newest.cloned().ok_or_else(|| Error::input(format!("Job {:?} has no allocations", job.str("ID"))))
}

pub fn pick_task<'a>(alloc: &'a Value, asked: Option<&'a str>) -> Result<&'a str> {
    let names: Vec<_> = group_of(alloc)["Tasks"].items().iter().map(|task| task.str("Name")).collect();
    match (asked, &names[..]) {
        (None, [only]) => Ok(only),
        (Some(name), _) if names.contains(&name) => Ok(name),
        (Some(name), _) => {
            Err(Error::input(format!("The allocation has no task {name:?}. Its tasks: {}", names.join(", "))))
        }
        _ => Err(Error::input(format!("Name one of the allocation's tasks: {}", names.join(", ")))),
    }
}
