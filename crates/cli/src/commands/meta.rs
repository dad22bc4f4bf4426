//! `node meta`.

use clap::{Args, Subcommand};
use pannier_client::Request;
use pannier_wire::{MetaRequest, NodeEntry, NodeMeta, endpoint};

use crate::client::Client;
use crate::error::Result;
use crate::flags::pairs_of;
use crate::format::properties;
use crate::lookup::find_id;
use crate::options::Listing;
use crate::terminal::{say, section};

#[derive(Subcommand)]
pub enum Meta {
    /// Set or remove keys. The node keeps them over restarts
    Apply {
        #[command(flatten)]
        node: Which,
        /// Keys to remove, separated by commas
        #[arg(long, value_delimiter = ',', value_name = "KEYS")]
        unset: Vec<String>,
        #[arg(value_name = "KEY=VALUE", required_unless_present = "unset")]
        pairs: Vec<String>,
    },
    /// Show the metadata, and where each key comes from
    Read {
        #[command(flatten)]
        node: Which,
        #[command(flatten)]
        listing: Listing,
    },
}

#[derive(Args)]
pub struct Which {
    /// A node's name, its ID or the start of that [default: the node of the agent that is asked]
    #[arg(long, value_name = "NODE")]
    node_id: Option<String>,
}

impl Which {
    async fn ask<Body>(&self, client: &Client, mut request: Request<Body, NodeMeta>) -> Result<NodeMeta> {
        if let Some(typed) = &self.node_id {
            request = request.query("node_id", find_id::<NodeEntry>(client, typed).await?);
        }
        Ok(request.read().await?)
    }
}

impl Meta {
    pub async fn run(self, client: &Client) -> Result {
        match self {
            Self::Apply { node, unset, pairs } => {
                let set = pairs_of("An argument", &pairs)?.into_iter().map(|(key, value)| (key, Some(value)));
                let meta = set.chain(unset.into_iter().map(|key| (key, None))).collect();
                node.ask(client, client.call(endpoint::CHANGE_META, []).body(&MetaRequest { meta })).await.map(drop)
            }
            Self::Read { node, listing } => {
                let reply = node.ask(client, client.call(endpoint::NODE_META, [])).await?;
                if listing.is_raw() {
                    return listing.print(&reply);
                }
                let dynamic = reply.dynamic.into_iter().map(|(key, value)| (key, value.unwrap_or("<unset>".into())));
                say(format_args!("All Meta\n{}", properties(&reply.meta)))?;
                section("Dynamic Meta", properties(&dynamic.collect()))?;
                section("Static Meta", properties(&reply.configured))
            }
        }
    }
}
