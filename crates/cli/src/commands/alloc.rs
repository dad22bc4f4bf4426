//! `alloc status`, `stop`, `signal` and `checks`.

use clap::Args;
use serde_json::{Value, json};

use super::{record_to_show, usage};
use crate::args::{Listing, Show};
use crate::client::Client;
use crate::error::Result;
use crate::follow;
use crate::format::{Fields, ago, megabytes, pairs, row, table, time};
use crate::lookup::Kind;
use crate::terminal::{say, section};

pub fn moment(client: &Client, record: &Value, key: &str) -> String {
    if client.verbose { time(&record[key]) } else { ago(record.int(key)) }
}

/// Takes list entries, or whole allocations.
pub fn list(client: &Client, allocs: &[Value]) -> String {
    if allocs.is_empty() {
        return "No allocations placed".into();
    }
    let line = |alloc: &Value| {
        let mut cells = vec![client.id(alloc, "ID")];
        cells.extend(if client.verbose {
            row(alloc, "EvalID|NodeID|NodeName")
        } else {
            vec![client.id(alloc, "NodeID")]
        });
        cells.extend(row(alloc, "TaskGroup|JobVersion|DesiredStatus|ClientStatus"));
        cells.extend(["CreateTime", "ModifyTime"].map(|key| moment(client, alloc, key)));
        cells
    };
    let ids = if client.verbose { "ID|Eval ID|Node ID|Node Name" } else { "ID|Node ID" };
    table(&format!("{ids}|Task Group|Version|Desired|Status|Created|Modified"), allocs.iter().map(line))
}

/// The allocation's group in its own version of the job.
pub fn group_of(alloc: &Value) -> &Value {
    let groups = alloc["Job"]["TaskGroups"].items();
    groups.iter().find(|group| group["Name"] == alloc["TaskGroup"]).unwrap_or(&Value::Null)
}

pub fn is_live(alloc: &Value) -> bool {
    alloc["DesiredStatus"] == "run" && matches!(alloc.str("ClientStatus"), "pending" | "running")
}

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
            Some(typed) => usage::of_alloc(client, Kind::Alloc.find(client, &typed).await?.str("ID")).await,
            None => Ok(()),
        }
    }
}

pub async fn status(client: &Client, show: &Show) -> Result {
    let Some((client, alloc)) = &record_to_show(client, Kind::Alloc, show).await? else { return Ok(()) };
    let mut basics = vec![
        ("ID", alloc.text("ID")),
        ("Eval ID", client.id(alloc, "EvalID")),
        ("Name", alloc.text("Name")),
        ("Node ID", client.id(alloc, "NodeID")),
        ("Node Name", alloc.text("NodeName")),
        ("Job ID", alloc.text("JobID")),
        ("Job Version", alloc.text("JobVersion")),
        ("Client Status", alloc.text("ClientStatus")),
        ("Client Description", alloc.text("ClientDescription")),
        ("Desired Status", alloc.text("DesiredStatus")),
        ("Desired Description", alloc.text("DesiredDescription")),
        ("Created", moment(client, alloc, "CreateTime")),
        ("Modified", moment(client, alloc, "ModifyTime")),
    ];
    if !alloc.str("DeploymentID").is_empty() {
        let health = alloc["DeploymentStatus"]["Healthy"].as_bool();
        let health = health.map_or("unset", |healthy| if healthy { "healthy" } else { "unhealthy" });
        basics.extend([("Deployment ID", client.id(alloc, "DeploymentID")), ("Deployment Health", health.into())]);
    }
    if alloc["DeploymentStatus"]["Canary"] == true {
        basics.push(("Canary", "true".into()));
    }
    if !alloc.str("PreemptedByAllocation").is_empty() {
        basics.push(("Preempted By", client.id(alloc, "PreemptedByAllocation")));
    }
    if !alloc.str("NextAllocation").is_empty() {
        basics.push(("Replacement Alloc ID", client.id(alloc, "NextAllocation")));
    }
    basics.extend(client.explain("allocation", alloc.str("ID")).await?.reason.map(|reason| ("Reason", reason)));
    say(pairs(basics))?;
    if show.short {
        return Ok(());
    }
    let ports = alloc["AllocatedResources"]["Shared"]["Ports"].items();
    if !ports.is_empty() {
        let line = |port: &Value| {
            let to = if port.int("To") > 0 { format!(" -> {}", port["To"]) } else { String::new() };
            vec![port.text("Label"), format!("{}:{}{to}", port.str("HostIP"), port["Value"])]
        };
        section("Allocation Addresses:", table("Label|Address", ports.iter().map(line)))?;
    }
    group_of(alloc)["Tasks"].items().iter().try_for_each(|task| print_task(alloc, task))
}

