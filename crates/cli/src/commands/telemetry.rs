//! `monitor` and `operator metrics`.

use std::io;

use clap::Args;
use pannier_wire::{NodeEntry, endpoint};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::lookup::find_id;
use crate::options::Listing;
use crate::terminal::{say, write_raw};

#[derive(Args)]
pub struct Monitor {
    /// How much to show, whatever the agent's own log holds
    #[arg(long, value_name = "LEVEL", default_value = "info", ignore_case = true)]
    #[arg(value_parser = ["trace", "debug", "info", "warn", "error"])]
    log_level: String,
    /// Add the file and line of the source
    #[arg(long)]
    log_include_location: bool,
    /// Follow this node's agent
    #[arg(long, value_name = "NODE", conflicts_with = "server_id")]
    node_id: Option<String>,
    /// Follow this server: its name, its ID, or `leader`
    #[arg(long, value_name = "SERVER")]
    server_id: Option<String>,
    /// Print each line as JSON
    #[arg(long)]
    json: bool,
}

impl Monitor {
    pub async fn run(self, client: &Client) -> Result {
        let node = match &self.node_id {
            Some(typed) => find_id::<NodeEntry>(client, typed).await?,
            None => String::new(),
        };
        let request = (client.call(endpoint::MONITOR, []).query("plain", true))
            .query("log_level", self.log_level)
            .query("log_json", self.json)
            .query("log_include_location", self.log_include_location)
            .query("node_id", node)
            .query("server_id", self.server_id.unwrap_or_default());
        let mut response = request.send().await?;
        let broke_off = |_| Error::input("Error: the log broke off, because the agent went away");
        // The agent has spelt out the control characters.
        while let Some(bytes) = response.chunk().await.map_err(broke_off)? {
            write_raw(io::stdout(), &bytes)?;
        }
        Err(Error::input("Error: the log has ended, because the token no longer allows it"))
    }
}

#[derive(Args)]
pub struct Metrics {
    /// Indent the JSON
    #[arg(long)]
    pretty: bool,
    /// The format to ask for
    #[arg(long, value_parser = ["json", "prometheus"], conflicts_with_all = ["json", "template"])]
    format: Option<String>,
    #[command(flatten)]
    listing: Listing,
}

impl Metrics {
    pub async fn run(self, client: &Client) -> Result {
        let request = client.call(endpoint::METRICS, []);
        if self.listing.is_raw() {
            return self.listing.print(&request.json().await?);
        }
        let reply =
            request.query("format", self.format.unwrap_or_default()).query("pretty", self.pretty).send().await?;
        say(reply.text().await.map_err(|error| client.unreachable(&error))?.trim_end())
    }
}
