//! Volumes as users register them, and the claims that allocations make on them.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    AccessMode, AttachmentMode, CSI_NAME_BYTES_MAX, DiskId, ExternalId, Fencing, Index, MountOptions, Ownership,
    ScheduledSnapshots, SnapshotId, SnapshotSchedule, VariableKey, VolumeKey, VolumeRequest,
};

/// Keys and values that pass between a user and a plugin unread.
pub type Properties = BTreeMap<String, String>;

/// Where the secrets for a volume's plugin come from.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredSecrets", into = "StoredSecrets")]
pub struct Secrets {
    /// Once stored, each value is a [`crate::SealedSecret`].
    pub given: Properties,
    /// Its items are read for each call and never stored. Those that are `given` override them.
    pub variable: Option<VariableKey>,
}

/// Without a variable they are stored as a bare map, whose keys are the user's and so cannot be told from fields.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredSecrets {
    Given(Properties),
    WithVariable(Properties, VariableKey),
}

impl From<StoredSecrets> for Secrets {
    fn from(stored: StoredSecrets) -> Self {
        match stored {
            StoredSecrets::Given(given) => given.into(),
            StoredSecrets::WithVariable(given, variable) => Self { given, variable: Some(variable) },
        }
    }
}

impl From<Secrets> for StoredSecrets {
    fn from(Secrets { given, variable }: Secrets) -> Self {
        match variable {
            Some(variable) => Self::WithVariable(given, variable),
            None => Self::Given(given),
        }
    }
}

impl Secrets {
    /// Some of the values must be opened before a plugin can use them.
    pub fn has_sealed(&self) -> bool {
        self.given.values().any(|value| crate::SealedSecret::read(value).is_some())
    }

    /// Both together. Where they differ, `more` wins.
    pub fn with(&self, more: &Self) -> Self {
        let given = self.given.clone().into_iter().chain(more.given.clone()).collect();
        Self { given, variable: more.variable.clone().or_else(|| self.variable.clone()) }
    }
}

impl From<Properties> for Secrets {
    fn from(given: Properties) -> Self {
        Self { given, variable: None }
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.given.keys()).entries(&self.variable).finish()
    }
}

/// A name by which jobs use a disk, and the ways in which they may.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Volume {
    pub key: VolumeKey,
    pub name: String,
    pub disk: DiskId,
    pub capabilities: Vec<Capability>,
    pub mount_options: MountOptions,
    pub secrets: Secrets,
    pub parameters: Properties,
    /// From the volume's file.
    pub context: Properties,
    pub capacity_min: i64,
    pub capacity_max: i64,
    /// `None` takes the first proof that can be had.
    pub fencing: Option<Fencing>,
    /// After a minute frozen, the guard may kill the tasks and unmount.
    pub release_after_frozen: bool,
    pub ownership: Ownership,
    pub genesis: Genesis,
    pub snapshot_schedule: Option<SnapshotSchedule>,
    pub scheduled_snapshots: ScheduledSnapshots,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<Box<crate::BackupPolicy>>,
    #[serde(skip_serializing_if = "crate::is_default")]
    pub backups: crate::BackupHistory,
    /// Kept apart from the user's fields, so that submitting the file again cannot erase it.
    pub provided: Option<Provided>,
    /// The disk is being destroyed, and can no longer be claimed.
    pub deleting: bool,
    pub create_index: Index,
    pub modify_index: Index,
}

/// What the plugin answered when it created a volume.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Provided {
    pub capacity: i64,
    pub context: Properties,
    /// The disk is reachable from a node that matches any one. Empty means from everywhere.
    pub topologies: Vec<Properties>,
    /// The size that the next node has to grow the file system to, or zero.
    pub grow_to: i64,
}

/// What only the creation of a disk uses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Genesis {
    /// What the plugin is asked to call the disk. If the user gives none, one is made when the create is ordered.
    pub name: Option<String>,
    pub snapshot: Option<SnapshotId>,
    pub clone: Option<ExternalId>,
    pub required_topologies: Vec<Properties>,
    pub preferred_topologies: Vec<Properties>,
}

impl Genesis {
    /// Where the disk is to be made, if one place has to be chosen. Empty means anywhere.
    pub fn places(&self) -> &[Properties] {
        self.preferred_topologies.get(..1).unwrap_or(&self.required_topologies)
    }
}

