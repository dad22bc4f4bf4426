//! `job plan`.

use std::collections::BTreeMap;

use clap::Args;
use pannier_wire::{self as wire, AllocEntry, Change, GroupUpdates, JobRequest, endpoint};

use super::job::{print_failovers, print_warnings};
use crate::client::Client;
use crate::describe::failed_placements;
use crate::diff;
use crate::error::{Error, Result};
use crate::files::{JobFile, job_field};
use crate::flags::switch;
use crate::format::{row, table, upcoming};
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
        let body = JobRequest { job: self.file.parse_checked()?, diff: true, ..JobRequest::default() };
        let field = |name| job_field(&body.job, name);
        let plan = client.within(field("Namespace")).call(endpoint::PLAN_JOB, [field("ID")]).body(&body).read().await?;
        let changes = plan.diff.clone().unwrap_or_default();
        if self.diff {
            say(format_args!("{}\n", diff::render(&changes, client.verbose)))?;
        }
        say(format_args!("Scheduler dry-run:\n{}\n", dry_run(client, field("Type"), &plan)))?;
        print_failovers(&plan.failovers)?;
        print_warnings(&plan.warnings)?;
        let preempted = &plan.annotations.preempted_allocs;
        if !preempted.is_empty() {
            say(format_args!("Preemptions:\n\n{}\n", preemptions(preempted)))?;
        }
        let index = plan.job_modify_index;
        say(format_args!(
            "Job Modify Index: {index}\nTo submit the job only if nobody has changed it since this plan, run:\n\n\
             pannier job run -check-index {index} {}",
            self.file.as_arguments(client.namespace.as_deref())
        ))?;
        let moves = |it: &GroupUpdates| [it.place, it.stop, it.migrate, it.destructive_update, it.canary] != [0; 5];
        if changes.contents.change != Change::None && plan.annotations.updates.values().any(moves) {
            return Err(Error::Reported(1));
        }
        Ok(())
    }
}

fn dry_run(client: &Client, job_type: &str, plan: &wire::Plan) -> String {
    let failures = failed_placements(client, &plan.failures, None);
    let verdict = match job_type {
        _ if failures.is_empty() => "- All tasks successfully allocated.",
        "system" => "- WARNING: Failed to place allocations on all nodes.",
        _ => "- WARNING: Failed to place all allocations.",
    };
    let mut lines = vec![verdict.to_owned()];
    lines.extend(failures.lines().map(|line| format!("  {line}")));
    let launch = upcoming(plan.next_periodic_launch);
    lines.extend(launch.map(|when| format!("- If submitted now, next periodic launch would be at {when}.")));
    lines.join("\n")
}

fn preemptions(allocs: &[AllocEntry]) -> String {
    if allocs.len() < LISTED_MAX {
        return table(
            "Alloc ID|Job ID|Task Group",
            allocs.iter().map(|alloc| row![alloc.id, alloc.job_id, alloc.task_group]),
        );
    }
    let counted = |cells: fn(&AllocEntry) -> Vec<String>| {
        let mut counts = BTreeMap::<_, usize>::new();
        allocs.iter().for_each(|alloc| *counts.entry(cells(alloc)).or_default() += 1);
        Vec::from_iter(counts.into_iter().map(|(cells, count)| [cells, vec![count.to_string()]].concat()))
    };
    match counted(|alloc| row![alloc.job_id, alloc.namespace, alloc.job_type]) {
        jobs if jobs.len() < LISTED_MAX => table("Job ID|Namespace|Job Type|Preemptions", jobs),
        _ => table("Job Type|Preemptions", counted(|alloc| row![alloc.job_type])),
    }
}
