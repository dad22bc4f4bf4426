//! Commands about nodes, apart from the drain.

use clap::{ArgGroup, Args};
use serde_json::{Value, json};

use super::{alloc, print_list, record_to_show, usage};
use crate::args::Show;
use crate::client::Client;
use crate::error::{Error, Result, if_allowed};
use crate::format::{Fields, joined, megabytes, pairs, row, table, time};
use crate::lookup::Kind;
use crate::output::Selection;
use crate::terminal::{confirm, say, section};

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Target {
    /// The node of the agent that is asked
    #[arg(long = "self")]
    own: bool,
    /// A node's name, its ID or the start of that
    node: Option<String>,
}

impl Target {
    pub async fn find(&self, client: &Client) -> Result<Value> {
        match &self.node {
            Some(typed) => Kind::Node.find(client, typed).await,
            None => Kind::Node.find(client, &own_node(client).await?).await,
        }
    }

    pub fn is_prefix_of(&self, node: &Value) -> bool {
        self.node.as_ref().is_some_and(|typed| typed != node.str("ID") && typed != node.str("Name"))
    }
}

async fn own_node(client: &Client) -> Result<String> {
    let agent = client.get(&["agent", "self"]).json().await?;
    let id = agent["stats"]["client"]["node_id"].as_str();
    id.map(String::from).ok_or_else(|| Error::input("-self needs an agent that runs a node, and this one does not"))
}

#[derive(Args)]
pub struct Status {
    /// Show the node of the agent that is asked
    #[arg(long = "self", conflicts_with = "id")]
    own: bool,
    /// Also measure what the node uses
    #[arg(long)]
    stats: bool,
    /// List only the IDs
    #[arg(long, conflicts_with_all = ["id", "own", "json", "template"])]
    quiet: bool,
    /// List each node's operating system
    #[arg(long)]
    os: bool,
    /// List how many allocations each node runs
    #[arg(long)]
    allocs: bool,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    show: Show,
}

impl Status {
    pub async fn run(mut self, client: &Client) -> Result {
        if self.show.id.is_none() && !self.own {
            return self.selection.show(Kind::Node.request(client), async |page| self.print(client, &page).await).await;
        }
        if self.selection.is_set() {
            return Err(Error::input("-filter, -per-page and -page-token are for the list, not for one node"));
        }
        if self.own {
            self.show.id = Some(own_node(client).await?);
        }
        status(client, &self.show).await?;
        match self.show.id.filter(|_| self.stats && !self.show.listing.is_raw()) {
            Some(typed) => usage::of_node(client, Kind::Node.find(client, &typed).await?.str("ID")).await,
            None => Ok(()),
        }
    }

    async fn print(&self, client: &Client, nodes: &[Value]) -> Result {
        if self.quiet {
            return nodes.iter().try_for_each(|node| say(node.str("ID")));
        }
        if self.show.listing.is_raw() || nodes.is_empty() {
            return print_list(client, Kind::Node, nodes, &self.show.listing);
        }
        let (mut header, mut rows) = columns(client, nodes);
        header.extend([("|OS", self.os), ("|Running Allocs", self.allocs)].iter().filter(|it| it.1).map(|it| it.0));
        for (node, row) in nodes.iter().zip(&mut rows) {
            row.extend(self.os.then(|| node["Attributes"].text("os.name")));
            if self.allocs {
                let (allocs, _) =
                    client.get(&["node", node.str("ID"), "allocations"]).query("jobs", false).page().await?;
                row.push(allocs.iter().filter(|alloc| alloc["ClientStatus"] == "running").count().to_string());
            }
        }
        say(table(&header, rows))
    }
}

pub fn list(client: &Client, nodes: &[Value]) -> String {
    let (header, rows) = columns(client, nodes);
    table(&header, rows)
}

fn columns(client: &Client, nodes: &[Value]) -> (String, Vec<Vec<String>>) {
    let more = if client.verbose { "Address|Version|" } else { "" };
    let keys = format!("NodePool|Datacenter|Name|NodeClass|{more}Drain|SchedulingEligibility|Status");
    let rows = nodes.iter().map(|node| [vec![client.id(node, "ID")], row(node, &keys)].concat());
    (format!("ID|Node Pool|DC|Name|Class|{more}Drain|Eligibility|Status"), rows.collect())
}

fn drain_of(node: &Value) -> String {
    let drain = &node["DrainStrategy"];
    let system = if drain["IgnoreSystemJobs"] == true { "; ignoring system jobs" } else { "" };
    match drain["Deadline"].as_i64() {
        None => "false".into(),
        Some(..0) => format!("true; force drain{system}"),
        Some(0) => format!("true; no deadline{system}"),
        Some(_) => format!("true; {} deadline{system}", time(&drain["ForceDeadline"])),
    }
}

