//! What users do to volumes.

use pannier_model::{Ability, Allocation, CallError, CallErrorKind, CallKind, DiskId, Properties, Volume, VolumeKey};

use super::Writer;
use crate::Refusal;

impl Writer<'_> {
    /// Registers a volume or changes it, after checking it against its plugin and its disk.
    pub fn put_volume(&mut self, submitted: &Volume) -> Result<(), Refusal> {
        let key = &submitted.key;
        let disk = &submitted.disk;
        if self.state.plugin(&disk.plugin).is_none() {
            return Err(Refusal::UnknownPlugin(disk.plugin.clone()));
        }
        if let Some(doomed) = self.state.volumes_of(disk).find(|volume| volume.deleting) {
            return Err(Refusal::VolumeDeleting(doomed.key.clone()));
        }
        if disk.plugin.is_replicated() && self.state.replicas(disk).is_none_or(|set| set.is_deleted()) {
            return Err(Refusal::Unknown { noun: "replicated disk", name: disk.external_id.to_string() });
        }
        let mut volume = Volume { create_index: self.index, ..submitted.clone() };
        let old = self.state.volume(key);
        if let Some(old) = old {
            if old.disk != *disk {
                return Err(Refusal::DiskChanged { volume: key.clone(), disk: old.disk.clone() });
            }
            (volume.create_index, volume.scheduled_snapshots) = (old.create_index, old.scheduled_snapshots.clone());
            volume.provided = volume.provided.or_else(|| old.provided.clone());
            volume.backups = old.backups.clone();
        }
        let schedule = |volume: &Volume| volume.backup.as_ref().map(|it| (it.cron.clone(), it.time_zone.clone()));
        if old.and_then(schedule) != schedule(&volume) {
            volume.backups.scheduled_at = self.at;
        }
        if volume.snapshot_schedule.is_some() && old.is_none_or(|old| old.snapshot_schedule != volume.snapshot_schedule)
        {
            self.state.check_ability(&disk.plugin, Ability::Snapshot)?;
            volume.scheduled_snapshots.taken_until = self.at;
        }
        self.withdraw(CallKind::Create, key)?;
        if let Some(mut disk) = self.state.disk(disk).cloned() {
            // The new secrets may pass it.
            disk.fence_trial.take_if(|trial| trial.error.is_some());
            disk.replicas.iter_mut().for_each(|set| set.creation = None);
            for attachment in disk.attachments.iter_mut().filter(|attachment| attachment.volume == *key) {
                attachment.secrets = volume.secrets.clone();
                attachment.set_context(volume.full_context());
            }
            self.put_disk(disk);
        }
        self.store_volume(volume);
        Ok(())
    }

    /// Stores it unchecked, and wakes whatever waits for it.
    pub fn store_volume(&mut self, volume: Volume) {
        self.changes.disks.insert(volume.disk.clone());
        self.changes.volumes.insert(volume.key.clone());
        self.changes.room = true;
        self.state.set_volume(&volume.key.clone(), Some(Volume { modify_index: self.index, ..volume }.into()));
    }

    /// Gives a place to those volumes of a disk that have none.
    pub fn locate_disk(&mut self, disk: &DiskId, place: &Properties) -> Result<(), Refusal> {
        let unplaced: Vec<_> = self.state.volumes_of(disk).filter(|it| it.topologies().is_empty()).cloned().collect();
        for mut volume in unplaced {
            volume.provided.get_or_insert_default().topologies = vec![place.clone()];
            self.store_volume(volume);
        }
        Ok(())
    }

    /// Forgets a volume, and leaves its disk at the provider.
    pub fn deregister_volume(&mut self, key: &VolumeKey, force: bool) -> Result<(), Refusal> {
        if let Some(creation) = self.state.errand_to(CallKind::Create, key).filter(|_| force).cloned() {
            self.end_errand(creation, Err(CallError::new(CallErrorKind::Refused, "the volume was deregistered")));
            return Ok(());
        }
        let volume = self.volume(key)?;
        self.check_unreserved(key)?;
        // Registered again, it could be in use when the delete lands.
        if volume.deleting && !force {
            return Err(Refusal::VolumeDeleting(key.clone()));
        }
        if let Some((alloc, _)) = self.state.users_of(&volume).find(|(alloc, _)| !force || alloc.is_live()) {
            return Err(in_use(key, alloc));
        }
        self.state.set_volume(key, None);
        self.changes.volumes.insert(key.clone());
        Ok(())
    }

    /// Closes the volume to claims, for its delete.
    pub fn mark_deleting(&mut self, key: &VolumeKey) -> Result<(), Refusal> {
        let volume = self.volume(key)?;
        self.check_unreserved(key)?;
        self.check_unused(&volume)?;
        self.store_volume(Volume { deleting: true, ..volume });
        Ok(())
    }

    /// Whether the disk can be destroyed.
    fn check_unused(&self, volume: &Volume) -> Result<(), Refusal> {
        let key = &volume.key;
        if let Some(other) = self.state.volumes_of(&volume.disk).find(|other| other.key != *key) {
            return Err(Refusal::DiskShared { volume: key.clone(), other: other.key.clone() });
        }
        if let Some((alloc, _)) = self.state.claims_on(&volume.disk).next() {
            return Err(in_use(key, alloc));
        }
        match self.state.attachments_of(&volume.disk).iter().find(|each| each.blocks() || each.call.is_some()) {
            Some(attachment) => Err(Refusal::VolumeAttached { volume: key.clone(), node: attachment.node.clone() }),
            None => Ok(()),
        }
    }

    /// A copy to edit, or a refusal.
    pub fn volume(&self, key: &VolumeKey) -> Result<Volume, Refusal> {
        self.state.volume(key).cloned().ok_or_else(|| Refusal::UnknownVolume(key.clone()))
    }
}

fn in_use(volume: &VolumeKey, alloc: &Allocation) -> Refusal {
    Refusal::VolumeInUse { volume: volume.clone(), alloc: alloc.id, name: alloc.name() }
}
