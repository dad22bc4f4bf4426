//! Commands about CSI volumes.

use std::path::PathBuf;

use clap::Args;
use pannier_jobspec::parse_volume;
use serde_json::{Value, json};

use super::{alloc, explain, record_to_show};
use crate::args::Show;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::files::read_source;
use crate::format::{Fields, bytes, pairs, row, table, time};
use crate::lookup::Kind;
use crate::terminal::{say, section, warn};

pub fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}

#[derive(Args)]
pub struct File {
    /// The volume file, or - for standard input
    file: PathBuf,
}

impl File {
    async fn submit(&self, client: &Client, action: &[&str]) -> Result<(String, Value)> {
        let parsed = parse_volume(&read_source(&self.file)?)?;
        parsed.warnings.iter().for_each(warn);
        let (id, client) = (parsed.value.text("ID"), client.within(&parsed.value));
        if id.is_empty() {
            return Err(Error::input("Error: the volume file needs an `id`"));
        }
        let path = [&["volume", "csi", &id], action].concat();
        let reply = client.put(&path).body(json!({"Volumes": [parsed.value]})).json().await?;
        Ok((id, reply))
    }

    pub async fn register(self, client: &Client) -> Result {
        let (id, _) = self.submit(client, &[]).await?;
        say(format_args!("Volume {id:?} registered"))
    }

    pub async fn create(self, client: &Client) -> Result {
        let (id, reply) = self.submit(client, &["create"]).await?;
        say(format_args!("Created external volume {} with ID {id}", reply["Volumes"][0].str("ExternalID")))
    }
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
    let Some((client, volume)) = &record_to_show(client, Kind::Volume, show).await? else { return Ok(()) };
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
    basics.push(("Fencing", volume.text("EffectiveFencing")));
    basics.extend(explanation.reason.clone().map(|reason| ("Reason", reason)));
    say(pairs(basics))?;
    if show.short {
        return Ok(());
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

#[derive(Args)]
pub struct Deregister {
    /// Do not wait for stopped allocations to let go. They do so as safely as ever
    #[arg(long)]
    force: bool,
    volume: String,
}

impl Deregister {
    pub async fn run(self, client: &Client) -> Result {
        let volume = Kind::Volume.find(client, &self.volume).await?;
        let id = volume.str("ID");
        client.within(&volume).delete(&["volume", "csi", id]).query("force", self.force).send().await?;
        say(format_args!("Successfully deregistered volume {id:?}!"))
    }
}

#[derive(Args)]
pub struct Delete {
    /// A secret for the plugin's delete call
    #[arg(long, value_name = "KEY=VALUE")]
    secret: Vec<String>,
    /// The whole ID: a prefix destroys nothing
    volume: String,
}

impl Delete {
    pub async fn run(self, client: &Client) -> Result {
        // Split here, because clap would quote a malformed value in its message.
        let secrets = self.secret.iter().map(|pair| key_and_value(pair).map(|(key, value)| (key, Value::from(value))));
        let secrets: Value =
            secrets.collect::<Result<_, _>>().map_err(|problem| Error::input(format!("-secret: {problem}")))?;
        client.delete(&["volume", "csi", &self.volume, "delete"]).body(json!({"Secrets": secrets})).send().await?;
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
