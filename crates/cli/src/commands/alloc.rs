//! `alloc status`, `stop`, `signal` and `checks`.

use clap::Args;
use pannier_model::{Task, TaskGroup, VolumeMount, VolumeType};
use pannier_wire::{AllocDetail, AllocEntry, Port, SignalRequest, TaskEvent, endpoint};

use super::usage;
use crate::client::Client;
use crate::error::Result;
use crate::format::{fields, megabytes, pairs, row, table, time};
use crate::lookup::find_id;
use crate::options::{Listing, Show};
use crate::show::record_to_show;
use crate::tables::moment;
use crate::terminal::{say, section};
use crate::{describe, follow};

#[derive(Args)]
pub struct Status {
    /// Also measure what its tasks use
    #[arg(long)]
    stats: bool,
    #[command(flatten)]
    show: Show,
}

impl Status {
    pub async fn run(self, client: &Client) -> Result {
        status(client, &self.show).await?;
        match self.show.id.filter(|_| self.stats && !self.show.listing.is_raw()) {
            Some(typed) => usage::of_alloc(client, &find_id::<AllocEntry>(client, &typed).await?).await,
            None => Ok(()),
        }
    }
}

pub async fn status(client: &Client, show: &Show) -> Result {
    let Some((client, alloc)) = &record_to_show::<AllocEntry, _>(client, endpoint::ALLOC, show).await? else {
        return Ok(());
    };
    let explanation = client.call(endpoint::EXPLAIN_ALLOC, [&alloc.entry().id.to_string()]).read().await?;
    let reason = explanation.reason.map(|reason| ("Reason", reason));
    say(pairs(basics(client, &alloc.detail).into_iter().chain(reason)))?;
    if show.short {
        return Ok(());
    }
    let ports = alloc.entry().allocated_resources.as_ref().map_or(&[][..], |resources| &resources.shared.ports);
    if !ports.is_empty() {
        let line = |port: &Port| {
            let to = if port.to > 0 { format!(" -> {}", port.to) } else { String::new() };
            row![port.label, format!("{}:{}{to}", port.host_ip, port.value)]
        };
        section("Allocation Addresses:", table("Label|Address", ports.iter().map(line)))?;
    }
    let Some(group) = alloc.group() else { return Ok(()) };
    group.tasks.iter().try_for_each(|task| print_task(&alloc.detail, group, task))?;
    explanation.crashes.iter().try_for_each(|crash| say(format_args!("\n{}", describe::crash(client, crash))))
}

fn basics(client: &Client, detail: &AllocDetail) -> Vec<(&'static str, String)> {
    let alloc = &detail.entry;
    let mut basics = vec![
        ("ID", alloc.id.to_string()),
        ("Eval ID", client.id(alloc.eval)),
        ("Name", alloc.name.clone()),
        ("Node ID", client.id(alloc.node)),
        ("Node Name", alloc.node_name.clone()),
        ("Job ID", alloc.job_id.to_string()),
        ("Job Version", alloc.job_version.to_string()),
        ("Client Status", alloc.client_status.to_string()),
        ("Client Description", alloc.client_description.clone()),
        ("Desired Status", alloc.desired_status.to_string()),
        ("Desired Description", alloc.desired_description.clone()),
        ("Created", moment(client, alloc.create_time)),
        ("Modified", moment(client, alloc.modify_time)),
    ];
    let standing = alloc.deployment_status.clone().unwrap_or_default();
    if let Some(deployment) = detail.deployment.0 {
        let health = standing.healthy.map_or("unset", |healthy| if healthy { "healthy" } else { "unhealthy" });
        basics.extend([("Deployment ID", client.id(deployment)), ("Deployment Health", health.into())]);
    }
    basics.extend(standing.canary.then(|| ("Canary", "true".into())));
    basics.extend(alloc.preempted_by_allocation.0.map(|other| ("Preempted By", client.id(other))));
    basics.extend(alloc.next_allocation.0.map(|next| ("Replacement Alloc ID", client.id(next))));
    basics
}

