//! Commands about CSI volumes.

use std::path::PathBuf;

use clap::Args;
use pannier_explain::Cause;
use pannier_jobspec::parse_volume_with;
use pannier_model::Fill;
use serde_json::{Value, json};

use super::{alloc, explain, record_to_show, snapshot};
use crate::args::Show;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::files::{Variables, read_source};
use crate::flags::pairs_of;
use crate::format::{Fields, bytes, pairs, row, table, time};
use crate::live::Live;
use crate::lookup::Kind;
use crate::terminal::{say, section, warn};

#[derive(Args)]
pub struct Secrets {
    /// A secret for the plugin's call
    #[arg(long, value_name = "KEY=VALUE")]
    secret: Vec<String>,
}

impl Secrets {
    pub fn read(&self) -> Result<Value> {
        pairs_of("-secret", &self.secret)
    }
}

#[derive(Args)]
pub struct File {
    #[command(flatten)]
    variables: Variables,
    /// The volume file, or - for standard input
    file: PathBuf,
}

impl File {
    /// Says what became of a volume that was there before. Returns one that was not.
    async fn submit(&self, client: &Client, action: &[&str]) -> Result<Option<Value>> {
        let source = read_source(&self.file)?;
        let parsed = self.variables.apply(false, |inputs| parse_volume_with(&source, inputs))?;
        parsed.warnings.iter().for_each(warn);
        let (id, client) = (parsed.value.text("ID"), client.within(&parsed.value));
        if id.is_empty() {
            return Err(Error::input("Error: the volume file needs an `id`"));
        }
        let path = ["volume", "csi", &id];
        let before = client.get(&path).json().await.ok();
        let request = client.put(&[&path, action].concat()).body(json!({"Volumes": [parsed.value]}));
        Live::new(format_args!("Waiting for volume {id:?}")).during("", request.send()).await?;
        let after = client.get(&path).json().await?;
        let Some(before) = before else { return Ok(Some(after)) };
        match after.int("Capacity") {
            size if size == before.int("Capacity") => say(format_args!("Volume {id:?} registered again")),
            size => say(format_args!("Volume {id:?} expanded to {}", bytes(size))),
        }?;
        let waits = client.explain("volume", &id).await?.waits;
        waits.iter().filter(|wait| wait.cause == Cause::Expansion).try_for_each(|wait| say(&wait.text))?;
        say_failover(&after)?;
        Ok(None)
    }

    pub async fn register(self, client: &Client) -> Result {
        let Some(volume) = self.submit(client, &[]).await? else { return Ok(()) };
        say(format_args!("Volume {:?} registered", volume.str("ID")))?;
        say_failover(&volume)
    }

    pub async fn create(self, client: &Client) -> Result {
        let Some(volume) = self.submit(client, &["create"]).await? else { return Ok(()) };
        say(format_args!("Created external volume {} with ID {}", volume.str("ExternalID"), volume.str("ID")))?;
        say_failover(&volume)
    }
}

fn say_failover(volume: &Value) -> Result {
    let failover = &volume["Failover"];
    let rule = failover["Rule"].as_str().map(|rule| format!("Failover is {rule}."));
    rule.as_deref().into_iter().chain(failover["Remedy"].as_str()).try_for_each(say)
}

#[derive(Args)]
pub struct Status {
    /// The only type is csi
    #[arg(long = "type", value_parser = ["csi"], hide = true)]
    kind: Option<String>,
    #[command(flatten)]
    pub show: Show,
}

pub fn list(volumes: &[Value]) -> String {
    let rows = volumes.iter().map(|volume| row(volume, "ID|Name|Namespace|PluginID|Schedulable|AccessMode"));
    table("ID|Name|Namespace|Plugin ID|Schedulable|Access Mode", rows)
}

