//! Disks that someone has attached or detached at the provider.

use std::collections::BTreeSet;

use pannier_model::*;

use super::Writer;
use crate::Refusal;

impl Writer<'_> {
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