fn print_task(alloc: &AllocDetail, group: &TaskGroup, task: &Task) -> Result {
    let name = &task.name;
    let state = alloc.entry.task(name).cloned().unwrap_or_default();
    let hook = task.lifecycle.as_ref().map(|lifecycle| format!(" ({})", lifecycle.hook)).unwrap_or_default();
    say(format_args!("\nTask {name:?}{hook} is {:?}", state.state.as_str()))?;

    let own = alloc.task_resources.get(name).cloned().unwrap_or_default().capacity;
    let sizes = row![format!("{} MHz", own.cpu), megabytes(own.memory_mb), megabytes(alloc.resources.capacity.disk_mb)];
    say(format_args!("Task Resources:\n{}", table("CPU|Memory|Disk", [sizes])))?;
    for (kind, title) in [(VolumeType::Host, "Host Volumes:"), (VolumeType::Csi, "CSI Volumes:")] {
        let line = |mount: &VolumeMount| {
            let volume = group.volumes.get(mount.volume.as_str()).filter(|volume| volume.volume_type == kind)?;
            Some(row![mount.volume, volume.read_only || mount.read_only])
        };
        let rows: Vec<_> = task.volume_mounts.iter().filter_map(line).collect();
        if !rows.is_empty() {
            section(title, table("ID|Read Only", rows))?;
        }
    }
    let times = fields! {
        "Started At" => time(state.started_at),
        "Finished At" => time(state.finished_at),
        "Total Restarts" => state.restarts,
        "Last Restart" => time(state.last_restart),
    };
    section("Task Events:", times)?;
    let line = |event: &TaskEvent| row![time(event.time), event.kind, event.display_message];
    section("Recent Events:", table("Time|Type|Description", state.events.iter().rev().map(line)))
}

#[derive(Args)]
pub struct Stop {
    /// Print the evaluation's ID and return
    #[arg(long)]
    detach: bool,
    /// Do not wait out the shutdown_delay
    #[arg(long)]
    no_shutdown_delay: bool,
    allocation: String,
}

impl Stop {
    pub async fn run(self, client: &Client) -> Result {
        let alloc = find_id::<AllocEntry>(client, &self.allocation).await?;
        let request = client.call(endpoint::STOP_ALLOC, [&alloc]);
        let eval = request.query("no_shutdown_delay", self.no_shutdown_delay).read().await?.eval;
        if self.detach { say(eval) } else { follow::evaluation(client, eval).await }
    }
}

#[derive(Args)]
pub struct Signal {
    /// The signal to send
    #[arg(short = 's', default_value = "SIGKILL")]
    signal: String,
    /// The task [default: all that run]
    #[arg(long = "task", value_name = "TASK", conflicts_with = "task")]
    task_flag: Option<String>,
    allocation: String,
    task: Option<String>,
}

impl Signal {
    pub async fn run(self, client: &Client) -> Result {
        let alloc = find_id::<AllocEntry>(client, &self.allocation).await?;
        let body = SignalRequest { signal: self.signal, task: self.task.or(self.task_flag).unwrap_or_default() };
        client.call(endpoint::SIGNAL_ALLOC, [&alloc]).body(&body).send().await?;
        Ok(())
    }
}

#[derive(Args)]
pub struct Checks {
    #[command(flatten)]
    listing: Listing,
    allocation: String,
}

impl Checks {
    pub async fn run(self, client: &Client) -> Result {
        let alloc = find_id::<AllocEntry>(client, &self.allocation).await?;
        let checks = client.call(endpoint::CLIENT_CHECKS, [&alloc]).read().await?;
        if self.listing.is_raw() {
            return self.listing.print(&checks);
        }
        say(format_args!("Status of {} Service Checks", checks.len()))?;
        checks.values().try_for_each(|check| {
            let text = fields! {
                "ID" => check.id,
                "Name" => check.check,
                "Group" => check.group,
                "Task" => check.task,
                "Service" => check.service,
                "Status" => check.status,
                "Mode" => check.mode,
                "Output" => check.output,
            };
            say(format_args!("\n{text}"))
        })
    }
}
