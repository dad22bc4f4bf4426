//! `job action`: runs the command that a task's `action` block names.

use clap::Args;
use pannier_model::{ClientStatus, Task, TaskAction};
use pannier_wire::{AllocEntry, Allocation, endpoint};

use super::exec::Session;
use super::target::find;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::lookup::find_job;

#[derive(Args)]
pub struct Action {
    /// Run it in this job's newest allocation that has the action
    #[arg(long, required_unless_present = "alloc")]
    job: Option<String>,
    /// Run it in this allocation
    #[arg(long)]
    alloc: Option<String>,
    /// The group, if several have the action
    #[arg(long)]
    group: Option<String>,
    /// The task, if several have the action
    #[arg(long)]
    task: Option<String>,
    #[command(flatten)]
    session: Session,
    action: String,
    /// Added to the action's own
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

impl Action {
    pub async fn run(self, client: &Client) -> Result {
        let alloc = match &self.alloc {
            Some(typed) => find(client, typed, false).await?,
            None => self.newest_alloc(client).await?,
        };
        let (task, action) =
            self.only(alloc.group().into_iter().flat_map(|group| self.offers_in(&group.tasks)), "task")?;
        let command = [&action.command].into_iter().chain(&action.args).chain(&self.arguments);
        self.session.run(client, alloc.entry().id, &task.name, &Vec::from_iter(command.cloned())).await
    }

    fn offers_in<'a>(&self, tasks: &'a [Task]) -> impl Iterator<Item = (&'a Task, &'a TaskAction)> {
        let meant = tasks.iter().filter(|task| self.task.as_ref().is_none_or(|name| task.name.as_str() == name));
        meant.filter_map(|task| Some((task, task.actions.iter().find(|action| action.name == self.action)?)))
    }

    fn only<T>(&self, mut found: impl Iterator<Item = T>, noun: &str) -> Result<T> {
        match (found.next(), found.next()) {
            (Some(only), None) => Ok(only),
            (None, _) => Err(Error::input(format!("No such {noun} has the action {:?}", self.action))),
            _ => Err(Error::input(format!("Several {noun}s have the action {:?}; name one with -{noun}", self.action))),
        }
    }

    async fn newest_alloc(&self, client: &Client) -> Result<Allocation> {
        let (client, id) = find_job(client, self.job.as_deref().unwrap_or_default()).await?;
        let job = client.call(endpoint::JOB, [&id]).read().await?;
        let groups = job.task_groups.iter().map(|group| &group.spec);
        let meant = groups.filter(|group| self.group.as_ref().is_none_or(|name| group.name.as_str() == name));
        let group = self.only(meant.filter(|group| self.offers_in(&group.tasks).next().is_some()), "group")?;
        let runs = |alloc: &AllocEntry| alloc.client_status == ClientStatus::Running && alloc.task_group == group.name;
        let allocs = client.call(endpoint::JOB_ALLOCS, [&id]).read().await?;
        let newest = allocs.into_iter().filter(runs).max_by_key(|alloc| alloc.indexes.create_index);
        let newest = newest.ok_or_else(|| Error::input(format!("No allocation of group {:?} runs", group.name)))?;
        Ok(client.call(endpoint::ALLOC, [&newest.id.to_string()]).read().await?)
    }
}