pub async fn status(client: &Client, show: &Show) -> Result {
    let Some((client, node)) = &record_to_show(client, Kind::Node, show).await? else { return Ok(()) };
    let names = |key: &str| joined(node[key].entries().map(|(name, _)| name));
    let detected = node["Drivers"].entries().filter(|(_, driver)| driver["Detected"] == true);
    let drivers: Vec<_> = detected
        .map(|(name, driver)| name.clone() + if driver["Healthy"] == true { "" } else { " (unhealthy)" })
        .collect();
    let basics = [
        ("ID", node.text("ID")),
        ("Name", node.text("Name")),
        ("Node Pool", node.text("NodePool")),
        ("Class", node.text("NodeClass")),
        ("DC", node.text("Datacenter")),
        ("Drain", drain_of(node)),
        ("Eligibility", node.text("SchedulingEligibility")),
        ("Status", node.text("Status")),
        ("CSI Controllers", names("CSIControllerPlugins")),
        ("CSI Drivers", names("CSINodePlugins")),
        ("Host Volumes", names("HostVolumes")),
        ("Driver Status", joined(&drivers)),
    ];
    let reason = if_allowed(client.explain("node", node.str("ID")).await)?.and_then(|explanation| explanation.reason);
    say(pairs(basics.into_iter().chain(reason.map(|reason| ("Reason", reason)))))?;
    if show.short {
        return Ok(());
    }
    if client.verbose {
        let line = |(name, driver): (&String, &Value)| {
            [vec![name.clone()], row(driver, "Detected|Healthy|HealthDescription")].concat()
        };
        section("Drivers", table("Driver|Detected|Healthy|Message", node["Drivers"].entries().map(line)))?;
    }
    let line = |event: &Value| [vec![time(&event["Timestamp"])], row(event, "Subsystem|Message")].concat();
    section("Node Events", table("Time|Subsystem|Message", node["Events"].items().iter().rev().map(line)))?;

    let allocs = client.get(&["node", node.str("ID"), "allocations"]).query("jobs", false).json().await?;
    let live = || allocs.items().iter().filter(|it| alloc::is_live(it));
    let used = |key| live().map(|alloc| alloc["Resources"].int(key)).sum::<i64>();
    let usable = |key| node["Resources"].int(key).saturating_sub(node["Reserved"].int(key));
    let share = |key| format!("{}/{}", megabytes(used(key)), megabytes(usable(key)));
    let shares = vec![format!("{}/{} MHz", used("CPU"), usable("CPU")), share("MemoryMB"), share("DiskMB")];
    section("Allocated Resources", table("CPU|Memory|Disk", [shares]))?;
    section("Allocations", alloc::list(client, allocs.items()))?;
    for key in ["Attributes", "Meta"].into_iter().filter(|_| client.verbose) {
        section(key, pairs(node[key].entries().map(|(name, _)| (name.as_str(), node[key].text(name)))))?;
    }
    Ok(())
}

#[derive(Args)]
#[command(group = ArgGroup::new("change").required(true))]
pub struct Eligibility {
    /// Allow new work
    #[arg(long, group = "change")]
    enable: bool,
    /// Forbid new work. What runs there stays
    #[arg(long, group = "change")]
    disable: bool,
    #[command(flatten)]
    target: Target,
}

impl Eligibility {
    pub async fn run(self, client: &Client) -> Result {
        let node = self.target.find(client).await?;
        let (id, word) = (node.str("ID"), if self.enable { "eligible" } else { "ineligible" });
        client.put(&["node", id, "eligibility"]).body(json!({"Eligibility": word})).send().await?;
        say(format_args!("Node {id:?} scheduling eligibility set: {word} for scheduling"))
    }
}

#[derive(Args)]
pub struct Fence {
    /// Do not ask. The machine must be off, or cut off from its storage
    #[arg(long)]
    yes: bool,
    /// A node's name, its ID or the start of that
    node: String,
}

impl Fence {
    pub async fn run(self, client: &Client) -> Result {
        // A purged node is in no list, and may still have to be fenced.
        let found = client.get(&["nodes"]).query("purged", true).json().await?;
        let is_meant = |node: &&Value| node.str("Name") == self.node || node.str("ID").starts_with(&self.node);
        let mut meant: Vec<_> =
            found.items().iter().filter(is_meant).filter(|_| !self.node.is_empty()).cloned().collect();
        if meant.iter().any(|node| node.str("Name") == self.node) {
            meant.retain(|node| node.str("Name") == self.node);
        }
        let node = match &meant[..] {
            [only] => only,
            [] => return Err(Error::input(format!("No node(s) with prefix or ID {:?} found", self.node))),
            _ => {
                return Err(Error::input(format!(
                    "{:?} matched multiple nodes\n\n{}",
                    self.node,
                    list(client, &meant)
                )));
            }
        };
        let (id, name) = (node.str("ID"), node.str("Name"));
        if !self.yes {
            let explanation = client.explain("node", id).await?;
            [&explanation.summary].into_iter().chain(&explanation.facts).try_for_each(say)?;
            say(
                "Fencing gives the node's disks to others. If the machine still writes to them, their data is at risk.",
            )?;
            confirm(format_args!("Is {name} off, or cut off from its storage?"))?;
        }
        client.put(&["node", id, "fence"]).send().await?;
        say(format_args!("Node {id:?} fenced: its disks are free to move"))
    }
}

#[derive(Args)]
pub struct Purge {
    /// Do not ask before purging a node that was named by a prefix
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    target: Target,
}

impl Purge {
    pub async fn run(self, client: &Client) -> Result {
        let node = self.target.find(client).await?;
        let id = node.str("ID");
        if self.target.is_prefix_of(&node) && !self.yes {
            confirm(format_args!("Purge node {id:?} ({})?", node.str("Name")))?;
        }
        client.put(&["node", id, "purge"]).send().await?;
        say(format_args!("Node {id:?} purged"))
    }
}
