//! Commands about the group of servers.

use clap::{ArgGroup, Subcommand};
use serde_json::Value;

use crate::args::Listing;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::format::{Fields, joined, row, table};
use crate::terminal::say;

#[derive(Subcommand)]
pub enum Server {
    /// List the servers
    Members {
        /// Also show each one's tags, as -verbose does
        #[arg(long)]
        detailed: bool,
        #[command(flatten)]
        listing: Listing,
    },
    /// Have this server join others
    Join {
        #[arg(required = true, value_name = "ADDRESS")]
        addresses: Vec<String>,
    },
    /// Remove a server that will not come back
    ForceLeave {
        /// It is always removed at once.
        #[arg(long, hide = true)]
        prune: bool,
        name: String,
    },
}

impl Server {
    pub async fn run(self, client: &Client) -> Result {
        match self {
            Self::Members { detailed, listing } => {
                let reply = client.get(&["agent", "members"]).json().await?;
                if listing.is_raw() {
                    return listing.print(&reply["Members"]);
                }
                let detailed = detailed || client.verbose;
                let line = |member: &Value| {
                    let tags = &member["Tags"];
                    let all: Vec<_> = tags.entries().map(|(key, _)| format!("{key}={}", tags.str(key))).collect();
                    let all = Vec::from_iter(detailed.then(|| joined(&all)));
                    [row(member, "Name|Addr|Port|Status|Leader"), row(tags, "raft_vsn|build|dc|region"), all].concat()
                };
                let header = "Name|Address|Port|Status|Leader|Raft Version|Build|Datacenter|Region".to_owned();
                say(table(&(header + if detailed { "|Tags" } else { "" }), reply["Members"].items().iter().map(line)))
            }
            Self::Join { addresses } => {
                let request = addresses
                    .iter()
                    .fold(client.put(&["agent", "join"]), |request, each| request.query("address", each));
                let reply = request.json().await?;
                match reply.str("error") {
                    "" => say(format_args!("Joined {} servers successfully", reply.int("num_joined"))),
                    error => Err(Error::input(format!("Error joining: {error}"))),
                }
            }
            Self::ForceLeave { name, prune: _ } => {
                client.put(&["agent", "force-leave"]).query("node", name).send().await.map(drop)
            }
        }
    }
}

#[derive(Subcommand)]
pub enum Raft {
    /// List the members of the Raft group
    ListPeers {
        /// Ask this server rather than the leader, as when there is none
        #[arg(long)]
        stale: bool,
    },
    /// Remove a member from the Raft group
    #[command(group = ArgGroup::new("peer").required(true))]
    RemovePeer {
        #[arg(long, group = "peer", value_name = "IP:PORT")]
        peer_address: Option<String>,
        #[arg(long, group = "peer", value_name = "ID")]
        peer_id: Option<String>,
    },
}

impl Raft {
    pub async fn run(self, client: &Client) -> Result {
        match self {
            Self::ListPeers { stale } => {
                let reply = client.get(&["operator", "raft", "configuration"]).query("stale", stale).json().await?;
                let line = |peer: &Value| {
                    let state = if peer["Leader"] == true { "leader" } else { "follower" };
                    [row(peer, "Node|ID|Address"), vec![state.into()], row(peer, "Voter|RaftProtocol")].concat()
                };
                say(table("Node|ID|Address|State|Voter|RaftProtocol", reply["Servers"].items().iter().map(line)))
            }
            Self::RemovePeer { peer_address, peer_id } => {
                let (key, value) =
                    peer_address.map_or(("id", peer_id.unwrap_or_default()), |address| ("address", address));
                client.delete(&["operator", "raft", "peer"]).query(key, &value).send().await?;
                say(format_args!("Removed peer with {key} {value:?}"))
            }
        }
    }
}