fn print_task(alloc: &Value, task: &Value) -> Result {
    let name = task.str("Name");
    let (state, resources) = (&alloc["TaskStates"][name], &alloc["TaskResources"][name]);
    let hook = task["Lifecycle"]["Hook"].as_str().map(|hook| format!(" ({hook})")).unwrap_or_default();
    say(format_args!("\nTask {name:?}{hook} is {:?}", state["State"].as_str().unwrap_or("pending")))?;
    let disk = megabytes(alloc["Resources"].int("DiskMB"));
    let sizes = vec![format!("{} MHz", resources["CPU"]), megabytes(resources.int("MemoryMB")), disk];
    say(format_args!("Task Resources:\n{}", table("CPU|Memory|Disk", [sizes])))?;
    for (kind, title) in [("host", "Host Volumes:"), ("csi", "CSI Volumes:")] {
        let line = |mount: &Value| {
            let volume = &group_of(alloc)["Volumes"][mount.str("Volume")];
            let read_only = volume["ReadOnly"] == true || mount["ReadOnly"] == true;
            (volume["Type"] == kind).then(|| vec![mount.text("Volume"), read_only.to_string()])
        };
        let rows: Vec<_> = task["VolumeMounts"].items().iter().filter_map(line).collect();
        if !rows.is_empty() {
            section(title, table("ID|Read Only", rows))?;
        }
    }
    let times = [
        ("Started At", time(&state["StartedAt"])),
        ("Finished At", time(&state["FinishedAt"])),
        ("Total Restarts", state.int("Restarts").to_string()),
        ("Last Restart", time(&state["LastRestart"])),
    ];
    section("Task Events:", pairs(times))?;
    let line = |event: &Value| [vec![time(&event["Time"])], row(event, "Type|DisplayMessage")].concat();
    section("Recent Events:", table("Time|Type|Description", state["Events"].items().iter().rev().map(line)))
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
        let alloc = Kind::Alloc.find(client, &self.allocation).await?;
        let request = client.put(&["allocation", alloc.str("ID"), "stop"]);
        let reply = request.query("no_shutdown_delay", self.no_shutdown_delay).json().await?;
        if self.detach { say(reply.str("EvalID")) } else { follow::evaluation(client, reply.str("EvalID")).await }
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
        let alloc = Kind::Alloc.find(client, &self.allocation).await?;
        let body = json!({"Signal": self.signal, "Task": self.task.or(self.task_flag).unwrap_or_default()});
        client.put(&["client", "allocation", alloc.str("ID"), "signal"]).body(body).send().await.map(drop)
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
        let alloc = Kind::Alloc.find(client, &self.allocation).await?;
        let found = client.get(&["client", "allocation", alloc.str("ID"), "checks"]).json().await?;
        if self.listing.is_raw() {
            return self.listing.print(&found);
        }
        let checks: Vec<_> = found.as_object().into_iter().flat_map(|all| all.values()).collect();
        say(format_args!("Status of {} Service Checks", checks.len()))?;
        checks.into_iter().try_for_each(|check| {
            let keys = ["ID", "Check", "Group", "Task", "Service", "Status", "Mode", "Output"];
            say(format_args!(
                "\n{}",
                pairs(keys.map(|key| (if key == "Check" { "Name" } else { key }, check.text(key))))
            ))
        })
    }
}
