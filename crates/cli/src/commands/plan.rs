//! `job plan`.

use std::collections::BTreeMap;

use clap::Args;
use serde_json::{Value, json};

use super::job::{print_failovers, print_warnings};
use super::records::failed_placements;
use crate::client::Client;
use crate::diff;
use crate::error::{Error, Result};
use crate::files::JobFile;
use crate::flags::switch;
use crate::format::{Fields, row, table, upcoming};
use crate::terminal::say;

/// The exit status of an error, since 1 means that allocations would be created or destroyed.
pub const FAILED: u8 = 255;
/// From this many on, preemptions are counted instead of listed.
const LISTED_MAX: usize = 10;

#[derive(Args)]
pub struct Plan {
    /// With =false, leave out the diff
    #[arg(long, default_value_t = true, value_parser = switch)]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    diff: bool,
    #[command(flatten)]
    file: JobFile,
}

impl Plan {
    pub async fn run(self, client: &Client) -> Result {
        let job = self.file.parse_checked()?;
        let id = job.entries().find(|(key, _)| key.eq_ignore_ascii_case("ID")).and_then(|(_, id)| id.as_str());
        let body = json!({"Job": job, "Diff": true});
        let plan = client.within(&job).put(&["job", id.unwrap_or_default(), "plan"]).body(body).json().await?;
        if self.diff {
            say(format_args!("{}\n", diff::render(&plan["Diff"], client.verbose)))?;
        }
        say(format_args!("Scheduler dry-run:\n{}\n", dry_run(client, &job, &plan)))?;
        print_failovers(&plan)?;
        print_warnings(&plan)?;
        let preempted = plan["Annotations"]["PreemptedAllocs"].items();
        if !preempted.is_empty() {
            say(format_args!("Preemptions:\n\n{}\n", preemptions(preempted)))?;
        }
        let index = &plan["JobModifyIndex"];
        say(format_args!(
            "Job Modify Index: {index}\nTo submit the job only if nobody has changed it since this plan, run:\n\n\
             pannier job run -check-index {index} {}",
            self.file.as_arguments(client.namespace())
        ))?;
        let moves = |(_, counts): (&String, &Value)| {
            ["Place", "Stop", "Migrate", "DestructiveUpdate", "Canary"].iter().any(|key| counts.int(key) > 0)
        };
        if plan["Diff"]["Type"] != "None" && plan["Annotations"]["DesiredTGUpdates"].entries().any(moves) {
            return Err(Error::Reported(1));
        }
        Ok(())
    }
}

fn dry_run(client: &Client, job: &Value, plan: &Value) -> String {
    let failures = failed_placements(client, plan);
    let verdict = match job.str("Type") {
        _ if failures.is_empty() => "- All tasks successfully allocated.",
        "system" => "- WARNING: Failed to place allocations on all nodes.",
        _ => "- WARNING: Failed to place all allocations.",
    };
    let mut lines = vec![verdict.to_owned()];
    lines.extend(failures.lines().map(|line| format!("  {line}")));
    let launch = upcoming(&plan["NextPeriodicLaunch"]);
    lines.extend(launch.map(|when| format!("- If submitted now, next periodic launch would be at {when}.")));
    lines.join("\n")
}

fn preemptions(allocs: &[Value]) -> String {
    if allocs.len() < LISTED_MAX {
        return table("Alloc ID|Job ID|Task Group", allocs.iter().map(|alloc| row(alloc, "ID|JobID|TaskGroup")));
    }
    let counted = |keys| {
        let mut counts = BTreeMap::<_, usize>::new();
        allocs.iter().for_each(|alloc| *counts.entry(row(alloc, keys)).or_default() += 1);
        Vec::from_iter(counts.into_iter().map(|(cells, count)| [cells, vec![count.to_string()]].concat()))
    };
    match counted("JobID|Namespace|JobType") {
        jobs if jobs.len() < LISTED_MAX => table("Job ID|Namespace|Job Type|Preemptions", jobs),
        _ => table("Job Type|Preemptions", counted("JobType")),
    }
}
