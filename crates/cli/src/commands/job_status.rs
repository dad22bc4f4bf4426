//! `job status`.

use clap::Args;
use serde_json::{Value, json};

use super::{alloc, record_to_show, records};
use crate::args::Show;
use crate::client::Client;
use crate::error::Result;
use crate::format::{Fields, pairs, row, table, time, upcoming};
use crate::lookup::Kind;
use crate::terminal::{say, section};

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

fn status_of(job: &Value) -> String {
    job.text("Status") + if job["Stop"] == true { " (stopped)" } else { "" }
}

/// Scripts know Nomad's columns, so only a job in trouble has more in its status.
fn status_with_health(job: &Value) -> String {
    match job.str("Health") {
        "" | "healthy" | "progressing" => status_of(job),
        trouble => format!("{} ({trouble})", status_of(job)),
    }
}

pub fn list(client: &Client, jobs: &[Value]) -> String {
    let keys = if client.spans_namespaces() { "ID|Namespace" } else { "ID" };
    let line = |job: &Value| {
        let kinds = [("Periodic", "/periodic"), ("ParameterizedJob", "/parameterized")];
        let kind =
            kinds.iter().filter(|(key, _)| job[key] == true).fold(job.text("Type"), |kind, (_, word)| kind + word);
        [row(job, keys), vec![kind, job.text("Priority"), status_with_health(job), time(&job["SubmitTime"])]].concat()
    };
    table(&format!("{keys}|Type|Priority|Status|Submit Date"), jobs.iter().map(line))
}

async fn print_children(client: &Client, job: &Value, summary: &Value) -> Result {
    let rules = &job["ParameterizedJob"];
    let (counts, list, none) = if rules.is_object() {
        let facts = [
            ("Payload", rules.text("Payload")),
            ("Required Metadata", rules["MetaRequired"].words(", ")),
            ("Optional Metadata", rules["MetaOptional"].words(", ")),
        ];
        section("Parameterized Job", pairs(facts))?;
        ("Parameterized Job Summary", "Dispatched Jobs", "No dispatched instances of parameterized job found")
    } else {
        ("Children Job Summary", "Previously Launched Jobs", "No instances of periodic job found")
    };
    section(counts, table("Pending|Running|Dead", [row(&summary["Children"], "Pending|Running|Dead")]))?;
    let mut children = Kind::Job.list(client, &format!("{}/", job.str("ID"))).await?;
    children.retain(|child| child["ParentID"] == job["ID"]);
    if children.is_empty() {
        return say(format_args!("\n{none}"));
    }
    section(list, table("ID|Status", children.iter().map(|child| vec![child.text("ID"), status_with_health(child)])))
}

impl Status {
    pub async fn run(self, client: &Client) -> Result {
        let Some((client, job)) = &record_to_show(client, Kind::Job, &self.show).await? else { return Ok(()) };
        let id = job.str("ID");
        let (is_periodic, is_parameterized) = (job["Periodic"].is_object(), job["ParameterizedJob"].is_object());
        let explanation = client.explain("job", id).await?;
        let mut basics = vec![
            ("ID", job.text("ID")),
            ("Name", job.text("Name")),
            ("Submit Date", time(&job["SubmitTime"])),
            ("Type", job.text("Type")),
            ("Priority", job.text("Priority")),
            ("Datacenters", job["Datacenters"].words(",")),
            ("Namespace", job.text("Namespace")),
            ("Node Pool", job.text("NodePool")),
            ("Status", status_of(job)),
        ];
        basics.extend(json!(explanation.health).as_str().map(|health| ("Health", health.into())));
        basics.extend([("Periodic", is_periodic.to_string()), ("Parameterized", is_parameterized.to_string())]);
        if !job.str("DispatchIdempotencyToken").is_empty() {
            basics.push(("Idempotency Token", job.text("DispatchIdempotencyToken")));
        }
        if is_periodic && !is_parameterized {
            let none = if job["Stop"] == true { "none (job stopped)" } else { "none" };
            basics.push(("Next Periodic Launch", upcoming(&job["NextPeriodicLaunch"]).unwrap_or(none.into())));
        }
        say(pairs(basics.into_iter().chain(explanation.reason.map(|reason| ("Reason", reason)))))?;
        if self.show.short {
            return Ok(());
        }

        let summary = client.get(&["job", id, "summary"]).json().await?;
        if is_periodic || is_parameterized {
            return print_children(client, job, &summary).await;
        }
        let counts = "Queued|Starting|Running|Failed|Complete|Lost|Unknown";
        let groups =
            summary["Summary"].entries().map(|(name, group)| [vec![name.clone()], row(group, counts)].concat());
        section("Summary", table(&format!("Task Group|{counts}"), groups))?;

        let evals = client.get(&["job", id, "evaluations"]).json().await?;
        if self.evals || client.verbose {
            section("Evaluations", records::evals(client, evals.items()))?;
        }
        if let Some(blocked) = evals.items().iter().find(|eval| eval["Status"] == "blocked") {
            section("Placement Failure", records::failed_placements(client, blocked).trim_end())?;
        }
        let deployment = client.get(&["job", id, "deployment"]).json().await?;
        if deployment.is_object() {
            section("Latest Deployment", records::deployment(client, &deployment))?;
        }
        let allocs = client.get(&["job", id, "allocations"]).query("all", self.all_allocs).json().await?;
        section("Allocations", alloc::list(client, allocs.items()))
    }
}
