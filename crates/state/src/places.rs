//! Which controllers can reach a disk. Any can, except for a plugin whose controllers each have their node's own storage.

use pannier_model::{DiskId, NodeId, Plugin, PluginId, Properties, lies_in_any};

use crate::State;

impl State {
    /// The topology of the disks that the node's controller can reach. `None` stands for all.
    pub fn controller_place(&self, plugin: &PluginId, node: NodeId) -> Option<&Properties> {
        self.plugin(plugin).filter(|plugin| plugin.has_local_controllers())?;
        self.node_plugin(plugin, node).map(|abilities| &abilities.topology).filter(|place| !place.is_empty())
    }

    /// Where the healthy controllers are, the oldest one's place first. Empty if any of them reaches all disks.
    pub fn controller_places(&self, plugin: &PluginId) -> Vec<Properties> {
        let mut places = Vec::new();
        for node in self.controllers_of(plugin) {
            let Some(place) = self.controller_place(plugin, node) else { return Vec::new() };
            if !places.contains(place) {
                places.push(place.clone());
            }
        }
        places
    }

    /// The controller on this node can serve a disk in these places.
    pub fn controller_reaches(&self, plugin: &PluginId, node: NodeId, topologies: &[Properties]) -> bool {
        self.controller_place(plugin, node).is_none_or(|place| lies_in_any(place, topologies))
    }

    /// Where a controller has to be for this disk: where its volume is, or else where it is attached.
    pub fn places_of(&self, disk: &DiskId) -> &[Properties] {
        if !self.plugin(&disk.plugin).is_some_and(Plugin::has_local_controllers) {
            return &[];
        }
        let of_volume = self.volumes_of(disk).map(|volume| volume.topologies()).find(|places| !places.is_empty());
        let of_holder = || {
            let mut nodes = self.attachments_of(disk).iter().map(|attachment| attachment.node.id);
            nodes.find_map(|node| self.controller_place(&disk.plugin, node)).map(std::slice::from_ref)
        };
        of_volume.or_else(of_holder).unwrap_or_default()
    }

    /// The nodes of the healthy controllers that can reach the disk, oldest first.
    pub fn controllers_with<'a>(&'a self, disk: &'a DiskId) -> impl Iterator<Item = NodeId> {
        let places = self.places_of(disk);
        self.controllers_of(&disk.plugin).filter(move |node| self.controller_reaches(&disk.plugin, *node, places))
    }
}
