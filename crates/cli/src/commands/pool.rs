//! `node pool`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use pannier_jobspec::parse_node_pool;
use pannier_wire::{Endpoint, PoolSpec, endpoint};

use super::author::{write_example, write_new};
use super::named;
use crate::client::Client;
use crate::error::Result;
use crate::files::{read_source, typed};
use crate::lookup::Listed;
use crate::options::Listing;
use crate::output::Selection;
use crate::show::print_list;
use crate::terminal::say;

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
    Jobs(Members),
    /// List the pools
    List {
        #[command(flatten)]
        listing: Listing,
        #[command(flatten)]
        selection: Selection,
    },
    /// List a pool's nodes
    Nodes(Members),
}

#[derive(Args)]
pub struct Named {
    #[command(flatten)]
    listing: Listing,
    name: String,
}

#[derive(Args)]
pub struct Members {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    pool: Named,
}

#[derive(Args)]
pub struct Init {
    #[arg(long, default_value = "hcl", value_name = "FORMAT", value_parser = ["hcl", "json"])]
    out: String,
    /// Say nothing on success
    #[arg(long)]
    quiet: bool,
    /// [default: pool.nomad.hcl, or pool.nomad.json]
    file: Option<PathBuf>,
}

impl Init {
    pub fn run(&self) -> Result {
        let file = self.file.clone().unwrap_or(format!("pool.nomad.{}", self.out).into());
        let text = if self.out == "json" { EXAMPLE_JSON } else { EXAMPLE_HCL };
        if self.quiet { write_new("Node pool", &file, text) } else { write_example("Node pool", &file, text) }
    }
}

impl Members {
    async fn list<T: Listed>(self, client: &Client, members: Endpoint<(), Vec<T>, 1>) -> Result {
        let pool = named::find(client.call(endpoint::POOLS, []), &self.pool.name).await?;
        let request = client.call(members, [&pool.spec.name]);
        self.selection.show(request, async |page| print_list(client, &page, &self.pool.listing)).await
    }
}

impl Pool {
    pub async fn run(self, client: &Client) -> Result {
        let all = client.call(endpoint::POOLS, []);
        match self {
            Self::Apply { file, .. } => {
                let spec: PoolSpec = typed(parse_node_pool(&read_source(&file)?)?)?;
                client.call(endpoint::CREATE_POOL, []).body(&spec).send().await?;
                say(format_args!("Successfully applied node pool {:?}!", spec.name))
            }
            Self::Delete { name } => {
                client.call(endpoint::DELETE_POOL, [&name]).send().await?;
                say(format_args!("Successfully deleted node pool {name:?}!"))
            }
            Self::Info(Named { listing, name }) => {
                let pool = named::find(all, &name).await?;
                if listing.is_raw() { listing.print(&pool) } else { named::show(&pool, []) }
            }
            Self::Init(args) => args.run(),
            Self::Jobs(members) => members.list(client, endpoint::POOL_JOBS).await,
            Self::List { listing, selection } => selection.show(all, async |page| named::list(&page, &listing)).await,
            Self::Nodes(members) => members.list(client, endpoint::POOL_NODES).await,
        }
    }
}
