//! `namespace`, and what `node pool` has in common with it.

use std::path::Path;

use clap::Subcommand;
use pannier_jobspec::parse_namespace;
use serde_json::{Value, json};

use crate::args::Listing;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::files::read_source;
use crate::format::{Fields, pairs, row, table};
use crate::terminal::{say, section};

#[derive(Subcommand)]
pub enum Namespace {
    /// Create or change a namespace
    Apply {
        #[arg(long)]
        description: Option<String>,
        /// Accepted for Nomad's scripts. JSON is recognised.
        #[arg(long, hide = true)]
        json: bool,
        /// Refused: it is a feature of Nomad Enterprise.
        #[arg(long, hide = true)]
        quota: Option<String>,
        /// A file, - for standard input, or else the namespace's name
        input: String,
    },
    /// Delete a namespace that has no volumes, variables or jobs that run
    Delete { name: String },
    /// Print a namespace as JSON
    Inspect {
        #[command(flatten)]
        listing: Listing,
        name: String,
    },
    /// List the namespaces
    List(Listing),
    /// Show a namespace
    Status {
        #[command(flatten)]
        listing: Listing,
        name: String,
    },
}

fn listed(records: &[Value]) -> String {
    table("Name|Description", records.iter().map(|each| row(each, "Name|Description")))
}

pub fn list(records: &[Value], noun: &str, listing: &Listing) -> Result {
    match records {
        all if listing.is_raw() => listing.print(&all),
        [] => say(format_args!("No {noun}s found")),
        all => say(listed(all)),
    }
}

/// By its name, or the start of it.
pub async fn find(client: &Client, path: &[&str], noun: &str, typed: &str) -> Result<Value> {
    let found = client.get(path).query("prefix", typed).json().await?;
    match (found.items().iter().find(|each| each["Name"] == typed), found.items()) {
        (Some(one), _) | (None, [one]) => Ok(one.clone()),
        (None, []) => Err(Error::input(format!("No {noun} with prefix {typed:?} found"))),
        (None, all) => Err(Error::input(format!("Prefix {typed:?} matched multiple {noun}s\n\n{}", listed(all)))),
    }
}

pub fn show(record: &Value, more: impl IntoIterator<Item = (&'static str, String)>) -> Result {
    say(pairs(["Name", "Description"].map(|name| (name, record.text(name))).into_iter().chain(more)))?;
    let meta = pairs(record["Meta"].entries().map(|(key, _)| (key.as_str(), record["Meta"].text(key))));
    if meta.is_empty() { Ok(()) } else { section("Metadata", meta) }
}

impl Namespace {
    pub async fn run(self, client: &Client) -> Result {
        let find = async |name: &str| find(client, &["namespaces"], "namespace", name).await;
        match self {
            Self::Apply { description, quota, input, .. } => {
                let mut body = if input == "-" || Path::new(&input).is_file() {
                    parse_namespace(&read_source(input.as_ref())?)?
                } else {
                    let found = client.get(&["namespaces"]).query("prefix", &input).json().await?;
                    let known = found.items().iter().find(|each| each["Name"] == *input);
                    known.cloned().unwrap_or(json!({"Name": input}))
                };
                for (field, given) in [("Description", description), ("Quota", quota)] {
                    given.into_iter().for_each(|given| body[field] = given.into());
                }
                client.put(&["namespace"]).body(body.clone()).send().await?;
                say(format_args!("Successfully applied namespace {:?}!", body.str("Name")))
            }
            Self::Delete { name } => {
                client.delete(&["namespace", &name]).send().await?;
                say(format_args!("Successfully deleted namespace {name:?}!"))
            }
            Self::Inspect { name, listing } => listing.print(&find(&name).await?),
            Self::Status { name, listing } if listing.is_raw() => listing.print(&find(&name).await?),
            Self::List(listing) => list(&client.get(&["namespaces"]).page().await?.0, "namespace", &listing),
            Self::Status { name, .. } => {
                let record = find(&name).await?;
                let drivers = |field: &str| record["Capabilities"][field].words(",");
                let enabled = Some(drivers("EnabledTaskDrivers")).filter(|it| !it.is_empty()).unwrap_or("*".into());
                show(&record, [("EnabledDrivers", enabled), ("DisabledDrivers", drivers("DisabledTaskDrivers"))])
            }
        }
    }
}
