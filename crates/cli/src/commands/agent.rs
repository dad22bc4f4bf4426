//! Commands about the agent that is asked: `agent-info`, `check` and `node config`.

use clap::{ArgGroup, Args};
use pannier_wire::{AgentHealth, endpoint};

use crate::client::Client;
use crate::error::{Error, Result, if_allowed};
use crate::options::Listing;
use crate::terminal::say;

/// As Nagios has it.
const CRITICAL: u8 = 2;

pub async fn info(client: &Client, listing: &Listing) -> Result {
    let agent = client.call(endpoint::AGENT, []).read().await?;
    if listing.is_raw() {
        return listing.print(&agent);
    }
    agent.stats.iter().try_for_each(|(part, stats)| {
        say(part)?;
        stats.iter().try_for_each(|(key, value)| say(format_args!("  {key} = {value}")))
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
        let counted = self.count_known(client).await;
        // Health needs no token, and a node that has joined holds none. Only a count that was asked for needs one.
        if self.min_peers == 0 && self.min_servers <= 1 {
            if_allowed(counted)?;
        } else {
            counted?;
        }
        Self::ask_health(client).await
    }

    async fn count_known(&self, client: &Client) -> Result {
        let stats = client.call(endpoint::AGENT, []).read().await?.stats;
        let peers = stats.get("raft").and_then(|raft| raft.get("num_peers")?.parse().ok());
        let (noun, known, least) = match peers {
            Some(peers) => ("peers", peers, self.min_peers),
            None => ("servers", client.call(endpoint::NODE_SERVERS, []).read().await?.len(), self.min_servers),
        };
        if known < least {
            return Err(Error::input(format!("The agent knows {known} {noun}, and should know {least}")));
        }
        Ok(())
    }

    async fn ask_health(client: &Client) -> Result {
        match client.call(endpoint::AGENT_HEALTH, []).send().await {
            Err(pannier_client::Error::Refused { message, .. }) => {
                let AgentHealth { server, client } = serde_json::from_str(&message).unwrap_or_default();
                let why = server.into_iter().chain(client).find(|role| !role.ok).map_or(message, |role| role.message);
                Err(Error::input(match why.as_str() {
                    "no leader" => "The agent reaches no leader".into(),
                    _ => format!("The agent is not healthy: {why}"),
                }))
            }
            outcome => Ok(outcome.map(drop)?),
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
            return client.call(endpoint::NODE_SERVERS, []).read().await?.iter().try_for_each(say);
        }
        self.addresses
            .iter()
            .fold(client.call(endpoint::SUGGEST_SERVERS, []), |request, each| request.query("address", each))
            .send()
            .await?;
        say("Updated server list")
    }
}