/// Whether a place has all of these segments. It may have more.
pub fn lies_in(place: &Properties, segments: &Properties) -> bool {
    segments.iter().all(|(key, value)| place.iter().any(|(own, found)| own.eq_ignore_ascii_case(key) && found == value))
}

/// An empty list stands for everywhere.
pub fn lies_in_any(place: &Properties, topologies: &[Properties]) -> bool {
    topologies.is_empty() || topologies.iter().any(|segments| lies_in(place, segments))
}

impl Volume {
    /// What plugin calls carry as the volume context.
    pub fn full_context(&self) -> Properties {
        let provided = self.provided.iter().flat_map(|provided| &provided.context);
        self.context.iter().chain(provided).map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// The places that the provider says its disk can be reached from. None means everywhere.
    pub fn topologies(&self) -> &[Properties] {
        self.provided.as_ref().map_or(&[], |provided| &provided.topologies)
    }

    /// A node in this place can attach its disk.
    pub fn is_reachable_from(&self, node_topology: &Properties) -> bool {
        lies_in_any(node_topology, self.topologies())
    }

    /// The way in which a transfer mounts it. A file system is preferred, and then the fewest other writers.
    pub fn writing_capability(&self) -> Option<Capability> {
        let reads = |access| matches!(access, AccessMode::SingleNodeReaderOnly | AccessMode::MultiNodeReaderOnly);
        let writing = self.capabilities.iter().filter(|each| !reads(each.access));
        writing
            .min_by_key(|each| (each.attachment == AttachmentMode::BlockDevice, !each.access.is_single_node()))
            .copied()
    }

    /// Zero unless the plugin has said.
    pub fn capacity(&self) -> i64 {
        self.provided.as_ref().map_or(0, |provided| provided.capacity)
    }

    /// What is wrong with the user's settings, whichever file they come from.
    pub fn problem(&self) -> Option<String> {
        let least = self.capacity_min;
        let most = self.capacity_max;
        if least < 0 || most < 0 || (most > 0 && least > most) {
            return Some("capacity_min cannot be negative, or more than capacity_max".into());
        }
        let is_unfit = |name: &String| name.len() > CSI_NAME_BYTES_MAX || name.contains(char::is_control);
        if self.genesis.name.as_ref().is_some_and(is_unfit) {
            return Some(format!("name must be at most {CSI_NAME_BYTES_MAX} bytes, without control characters"));
        }
        if self.genesis.snapshot.is_some() && self.genesis.clone.is_some() {
            return Some("set only one of snapshot_id and clone_id".into());
        }
        if let Some(Err(problem)) = self.secrets.variable.as_ref().map(VariableKey::check_path) {
            return Some(format!("secrets_variable: {problem}"));
        }
        let is_block = |each: &Capability| each.attachment == AttachmentMode::BlockDevice;
        if self.ownership.is_set() && self.capabilities.iter().all(is_block) {
            return Some("uid, gid and mode need a file system, and the volume is only a block device".into());
        }
        if let Some(Err(why)) = self.disk.plugin.is_replicated().then(|| crate::ReplicaSettings::of(self)) {
            return Some(format!("the volume is replicated: {why}"));
        }
        let of_schedule = || Some(format!("snapshot_schedule: {}", self.snapshot_schedule.as_ref()?.problem()?));
        let of_backup = || Some(format!("backup: {}", self.backup.as_ref()?.problem()?));
        self.ownership.problem().map(String::from).or_else(of_schedule).or_else(of_backup)
    }
}

/// One such way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capability {
    pub access: AccessMode,
    pub attachment: AttachmentMode,
}

/// How a disk is used.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub capability: Capability,
    pub read_only: bool,
    pub mount_options: MountOptions,
    pub ownership: Ownership,
}

impl Usage {
    /// The job's file system type, flags, owner, group and mode each replace the volume's when they are set.
    pub fn of(request: &VolumeRequest, volume: &Volume) -> Self {
        let access = request.access_mode.unwrap_or_default();
        let attachment = request.attachment_mode.unwrap_or_default();
        let mut mount_options = MountOptions::default();
        if attachment == AttachmentMode::FileSystem {
            mount_options = request.mount_options.clone().unwrap_or_default();
            if mount_options.fs_type.is_empty() {
                mount_options.fs_type.clone_from(&volume.mount_options.fs_type);
            }
            if mount_options.mount_flags.is_empty() {
                mount_options.mount_flags.clone_from(&volume.mount_options.mount_flags);
            }
        }
        let reader = matches!(access, AccessMode::SingleNodeReaderOnly | AccessMode::MultiNodeReaderOnly);
        let read_only = request.read_only || reader;
        let ownership = request.ownership().or(volume.ownership);
        Self { capability: Capability { access, attachment }, read_only, mount_options, ownership }
    }

