//! Asks a running plugin whether it is well, and what it can do.

use std::convert::Infallible;
use std::time::Duration;

use pannier_csi::{AddonsClient, Client, Code, Description};
use pannier_model::{ControllerAbilities, NodeAbilities, PluginReport, PluginType};
use pannier_node_core::{Event, PluginTask, TaskNews};
use tokio::time::sleep;

use super::{bounded, client, network_fence};
use crate::shell::Shell;

const PATIENCE: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(10);
const LONGEST_RETRY: Duration = Duration::from_millis(500);
/// One slow answer from a busy plugin is not ill health.
const MISSES_ALLOWED: u32 = 1;

pub(crate) async fn watch(shell: &Shell, plugin: &PluginTask) -> Infallible {
    let client = client(shell, plugin);
    let addons = network_fence::client(shell, plugin);
    let tell = |answer| shell.tell(Event::Task(plugin.key.clone(), TaskNews::Plugin(answer)));
    loop {
        let mut pause = FIRST_RETRY;
        loop {
            match describe(&client, &addons, plugin.config.plugin_type).await {
                Ok(report) => break tell(Ok(report)),
                Err(why) => tell(Err(bounded(why))),
            }
            sleep(pause).await;
            pause = pause.mul_f32(1.2).min(LONGEST_RETRY);
        }
        let mut misses = 0;
        let why = loop {
            sleep(INTERVAL).await;
            match client.probe(PATIENCE).await {
                Ok(true) => misses = 0,
                Ok(false) => break "the plugin is not ready".to_owned(),
                Err(error) if error.code == Code::NotSent || misses == MISSES_ALLOWED => break error.to_string(),
                Err(_) => misses += 1,
            }
        };
        tell(Err(bounded(why)));
    }
}

async fn describe(client: &Client, addons: &AddonsClient, role: PluginType) -> Result<PluginReport, String> {
    if !client.probe(PATIENCE).await.map_err(|error| error.to_string())? {
        return Err("the plugin is not ready".into());
    }
    let is_controller = role != PluginType::Node;
    let is_node = role != PluginType::Controller;
    let Description { name, version, controller, node, has_topology, expands_offline, .. } =
        client.describe(is_controller, is_node, PATIENCE).await.map_err(|error| error.to_string())?;
    // Most plugins have no such socket.
    let fences_networks = is_controller
        && network_fence::is_sound(&name, &version)
        && addons.fences_networks(PATIENCE).await.unwrap_or(false);
    // One that runs as a controller and has no such service is known to attach nothing.
    let controller = is_controller.then(|| controller.unwrap_or_default()).map(|can| ControllerAbilities {
        creates: can.create_delete,
        attaches: can.publish_unpublish,
        attaches_read_only: can.publish_readonly,
        lists: can.list_volumes,
        lists_attachments: can.list_published_nodes,
        snapshots: can.create_delete_snapshot,
        lists_snapshots: can.list_snapshots,
        clones: can.clone_volume,
        expands: can.expand_volume,
        expands_offline,
        gets: can.get_volume,
        knows_condition: can.volume_condition,
        has_topology,
        fences_networks,
        knows_single_node_modes: can.single_node_multi_writer,
    });
    let node = node.map(|node| NodeAbilities {
        external_id: node.node_id.into(),
        stages: node.capabilities.stage_unstage,
        max_volumes: node.max_volumes.unwrap_or(0),
        topology: node.topology,
        grows: node.capabilities.expand_volume,
        measures: node.capabilities.volume_stats,
        knows_condition: node.capabilities.volume_condition,
        knows_single_node_modes: node.capabilities.single_node_multi_writer,
    });
    Ok(PluginReport { provider: name, version, controller, node })
}
