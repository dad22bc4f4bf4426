//! `acl`: policies, roles and tokens.

mod policy;
mod role;
mod token;

use std::path::PathBuf;

use clap::Subcommand;
use serde_json::{Value, json};

use crate::args::Listing;
use crate::client::Client;
use crate::error::Result;
use crate::files::read_source;
use crate::format::{Fields, table};
use crate::terminal::say;

#[derive(Subcommand)]
pub enum Acl {
    /// Make the first management token
    Bootstrap {
        #[command(flatten)]
        listing: Listing,
        /// A file with a UUID to use as its secret, or - for standard input
        file: Option<PathBuf>,
    },
    /// Work with policies
    #[command(subcommand)]
    Policy(policy::Policy),
    /// Work with roles, which are named sets of policies
    #[command(subcommand)]
    Role(role::Role),
    /// Work with tokens
    #[command(subcommand)]
    Token(token::Token),
}

impl Acl {
    pub async fn run(self, client: &Client) -> Result {
        match self {
            Self::Bootstrap { listing, file } => {
                let secret = file.map(|file| read_source(&file)).transpose()?;
                let body = json!({"BootstrapSecret": secret.as_ref().map(|source| source.text().trim())});
                token::show(&client.put(&["acl", "bootstrap"]).body(body).json().await?, &listing)
            }
            Self::Policy(command) => command.run(client).await,
            Self::Role(command) => command.run(client).await,
            Self::Token(command) => command.run(client).await,
        }
    }
}

async fn list(
    client: &Client,
    plural: &str,
    listing: &Listing,
    header: &str,
    line: fn(&Value) -> Vec<String>,
) -> Result {
    match client.get(&["acl", plural]).json().await?.items() {
        all if listing.is_raw() => listing.print(&all),
        [] => say(format_args!("No {plural} found")),
        all => say(table(header, all.iter().map(line))),
    }
}

fn links(field: &str, values: &[String]) -> Vec<Value> {
    values.iter().map(|value| json!({field: value})).collect()
}
