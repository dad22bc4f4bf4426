//! A `create` block: the fields of a volume file, inside a job.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::keyword::or_empty;
use crate::{
    AccessMode, AttachmentMode, Capability, DiskId, ExternalId, Fencing, FileMode, Genesis, MountOptions, Namespace,
    Ownership, PluginId, Properties, ReplicaSettings, Secrets, SnapshotId, SnapshotSchedule, VariableKey, Volume,
    VolumeKey, VolumeRequest,
};

/// A `create` block: how to make a job's volume if it is missing.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct VolumeRecipe {
    #[serde(rename = "PluginID")]
    pub plugin_id: PluginId,
    pub name: String,
    pub capacity_min: i64,
    pub capacity_max: i64,
    /// Without any, the modes of the `volume` block.
    pub capabilities: Vec<Modes>,
    pub mount_options: Option<MountOptions>,
    pub plugin_secrets: Properties,
    pub secrets_variable: String,
    pub parameters: Properties,
    pub context: Properties,
    #[serde(rename = "SnapshotID")]
    pub snapshot_id: Option<SnapshotId>,
    #[serde(rename = "CloneID")]
    pub clone_id: Option<ExternalId>,
    pub topology_request: Option<TopologyRequest>,
    #[serde(with = "or_empty")]
    #[schemars(with = "String")]
    pub fencing: Option<Fencing>,
    pub release_after_frozen: bool,
    #[serde(rename = "UID")]
    pub uid: Option<u32>,
    #[serde(rename = "GID")]
    pub gid: Option<u32>,
    pub mode: Option<FileMode>,
    pub snapshot_schedule: Option<SnapshotSchedule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<Box<crate::BackupPolicy>>,
    /// Only for the built-in plugin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
}

/// It holds secrets.
impl fmt::Debug for VolumeRecipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VolumeRecipe").field("plugin_id", &self.plugin_id).finish_non_exhaustive()
    }
}

/// One way in which such a volume may be used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct Modes {
    #[serde(with = "or_empty")]
    #[schemars(with = "String")]
    pub access_mode: Option<AccessMode>,
    #[serde(with = "or_empty")]
    #[schemars(with = "String")]
    pub attachment_mode: Option<AttachmentMode>,
}

/// Where a new disk must, or should, be reachable from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct TopologyRequest {
    pub required: Vec<Topology>,
    pub preferred: Vec<Topology>,
}

/// A place, in a plugin's own terms, such as a zone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct Topology {
    pub segments: Properties,
}

impl VolumeRequest {
    /// What the `create` block makes for the allocation with this index. Its disk has no ID yet.
    pub fn volume_for(&self, namespace: &Namespace, alloc_index: u32) -> Option<Volume> {
        let recipe = VolumeRecipe::clone(self.create.as_ref()?);
        let key = VolumeKey::new(namespace.clone(), self.source_for(alloc_index));
        let own = Modes { access_mode: self.access_mode, attachment_mode: self.attachment_mode };
        let modes = if recipe.capabilities.is_empty() { vec![own] } else { recipe.capabilities };
        let capability = |modes: Modes| Capability {
            access: modes.access_mode.unwrap_or_default(),
            attachment: modes.attachment_mode.unwrap_or_default(),
        };
        let segments = |all: Vec<Topology>| all.into_iter().map(|it| it.segments).filter(|it| !it.is_empty()).collect();
        let topologies = recipe.topology_request.unwrap_or_default();
        let path = Some(recipe.secrets_variable).filter(|path| !path.is_empty());
        // Not in brackets, which several drivers refuse.
        let indexed = |name| if self.per_alloc { format!("{name}-{alloc_index}") } else { name };
        let name = Some(recipe.name).filter(|name| !name.is_empty()).map(indexed);
        Some(Volume {
            name: name.clone().unwrap_or_else(|| key.id.to_string()),
            disk: DiskId { plugin: recipe.plugin_id, external_id: ExternalId::default() },
            key,
            capabilities: modes.into_iter().map(capability).collect(),
            mount_options: recipe.mount_options.or_else(|| self.mount_options.clone()).unwrap_or_default(),
            secrets: Secrets {
                given: recipe.plugin_secrets,
                variable: path.map(|path| VariableKey { namespace: namespace.clone(), path }),
            },
            parameters: ReplicaSettings::with_count(recipe.parameters, recipe.replicas),
            context: recipe.context,
            capacity_min: recipe.capacity_min,
            capacity_max: recipe.capacity_max,
            fencing: recipe.fencing,
            release_after_frozen: recipe.release_after_frozen,
            ownership: Ownership { uid: recipe.uid, gid: recipe.gid, mode: recipe.mode },
            genesis: Genesis {
                name,
                snapshot: recipe.snapshot_id,
                clone: recipe.clone_id,
                required_topologies: segments(topologies.required),
                preferred_topologies: segments(topologies.preferred),
            },
            snapshot_schedule: recipe.snapshot_schedule,
            backup: recipe.backup,
            ..Volume::default()
        })
    }
}
