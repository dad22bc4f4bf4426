//! `alloc restart` and `job restart`.

use std::io::{self, IsTerminal};

use clap::{Args, ValueEnum};
use futures::future::{join_all, try_join_all};
use pannier_hcl::units::parse_duration;
use pannier_model::{AllocId, ClientStatus, Span, TaskName, TaskPhase};
use pannier_wire::{AllocEntry, DesiredStatus, RestartRequest, TaskState, endpoint};

use crate::client::Client;
use crate::describe::failed_placements;
use crate::error::{Error, Result};
use crate::follow::{Reasons, headline, progress};
use crate::live::Live;
use crate::lookup::{find, find_job};
use crate::output::warn_if_given;
use crate::terminal::{ask, say, warn};

async fn restart(client: &Client, alloc: AllocId, task: &str, all_tasks: bool) -> Result {
    let body = RestartRequest { task_name: task.into(), all_tasks };
    client.call(endpoint::RESTART_ALLOC, [&alloc.to_string()]).body(&body).send().await?;
    Ok(())
}

/// The allocation, once it has changed since `index`.
async fn watch(client: &Client, alloc: AllocId, index: &mut u64) -> Result<AllocEntry> {
    Ok(client.watch(endpoint::ALLOC, [&alloc.to_string()], index).await?.detail.entry)
}

#[derive(Args)]
pub struct AllocRestart {
    /// Also restart tasks that have run to their end, in their lifecycle's order
    #[arg(long, conflicts_with_all = ["task", "task_flag"])]
    all_tasks: bool,
    /// Restart only this task
    #[arg(long = "task", value_name = "TASK")]
    task_flag: Option<String>,
    allocation: String,
    task: Option<String>,
}

impl AllocRestart {
    pub async fn run(self, client: &Client) -> Result {
        let alloc: AllocEntry = find(client, &self.allocation).await?;
        restart(client, alloc.id, &self.task_flag.or(self.task).unwrap_or_default(), self.all_tasks).await
    }
}

#[derive(Clone, Copy)]
enum BatchSize {
    Count(usize),
    Percent(usize),
}

