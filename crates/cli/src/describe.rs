//! The scheduler's records in words, as several commands show them.

use std::collections::BTreeMap;

use pannier_model::{EvalId, GroupName, Span};
use pannier_wire::{Deployment, GroupProgress, PlacementFailure};

use crate::client::Client;
use crate::format::{fields, table, time};

pub fn deployment(client: &Client, deployment: &Deployment) -> String {
    let basics = fields! {
        "ID" => client.id(deployment.id),
        "Job ID" => deployment.job,
        "Job Version" => deployment.job_version,
        "Status" => deployment.status,
        "Description" => deployment.status_description,
    };
    format!("{basics}\n\nDeployed\n{}", groups(deployment))
}

/// A column's title, whether it is shown, and its cell.
type Column = (&'static str, bool, fn(&GroupProgress) -> String);

/// How far each group is. A column that no group uses is left out.
/// What a failed task wrote last, set off from Pannier's own words.
pub fn crash(client: &Client, crash: &pannier_wire::Crash) -> String {
    let when = crate::format::ago(crash.time);
    let title = format!(
        "Last stderr of task {:?} in allocation {} ({}, {when}):",
        crash.task,
        client.id(crash.alloc),
        crash.message
    );
    crash.output.lines().fold(title, |text, line| text + "\n  | " + line)
}

pub fn groups(deployment: &Deployment) -> String {
    let any = |holds: fn(&GroupProgress) -> bool| deployment.task_groups.values().any(holds);
    let has_canaries = any(|group| group.desired_canaries > 0);
    let promoted =
        |group: &GroupProgress| if group.desired_canaries == 0 { "N/A".into() } else { group.promoted.to_string() };
    let columns: [Column; 8] = [
        ("Auto Revert", any(|group| group.auto_revert), |group| group.auto_revert.to_string()),
        ("Promoted", has_canaries, promoted),
        ("Desired", true, |group| group.desired_total.to_string()),
        ("Canaries", has_canaries, |group| group.desired_canaries.to_string()),
        ("Placed", true, |group| group.placed_allocs.to_string()),
        ("Healthy", true, |group| group.healthy_allocs.to_string()),
        ("Unhealthy", true, |group| group.unhealthy_allocs.to_string()),
        ("Progress Deadline", any(|group| group.progress_deadline != Span::ZERO), |group| {
            time(group.require_progress_by)
        }),
    ];
    let shown = || columns.iter().filter(|(_, is_shown, _)| *is_shown);
    let line = |(name, group): (&GroupName, _)| {
        [name.to_string()].into_iter().chain(shown().map(|(.., cell)| cell(group))).collect()
    };
    let header = shown().fold("Task Group".to_owned(), |header, (title, ..)| header + "|" + title);
    table(&header, deployment.task_groups.iter().map(line))
}

/// Whole lines, or nothing if all was placed. `blocked` is the evaluation that waits for room.
pub fn failed_placements(
    client: &Client,
    failures: &BTreeMap<GroupName, PlacementFailure>,
    blocked: Option<EvalId>,
) -> String {
    let mut lines = Vec::new();
    for (group, why) in failures {
        let count = why.coalesced_failures.saturating_add(1);
        let plural = if count == 1 { "" } else { "s" };
        lines.push(format!("Task Group {group:?} (failed to place {count} allocation{plural}):"));
        if why.nodes_evaluated == 0 {
            lines.push("  * No nodes were eligible for evaluation".into());
        }
        for (rule, nodes) in &why.constraint_filtered {
            lines.push(format!("  * Constraint {rule:?}: {nodes} nodes excluded by filter"));
        }
        for (what, nodes) in &why.dimension_exhausted {
            lines.push(format!("  * Dimension {what:?} exhausted on {nodes} nodes"));
        }
    }
    lines.extend(blocked.map(|eval| format!("Evaluation {:?} places the rest as soon as it can", client.id(eval))));
    lines.into_iter().map(|line| line + "\n").collect()
}
