//! `namespace`.

use std::path::Path;

use clap::Subcommand;
use pannier_jobspec::parse_namespace;
use pannier_wire::{NamespaceSpec, endpoint};

use super::named;
use crate::client::Client;
use crate::error::Result;
use crate::files::{read_source, typed};
use crate::options::Listing;
use crate::terminal::say;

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

/// What the file says, or else what the namespace of that name has now.
async fn spec_of(client: &Client, input: String) -> Result<NamespaceSpec> {
    if input == "-" || Path::new(&input).is_file() {
        return typed(parse_namespace(&read_source(input.as_ref())?)?);
    }
    let found = client.call(endpoint::NAMESPACES, []).query("prefix", &input).read().await?;
    let known = found.into_iter().map(|record| record.spec).find(|spec| spec.name == input);
    Ok(known.unwrap_or(NamespaceSpec { name: input, ..NamespaceSpec::default() }))
}

impl Namespace {
    pub async fn run(self, client: &Client) -> Result {
        let all = client.call(endpoint::NAMESPACES, []);
        match self {
            Self::Apply { description, quota, input, .. } => {
                let mut spec = spec_of(client, input).await?;
                spec.description = description.unwrap_or(spec.description);
                spec.quota = quota.unwrap_or(spec.quota);
                client.call(endpoint::CREATE_NAMESPACE, []).body(&spec).send().await?;
                say(format_args!("Successfully applied namespace {:?}!", spec.name))
            }
            Self::Delete { name } => {
                client.call(endpoint::DELETE_NAMESPACE, [&name]).send().await?;
                say(format_args!("Successfully deleted namespace {name:?}!"))
            }
            Self::Inspect { name, listing } => listing.print(&named::find(all, &name).await?),
            Self::Status { name, listing } if listing.is_raw() => listing.print(&named::find(all, &name).await?),
            Self::List(listing) => named::list(&all.read().await?, &listing),
            Self::Status { name, .. } => {
                let record = named::find(all, &name).await?;
                let drivers = record.spec.capabilities.clone().unwrap_or_default();
                let enabled =
                    Some(drivers.enabled_task_drivers.join(",")).filter(|it| !it.is_empty()).unwrap_or("*".into());
                named::show(
                    &record,
                    [("EnabledDrivers", enabled), ("DisabledDrivers", drivers.disabled_task_drivers.join(","))],
                )
            }
        }
    }
}
