//! Commands about the group of servers.

use clap::{ArgGroup, Subcommand};
use pannier_wire::{Member, RaftPeer, endpoint};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::format::{joined, row, table};
use crate::options::Listing;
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
                let members = client.call(endpoint::MEMBERS, []).read().await?.members;
                if listing.is_raw() {
                    return listing.print(&members);
                }
                let detailed = detailed || client.verbose;
                let line = |member: &Member| {
                    let mut cells = row![member.name, member.addr, member.port, member.status, member.leader];
                    let tag = |name| member.tags.get(name).cloned().unwrap_or_default();
                    cells.extend(["raft_vsn", "build", "dc", "region"].map(tag));
                    cells.extend(
                        detailed.then(|| joined(member.tags.iter().map(|(key, value)| format!("{key}={value}")))),
                    );
                    cells
                };
                let header = "Name|Address|Port|Status|Leader|Raft Version|Build|Datacenter|Region".to_owned();
                say(table(&(header + if detailed { "|Tags" } else { "" }), members.iter().map(line)))
            }
            Self::Join { addresses } => {
                let request = addresses
                    .iter()
                    .fold(client.call(endpoint::JOIN, []), |request, each| request.query("address", each));
                let reply = request.read().await?;
                match reply.error.as_str() {
                    "" => say(format_args!("Joined {} servers successfully", reply.count)),
                    error => Err(Error::input(format!("Error joining: {error}"))),
                }
            }
            Self::ForceLeave { name, prune: _ } => {
                Ok(client.call(endpoint::FORCE_LEAVE, []).query("node", name).read().await?)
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
                let reply = client.call(endpoint::RAFT_CONFIGURATION, []).query("stale", stale).read().await?;
                let line = |peer: &RaftPeer| {
                    let state = if peer.leader { "leader" } else { "follower" };
                    row![peer.node, peer.id, peer.address, state, peer.voter, peer.raft_protocol]
                };
                say(table("Node|ID|Address|State|Voter|RaftProtocol", reply.servers.iter().map(line)))
            }
            Self::RemovePeer { peer_address, peer_id } => {
                let (key, value) =
                    peer_address.map_or(("id", peer_id.unwrap_or_default()), |address| ("address", address));
                client.call(endpoint::REMOVE_PEER, []).query(key, &value).send().await?;
                say(format_args!("Removed peer with {key} {value:?}"))
            }
        }
    }
}