    /// Whether two users of one disk shut each other out. The stricter one's mode applies.
    pub fn excludes(&self, other: &Self, on_same_node: bool) -> bool {
        let forbids = |access| match access {
            AccessMode::SingleNodeWriter | AccessMode::SingleNodeReaderOnly | AccessMode::SingleNodeSingleWriter => {
                true
            }
            AccessMode::SingleNodeMultiWriter => !on_same_node,
            // It asks nothing of a writer that has agreed to readers.
            AccessMode::MultiNodeReaderOnly => [self, other].iter().any(|it| !it.read_only && !it.admits_readers()),
            AccessMode::MultiNodeSingleWriter => !self.read_only && !other.read_only,
            AccessMode::MultiNodeMultiWriter => false,
        };
        // A node stages a disk once, in one way.
        let staged_differently = on_same_node && !self.can_serve(other) && !other.can_serve(self);
        staged_differently || forbids(self.capability.access) || forbids(other.capability.access)
    }

    /// Whether a disk that was attached and staged for this use can also be published for `joiner`.
    pub fn can_serve(&self, joiner: &Self) -> bool {
        let staged = self.capability;
        let wanted = joiner.capability;
        let reads_along = wanted.access == AccessMode::MultiNodeReaderOnly && self.admits_readers();
        staged.attachment == wanted.attachment && (staged.access == wanted.access || reads_along)
    }

    fn admits_readers(&self) -> bool {
        matches!(self.capability.access, AccessMode::MultiNodeSingleWriter | AccessMode::MultiNodeMultiWriter)
    }
}

/// An allocation's use of one volume. There is no table of these: each is part of its allocation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claim {
    /// The label of the group's `volume` block.
    pub name: String,
    pub volume: VolumeKey,
    pub disk: DiskId,
    pub usage: Usage,
    pub state: ClaimState,
}

/// Whether an allocation may use a disk, or still might be using it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClaimState {
    #[default]
    Waiting,
    Held,
    /// The node reported the processes gone and the target unpublished, or the claim was never granted.
    Released,
    /// The node was fenced for the disk.
    Fenced,
}

impl ClaimState {
    /// It waits for its disk, or holds it.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Waiting | Self::Held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::AccessMode::*;

    fn usage(access: AccessMode, read_only: bool) -> Usage {
        Usage { capability: Capability { access, ..Capability::default() }, read_only, ..Usage::default() }
    }

    #[test]
    fn the_stricter_mode_decides_who_shares_a_disk() {
        for (first, second, same_node, excluded) in [
            ((SingleNodeWriter, false), (SingleNodeWriter, false), true, true),
            ((SingleNodeWriter, true), (MultiNodeMultiWriter, true), false, true),
            ((SingleNodeMultiWriter, false), (SingleNodeMultiWriter, false), true, false),
            ((SingleNodeMultiWriter, false), (SingleNodeMultiWriter, false), false, true),
            ((MultiNodeSingleWriter, false), (MultiNodeSingleWriter, true), false, false),
            ((MultiNodeSingleWriter, false), (MultiNodeMultiWriter, false), false, true),
            ((MultiNodeReaderOnly, true), (MultiNodeReaderOnly, true), false, false),
            ((MultiNodeReaderOnly, true), (MultiNodeMultiWriter, false), false, false),
            ((MultiNodeReaderOnly, true), (MultiNodeSingleWriter, false), true, false),
            ((MultiNodeReaderOnly, true), (SingleNodeMultiWriter, false), true, true),
            ((MultiNodeReaderOnly, true), (SingleNodeWriter, false), false, true),
            ((MultiNodeMultiWriter, false), (MultiNodeMultiWriter, false), true, false),
        ] {
            let first = usage(first.0, first.1);
            let second = usage(second.0, second.1);
            assert_eq!(first.excludes(&second, same_node), excluded, "{first:?} {second:?}");
            assert_eq!(second.excludes(&first, same_node), excluded, "{second:?} {first:?}");
        }
    }
}
