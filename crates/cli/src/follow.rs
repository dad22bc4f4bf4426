//! Following an evaluation and its deployment until they end.

use std::fmt::Display;

use clap::Args;
use serde_json::Value;

use crate::client::Client;
use crate::commands::records;
use crate::error::{Error, Result};
use crate::format::{Fields, now};
use crate::live::Live;
use crate::terminal::say;

/// Nomad's exit status when something could not be placed.
const UNPLACED: u8 = 2;

pub fn headline(text: impl Display) -> Result {
    say(format_args!("==> {}: {text}", now()))
}

pub fn progress(text: impl Display) -> Result {
    say(format_args!("    {}: {text}", now()))
}

/// Prints the one-line reason each time the wait changes.
#[derive(Default)]
pub struct Reasons {
    last: Option<(String, Option<String>)>,
}

impl Reasons {
    pub async fn update(&mut self, client: &Client, subject: &str, id: &str) -> Result {
        // It is only commentary: whatever is wrong shows in the request that is being followed.
        let Ok(explanation) = client.explain(subject, id).await else { return Ok(()) };
        let (Some(wait), Some(reason)) = (explanation.waits.first(), &explanation.reason) else { return Ok(()) };
        // A failing call alternates between running and waiting to be tried again, and its count grows.
        let key = match &wait.last_error {
            Some(error) => (wait.who.clone(), error.split_once(": ").map(|(_, text)| text.to_owned())),
            None => (format!("{} {}", wait.who, wait.what), None),
        };
        if self.last.replace(key.clone()) == Some(key) { Ok(()) } else { progress(reason) }
    }
}

#[derive(Args)]
pub struct Detach {
    /// Print the evaluation's ID and return
    #[arg(long)]
    pub detach: bool,
}

impl Detach {
    /// Follows the reply's evaluation, if it has one.
    pub async fn or_follow(&self, client: &Client, reply: &Value) -> Result {
        match reply.str("EvalID") {
            "" => Ok(()),
            eval if self.detach => say(format_args!("Evaluation ID: {eval}")),
            eval => evaluation(client, eval).await,
        }
    }
}

pub async fn evaluation(client: &Client, id: &str) -> Result {
    let mut index = 0;
    let mut eval = client.watch(&["evaluation", id], &mut index).await?;
    let name = client.id(&eval, "ID");
    headline(format_args!("Monitoring evaluation {name:?}"))?;
    progress(format_args!("Evaluation triggered by job {:?}", eval.str("JobID")))?;
    let live = Live::new(format_args!("Evaluation {name:?} is waiting"));
    while matches!(eval.str("Status"), "pending" | "blocked") {
        eval = live.during("", client.watch(&["evaluation", id], &mut index)).await?;
    }
    let client = &client.within(&eval);
    let has_deployment = !eval.str("DeploymentID").is_empty();
    if has_deployment {
        progress(format_args!("Evaluation within deployment: {:?}", client.id(&eval, "DeploymentID")))?;
    }
    for alloc in client.watch(&["evaluation", id, "allocations"], &mut 0).await?.items() {
        let (alloc, node, group) = (client.id(alloc, "ID"), client.id(alloc, "NodeID"), alloc.str("TaskGroup"));
        progress(format_args!("Allocation {alloc:?} created: node {node:?}, group {group:?}"))?;
    }
    let is_placed = eval["FailedTGAllocs"].entries().next().is_none();
    let but = if is_placed { "" } else { " but failed to place all allocations:" };
    headline(format_args!("Evaluation {name:?} finished with status {:?}{but}", eval.str("Status")))?;
    for line in records::failed_placements(client, &eval).lines() {
        say(format_args!("    {line}"))?;
    }
    if has_deployment {
        deployment(client, eval.str("DeploymentID")).await?;
    } else if eval.str("TriggeredBy") != "job-deregister" {
        Reasons::default().update(client, "job", eval.str("JobID")).await?;
    }
    if is_placed { Ok(()) } else { Err(Error::Reported(UNPLACED)) }
}

/// A failed deployment's rollback is followed too, and does not make it a success.
pub async fn deployment(client: &Client, id: &str) -> Result {
    let ended = until_over(client, id).await?;
    if ended.str("Status") == "successful" {
        return Ok(());
    }
    let cause = failure_in(client, id).await;
    let mut outcome = None;
    if ended.str("StatusDescription").contains(" - rolling back") {
        let all = client.watch(&["job", ended.str("JobID"), "deployments"], &mut 0).await?;
        let is_next = |each: &&Value| each.int("JobVersion") - 1 == ended.int("JobVersion");
        if let Some(rollback) = all.items().iter().find(is_next) {
            say("")?;
            outcome = Some(until_over(client, rollback.str("ID")).await?);
        }
    }
    say("")?;
    say(verdict(&ended, cause.as_deref(), outcome.as_ref()))?;
    Err(Error::Reported(1))
}