fn batch_size(text: &str) -> Result<BatchSize, &'static str> {
    match text.strip_suffix('%').unwrap_or(text).parse() {
        Ok(0) | Err(_) => Err("expected a whole number or a percentage, above zero"),
        Ok(number) if text.ends_with('%') => Ok(BatchSize::Percent(number)),
        Ok(number) => Ok(BatchSize::Count(number)),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum BatchWait {
    Ask,
    For(Span),
}

fn batch_wait(text: &str) -> Result<BatchWait, String> {
    if text.eq_ignore_ascii_case("ask") {
        return Ok(BatchWait::Ask);
    }
    parse_duration(text).map(BatchWait::For).map_err(|error| error.to_string())
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum OnError {
    Ask,
    Fail,
}

#[derive(Args)]
pub struct JobRestart {
    /// Also restart tasks that have run to their end, in their lifecycle's order
    #[arg(long, conflicts_with = "task")]
    all_tasks: bool,
    /// How many allocations to restart at once
    #[arg(long, value_name = "N|N%", default_value = "1", value_parser = batch_size)]
    batch_size: BatchSize,
    /// The pause between batches
    #[arg(long, value_name = "DURATION|ask", default_value = "0s", value_parser = batch_wait)]
    batch_wait: BatchWait,
    /// Only this group. It can be repeated
    #[arg(long)]
    group: Vec<String>,
    /// Only this task. It can be repeated
    #[arg(long)]
    task: Vec<String>,
    /// What to do after a batch that failed. Without a terminal, ask means fail
    #[arg(long, value_enum, default_value = "ask")]
    on_error: OnError,
    /// Stop the allocations and have them replaced, instead of restarting them in place
    #[arg(long, conflicts_with = "task")]
    reschedule: bool,
    /// With -reschedule, do not wait out the shutdown_delay
    #[arg(long)]
    no_shutdown_delay: bool,
    /// Answer every question with yes
    #[arg(long)]
    yes: bool,
    job: String,
}

fn allocations(count: usize) -> String {
    format!("{count} allocation{}", if count == 1 { "" } else { "s" })
}

impl JobRestart {
    pub async fn run(mut self, client: &Client) -> Result {
        if self.batch_wait == BatchWait::Ask && !self.yes && !io::stdin().is_terminal() {
            return Err(Error::input("Error: -batch-wait=ask needs a terminal"));
        }
        let is_in_place = self.no_shutdown_delay && !self.reschedule;
        warn_if_given(is_in_place, "-no-shutdown-delay", "only -reschedule can skip the delay");
        self.task.sort();
        self.task.dedup();
        let (client, id) = &find_job(client, &self.job).await?;
        let allocs = self.chosen(client, id).await?;
        if allocs.is_empty() {
            return say("No allocations to restart");
        }
        let size = match self.batch_size {
            BatchSize::Count(count) => count,
            BatchSize::Percent(share) => allocs.len().saturating_mul(share).div_ceil(100),
        };
        headline(format_args!("Restarting {}", allocations(allocs.len())))?;
        let mut errors = Vec::new();
        let mut batches = allocs.chunks(size).peekable();
        while let Some(batch) = batches.next() {
            let latest = client.watch(endpoint::LATEST_DEPLOYMENT, [id], &mut 0).await?;
            if let Some(active) = latest.filter(|it| it.status.is_active()) {
                let name = client.id(active.id);
                errors.push(format!("Deployment {name:?} is {:?}; wait for it to end", active.status.as_str()));
                break;
            }
            if size > 1 {
                headline(format_args!("Restarting a batch of {}", allocations(batch.len())))?;
            }
            let earlier = errors.len();
            let work = join_all(batch.iter().map(|it| self.handle(client, it)));
            let outcomes = Live::new(format_args!("Waiting for {}", allocations(batch.len()))).during("", work).await;
            for (alloc, outcome) in batch.iter().zip(outcomes) {
                errors.extend(outcome.err().map(|error| format!("Allocation {:?}: {error}", client.id(alloc.id))));
            }
            if batches.peek().is_some() && !self.proceeds(&errors[earlier..]).await? {
                if errors.is_empty() {
                    return headline("Job restart canceled");
                }
                break;
            }
        }
        if errors.is_empty() {
            return headline("Job restart finished\n\nJob restarted successfully!");
        }
        headline("Job restart finished with errors")?;
        Err(Error::Input(format!("\n* {}", errors.join("\n* "))))
    }

    async fn chosen(&self, client: &Client, id: &str) -> Result<Vec<AllocEntry>> {
        let job = client.call(endpoint::JOB, [id]).read().await?;
        let is_chosen = |group: &str| self.group.is_empty() || self.group.iter().any(|each| each == group);
        let groups = || job.task_groups.iter().map(|group| &group.spec).filter(|group| is_chosen(&group.name));
        if let Some(name) = self.group.iter().find(|name| groups().all(|group| group.name.as_str() != *name)) {
            return Err(Error::input(format!("Job {id:?} has no group {name:?}")));
        }
        let tasks = || groups().flat_map(|group| &group.tasks);
        if let Some(name) = self.task.iter().find(|name| tasks().all(|task| task.name.as_str() != *name)) {
            return Err(Error::input(format!("The chosen groups of job {id:?} have no task {name:?}")));
        }
        let mut allocs = client.call(endpoint::JOB_ALLOCS, [id]).read().await?;
        allocs.retain(|alloc| alloc.is_live() && is_chosen(&alloc.task_group));
        allocs.retain(|alloc| self.task.is_empty() || self.tasks_of(alloc).next().is_some());
        Ok(allocs)
    }

    fn tasks_of(&self, alloc: &AllocEntry) -> impl Iterator<Item = &String> {
        self.task.iter().filter(|name| alloc.task(name).is_some())
    }

    /// Asks and waits between two batches.
    async fn proceeds(&mut self, errors: &[String]) -> Result<bool> {
        let has_failed = !errors.is_empty();
        if has_failed && (self.on_error == OnError::Fail || !(self.yes || io::stdin().is_terminal())) {
            return Ok(false);
        }
        if !self.yes && (has_failed || self.batch_wait == BatchWait::Ask) {
            errors.iter().for_each(warn);
            let answer = ask("Proceed with the next batch? A duration sets the pause from here on. [y/N]")?;
            match parse_duration(&answer) {
                Ok(pause) => self.batch_wait = BatchWait::For(pause),
                Err(_) if matches!(answer.as_str(), "y" | "yes") => {}
                Err(_) => return Ok(false),
            }
        }
        if let BatchWait::For(pause @ Span(1..)) = self.batch_wait {
            headline(format_args!("Waiting {pause} before restarting the next batch"))?;
            tokio::time::sleep(pause.to_std()).await;
        }
        Ok(true)
    }

    /// Returns once the allocation, or its replacement, runs again.
    async fn handle(&self, client: &Client, alloc: &AllocEntry) -> Result {
        let id = alloc.id;
        let subject = format!("allocation {:?} for group {:?}", client.id(id), alloc.task_group);
        if self.reschedule {
            progress(format_args!("Rescheduling {subject}"))?;
            return reschedule(client, id, self.no_shutdown_delay).await;
        }
        if self.task.is_empty() {
            progress(format_args!("Restarting {} tasks in {subject}", if self.all_tasks { "all" } else { "running" }))?;
            restart(client, id, "", self.all_tasks).await?;
        }
        self.tasks_of(alloc).try_for_each(|task| progress(format_args!("Restarting task {task:?} in {subject}")))?;
        try_join_all(self.tasks_of(alloc).map(|task| restart(client, id, task, false))).await?;

        let mut index = 0;
        loop {
            let now = watch(client, id, &mut index).await?;
            let is_starting = |(name, before): (&TaskName, &TaskState)| {
                before.state == TaskPhase::Running
                    && now.task(name).is_some_and(|task| task.state == TaskPhase::Pending)
            };
            match now.client_status {
                status @ (ClientStatus::Failed | ClientStatus::Lost | ClientStatus::Unknown) => {
                    return Err(Error::input(format!("it is {status}")));
                }
                _ if now.is_live() && alloc.tasks().any(is_starting) => {}
                _ => return Ok(()),
            }
        }
    }
}

async fn reschedule(client: &Client, old: AllocId, skips_delay: bool) -> Result {
    let stop = client.call(endpoint::STOP_ALLOC, [&old.to_string()]).query("no_shutdown_delay", skips_delay);
    let eval = stop.read().await?.eval;
    let mut id = old;
    let mut index = 0;
    let mut reasons = Reasons::default();
    loop {
        let alloc = watch(client, id, &mut index).await?;
        let name = client.id(id);
        if let Some(replacement) = alloc.next_allocation.0 {
            let next = client.id(replacement);
            progress(format_args!("Allocation {name:?} replaced by {next:?}, waiting for {next:?} to start running"))?;
            id = replacement;
            index = 0;
            continue;
        }
        match alloc.client_status {
            _ if id == old => {
                // A replacement is placed in the commit that stops it, if it fits anywhere.
                let eval = client.watch(endpoint::EVAL, [&eval.to_string()], &mut 0).await?;
                let why = failed_placements(client, &eval.failures, eval.blocked_eval.0);
                return Err(Error::input(format!("no replacement was placed\n{why}").trim_end()));
            }
            ClientStatus::Pending if alloc.is_live() => {
                reasons.update(client, endpoint::EXPLAIN_ALLOC, &id.to_string()).await?
            }
            status @ (ClientStatus::Running | ClientStatus::Complete) if alloc.desired_status == DesiredStatus::Run => {
                return progress(format_args!("Allocation {name:?} is {:?}", status.as_str()));
            }
            status => return Err(Error::input(format!("its replacement did not come up, and is {status}"))),
        }
    }
}
