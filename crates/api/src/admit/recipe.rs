//! A job's `create` blocks, against what the cluster has.

use pannier_model::{Namespace, VolumeRequest};
use pannier_state::{Refusal, State};

use super::{restore_flags, restore_secrets};

/// Puts back what the API hid. Returns a warning, or what makes the block unusable.
pub fn judge(
    request: &mut VolumeRequest,
    stored: Option<&VolumeRequest>,
    namespace: &Namespace,
    state: &State,
) -> Result<Option<String>, String> {
    let Some(recipe) = &mut request.create else { return Ok(None) };
    let stored = stored.and_then(|stored| stored.create.as_ref());
    restore_secrets(&mut recipe.plugin_secrets, stored.map(|stored| &stored.plugin_secrets))?;
    if let Some(options) = &mut recipe.mount_options {
        restore_flags(options, stored.and_then(|stored| stored.mount_options.as_ref()))?;
    }
    let Some(wanted) = request.volume_for(namespace, 0) else { return Ok(None) };
    let Some(volume) = state.volume(&wanted.key) else {
        return match state.check_creation(&wanted) {
            // Its job may be on the way.
            Err(unknown @ Refusal::UnknownPlugin(_)) => Ok(Some(unknown.to_string())),
            other => other.map(|()| None).map_err(|refusal| refusal.to_string()),
        };
    };
    let differences = [
        ("plugin_id", wanted.disk.plugin != volume.disk.plugin),
        ("capacity_min", wanted.capacity_min > volume.capacity().max(volume.capacity_min)),
        ("mount_options", !wanted.mount_options.may_equal(&volume.mount_options) && recipe_has_options(request)),
        // The values are sealed, so only their names can be compared.
        (
            "secrets",
            wanted.secrets.variable != volume.secrets.variable
                || !wanted.secrets.given.keys().eq(volume.secrets.given.keys()),
        ),
        ("parameters", wanted.parameters != volume.parameters),
        ("context", wanted.context != volume.context),
        ("snapshot_id", wanted.genesis.snapshot != volume.genesis.snapshot),
        ("clone_id", wanted.genesis.clone != volume.genesis.clone),
        ("fencing", (wanted.fencing, wanted.release_after_frozen) != (volume.fencing, volume.release_after_frozen)),
        ("uid, gid or mode", wanted.ownership != volume.ownership),
        ("snapshot_schedule", wanted.snapshot_schedule != volume.snapshot_schedule),
        ("backup", wanted.backup != volume.backup),
    ];
    let keys: Vec<_> = differences.into_iter().filter(|(_, differs)| *differs).map(|(key, _)| key).collect();
    Ok((!keys.is_empty()).then(|| {
        let key = &volume.key;
        let keys = keys.join(", ");
        format!("volume {key} exists and keeps its own {keys}; `pannier volume create` changes a volume that exists")
    }))
}

fn recipe_has_options(request: &VolumeRequest) -> bool {
    request.create.as_ref().is_some_and(|recipe| recipe.mount_options.is_some())
}
