//! The scheduler's records: deployments and evaluations.

use clap::Args;
use pannier_hcl::units::parse_duration;
use pannier_model::Span;
use pannier_wire::{Deployment, Evaluation, endpoint};

use crate::client::Client;
use crate::error::Result;
use crate::format::fields;
use crate::lookup::find;
use crate::options::Show;
use crate::show::record_to_show;
use crate::tables::{has_failures, moment};
use crate::terminal::{say, section};
use crate::{describe, follow};

#[derive(Args)]
pub struct DeploymentStatus {
    /// Follow it until it ends
    #[arg(long, requires = "id", conflicts_with_all = ["json", "template"])]
    monitor: bool,
    /// How often Nomad's command looks again. This one hears of each change at once.
    #[arg(long = "wait", hide = true, value_parser = |text: &str| parse_duration(text).map_err(|it| it.to_string()))]
    _wait: Option<Span>,
    #[command(flatten)]
    show: Show,
}

impl DeploymentStatus {
    pub async fn run(self, client: &Client) -> Result {
        let Some(typed) = self.show.id.as_ref().filter(|_| self.monitor) else {
            return deployment_status(client, &self.show).await;
        };
        let entry: Deployment = find(client, typed).await?;
        follow::deployment(&client.within(&entry.namespace), entry.id).await
    }
}

pub async fn deployment_status(client: &Client, show: &Show) -> Result {
    let Some((client, record)) = &record_to_show::<Deployment, _>(client, endpoint::DEPLOYMENT, show).await? else {
        return Ok(());
    };
    say(describe::deployment(client, record))
}

#[derive(Args)]
pub struct EvalStatus {
    /// Follow it, and its deployment, until they end
    #[arg(long, requires = "id", conflicts_with_all = ["json", "template"])]
    monitor: bool,
    #[command(flatten)]
    show: Show,
}

impl EvalStatus {
    pub async fn run(self, client: &Client) -> Result {
        match self.show.id.as_ref().filter(|_| self.monitor) {
            Some(typed) => follow::evaluation(client, find::<Evaluation>(client, typed).await?.id).await,
            None => eval_status(client, &self.show).await,
        }
    }
}

pub async fn eval_status(client: &Client, show: &Show) -> Result {
    let Some((client, eval)) = &record_to_show::<Evaluation, _>(client, endpoint::EVAL, show).await? else {
        return Ok(());
    };
    say(fields! {
        "ID" => client.id(eval.id),
        "Create Time" => moment(client, eval.create_time),
        "Modify Time" => moment(client, eval.modify_time),
        "Status" => eval.status,
        "Type" => eval.job_type,
        "TriggeredBy" => eval.triggered_by,
        "Job ID" => eval.job,
        "Namespace" => eval.namespace,
        "Priority" => eval.priority,
        "Placement Failures" => has_failures(eval),
    })?;
    match describe::failed_placements(client, &eval.failures, eval.blocked_eval.0).trim_end() {
        failures if failures.is_empty() || show.short => Ok(()),
        failures => section("Failed Placements", failures),
    }
}
