//! `plugin status`.

use pannier_wire::{PluginEntry, endpoint};
use serde::Serialize;
use serde_json::json;

use crate::client::Client;
use crate::error::Result;
use crate::format::fields;
use crate::options::Show;
use crate::show::record_to_show;
use crate::tables;
use crate::terminal::{say, section};

/// The names of the fields that are true, one to a line.
fn abilities(info: impl Serialize) -> String {
    let info = json!(info);
    let present = info.as_object().into_iter().flatten().filter(|(_, value)| **value == true);
    present.map(|(name, _)| format!("  {name}")).collect::<Vec<_>>().join("\n")
}

pub async fn status(client: &Client, show: &Show) -> Result {
    let Some((client, plugin)) = &record_to_show::<PluginEntry, _>(client, endpoint::PLUGIN, show).await? else {
        return Ok(());
    };
    let health = &plugin.entry.health;
    say(fields! {
        "ID" => plugin.entry.id,
        "Provider" => health.provider,
        "Version" => plugin.version,
        "Controllers Healthy" => health.controllers_healthy,
        "Controllers Expected" => health.controllers_expected,
        "Nodes Healthy" => health.nodes_healthy,
        "Nodes Expected" => health.nodes_expected,
    })?;
    if show.short {
        return Ok(());
    }
    if client.verbose {
        if let Some(controller) = plugin.controllers.values().find(|each| each.healthy) {
            section("Controller Capabilities", abilities(&controller.controller_info))?;
        }
        if let Some(node) = plugin.nodes.values().find(|each| each.healthy) {
            section("Node Capabilities", abilities(&node.node_info))?;
        }
    }
    section("Allocations", tables::allocs(client, &plugin.allocations))
}
