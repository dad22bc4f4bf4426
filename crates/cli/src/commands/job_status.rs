//! `job status`.

use clap::Args;
use pannier_model::{EvalStatus, GroupName};
use pannier_wire::{ChildrenSummary, Explanation, GroupSummary, Job, JobEntry, endpoint};

use crate::client::Client;
use crate::error::Result;
use crate::format::{fields, pairs, row, table, time, upcoming, word};
use crate::lookup::list;
use crate::options::Show;
use crate::show::record_to_show;
use crate::terminal::{say, section};
use crate::{describe, tables};

#[derive(Args)]
pub struct Status {
    /// List the job's evaluations
    #[arg(long)]
    evals: bool,
    /// Include the allocations of a purged job of the same name
    #[arg(long)]
    all_allocs: bool,
    #[command(flatten)]
    pub show: Show,
}

fn basics(job: &Job, explanation: Explanation) -> String {
    let spec = &job.spec;
    let mut basics = vec![
        ("ID", spec.id.to_string()),
        ("Name", spec.name.clone()),
        ("Submit Date", time(job.submit_time)),
        ("Type", spec.job_type.to_string()),
        ("Priority", spec.priority.to_string()),
        ("Datacenters", spec.datacenters.join(",")),
        ("Namespace", spec.namespace.to_string()),
        ("Node Pool", spec.node_pool.clone()),
        ("Status", tables::job_status(job.status, job.stop)),
    ];
    basics.extend(explanation.health.map(|health| ("Health", word(health))));
    basics.push(("Periodic", spec.periodic.is_some().to_string()));
    basics.push(("Parameterized", spec.parameterized.is_some().to_string()));
    if !job.dispatch_idempotency_token.is_empty() {
        basics.push(("Idempotency Token", job.dispatch_idempotency_token.clone()));
    }
    if spec.periodic.is_some() && spec.parameterized.is_none() {
        let none = if job.stop { "none (job stopped)" } else { "none" };
        basics.push(("Next Periodic Launch", job.next_periodic_launch.and_then(upcoming).unwrap_or(none.into())));
    }
    basics.extend(explanation.reason.map(|reason| ("Reason", reason)));
    pairs(basics)
}

async fn print_children(client: &Client, job: &pannier_model::Job, summary: &ChildrenSummary) -> Result {
    let (counts, title, none) = if let Some(rules) = &job.parameterized {
        let facts = fields! {
            "Payload" => rules.payload,
            "Required Metadata" => rules.meta_required.join(", "),
            "Optional Metadata" => rules.meta_optional.join(", "),
        };
        section("Parameterized Job", facts)?;
        ("Parameterized Job Summary", "Dispatched Jobs", "No dispatched instances of parameterized job found")
    } else {
        ("Children Job Summary", "Previously Launched Jobs", "No instances of periodic job found")
    };
    section(counts, table("Pending|Running|Dead", [row![summary.pending, summary.running, summary.dead]]))?;
    let mut children: Vec<JobEntry> = list(client, &format!("{}/", job.id)).await?;
    children.retain(|child| child.parent == *job.id);
    if children.is_empty() {
        return say(format_args!("\n{none}"));
    }
    section(title, table("ID|Status", children.iter().map(|child| row![child.id, tables::status_with_health(child)])))
}

impl Status {
    pub async fn run(self, client: &Client) -> Result {
        let Some((client, job)) = &record_to_show::<JobEntry, _>(client, endpoint::JOB, &self.show).await? else {
            return Ok(());
        };
        let id = job.spec.id.as_str();
        say(basics(job, client.call(endpoint::EXPLAIN_JOB, [id]).read().await?))?;
        if self.show.short {
            return Ok(());
        }

        let summary = client.call(endpoint::JOB_SUMMARY, [id]).read().await?;
        if job.spec.periodic.is_some() || job.spec.parameterized.is_some() {
            return print_children(client, &job.spec, &summary.children).await;
        }
        let line = |(name, it): (&GroupName, &GroupSummary)| {
            row![name, it.queued, it.starting, it.running, it.failed, it.complete, it.lost, it.unknown]
        };
        let header = "Task Group|Queued|Starting|Running|Failed|Complete|Lost|Unknown";
        section("Summary", table(header, summary.summary.iter().map(line)))?;

        let evals = client.call(endpoint::JOB_EVALS, [id]).read().await?;
        if self.evals || client.verbose {
            section("Evaluations", tables::evals(client, &evals))?;
        }
        if let Some(eval) = evals.iter().find(|eval| eval.status == EvalStatus::Blocked) {
            section(
                "Placement Failure",
                describe::failed_placements(client, &eval.failures, eval.blocked_eval.0).trim_end(),
            )?;
        }
        if let Some(deployment) = client.call(endpoint::LATEST_DEPLOYMENT, [id]).read().await? {
            section("Latest Deployment", describe::deployment(client, &deployment))?;
        }
        let allocs = client.call(endpoint::JOB_ALLOCS, [id]).query("all", self.all_allocs).read().await?;
        section("Allocations", tables::allocs(client, &allocs))
    }
}
