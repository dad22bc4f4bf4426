//! `service list`, `service info` and `service delete`.

use clap::Subcommand;
use pannier_model::host_and_port;
use serde_json::Value;

use crate::args::Listing;
use crate::client::Client;
use crate::error::Result;
use crate::format::{Fields, pairs, table};
use crate::output::Selection;
use crate::terminal::say;

const NONE_FOUND: &str = "No service registrations found";

#[derive(Subcommand)]
pub enum Service {
    /// List the services
    List(Listing),
    /// List the instances of a service
    Info {
        #[command(flatten)]
        listing: Listing,
        #[command(flatten)]
        selection: Selection,
        name: String,
    },
    /// Take one instance out of the catalogue, for as long as its allocation lasts
    Delete { name: String, id: String },
}

fn tags(record: &Value) -> String {
    format!("[{}]", record["Tags"].words(","))
}

impl Service {
    pub async fn run(self, client: &Client) -> Result {
        match self {
            Self::List(listing) => {
                let found = client.get(&["services"]).json().await?;
                if listing.is_raw() { listing.print(&found) } else { list(client, found.items()) }
            }
            Self::Info { listing, selection, name } => {
                let print = async |found: Vec<_>| {
                    if listing.is_raw() { listing.print(&found) } else { instances(client, &found) }
                };
                selection.show(client.get(&["service", &name]), print).await
            }
            Self::Delete { name, id } => {
                client.delete(&["service", &name, &id]).send().await?;
                say("Successfully deleted service registration")
            }
        }
    }
}

fn list(client: &Client, namespaces: &[Value]) -> Result {
    let spans = client.spans_namespaces();
    let rows = namespaces.iter().flat_map(|group| {
        group["Services"].items().iter().map(|service| {
            let namespace = spans.then(|| group.text("Namespace"));
            [service.text("ServiceName")].into_iter().chain(namespace).chain([tags(service)]).collect()
        })
    });
    let header = if spans { "Service Name|Namespace|Tags" } else { "Service Name|Tags" };
    say(if namespaces.is_empty() { NONE_FOUND.into() } else { table(header, rows) })
}

fn instances(client: &Client, found: &[Value]) -> Result {
    let address = |each: &Value| match each.int("Port").try_into() {
        Ok(port @ 1..) => host_and_port(each.str("Address"), port),
        _ => each.text("Address"),
    };
    if found.is_empty() {
        return say(NONE_FOUND);
    }
    if !client.verbose {
        let line = |each: &Value| {
            vec![each.text("JobID"), address(each), tags(each), client.id(each, "NodeID"), client.id(each, "AllocID")]
        };
        return say(table("Job ID|Address|Tags|Node ID|Alloc ID", found.iter().map(line)));
    }
    found.iter().try_for_each(|each| {
        let names = ["ID", "Service Name", "Namespace", "Job ID", "Alloc ID", "Node ID", "Datacenter"];
        let plain = names.map(|name| (name, each.text(&name.replace(' ', ""))));
        say(pairs(plain.into_iter().chain([("Address", address(each)), ("Tags", tags(each))])) + "\n")
    })
}
