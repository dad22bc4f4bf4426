//! The names of new disks. A plugin gives the same disk for the same name, so no two volumes may have one.

use pannier_model::{CallKind, NameSeed, Volume, Work};

use crate::{Refusal, State};

impl State {
    /// `None` until the first leader has chosen it.
    pub fn name_seed(&self) -> Option<NameSeed> {
        self.name_seed
    }

    /// The volume as its create is to be ordered: with a name for its disk, which stands in for the disk's ID.
    pub fn named(&self, mut volume: Volume) -> Volume {
        match self.errand_to(CallKind::Create, &volume.key).map(|errand| &errand.work) {
            // It was ordered before volumes recorded their disks' names, and may have made a disk under its own.
            Some(Work::Create { volume: earlier, .. })
                if earlier.genesis.name.is_none() && earlier.disk.plugin == volume.disk.plugin =>
            {
                volume.genesis.name = None;
                volume.disk = earlier.disk.clone();
            }
            _ => {
                let made = || self.name_seed.unwrap_or_default().disk_name(&volume.key);
                let name = volume.genesis.name.take().unwrap_or_else(made);
                volume.disk.external_id = name.as_str().into();
                volume.genesis.name = Some(name);
            }
        }
        volume
    }

    pub(crate) fn check_name(&self, volume: &Volume) -> Result<(), Refusal> {
        let Some(name) = &volume.genesis.name else { return Ok(()) };
        let plugin = &volume.disk.plugin;
        let folded = name.to_lowercase();
        let creates = self.open_errands().filter(|it| it.work.kind() == CallKind::Create && it.disk.plugin == *plugin);
        let ordered = creates.filter(|it| it.disk.external_id.to_lowercase() == folded).map(|it| &it.volume);
        let mut owners = self.volumes_by_name.of(&(plugin.clone(), folded.clone())).chain(ordered);
        let Some(owner) = owners.find(|owner| **owner != volume.key) else { return Ok(()) };
        let owner = (owner.namespace == volume.key.namespace).then(|| owner.id.clone());
        Err(Refusal::NameTaken { name: name.clone(), plugin: plugin.clone(), owner })
    }
}
