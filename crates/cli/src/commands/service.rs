//! `service list`, `service info` and `service delete`.

use clap::Subcommand;
use pannier_model::host_and_port;
use pannier_wire::{ServiceInstance, Services, endpoint};

use crate::client::Client;
use crate::error::Result;
use crate::format::{fields, row, table, table_with_extra};
use crate::options::Listing;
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
        /// Only those whose tasks run and whose checks pass
        #[arg(long)]
        healthy: bool,
        name: String,
    },
    /// Take one instance out of the catalogue, for as long as its allocation lasts
    Delete { name: String, id: String },
}

fn tags(tags: &[String]) -> String {
    format!("[{}]", tags.join(","))
}

impl Service {
    pub async fn run(self, client: &Client) -> Result {
        match self {
            Self::List(listing) => {
                let found = client.call(endpoint::SERVICES, []).read().await?;
                if listing.is_raw() { listing.print(&found) } else { list(client, &found) }
            }
            Self::Info { listing, selection, healthy, name } => {
                let print = async |found: Vec<_>| {
                    if listing.is_raw() { listing.print(&found) } else { instances(client, &found) }
                };
                let request = client.call(endpoint::SERVICE, [&name]);
                selection.show(if healthy { request.query("passing", true) } else { request }, print).await
            }
            Self::Delete { name, id } => {
                client.call(endpoint::DELETE_INSTANCE, [&name, &id]).send().await?;
                say("Successfully deleted service registration")
            }
        }
    }
}

fn list(client: &Client, namespaces: &[Services]) -> Result {
    let spans = client.spans_namespaces();
    let rows = namespaces.iter().flat_map(|group| {
        group.services.iter().map(|service| {
            let namespace = spans.then(|| group.namespace.to_string());
            [service.service_name.clone()].into_iter().chain(namespace).chain([tags(&service.tags)]).collect()
        })
    });
    let header = if spans { "Service Name|Namespace|Tags" } else { "Service Name|Tags" };
    say(if namespaces.is_empty() { NONE_FOUND.into() } else { table(header, rows) })
}

fn address(instance: &ServiceInstance) -> String {
    if instance.port == 0 { instance.address.clone() } else { host_and_port(&instance.address, instance.port) }
}

fn health(instance: &ServiceInstance) -> &'static str {
    if instance.is_healthy { "healthy" } else { "unhealthy" }
}

fn instances(client: &Client, found: &[ServiceInstance]) -> Result {
    if found.is_empty() {
        return say(NONE_FOUND);
    }
    if !client.verbose {
        let line = |it: &ServiceInstance| {
            row![it.job, address(it), tags(&it.tags), client.id(it.node), client.id(it.alloc), health(it), it.node_name]
        };
        return say(table_with_extra(
            "Job ID|Address|Tags|Node ID|Alloc ID|Health|Node Name",
            4,
            found.iter().map(line),
        ));
    }
    found.iter().try_for_each(|instance| {
        let text = fields! {
            "ID" => instance.id,
            "Service Name" => instance.service_name,
            "Namespace" => instance.namespace,
            "Job ID" => instance.job,
            "Alloc ID" => instance.alloc,
            "Node ID" => instance.node,
            "Datacenter" => instance.datacenter,
            "Address" => address(instance),
            "Tags" => tags(&instance.tags),
            "Node Name" => instance.node_name,
            "Health" => health(instance),
        };
        say(text + "\n")
    })
}
