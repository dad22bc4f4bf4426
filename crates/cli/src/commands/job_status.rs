//! `job status`.

use clap::Args;
use serde_json::Value;

use super::{alloc, record_to_show, records};
use crate::args::Show;
use crate::client::Client;
use crate::error::Result;
use crate::format::{Fields, pairs, row, table, time};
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

pub fn list(client: &Client, jobs: &[Value]) -> String {
    let keys = if client.spans_namespaces() { "ID|Namespace|Type|Priority" } else { "ID|Type|Priority" };
    let rows = jobs.iter().map(|job| [row(job, keys), vec![status_of(job), time(&job["SubmitTime"])]].concat());
    table(&format!("{keys}|Status|Submit Date"), rows)
}

impl Status {
    pub async fn run(self, client: &Client) -> Result {
        let Some((client, job)) = &record_to_show(client, Kind::Job, &self.show).await? else { return Ok(()) };
        let id = job.str("ID");
        let datacenters: Vec<_> = job["Datacenters"].items().iter().filter_map(Value::as_str).collect();
        let basics = [
            ("ID", job.text("ID")),
            ("Name", job.text("Name")),
            ("Submit Date", time(&job["SubmitTime"])),
            ("Type", job.text("Type")),
            ("Priority", job.text("Priority")),
            ("Datacenters", datacenters.join(",")),
            ("Namespace", job.text("Namespace")),
            ("Node Pool", job.text("NodePool")),
            ("Status", status_of(job)),
            ("Periodic", job["Periodic"].is_object().to_string()),
            ("Parameterized", job["ParameterizedJob"].is_object().to_string()),
        ];
        let reason = client.explain("job", id).await?.reason;
        say(pairs(basics.into_iter().chain(reason.map(|reason| ("Reason", reason)))))?;
        if self.show.short {
            return Ok(());
        }

        let summary = client.get(&["job", id, "summary"]).json().await?;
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
