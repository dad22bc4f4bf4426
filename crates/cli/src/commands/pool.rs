//! `node pool`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use pannier_jobspec::parse_node_pool;

use super::author::write_example;
use super::{namespace, print_list};
use crate::args::Listing;
use crate::client::Client;
use crate::error::Result;
use crate::files::read_source;
use crate::format::Fields;
use crate::lookup::Kind;
use crate::terminal::{say, say_json};

const POOLS: &[&str] = &["node", "pools"];
const NOUN: &str = "node pool";
const EXAMPLE_HCL: &str = r#"# A job runs in the pool that its `node_pool` names, and so does a node.
node_pool "example" {
  description = "An example pool"

  meta {
    owner = "sre"
  }
}
"#;
const EXAMPLE_JSON: &str = r#"{
  "Name": "example",
  "Description": "An example pool",
  "Meta": { "owner": "sre" }
}
"#;

#[derive(Subcommand)]
pub enum Pool {
    /// Create or change a pool
    Apply {
        /// Accepted for Nomad's scripts. JSON is recognised.
        #[arg(long, hide = true)]
        json: bool,
        /// A file, or - for standard input
        file: PathBuf,
    },
    /// Delete a pool that has no nodes, and no jobs that run
    Delete { name: String },
    /// Show a pool
    Info(Named),
    /// Write an example pool file
    Init(Init),
    /// List a pool's jobs
    Jobs(Named),
    /// List the pools
    List(Listing),
    /// List a pool's nodes
    Nodes(Named),
}

#[derive(Args)]
pub struct Named {
    #[command(flatten)]
    listing: Listing,
    name: String,
}

#[derive(Args)]
pub struct Init {
    #[arg(long, default_value = "hcl", value_name = "FORMAT", value_parser = ["hcl", "json"])]
    out: String,
    /// [default: pool.nomad.hcl, or pool.nomad.json]
    file: Option<PathBuf>,
}

impl Init {
    pub fn run(&self) -> Result {
        let file = self.file.clone().unwrap_or(format!("pool.nomad.{}", self.out).into());
        write_example("Node pool", &file, if self.out == "json" { EXAMPLE_JSON } else { EXAMPLE_HCL })
    }
}

impl Named {
    async fn members(self, client: &Client, kind: Kind) -> Result {
        let pool = namespace::find(client, POOLS, NOUN, &self.name).await?;
        let found = client.get(&["node", "pool", pool.str("Name"), &format!("{}s", kind.noun())]).json().await?;
        print_list(client, kind, found.items(), self.listing.json)
    }
}

impl Pool {
    pub async fn run(self, client: &Client) -> Result {
        match self {
            Self::Apply { file, .. } => {
                let body = parse_node_pool(&read_source(&file)?)?;
                client.put(POOLS).body(body.clone()).send().await?;
                say(format_args!("Successfully applied node pool {:?}!", body.str("Name")))
            }
            Self::Delete { name } => {
                client.delete(&["node", "pool", &name]).send().await?;
                say(format_args!("Successfully deleted node pool {name:?}!"))
            }
            Self::Info(Named { listing, name }) => {
                let pool = namespace::find(client, POOLS, NOUN, &name).await?;
                if listing.json { say_json(&pool) } else { namespace::show(&pool, []) }
            }
            Self::Init(args) => args.run(),
            Self::Jobs(named) => named.members(client, Kind::Job).await,
            Self::List(Listing { json }) => namespace::list(client, POOLS, NOUN, json).await,
            Self::Nodes(named) => named.members(client, Kind::Node).await,
        }
    }
}
