//! `acl role`.

use clap::{Args, Subcommand};
use pannier_client::Request;
use pannier_wire::{self as wire, Link, RoleRequest, endpoint};

use crate::client::Client;
use crate::error::Result;
use crate::format::{fields, joined, row};
use crate::options::Listing;
use crate::show::print_all;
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
    async fn put(self, request: Request<RoleRequest, wire::Role>, earlier: wire::Role) -> Result {
        let body = RoleRequest {
            id: String::new(),
            name: self.name.or(Some(earlier.name)),
            description: self.description.or(Some(earlier.description)),
            policies: earlier.policies.into_iter().chain(self.policy.into_iter().map(Link::named)).collect(),
        };
        show(&request.body(&body).read().await?, &self.listing)
    }
}

fn policies(role: &wire::Role) -> String {
    joined(role.policies.iter().map(|link| &link.name))
}

fn show(role: &wire::Role, listing: &Listing) -> Result {
    if listing.is_raw() {
        return listing.print(role);
    }
    say(fields! {
        "ID" => role.id,
        "Name" => role.name,
        "Description" => role.description,
        "Policies" => policies(role),
        "Create Index" => role.indexes.create_index,
        "Modify Index" => role.indexes.modify_index,
    })
}

impl Role {
    pub async fn run(self, client: &Client) -> Result {
        match self {
            Self::Create(parts) => parts.put(client.call(endpoint::CREATE_ROLE, []), wire::Role::default()).await,
            Self::Update { parts, no_merge, id } => {
                let earlier =
                    if no_merge { wire::Role::default() } else { client.call(endpoint::ROLE, [&id]).read().await? };
                parts.put(client.call(endpoint::UPDATE_ROLE, [&id]), earlier).await
            }
            Self::Delete { id } => {
                client.call(endpoint::DELETE_ROLE, [&id]).send().await?;
                say(format_args!("ACL role {id} successfully deleted"))
            }
            Self::Info { listing, by_name, id } => {
                let route = if by_name { endpoint::ROLE_NAMED } else { endpoint::ROLE };
                show(&client.call(route, [&id]).read().await?, &listing)
            }
            Self::List(listing) => {
                let roles = client.call(endpoint::ROLES, []).read().await?;
                let line = |role: &wire::Role| row![role.id, role.name, role.description, policies(role)];
                print_all(&roles, "roles", &listing, "ID|Name|Description|Policies", line)
            }
        }
    }
}