pub async fn status(client: &Client, show: &Show) -> Result {
    let Some((client, volume)) = &record_to_show(client, Kind::Volume, show).await? else {
        return if client.verbose && show.id.is_none() && !show.listing.is_raw() {
            list_disks(client).await
        } else {
            Ok(())
        };
    };
    let explanation = client.explain("volume", volume.str("ID")).await?;
    let mut basics: Vec<_> = [
        ("ID", "ID"),
        ("Name", "Name"),
        ("Namespace", "Namespace"),
        ("External ID", "ExternalID"),
        ("Plugin ID", "PluginID"),
        ("Provider", "Provider"),
        ("Version", "ProviderVersion"),
        ("Schedulable", "Schedulable"),
        ("Controllers Healthy", "ControllersHealthy"),
        ("Controllers Expected", "ControllersExpected"),
        ("Nodes Healthy", "NodesHealthy"),
        ("Nodes Expected", "NodesExpected"),
        ("Access Mode", "AccessMode"),
        ("Attachment Mode", "AttachmentMode"),
    ]
    .map(|(title, key)| (title, volume.text(key)))
    .into();
    let options = &volume["MountOptions"];
    let fs_type = Some(options.str("FSType")).filter(|name| !name.is_empty()).map(|name| format!("fs_type: {name}"));
    let flags = options["MountFlags"][0].as_str().map(|flags| format!("flags: {flags}"));
    basics.push(("Mount Options", fs_type.into_iter().chain(flags).collect::<Vec<_>>().join(" ")));
    basics.extend((volume.int("Capacity") > 0).then(|| ("Capacity", bytes(volume.int("Capacity")))));
    basics.extend(usage(client, volume).await);
    let schedule = &volume["SnapshotSchedule"];
    let kept = || format!("{:?}, keeping {}", schedule.str("Cron"), schedule.int("Keep"));
    basics.extend(schedule.is_object().then(|| ("Snapshot Schedule", kept())));
    basics.push(("Fencing", volume.text("EffectiveFencing")));
    let failover = &volume["Failover"];
    basics.extend(failover["Rule"].as_str().map(|rule| ("Failover", rule.to_owned())));
    basics.extend(failover["Remedy"].as_str().map(|remedy| ("To Automate", remedy.to_owned())));
    basics.extend(explanation.reason.clone().map(|reason| ("Reason", reason)));
    say(pairs(basics))?;
    if show.short {
        return Ok(());
    }
    let segments = |topology: &Value| {
        let pairs = topology["Segments"].entries().map(|(key, _)| format!("{key}={}", topology["Segments"].str(key)));
        pairs.collect::<Vec<_>>().join(", ")
    };
    if let topologies @ [_, ..] = volume["Topologies"].items() {
        section("Topologies", topologies.iter().map(segments).collect::<Vec<_>>().join("\n"))?;
    }
    if let snapshots @ [_, ..] = volume["ScheduledSnapshots"].items() {
        section("Scheduled Snapshots", snapshot::list(snapshots))?;
    }
    section("Allocations", alloc::list(client, volume["Allocations"].items()))?;
    let attachments = volume["Attachments"].items();
    if !attachments.is_empty() {
        let line = |each: &Value| {
            let holders: Vec<_> = each["Holders"].items().iter().map(|holder| client.id(holder, "ID")).collect();
            let tail = vec![time(&each["Since"]), holders.join(",")];
            [vec![client.id(each, "NodeID")], row(each, "NodeName|State|Fencing"), tail].concat()
        };
        section("Attachments", table("Node ID|Node Name|State|Fencing|Since|Holders", attachments.iter().map(line)))?;
    }
    explain::print_timeline(&explanation)
}

