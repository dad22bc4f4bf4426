//! From a request to restore or move a volume to a transfer's goal, and the volume that it is to fill.

use pannier_model::{DiskId, Fencing, Genesis, Goal, MountOptions, Volume, VolumeId};
use pannier_wire::{MoveRequest, RestoreRequest};

/// Why a request makes no sense.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Problem {
    #[error("name only one of a backup, a snapshot and a kept volume")]
    SeveralSources,
    #[error("only a backup can be restored onto another volume")]
    OntoWithoutBackup,
    #[error("a move needs a plugin, a size, parameters, or a volume to go onto")]
    NoChange,
    #[error("a move onto a volume takes that as it is, so it takes no plugin, size or parameters")]
    OntoWithChange,
    #[error("the new disk would be invalid: {0}")]
    Disk(String),
}

type Admitted = Result<(Goal, Option<VolumeId>), Problem>;

pub fn restore(volume: &Volume, request: RestoreRequest) -> Admitted {
    let RestoreRequest { backup, backup_of, snapshot, kept_volume, onto } = request;
    let names_backup = backup.is_some() || backup_of.is_some();
    match (snapshot, kept_volume) {
        (None, None) => {
            let of = backup_of.unwrap_or_else(|| volume.key.id.clone());
            Ok((Goal::RestoreBackup { of, backup: backup.filter(|id| id != "latest") }, onto))
        }
        (Some(_), Some(_)) => Err(Problem::SeveralSources),
        _ if names_backup => Err(Problem::SeveralSources),
        _ if onto.is_some() => Err(Problem::OntoWithoutBackup),
        (Some(snapshot), None) => Ok((Goal::RestoreSnapshot(snapshot.into()), None)),
        (None, kept) => Ok((Goal::RestoreKept, kept)),
    }
}

pub fn relocation(volume: &Volume, request: MoveRequest) -> Admitted {
    let MoveRequest { plugin, capacity_min, parameters, onto } = request;
    let has_change = plugin.is_some() || capacity_min.is_some() || !parameters.is_empty();
    match (&onto, has_change) {
        (Some(_), false) => return Ok((Goal::Move(Box::default()), onto)),
        (Some(_), true) => return Err(Problem::OntoWithChange),
        (None, false) => return Err(Problem::NoChange),
        (None, true) => {}
    }
    let mut recipe = match plugin.filter(|plugin| plugin != volume.disk.plugin.as_str()) {
        Some(plugin) => for_another_plugin(volume, plugin),
        None => volume.clone(),
    };
    recipe.disk.external_id = Default::default();
    recipe.capacity_min = capacity_min.unwrap_or(volume.capacity_min.max(volume.capacity()));
    recipe.capacity_max = 0;
    recipe.parameters.extend(parameters);
    recipe.problem().map_or(Ok((Goal::Move(recipe.into()), None)), |problem| Err(Problem::Disk(problem)))
}

/// What was meant for one plugin means nothing to another, and its secrets must not reach that.
fn for_another_plugin(volume: &Volume, plugin: String) -> Volume {
    Volume {
        key: volume.key.clone(),
        name: volume.name.clone(),
        disk: DiskId { plugin: plugin.into(), external_id: Default::default() },
        capabilities: volume.capabilities.clone(),
        mount_options: MountOptions::default(),
        fencing: volume.fencing.filter(|fencing| *fencing == Fencing::Manual),
        release_after_frozen: volume.release_after_frozen,
        ownership: volume.ownership,
        genesis: Genesis::default(),
        ..Volume::default()
    }
}
