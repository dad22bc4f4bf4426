//! Following an evaluation and its deployment until they end.

use std::collections::BTreeSet;
use std::fmt::Display;

use clap::Args;
use pannier_model::{DeploymentId, DeploymentStatus, EvalId, EvalStatus, TaskName};
use pannier_wire::{Deployment, endpoint};

use crate::client::{Client, Explain};
use crate::describe;
use crate::error::{Error, Result};
use crate::format::now;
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
    /// The tasks whose standard error has been shown.
    crashed: BTreeSet<TaskName>,
}

impl Reasons {
    pub async fn update(&mut self, client: &Client, subject: Explain, id: &str) -> Result {
        // It is only commentary: whatever is wrong shows in the request that is being followed.
        let Ok(explanation) = client.call(subject, [id]).read().await else { return Ok(()) };
        let (Some(wait), Some(reason)) = (explanation.waits.first(), &explanation.reason) else { return Ok(()) };
        // A failing call alternates between running and waiting to be tried again, and its count grows.
        let key = match &wait.last_error {
            Some(error) => (wait.who.clone(), error.split_once(": ").map(|(_, text)| text.to_owned())),
            None => (format!("{} {}", wait.who, wait.what), None),
        };
        if self.last.replace(key.clone()) != Some(key) {
            progress(reason)?;
        }
        let mut news = explanation.crashes.iter().filter(|crash| self.crashed.insert(crash.task.clone()));
        news.try_for_each(|crash| progress(describe::crash(client, crash).replace('\n', "\n    ")))
    }
}

#[derive(Args)]
pub struct Detach {
    /// Print the evaluation's ID and return
    #[arg(long)]
    pub detach: bool,
}

impl Detach {
    /// Follows the evaluation, if there is one.
    pub async fn or_follow(&self, client: &Client, eval: Option<EvalId>) -> Result {
        match eval {
            None => Ok(()),
            Some(eval) if self.detach => say(format_args!("Evaluation ID: {eval}")),
            Some(eval) => evaluation(client, eval).await,
        }
    }
}

pub async fn evaluation(client: &Client, id: EvalId) -> Result {
    let id = &id.to_string();
    let mut index = 0;
    let mut eval = client.watch(endpoint::EVAL, [id], &mut index).await?;
    let name = client.id(id);
    headline(format_args!("Monitoring evaluation {name:?}"))?;
    progress(format_args!("Evaluation triggered by job {:?}", eval.job))?;
    let live = Live::new(format_args!("Evaluation {name:?} is waiting"));
    while eval.status != EvalStatus::Complete {
        eval = live.during("", client.watch(endpoint::EVAL, [id], &mut index)).await?;
    }
    let client = &client.within(&eval.namespace);
    if let Some(deployment) = eval.deployment.0 {
        progress(format_args!("Evaluation within deployment: {:?}", client.id(deployment)))?;
    }
    for alloc in client.watch(endpoint::EVAL_ALLOCS, [id], &mut 0).await? {
        let node = client.id(alloc.node);
        progress(format_args!(
            "Allocation {:?} created: node {node:?}, group {:?}",
            client.id(alloc.id),
            alloc.task_group
        ))?;
    }
    let is_placed = eval.failures.is_empty();
    let but = if is_placed { "" } else { " but failed to place all allocations:" };
    headline(format_args!("Evaluation {name:?} finished with status {:?}{but}", eval.status.as_str()))?;
    for line in describe::failed_placements(client, &eval.failures, eval.blocked_eval.0).lines() {
        say(format_args!("    {line}"))?;
    }
    if let Some(id) = eval.deployment.0 {
        deployment(client, id).await?;
    } else if eval.triggered_by != "job-deregister" {
        Reasons::default().update(client, endpoint::EXPLAIN_JOB, &eval.job).await?;
    }
    if is_placed { Ok(()) } else { Err(Error::Reported(UNPLACED)) }
}

/// A failed deployment's rollback is followed too, and does not make it a success.
pub async fn deployment(client: &Client, id: DeploymentId) -> Result {
    let ended = until_over(client, id).await?;
    if ended.status == DeploymentStatus::Successful {
        return Ok(());
    }
    let cause = failure_in(client, id).await;
    let mut outcome = None;
    if ended.status_description.contains(" - rolling back") {
        let all = client.watch(endpoint::JOB_DEPLOYMENTS, [&ended.job], &mut 0).await?;
        if let Some(rollback) = all.iter().find(|each| each.job_version == ended.job_version + 1) {
            say("")?;
            outcome = Some(until_over(client, rollback.id).await?);
        }
    }
    say("")?;
    say(verdict(&ended, cause.as_deref(), outcome.as_ref()))?;
    Err(Error::Reported(1))
}