/// The plugin is asked now, and its failure must not hide the rest of the status.
async fn usage(client: &Client, volume: &Value) -> Vec<(&'static str, String)> {
    let measured = match client.get(&["volumes", "usage"]).query("id", volume.str("ID")).json().await {
        Ok(measured) => measured,
        Err(error) => return vec![("Usage", format!("unknown: {}", error.to_string().trim_start_matches("Error: ")))],
    };
    let fill = |key: &str, amount: fn(i64) -> String| {
        let fill: Fill = serde_json::from_value(measured[key].clone()).ok()?;
        Some(format!("{} of {} ({}%)", amount(fill.used), amount(fill.total), fill.percent()?))
    };
    let reported = &measured["Condition"];
    let lines = [
        ("Usage", fill("Bytes", bytes)),
        ("Inodes", fill("Inodes", |count| count.to_string())),
        ("Condition", reported.is_object().then(|| condition(reported, "Message"))),
    ];
    lines.into_iter().filter_map(|(title, text)| Some((title, text?))).collect()
}

fn condition(record: &Value, message: &str) -> String {
    if record["IsAbnormal"] == true { format!("Abnormal ({})", record.str(message)) } else { "OK".into() }
}

/// Every disk that each provider has, whether or not it is registered.
async fn list_disks(client: &Client) -> Result {
    const PER_PAGE: u32 = 100;
    for entry in Kind::Plugin.list(client, "").await? {
        let (id, mut disks, mut tokens) = (entry.str("ID"), Vec::new(), vec![String::new()]);
        let plugin = client.get(&["plugin", "csi", id]).json().await?;
        if !plugin["Controllers"].entries().any(|(_, each)| each["ControllerInfo"]["SupportsListVolumes"] == true) {
            continue;
        }
        loop {
            let request = client.get(&["volumes", "external"]).query("plugin_id", id).query("per_page", PER_PAGE);
            let page = request.query("next_token", &tokens[tokens.len() - 1]).json().await?;
            disks.extend_from_slice(page["Volumes"].items());
            // The last page has an empty token, and a faulty plugin repeats one.
            if tokens.contains(&page.text("NextToken")) {
                break;
            }
            tokens.push(page.text("NextToken"));
        }
        let line = |disk: &Value| {
            let nodes = disk["PublishedExternalNodeIDs"].words(",");
            vec![disk.text("ExternalID"), bytes(disk.int("CapacityBytes")), condition(disk, "Status"), nodes]
        };
        section(
            &format!("Disks of plugin {id:?}"),
            table("External ID|Capacity|Condition|Nodes", disks.iter().map(line)),
        )?;
    }
    Ok(())
}

#[derive(Args)]
pub struct Deregister {
    /// Do not wait for stopped allocations to let go. They do so as safely as ever
    #[arg(long)]
    force: bool,
    /// The whole ID
    volume: String,
}

impl Deregister {
    pub async fn run(self, client: &Client) -> Result {
        let id = &self.volume;
        client.delete(&["volume", "csi", id]).query("force", self.force).send().await?;
        say(format_args!("Successfully deregistered volume {id:?}!"))
    }
}

#[derive(Args)]
pub struct Delete {
    #[command(flatten)]
    secrets: Secrets,
    /// The whole ID: a prefix destroys nothing
    volume: String,
}

impl Delete {
    pub async fn run(self, client: &Client) -> Result {
        let secrets = self.secrets.read()?;
        let request = client.delete(&["volume", "csi", &self.volume, "delete"]).body(json!({"Secrets": secrets}));
        Live::new(format_args!("Deleting volume {:?}", self.volume)).during("", request.send()).await?;
        say(format_args!("Successfully deleted volume {:?}!", self.volume))
    }
}

#[derive(Args)]
pub struct Detach {
    volume: String,
    node: String,
}

impl Detach {
    pub async fn run(self, client: &Client) -> Result {
        let volume = Kind::Volume.find(client, &self.volume).await?;
        let node = match Kind::Node.find(client, &self.node).await {
            Ok(node) => node.text("ID"),
            // It may have been purged, and the agent knows whether the disk is still there.
            Err(Error::Input(_)) => self.node,
            Err(error) => return Err(error),
        };
        let id = volume.str("ID");
        client.within(&volume).delete(&["volume", "csi", id, "detach"]).query("node", &node).send().await?;
        say(format_args!("Volume {id:?} is not on node {node:?}, or is leaving it"))
    }
}
