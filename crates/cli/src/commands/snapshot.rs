//! `volume snapshot`.

use clap::{Args, Subcommand};
use pannier_client::Request;
use pannier_wire::{PluginEntry, SecretsRequest, SnapshotSpec, SnapshotsRequest, VolumeEntry, endpoint};

use super::volume::Secrets;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::pairs_of;
use crate::live::Live;
use crate::lookup::{find, find_id, list};
use crate::options::Listing;
use crate::tables;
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
    fn add_to<Reply>(self, request: Request<SecretsRequest, Reply>) -> Result<Request<SecretsRequest, Reply>> {
        let request = request.query("secrets_variable", self.secrets_variable.unwrap_or_default());
        Ok(request.body(&SecretsRequest { secrets: self.secrets.read()? }))
    }
}

async fn find_plugin(client: &Client, typed: Option<String>) -> Result<String> {
    if let Some(typed) = typed {
        return find_id::<PluginEntry>(client, &typed).await;
    }
    match &list::<PluginEntry>(client, "").await?[..] {
        [] => Err(Error::input("No CSI plugins")),
        [only] => Ok(only.id.to_string()),
        all => Err(Error::input(format!("Name one with -plugin\n\n{}", tables::plugins(client, all)))),
    }
}

impl Snapshot {
    pub async fn run(self, client: &Client) -> Result {
        match self {
            Self::Create { parameter, secrets, volume, name } => {
                let parameters = pairs_of("-parameter", &parameter)?;
                let secrets = secrets.read()?;
                let volume: VolumeEntry = find(client, &volume).await?;
                let wanted =
                    SnapshotSpec { volume: volume.id.to_string(), name, parameters, secrets, plugin: String::new() };
                let request = client.within(&volume.namespace).call(endpoint::TAKE_SNAPSHOTS, []);
                let request = request.body(&SnapshotsRequest { snapshots: vec![wanted] });
                let reply = Live::new("Waiting for the snapshot").during("", request.read()).await?;
                say(tables::snapshots(&reply.snapshots))
            }
            Self::List { plugin, per_page, page_token, listing, credentials } => {
                let request =
                    client.call(endpoint::SNAPSHOTS, []).query("plugin_id", find_plugin(client, plugin).await?);
                let request = request.query("per_page", per_page).query("next_token", page_token);
                let reply = credentials.add_to(request)?.read().await?;
                let page = tables::snapshots(&reply.snapshots);
                match reply.next_token.as_str() {
                    _ if listing.is_raw() => listing.print(&reply),
                    "" if reply.snapshots.is_empty() => say("No snapshots"),
                    "" => say(page),
                    next => say(format_args!("{page}\n\nThere are more. Add -page-token {next}")),
                }
            }
            Self::Delete { credentials, plugin, snapshot } => {
                let request = client
                    .call(endpoint::DELETE_SNAPSHOT, [])
                    .query("plugin_id", plugin)
                    .query("snapshot_id", &snapshot);
                credentials.add_to(request)?.send().await?;
                say(format_args!("The provider has no snapshot {snapshot:?} any more"))
            }
        }
    }
}
