//! From what a user submits to what the state may store.

mod connect;
pub mod consul;
pub mod failovers;
pub mod host_volume;
mod ignored;
pub mod job;
pub mod label;
mod mounts;
mod provisions;
mod recipe;
pub mod transfer;
pub mod volume;

use pannier_model::{MountOptions, Properties};
use pannier_wire::REDACTED;

/// A record that was read from the API and is sent back keeps its hidden flags.
fn restore_flags(options: &mut MountOptions, stored: Option<&MountOptions>) -> Result<(), String> {
    if options.mount_flags.iter().any(|flag| flag == REDACTED) {
        let kept = stored.filter(|stored| options.mount_flags.len() == 1 && !stored.mount_flags.is_empty());
        let kept = kept.ok_or_else(|| format!("mount_flags has {REDACTED} in place of the real flags"))?;
        options.mount_flags.clone_from(&kept.mount_flags);
    }
    Ok(())
}

/// The same for the values of secrets.
fn restore_secrets(secrets: &mut Properties, stored: Option<&Properties>) -> Result<(), String> {
    for (name, value) in secrets.iter_mut().filter(|(_, value)| *value == REDACTED) {
        let kept = stored.and_then(|stored| stored.get(name));
        value.clone_from(kept.ok_or_else(|| format!("secret {name:?} has {REDACTED} in place of its value"))?);
    }
    Ok(())
}
