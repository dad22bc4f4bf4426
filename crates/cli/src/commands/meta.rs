//! `node meta`.

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use crate::args::Listing;
use crate::client::{Client, Request};
use crate::error::Result;
use crate::flags::pairs_of;
use crate::format::{Fields, pairs};
use crate::lookup::Kind;
use crate::terminal::{say, section};

const PATH: &[&str] = &["client", "metadata"];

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
    async fn ask(&self, client: &Client, request: Request<'_>) -> Result<Value> {
        match &self.node_id {
            Some(typed) => request.query("node_id", Kind::Node.find(client, typed).await?.str("ID")).json().await,
            None => request.json().await,
        }
    }
}

impl Meta {
    pub async fn run(self, client: &Client) -> Result {
        match self {
            Self::Apply { node, unset, pairs } => {
                let mut meta = pairs_of("An argument", &pairs)?;
                unset.into_iter().for_each(|key| meta[key] = Value::Null);
                node.ask(client, client.put(PATH).body(json!({"Meta": meta}))).await.map(drop)
            }
            Self::Read { node, listing } => {
                let reply = node.ask(client, client.get(PATH)).await?;
                if listing.is_raw() {
                    return listing.print(&reply);
                }
                let shown = |part: &str| {
                    pairs(
                        reply[part]
                            .entries()
                            .map(|(key, value)| (key.as_str(), value.as_str().unwrap_or("<unset>").into())),
                    )
                };
                say(format_args!("All Meta\n{}", shown("Meta")))?;
                section("Dynamic Meta", shown("Dynamic"))?;
                section("Static Meta", shown("Static"))
            }
        }
    }
}
