//! Nomad's `CSIVolume`, with Pannier's own fields, to a volume.

use std::str::FromStr;

use pannier_model::{
    Capability, DiskId, ExternalId, Genesis, MountOptions, Namespace, Ownership, Properties, Provided, ReplicaSettings,
    Secrets, UnknownKeyword, VariableKey, Volume, VolumeKey, fits_a_url, is_plain_name,
};
use pannier_server::Purpose;
use pannier_state::State;
use pannier_wire::{Topology, VolumeSpec};

use super::{restore_flags, restore_secrets};

const NAME_BYTES_MAX: usize = 512;

fn given(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

fn name(key: &str, text: Option<String>) -> Result<String, String> {
    match given(text) {
        None => Err(format!("{key} is required")),
        Some(text) if text.len() > NAME_BYTES_MAX || !fits_a_url(&text) => Err(format!(
            "{key} must be at most {NAME_BYTES_MAX} bytes, without control characters, and not \".\" or \"..\""
        )),
        Some(text) => Ok(text),
    }
}

fn keyword<T: FromStr<Err = UnknownKeyword>>(key: &str, word: &str) -> Result<T, String> {
    word.parse().map_err(|error| format!("{key}: {error}"))
}

fn segments(topologies: Vec<Topology>) -> Vec<Properties> {
    topologies.into_iter().map(|each| each.segments).filter(|each| !each.is_empty()).collect()
}

/// The volume's own namespace overrides the request's.
pub fn namespace_of(spec: &VolumeSpec, of_request: &Namespace) -> Namespace {
    given(spec.namespace.clone()).map_or_else(|| of_request.clone(), Namespace::from)
}

pub fn admit(spec: VolumeSpec, purpose: Purpose, namespace: &Namespace, state: &State) -> Result<Volume, String> {
    let namespace = namespace_of(&spec, namespace);
    if !is_plain_name(&namespace) {
        return Err(format!("namespace {namespace:?} must be at most 128 letters, digits, dashes and underscores"));
    }
    let key = VolumeKey::new(namespace, name("id", spec.id)?);
    let stored = state.volume(&key);
    let external_id = match (purpose, given(spec.external_id), stored) {
        (Purpose::Create, ..) => ExternalId::default(),
        (_, Some(id), _) => name("external_id", Some(id))?.into(),
        (_, None, Some(stored)) => stored.disk.external_id.clone(),
        (_, None, None) => key.id.as_str().into(),
    };
    let disk = DiskId { plugin: name("plugin_id", spec.plugin_id)?.into(), external_id };

    let capability = |modes: pannier_wire::Capability| {
        let access = keyword("access_mode", &modes.access_mode)?;
        Ok(Capability { access, attachment: keyword("attachment_mode", &modes.attachment_mode)? })
    };
    let capabilities = spec.requested_capabilities.into_iter().map(capability);
    let capabilities = capabilities.collect::<Result<Vec<_>, String>>()?;
    if capabilities.is_empty() {
        return Err("a `capability` block with access_mode and attachment_mode is required".into());
    }

    let pannier_wire::Mount { fs_type, mount_flags } = spec.mount_options;
    let mut mount_options = MountOptions { fs_type, mount_flags };
    restore_flags(&mut mount_options, stored.map(|stored| &stored.mount_options))?;
    let mut secrets = spec.secrets;
    restore_secrets(&mut secrets, stored.map(|stored| &stored.secrets.given))?;
    let variable = given(spec.secrets_variable).map(|path| VariableKey { namespace: key.namespace.clone(), path });

    let topologies = spec.requested_topologies;
    let genesis = Genesis {
        name: given(spec.name.clone()).filter(|_| purpose == Purpose::Create && stored.is_none()),
        snapshot: given(spec.snapshot_id).map(Into::into),
        clone: given(spec.clone_id).map(Into::into),
        required_topologies: segments(topologies.required),
        preferred_topologies: segments(topologies.preferred),
    };
    // Where a disk that the plugin did not create can be reached is known only from its file.
    let earlier = stored.and_then(|stored| stored.provided.clone()).unwrap_or_default();
    let is_declared = purpose == Purpose::Register && earlier.capacity == 0 && !genesis.required_topologies.is_empty();
    let volume = Volume {
        name: given(spec.name).unwrap_or_else(|| key.id.to_string()),
        key,
        disk,
        capabilities,
        mount_options,
        secrets: Secrets { given: secrets, variable },
        parameters: ReplicaSettings::with_count(spec.parameters, spec.replicas),
        context: spec.context,
        capacity_min: spec.requested_capacity_min,
        capacity_max: spec.requested_capacity_max,
        fencing: given(spec.fencing).map(|word| keyword("fencing", &word)).transpose()?,
        release_after_frozen: spec.release_after_frozen,
        provided: is_declared.then(|| Provided { topologies: genesis.required_topologies.clone(), ..earlier }),
        ownership: Ownership { uid: spec.uid, gid: spec.gid, mode: spec.mode },
        genesis,
        snapshot_schedule: spec.snapshot_schedule,
        backup: spec.backup.map(Box::new),
        ..Volume::default()
    };
    if spec.replicas.is_some() && !volume.disk.plugin.is_replicated() {
        return Err(ReplicaSettings::NOT_FOR_OTHERS.into());
    }
    volume.problem().map_or(Ok(volume), Err)
}

#[cfg(test)]
mod tests {
    use pannier_model::Fencing;
    use serde_json::{Value, json};

    use super::*;
    use crate::json::merged;
    use pannier_wire::REDACTED;

    fn admitted(change: Value) -> Result<Volume, String> {
        let modes = json!({"AccessMode": "single-node-writer", "AttachmentMode": "file-system"});
        let wire =
            merged(json!({"ID": "db", "PluginID": "disk", "RequestedCapabilities": [modes], "Secrets": null}), change);
        let submitted: VolumeSpec = serde_json::from_value(wire).unwrap();
        super::admit(submitted, Purpose::Register, &Namespace::standard(), &State::default())
    }

    #[test]
    fn a_registered_disk_keeps_its_fencing_and_topology() {
        let topologies = json!({"Required": [{"Segments": {"zone": "a"}}]});
        let volume = admitted(json!({"Fencing": "manual", "RequestedTopologies": topologies})).unwrap();
        assert_eq!((volume.fencing, volume.disk.external_id.as_str()), (Some(Fencing::Manual), "db"));
        assert!(!volume.is_reachable_from(&[("zone".into(), "b".into())].into()));
    }

    #[test]
    fn a_bad_volume_is_refused_by_its_key() {
        for (change, words) in [
            (json!({"ID": ""}), "id is required"),
            (json!({"ID": "a\nb"}), "control characters"),
            (json!({"Namespace": "*"}), "namespace"),
            (json!({"PluginID": null}), "plugin_id is required"),
            (json!({"RequestedCapabilities": []}), "`capability`"),
            (json!({"RequestedCapabilities": [{"AccessMode": "rw"}]}), "access_mode: \"rw\""),
            (json!({"RequestedCapacityMin": 2, "RequestedCapacityMax": 1}), "capacity_min"),
            (json!({"Fencing": "none"}), "fencing: \"none\""),
            (json!({"Secrets": {"key": REDACTED}}), "secret \"key\""),
            (json!({"MountOptions": {"MountFlags": [REDACTED]}}), "mount_flags"),
            (json!({"SnapshotID": "a", "CloneID": "b"}), "only one"),
            (json!({"SecretsVariable": "a b"}), "secrets_variable: invalid path"),
            (json!({"UID": u32::MAX}), "uid and gid"),
            (json!({"SnapshotSchedule": {"Cron": "@daily"}}), "snapshot_schedule: keep"),
            (json!({"SnapshotSchedule": {"Cron": "daily", "Keep": 1}}), "snapshot_schedule: cron \"daily\""),
        ] {
            let error = admitted(change).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    }
}
