//! `acl token`.

use clap::{Args, Subcommand};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::links;
use crate::args::Listing;
use crate::client::Client;
use crate::error::Result;
use crate::format::{Fields, pairs, row, table, time};
use crate::terminal::{say, section};

#[derive(Subcommand)]
pub enum Token {
    /// Create a token
    Create {
        #[command(flatten)]
        parts: Parts,
        /// How long it lasts, such as 8h [default: for ever]
        #[arg(long, value_name = "DURATION")]
        ttl: Option<String>,
    },
    /// Change a token. What is not given stays
    Update {
        #[command(flatten)]
        parts: Parts,
        accessor: String,
    },
    /// Delete a token
    Delete { accessor: String },
    /// Show a token
    Info {
        #[command(flatten)]
        listing: Listing,
        accessor: String,
    },
    /// Show the token that is in use
    #[command(name = "self")]
    Own(Listing),
    /// List the tokens
    List(Listing),
}

#[derive(Args)]
pub struct Parts {
    #[command(flatten)]
    listing: Listing,
    #[arg(long)]
    name: Option<String>,
    /// [default: client]
    #[arg(long = "type", value_name = "TYPE", value_parser = ["client", "management"])]
    token_type: Option<String>,
    /// Recorded for Nomad's tools. There is one region
    #[arg(long)]
    global: bool,
    /// A policy's name; may be repeated
    #[arg(long)]
    policy: Vec<String>,
    /// A role's ID; may be repeated
    #[arg(long, value_name = "ID")]
    role_id: Vec<String>,
    /// A role's name; may be repeated
    #[arg(long, value_name = "NAME")]
    role_name: Vec<String>,
}

impl Parts {
    async fn put(self, client: &Client, path: &[&str], earlier: Value) -> Result {
        let is_management = self.token_type.as_deref() == Some("management");
        let or_earlier = |given: Vec<Value>, field: &str| match given.is_empty() && !is_management {
            true => earlier[field].clone(),
            false => given.into(),
        };
        let body = json!({
            "Name": self.name.unwrap_or(earlier.text("Name")),
            "Type": self.token_type.unwrap_or(earlier.text("Type")),
            "Global": self.global.then_some(true),
            "Policies": or_earlier(self.policy.into_iter().map(Value::from).collect(), "Policies"),
            "Roles": or_earlier([links("ID", &self.role_id), links("Name", &self.role_name)].concat(), "Roles"),
            "ExpirationTTL": earlier["ExpirationTTL"],
        });
        show(&client.put(path).body(body).json().await?, &self.listing)
    }
}

pub fn show(token: &Value, listing: &Listing) -> Result {
    if listing.is_raw() {
        return listing.print(token);
    }
    let is_management = token["Type"] == "management";
    let policies = token["Policies"].words(" ");
    let plain = |name: &'static str| (name, token.text(&name.replace(' ', "")));
    let expiry = token["ExpirationTime"].is_string().then(|| time(&token["ExpirationTime"]));
    let lines = (["Accessor ID", "Secret ID", "Name", "Type", "Global"].map(plain).into_iter())
        .chain([("Create Time", time(&token["CreateTime"])), ("Expiry Time", expiry.unwrap_or_default())])
        .chain(["Create Index", "Modify Index"].map(plain))
        .chain([("Policies", if is_management { "n/a".into() } else { format!("[{policies}]") })])
        .chain(is_management.then(|| ("Roles", "n/a".into())));
    say(pairs(lines))?;
    match token["Roles"].items() {
        _ if is_management => Ok(()),
        [] => section("Roles", "<none>"),
        roles => section("Roles", table("ID|Name", roles.iter().map(|role| row(role, "ID|Name")))),
    }
}

fn line(token: &Value) -> Vec<String> {
    let has_expired = token.str("ExpirationTime").parse().is_ok_and(|end: Timestamp| end <= Timestamp::now());
    [row(token, "Name|Type|Global|AccessorID"), vec![has_expired.to_string()]].concat()
}

impl Token {
    pub async fn run(self, client: &Client) -> Result {
        match self {
            Self::Create { parts, ttl } => {
                parts.put(client, &["acl", "token"], json!({"Type": "client", "ExpirationTTL": ttl})).await
            }
            Self::Update { parts, accessor } => {
                let path = ["acl", "token", &accessor];
                parts.put(client, &path, client.get(&path).json().await?).await
            }
            Self::Delete { accessor } => {
                client.delete(&["acl", "token", &accessor]).send().await?;
                say(format_args!("Token {accessor} successfully deleted"))
            }
            Self::Info { listing, accessor } => show(&client.get(&["acl", "token", &accessor]).json().await?, &listing),
            Self::Own(listing) => show(&client.get(&["acl", "token", "self"]).json().await?, &listing),
            Self::List(listing) => {
                super::list(client, "tokens", &listing, "Name|Type|Global|Accessor ID|Expired", line).await
            }
        }
    }
}
