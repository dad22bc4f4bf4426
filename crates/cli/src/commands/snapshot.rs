//! `volume snapshot`.

use clap::{Args, Subcommand};
use pannier_model::Span;
use serde_json::{Value, json};

use super::volume::Secrets;
use crate::args::Listing;
use crate::client::{Client, Request};
use crate::error::{Error, Result};
use crate::flags::pairs_of;
use crate::format::{Fields, bytes, row, table, time};
use crate::live::Live;
use crate::lookup::Kind;
use crate::terminal::say;

#[derive(Subcommand)]
pub enum Snapshot {
    /// Have the plugin take a snapshot of a volume
    Create {
        /// A setting for the plugin
        #[arg(long, value_name = "KEY=VALUE")]
        parameter: Vec<String>,
        #[command(flatten)]
        secrets: Secrets,
        volume: String,
        /// The same name gives the same snapshot again
        name: String,
    },
    /// List the snapshots that a plugin has
    List {
        /// It may be left out if there is only one
        #[arg(long)]
        plugin: Option<String>,
        #[arg(long, default_value_t = 30)]
        per_page: u32,
        /// Where to go on from
        #[arg(long, default_value = "", hide_default_value = true)]
        page_token: String,
        #[command(flatten)]
        listing: Listing,
        #[command(flatten)]
        credentials: Credentials,
    },
    /// Destroy a snapshot
    Delete {
        #[command(flatten)]
        credentials: Credentials,
        /// The whole ID: a prefix destroys nothing
        plugin: String,
        /// The provider's whole ID
        snapshot: String,
    },
}

/// For a call that is about no volume, and so has none of a volume's secrets.
#[derive(Args)]
pub struct Credentials {
    #[command(flatten)]
    secrets: Secrets,
    /// A variable whose items are secrets for the plugin
    #[arg(long, value_name = "PATH")]
    secrets_variable: Option<String>,
}

impl Credentials {
    fn add_to(self, request: Request<'_>) -> Result<Request<'_>> {
        let request = request.query("secrets_variable", self.secrets_variable.unwrap_or_default());
        Ok(request.body(json!({"Secrets": self.secrets.read()?})))
    }
}

pub fn list(snapshots: &[Value]) -> String {
    let line = |each: &Value| {
        let taken_at = time(&Span::secs(each.int("CreateTime")).0.into());
        [row(each, "ID|ExternalSourceVolumeID"), vec![bytes(each.int("SizeBytes")), taken_at, each.text("IsReady")]]
            .concat()
    };
    table("Snapshot ID|Volume ID|Size|Create Time|Ready?", snapshots.iter().map(line))
}

async fn find_plugin(client: &Client, typed: Option<String>) -> Result<String> {
    if let Some(typed) = typed {
        return Ok(Kind::Plugin.find(client, &typed).await?.text("ID"));
    }
    match &Kind::Plugin.list(client, "").await?[..] {
        [] => Err(Error::input("No CSI plugins")),
        [only] => Ok(only.text("ID")),
        all => Err(Error::input(format!("Name one with -plugin\n\n{}", Kind::Plugin.table(client, all)))),
    }
}

impl Snapshot {
    pub async fn run(self, client: &Client) -> Result {
        let path = ["volumes", "snapshot"];
        match self {
            Self::Create { parameter, secrets, volume, name } => {
                let (parameters, secrets) = (pairs_of("-parameter", &parameter)?, secrets.read()?);
                let volume = Kind::Volume.find(client, &volume).await?;
                let wanted =
                    json!({"SourceVolumeID": volume["ID"], "Name": name, "Parameters": parameters, "Secrets": secrets});
                let client = client.within(&volume);
                let request = client.put(&path).body(json!({"Snapshots": [wanted]}));
                let reply = Live::new("Waiting for the snapshot").during("", request.json()).await?;
                say(list(reply["Snapshots"].items()))
            }
            Self::List { plugin, per_page, page_token, listing, credentials } => {
                let request = client.get(&path).query("plugin_id", find_plugin(client, plugin).await?);
                let request = request.query("per_page", per_page).query("next_token", page_token);
                let reply = credentials.add_to(request)?.json().await?;
                match (reply["Snapshots"].items(), reply.str("NextToken")) {
                    _ if listing.is_raw() => listing.print(&reply),
                    ([], "") => say("No snapshots"),
                    (page, "") => say(list(page)),
                    (page, next) => say(format_args!("{}\n\nThere are more. Add -page-token {next}", list(page))),
                }
            }
            Self::Delete { credentials, plugin, snapshot } => {
                let request = client.delete(&path).query("plugin_id", plugin).query("snapshot_id", &snapshot);
                credentials.add_to(request)?.send().await?;
                say(format_args!("The provider has no snapshot {snapshot:?} any more"))
            }
        }
    }
}
