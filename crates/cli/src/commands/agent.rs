//! Commands about the agent that is asked: `agent-info`, `check` and `node config`.

use clap::{ArgGroup, Args};
use serde_json::Value;

use crate::args::Listing;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::format::Fields;
use crate::terminal::say;

/// As Nagios has it.
const CRITICAL: u8 = 2;
const SERVERS: &[&str] = &["agent", "servers"];

pub async fn info(client: &Client, listing: &Listing) -> Result {
    let agent = client.get(&["agent", "self"]).json().await?;
    if listing.is_raw() {
        return listing.print(&agent);
    }
    agent["stats"].entries().try_for_each(|(part, stats)| {
        say(part)?;
        stats.entries().try_for_each(|(key, _)| say(format_args!("  {key} = {}", stats.text(key))))
    })
}

#[derive(Args)]
pub struct Check {
    /// How many other servers a server must know
    #[arg(long, default_value_t = 0, value_name = "COUNT")]
    min_peers: usize,
    /// How many servers a node must know
    #[arg(long, default_value_t = 1, value_name = "COUNT")]
    min_servers: usize,
}

impl Check {
    pub async fn run(self, client: &Client) -> Result {
        let Err(fault) = self.examine(client).await else { return Ok(()) };
        say(fault)?;
        Err(Error::Reported(CRITICAL))
    }

    async fn examine(&self, client: &Client) -> Result {
        let stats = client.get(&["agent", "self"]).json().await?["stats"].take();
        let (noun, known, least) = match stats["raft"].str("num_peers").parse() {
            Ok(peers) => ("peers", peers, self.min_peers),
            Err(_) => ("servers", client.get(SERVERS).json().await?.items().len(), self.min_servers),
        };
        if known < least {
            return Err(Error::input(format!("The agent knows {known} {noun}, and should know {least}")));
        }
        match client.get(&["agent", "health"]).send().await {
            Err(Error::Refused { message, .. }) => {
                let verdicts = serde_json::from_str::<Value>(&message).unwrap_or_default();
                let why = verdicts.entries().next().map_or(message.clone(), |(_, verdict)| verdict.text("message"));
                Err(Error::input(match why.as_str() {
                    "no leader" => "The agent reaches no leader".into(),
                    _ => format!("The agent is not healthy: {why}"),
                }))
            }
            outcome => outcome.map(drop),
        }
    }
}

#[derive(Args)]
#[command(group = ArgGroup::new("action").required(true))]
pub struct NodeConfig {
    /// List the servers that the node knows
    #[arg(long, group = "action")]
    servers: bool,
    /// Have it try these too, until its agent stops
    #[arg(long, group = "action", requires = "addresses")]
    update_servers: bool,
    #[arg(value_name = "ADDRESS", conflicts_with = "servers")]
    addresses: Vec<String>,
}

impl NodeConfig {
    pub async fn run(self, client: &Client) -> Result {
        if self.servers {
            return client.get(SERVERS).json().await?.items().iter().filter_map(Value::as_str).try_for_each(say);
        }
        self.addresses.iter().fold(client.put(SERVERS), |request, each| request.query("address", each)).send().await?;
        say("Updated server list")
    }
}
