//! The scheduler's records: deployments and evaluations.

use clap::Args;
use pannier_hcl::units::parse_duration;
use pannier_model::Span;
use serde_json::Value;

use super::alloc::moment;
use super::record_to_show;
use crate::args::Show;
use crate::client::Client;
use crate::error::Result;
use crate::follow;
use crate::format::{Fields, pairs, row, table, time};
use crate::lookup::Kind;
use crate::terminal::{say, section};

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
        let entry = Kind::Deployment.find(client, typed).await?;
        follow::deployment(&client.within(&entry), entry.str("ID")).await
    }
}

pub async fn deployment_status(client: &Client, show: &Show) -> Result {
    let Some((client, record)) = &record_to_show(client, Kind::Deployment, show).await? else { return Ok(()) };
    say(deployment(client, record))
}

pub fn deployments(client: &Client, records: &[Value]) -> String {
    let line =
        |each: &Value| [vec![client.id(each, "ID")], row(each, "JobID|JobVersion|Status|StatusDescription")].concat();
    table("ID|Job ID|Job Version|Status|Description", records.iter().map(line))
}

pub fn deployment(client: &Client, record: &Value) -> String {
    let basics = pairs([
        ("ID", client.id(record, "ID")),
        ("Job ID", record.text("JobID")),
        ("Job Version", record.text("JobVersion")),
        ("Status", record.text("Status")),
        ("Description", record.text("StatusDescription")),
    ]);
    format!("{basics}\n\nDeployed\n{}", groups(record))
}

pub fn groups(record: &Value) -> String {
    let groups = || record["TaskGroups"].entries();
    let reverts = groups().any(|(_, group)| group["AutoRevert"] == true);
    let has_canaries = groups().any(|(_, group)| group.int("DesiredCanaries") > 0);
    let columns = [
        ("Auto Revert", "AutoRevert", reverts),
        ("Promoted", "Promoted", has_canaries),
        ("Desired", "DesiredTotal", true),
        ("Canaries", "DesiredCanaries", has_canaries),
        ("Placed", "PlacedAllocs", true),
        ("Healthy", "HealthyAllocs", true),
        ("Unhealthy", "UnhealthyAllocs", true),
        ("Progress Deadline", "RequireProgressBy", groups().any(|(_, group)| group.int("ProgressDeadline") != 0)),
    ];
    let shown = || columns.iter().filter(|(.., is_shown)| *is_shown);
    let line = |(name, group): (&String, &Value)| {
        let cells = shown().map(|&(_, key, _)| match key {
            "Promoted" if group.int("DesiredCanaries") == 0 => "N/A".into(),
            "RequireProgressBy" => time(&group[key]),
            _ => group.text(key),
        });
        [name.clone()].into_iter().chain(cells).collect()
    };
    let header = shown().fold("Task Group".to_owned(), |header, (title, ..)| header + "|" + title);
    table(&header, groups().map(line))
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
            Some(typed) => follow::evaluation(client, Kind::Eval.find(client, typed).await?.str("ID")).await,
            None => eval_status(client, &self.show).await,
        }
    }
}

fn has_failures(eval: &Value) -> String {
    match eval.str("Status") {
        "blocked" => "N/A - In Progress".into(),
        _ => eval["FailedTGAllocs"].entries().next().is_some().to_string(),
    }
}

pub fn evals(client: &Client, records: &[Value]) -> String {
    let line = |eval: &Value| {
        let fields = row(eval, "Priority|TriggeredBy|JobID|Namespace|NodeID|Status");
        [vec![client.id(eval, "ID")], fields, vec![has_failures(eval)]].concat()
    };
    table("ID|Priority|Triggered By|Job ID|Namespace|Node ID|Status|Placement Failures", records.iter().map(line))
}

pub async fn eval_status(client: &Client, show: &Show) -> Result {
    let Some((client, eval)) = &record_to_show(client, Kind::Eval, show).await? else { return Ok(()) };
    say(pairs([
        ("ID", client.id(eval, "ID")),
        ("Create Time", moment(client, eval, "CreateTime")),
        ("Modify Time", moment(client, eval, "ModifyTime")),
        ("Status", eval.text("Status")),
        ("Type", eval.text("Type")),
        ("TriggeredBy", eval.text("TriggeredBy")),
        ("Job ID", eval.text("JobID")),
        ("Namespace", eval.text("Namespace")),
        ("Priority", eval.text("Priority")),
        ("Placement Failures", has_failures(eval)),
    ]))?;
    match failed_placements(client, eval).trim_end() {
        failures if failures.is_empty() || show.short => Ok(()),
        failures => section("Failed Placements", failures),
    }
}

/// Whole lines, or nothing if all was placed.
pub fn failed_placements(client: &Client, eval: &Value) -> String {
    let mut lines = Vec::new();
    for (group, why) in eval["FailedTGAllocs"].entries() {
        let count = why.int("CoalescedFailures").saturating_add(1);
        lines.push(format!(
            "Task Group {group:?} (failed to place {count} allocation{}):",
            if count == 1 { "" } else { "s" }
        ));
        if why.int("NodesEvaluated") == 0 {
            lines.push("  * No nodes were eligible for evaluation".into());
        }
        let (filtered, exhausted) = (why["ConstraintFiltered"].entries(), why["DimensionExhausted"].entries());
        lines
            .extend(filtered.map(|(rule, nodes)| format!("  * Constraint {rule:?}: {nodes} nodes excluded by filter")));
        lines.extend(exhausted.map(|(what, nodes)| format!("  * Dimension {what:?} exhausted on {nodes} nodes")));
    }
    if !eval.str("BlockedEval").is_empty() {
        lines.push(format!("Evaluation {:?} places the rest as soon as it can", client.id(eval, "BlockedEval")));
    }
    lines.into_iter().map(|line| line + "\n").collect()
}