/// The last words of a deployment that has not succeeded: what failed, why, and what runs now.
fn verdict(ended: &Deployment, cause: Option<&str>, rollback: Option<&Deployment>) -> String {
    let Deployment { job, job_version: version, status_description: description, .. } = ended;
    let (why, target) = description.split_once(" - rolling back to job version ").unwrap_or((description, ""));
    let mut text = format!("The deployment of version {version} of job {job:?} {}: {why}.", ended_as(ended));
    text.extend(cause.map(|cause| format!("\n{cause}")));
    match rollback {
        Some(rollback) if rollback.status == DeploymentStatus::Successful => {
            let now = rollback.job_version;
            text + &format!("\nThe job was reverted: version {now}, a copy of version {target}, now runs.")
        }
        Some(rollback) => text + &format!("\nIts revert to version {target} {} too.", ended_as(rollback)),
        None if target.is_empty() => text,
        None => text + &format!("\nThe job is being reverted to version {target}."),
    }
}

fn ended_as(deployment: &Deployment) -> &'static str {
    if deployment.status == DeploymentStatus::Cancelled { "was cancelled" } else { "failed" }
}

/// What went wrong in the first of the deployment's allocations that is unhealthy. It is only commentary.
async fn failure_in(client: &Client, deployment: DeploymentId) -> Option<String> {
    const FAILURES: [&str; 5] =
        ["Terminated", "Driver Failure", "Setup Failure", "Failed Artifact Download", "Alloc Unhealthy"];
    let allocs = client.call(endpoint::DEPLOYMENT_ALLOCS, [&deployment.to_string()]).read().await.ok()?;
    let alloc =
        allocs.iter().find(|alloc| alloc.deployment_status.as_ref().is_some_and(|it| it.healthy == Some(false)))?;
    let mut tasks: Vec<_> = alloc.tasks().collect();
    tasks.sort_by_key(|(_, task)| !task.failed);
    let failure = tasks.into_iter().find_map(|(name, task)| {
        let event = task.events.iter().find(|event| FAILURES.contains(&event.kind.as_str()))?;
        Some(format!("Task {name:?} of allocation {}: {}.", client.id(alloc.id), event.display_message))
    })?;
    let explanation = client.call(endpoint::EXPLAIN_ALLOC, [&alloc.id.to_string()]).read().await.ok();
    let crashes = explanation.iter().flat_map(|explanation| &explanation.crashes);
    Some(crashes.fold(failure, |text, crash| text + "\n" + &describe::crash(client, crash)))
}

async fn until_over(client: &Client, id: DeploymentId) -> Result<Deployment> {
    let id = &id.to_string();
    let mut index = 0;
    let mut reasons = Reasons::default();
    let mut said = None;
    let mut deployment = client.watch(endpoint::DEPLOYMENT, [id], &mut index).await?;
    let name = client.id(id);
    headline(format_args!("Monitoring deployment {name:?}"))?;
    let live = Live::new(format_args!("Deployment {name:?} in progress"));
    while deployment.status.is_active() {
        let awaited = awaited_command(&deployment);
        if let Some((state, command)) = awaited.filter(|_| awaited != said) {
            progress(format_args!("Deployment {name:?} {state}: run `pannier deployment {command} {name}`"))?;
        }
        said = awaited;
        if awaited.is_none() {
            reasons.update(client, endpoint::EXPLAIN_JOB, &deployment.job).await?;
        }
        let groups = describe::groups(&deployment);
        deployment = live.during(&groups, client.watch(endpoint::DEPLOYMENT, [id], &mut index)).await?;
    }
    let status = deployment.status;
    if status == DeploymentStatus::Failed {
        reasons.last = None;
        reasons.update(client, endpoint::EXPLAIN_JOB, &deployment.job).await?;
    }
    headline(format_args!("Deployment {name:?} {status}\n\n{}", describe::deployment(client, &deployment)))?;
    Ok(deployment)
}

/// If only an operator can move the deployment on: why, and with which command.
fn awaited_command(deployment: &Deployment) -> Option<(&'static str, &'static str)> {
    if deployment.status == DeploymentStatus::Paused {
        return Some(("is paused", "resume"));
    }
    let groups = || deployment.task_groups.values().filter(|group| group.desired_canaries > 0);
    let unpromoted = || groups().filter(|group| !group.promoted);
    let is_ready =
        unpromoted().next().is_some() && unpromoted().all(|group| group.healthy_allocs >= group.desired_canaries);
    (is_ready && groups().any(|group| !group.auto_promote))
        .then_some(("has healthy canaries, and awaits promotion", "promote"))
}
