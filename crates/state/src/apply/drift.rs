//! Disks that someone has attached or detached at the provider.

use std::collections::BTreeSet;

use pannier_model::{Disk, DiskId, ExternalNodeId, Happening, Index, NodeId, StorageFence};

use super::Writer;
use crate::Refusal;

impl Writer<'_> {
    /// A cloud disk's mount breaks when it is detached. If no list can confirm that, it is attached again all the same.
    pub fn suspect_detach(&mut self, disk: &DiskId, node: NodeId) {
        let abilities = self.state.plugin(&disk.plugin).and_then(|plugin| plugin.controller);
        if abilities.is_some_and(|can| can.lists_attachments) {
            return;
        }
        self.edit_attachment(disk, node, |this, each| {
            let is_cloud_disk = each.proofs.is_some_and(|proofs| proofs.storage == Some(StorageFence::Detach));
            if is_cloud_disk && each.is_attached() {
                each.severed = Some(this.index);
            }
        });
    }

    /// An attachment that has changed since the provider was asked is left alone.
    pub fn note_drift(
        &mut self,
        id: &DiskId,
        severed: &[Index],
        strangers: &BTreeSet<ExternalNodeId>,
    ) -> Result<(), Refusal> {
        let mut disk = Disk { strangers: strangers.clone(), ..self.disk(id) };
        let mut nodes = Vec::new();
        for each in disk.attachments.iter_mut().filter(|each| each.is_attached()) {
            if severed.contains(&each.attached_index) {
                each.severed = Some(self.index);
                nodes.push(each.node.clone());
            }
        }
        nodes.into_iter().for_each(|node| disk.record(self.at, node, Happening::Severed));
        self.put_disk(disk);
        Ok(())
    }
}
