//! CSI plugins.

use std::collections::BTreeMap;

use pannier_model::{AllocId, ExternalNodeId, NodeId, PluginId, Properties};

use crate::alloc::AllocEntry;
use crate::record::records;
use crate::spelling::{Indexes, Time};

records! {
    /// A place, such as a zone.
    Topology {
        segments: Properties,
    }

    /// What a volume repeats of its plugin.
    PluginHealth {
        provider: String,
        controller_required: bool,
        controllers_healthy: u32,
        controllers_expected: u32,
        nodes_healthy: u32,
        nodes_expected: u32,
    }

    /// A plugin, in a list.
    PluginEntry [health: PluginHealth, indexes: Indexes] {
        id as "ID": PluginId,
    }

    /// A whole plugin.
    Plugin [entry: PluginEntry] {
        version: String,
        controllers: BTreeMap<NodeId, PluginInstance>,
        nodes: BTreeMap<NodeId, PluginInstance>,
        allocations: Vec<AllocEntry>,
    }

    /// A plugin's task on one node, in one of its two roles.
    PluginInstance {
        plugin as "PluginID": PluginId,
        alloc as "AllocID": AllocId,
        healthy: bool,
        health_description: String,
        update_time: Time,
        #[serde(skip_serializing_if = "Option::is_none")]
        controller_info: Option<ControllerInfo>,
        #[serde(skip_serializing_if = "Option::is_none")]
        node_info: Option<NodeInfo>,
    }

    /// What a controller can do.
    ControllerInfo {
        supports_create_delete: bool,
        supports_attach_detach: bool,
        supports_read_only_attach: bool,
        supports_list_volumes: bool,
        supports_list_volumes_attached_nodes: bool,
        supports_create_delete_snapshot: bool,
        supports_list_snapshots: bool,
        supports_clone: bool,
        supports_expand: bool,
        supports_get: bool,
        supports_condition: bool,
    }

    /// What a node's plugin can do, and how the provider knows the node.
    NodeInfo {
        id as "ID": ExternalNodeId,
        max_volumes: i64,
        requires_node_stage_volume: bool,
        supports_stats: bool,
        supports_expand: bool,
        supports_condition: bool,
        accessible_topology: Option<Topology>,
    }
}
