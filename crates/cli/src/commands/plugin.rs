//! `plugin status`.

use serde_json::Value;

use super::{alloc, record_to_show};
use crate::args::Show;
use crate::client::Client;
use crate::error::Result;
use crate::format::{Fields, pairs, row, table};
use crate::lookup::Kind;
use crate::terminal::{say, section};

pub fn list(plugins: &[Value]) -> String {
    let line = |plugin: &Value| {
        let share = |keys| row(plugin, keys).join("/");
        let shares = ["ControllersHealthy|ControllersExpected", "NodesHealthy|NodesExpected"].map(share);
        [row(plugin, "ID|Provider"), shares.into()].concat()
    };
    table("ID|Provider|Controllers Healthy/Expected|Nodes Healthy/Expected", plugins.iter().map(line))
}

pub async fn status(client: &Client, show: &Show) -> Result {
    let Some((client, plugin)) = &record_to_show(client, Kind::Plugin, show).await? else { return Ok(()) };
    let titles =
        ["ID", "Provider", "Version", "Controllers Healthy", "Controllers Expected", "Nodes Healthy", "Nodes Expected"];
    say(pairs(titles.map(|title| (title, plugin.text(&title.replace(' ', ""))))))?;
    if show.short {
        return Ok(());
    }
    for (title, role, info) in
        [("Controller Capabilities", "Controllers", "ControllerInfo"), ("Node Capabilities", "Nodes", "NodeInfo")]
    {
        if let Some((_, instance)) = plugin[role].entries().find(|(_, each)| client.verbose && each["Healthy"] == true)
        {
            let abilities = instance[info].entries().filter(|(_, value)| **value == true);
            section(title, abilities.map(|(name, _)| format!("  {name}")).collect::<Vec<_>>().join("\n"))?;
        }
    }
    section("Allocations", alloc::list(client, plugin["Allocations"].items()))
}
