//! `acl role`.

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::links;
use crate::args::Listing;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::format::{Fields, fields, row};
use crate::terminal::say;

#[derive(Subcommand)]
pub enum Role {
    /// Create a role
    Create(Parts),
    /// Change a role
    Update {
        #[command(flatten)]
        parts: Parts,
        /// Replace the role, and keep nothing that it had
        #[arg(long)]
        no_merge: bool,
        id: String,
    },
    /// Delete a role
    Delete { id: String },
    /// Show a role
    Info {
        #[command(flatten)]
        listing: Listing,
        /// Take the argument as a name
        #[arg(long)]
        by_name: bool,
        id: String,
    },
    /// List the roles
    List(Listing),
}

#[derive(Args)]
pub struct Parts {
    #[command(flatten)]
    listing: Listing,
    #[arg(long)]
    name: Option<String>,
    #[arg(long)]
    description: Option<String>,
    /// A policy's name; may be repeated
    #[arg(long)]
    policy: Vec<String>,
}

impl Parts {
    async fn put(self, client: &Client, path: &[&str], earlier: &Value) -> Result {
        let body = json!({
            "Name": self.name.unwrap_or(earlier.text("Name")),
            "Description": self.description.unwrap_or(earlier.text("Description")),
            "Policies": ([earlier["Policies"].items(), &links("Name", &self.policy)].concat()),
        });
        show(&client.put(path).body(body).json().await?, &self.listing)
    }
}

fn flattened(role: &Value) -> Value {
    let mut flat = role.clone();
    flat["Policies"] = Vec::from_iter(role["Policies"].items().iter().map(|link| link.str("Name"))).join(",").into();
    flat
}

fn show(role: &Value, listing: &Listing) -> Result {
    match role {
        _ if listing.is_raw() => listing.print(role),
        Value::Object(_) => say(fields(&flattened(role), "ID|Name|Description|Policies|Create Index|Modify Index")),
        _ => Err(Error::Garbled("it is no role".into())),
    }
}

impl Role {
    pub async fn run(self, client: &Client) -> Result {
        const COLUMNS: &str = "ID|Name|Description|Policies";
        match self {
            Self::Create(parts) => parts.put(client, &["acl", "role"], &Value::Null).await,
            Self::Update { parts, no_merge, id } => {
                let path = ["acl", "role", &id];
                let earlier = if no_merge { Value::Null } else { client.get(&path).json().await? };
                parts.put(client, &path, &earlier).await
            }
            Self::Delete { id } => {
                client.delete(&["acl", "role", &id]).send().await?;
                say(format_args!("ACL role {id} successfully deleted"))
            }
            Self::Info { listing, by_name, id } => {
                let path: &[&str] = if by_name { &["acl", "role", "name", &id] } else { &["acl", "role", &id] };
                show(&client.get(path).json().await?, &listing)
            }
            Self::List(listing) => {
                super::list(client, "roles", &listing, COLUMNS, |role| row(&flattened(role), COLUMNS)).await
            }
        }
    }
}
