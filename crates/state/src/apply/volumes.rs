//! What users do to volumes.

use pannier_model::*;

use super::Writer;
use crate::Refusal;

impl Writer<'_> {
    pub fn put_volume(&mut self, submitted: &Volume) -> Result<(), Refusal> {
        let (key, disk) = (&submitted.key, &submitted.disk);
        if self.state.plugin(&disk.plugin).is_none() {
            return Err(Refusal::UnknownPlugin(disk.plugin.clone()));
        }
        if let Some(doomed) = self.state.volumes_of(disk).find(|volume| volume.deleting) {
            return Err(Refusal::VolumeDeleting(doomed.key.clone()));
        }
        let mut volume = Volume { create_index: self.index, modify_index: self.index, ..submitted.clone() };
        if let Some(old) = self.state.volume(key) {
            if old.disk != *disk {
                return Err(Refusal::DiskChanged { volume: key.clone(), disk: old.disk.clone() });
            }
            volume.create_index = old.create_index;
            volume.provided = volume.provided.or_else(|| old.provided.clone());
        }
        if let Some(mut disk) = self.state.disk(disk).cloned() {
            for attachment in disk.attachments.iter_mut().filter(|attachment| attachment.volume == *key) {
                attachment.secrets = volume.secrets.clone();
                attachment.volume_context = volume.full_context();
            }
            self.put_disk(disk);
        }
        self.state.set_volume(key, Some(volume.into()));
        self.changes.disks.insert(disk.clone());
        self.changes.room = true;
        Ok(())
    }

    pub fn deregister_volume(&mut self, key: &VolumeKey, force: bool) -> Result<(), Refusal> {
        let volume = self.volume(key)?;
        // Registered again, it could be in use when the delete lands.
        if volume.deleting && !force {
            return Err(Refusal::VolumeDeleting(key.clone()));
        }
        if let Some((alloc, _)) = self.state.users_of(&volume).find(|(alloc, _)| !force || alloc.is_live()) {
            return Err(in_use(key, alloc));
        }
        self.state.set_volume(key, None);
        Ok(())
    }

    pub fn mark_deleting(&mut self, key: &VolumeKey, deleting: bool) -> Result<(), Refusal> {
        let volume = self.volume(key)?;
        if deleting {
            if let Some(other) = self.state.volumes_of(&volume.disk).find(|other| other.key != *key) {
                return Err(Refusal::DiskShared { volume: key.clone(), other: other.key.clone() });
            }
            if let Some((alloc, _)) = self.state.claims_on(&volume.disk).next() {
                return Err(in_use(key, alloc));
            }
            let attachments = self.state.attachments_of(&volume.disk);
            if let Some(attachment) = attachments.iter().find(|each| each.blocks() || each.call.is_some()) {
                return Err(Refusal::VolumeAttached { volume: key.clone(), node: attachment.node.clone() });
            }
        }
        self.changes.room = true;
        self.changes.disks.insert(volume.disk.clone());
        self.state.set_volume(key, Some(Volume { deleting, modify_index: self.index, ..volume }.into()));
        Ok(())
    }

    pub fn volume(&self, key: &VolumeKey) -> Result<Volume, Refusal> {
        self.state.volume(key).cloned().ok_or_else(|| Refusal::UnknownVolume(key.clone()))
    }
}

fn in_use(volume: &VolumeKey, alloc: &Allocation) -> Refusal {
    Refusal::VolumeInUse { volume: volume.clone(), alloc: alloc.id, name: alloc.name() }
}