/// The last words of a deployment that has not succeeded: what failed, why, and what runs now.
fn verdict(ended: &Value, cause: Option<&str>, rollback: Option<&Value>) -> String {
    let job = ended.str("JobID");
    let version = ended.int("JobVersion");
    let description = ended.str("StatusDescription");
    let (why, target) = description.split_once(" - rolling back to job version ").unwrap_or((description, ""));
    let mut text = format!("The deployment of version {version} of job {job:?} {}: {why}.", ended_as(ended));
    text.extend(cause.map(|cause| format!("\n{cause}.")));
    match rollback {
        Some(rollback) if rollback["Status"] == "successful" => {
            let now = rollback.int("JobVersion");
            text + &format!("\nThe job was reverted: version {now}, a copy of version {target}, now runs.")
        }
        Some(rollback) => text + &format!("\nIts revert to version {target} {} too.", ended_as(rollback)),
        None if target.is_empty() => text,
        None => text + &format!("\nThe job is being reverted to version {target}."),
    }
}

fn ended_as(deployment: &Value) -> &'static str {
    if deployment["Status"] == "cancelled" { "was cancelled" } else { "failed" }
}

/// What went wrong in the first of the deployment's allocations that is unhealthy. It is only commentary.
async fn failure_in(client: &Client, deployment: &str) -> Option<String> {
    const FAILURES: [&str; 5] =
        ["Terminated", "Driver Failure", "Setup Failure", "Failed Artifact Download", "Alloc Unhealthy"];
    let allocs = client.get(&["deployment", "allocations", deployment]).json().await.ok()?;
    let alloc = allocs.items().iter().find(|alloc| alloc["DeploymentStatus"]["Healthy"] == false)?;
    let mut tasks: Vec<_> = alloc["TaskStates"].entries().collect();
    tasks.sort_by_key(|(_, task)| task["Failed"] != true);
    tasks.into_iter().find_map(|(name, task)| {
        let event = task["Events"].items().iter().find(|event| FAILURES.contains(&event.str("Type")))?;
        Some(format!("Task {name:?} of allocation {}: {}", client.id(alloc, "ID"), event.str("DisplayMessage")))
    })
}

async fn until_over(client: &Client, id: &str) -> Result<Value> {
    let (mut index, mut reasons, mut said) = (0, Reasons::default(), None);
    let mut deployment = client.watch(&["deployment", id], &mut index).await?;
    let name = client.id(&deployment, "ID");
    headline(format_args!("Monitoring deployment {name:?}"))?;
    let live = Live::new(format_args!("Deployment {name:?} in progress"));
    while matches!(deployment.str("Status"), "running" | "paused") {
        let awaited = awaited_command(&deployment);
        if let Some((state, command)) = awaited.filter(|_| awaited != said) {
            progress(format_args!("Deployment {name:?} {state}: run `pannier deployment {command} {name}`"))?;
        }
        said = awaited;
        if awaited.is_none() {
            reasons.update(client, "job", deployment.str("JobID")).await?;
        }
        let groups = records::groups(&deployment);
        deployment = live.during(&groups, client.watch(&["deployment", id], &mut index)).await?;
    }
    let status = deployment.str("Status");
    if status == "failed" {
        Reasons::default().update(client, "job", deployment.str("JobID")).await?;
    }
    headline(format_args!("Deployment {name:?} {status}\n\n{}", records::deployment(client, &deployment)))?;
    Ok(deployment)
}

/// If only an operator can move the deployment on: why, and with which command.
fn awaited_command(deployment: &Value) -> Option<(&'static str, &'static str)> {
    let groups =
        || deployment["TaskGroups"].entries().map(|(_, group)| group).filter(|it| it.int("DesiredCanaries") > 0);
    let unpromoted = || groups().filter(|group| group["Promoted"] != true);
    let is_ready = unpromoted().next().is_some()
        && unpromoted().all(|group| group.int("HealthyAllocs") >= group.int("DesiredCanaries"));
    if deployment["Status"] == "paused" {
        return Some(("is paused", "resume"));
    }
    (is_ready && groups().any(|group| group["AutoPromote"] != true))
        .then_some(("has healthy canaries, and awaits promotion", "promote"))
}
