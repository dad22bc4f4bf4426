//! Volumes as users register them, and the claims that allocations make on them.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::job::keywords;
use crate::{AccessMode, AttachmentMode, DiskId, Index, MountOptions, Plugin, VolumeKey, VolumeRequest};

/// Keys and values that pass between a user and a plugin unread.
pub type Properties = BTreeMap<String, String>;

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secrets(pub Properties);

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

keywords! {
    /// What lets a disk leave a lost node.
    Fencing { Lease = "lease", Storage = "storage", Manual = "manual" }
}

/// Drivers whose detach is known to cut a machine off from the disk.
const DRIVERS_THAT_DETACH: [&str; 6] = [
    "csi.hetzner.cloud",
    "disk.csi.azure.com",
    "dobs.csi.digitalocean.com",
    "ebs.csi.aws.com",
    "linodebs.csi.linode.com",
    "pd.csi.storage.gke.io",
];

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
    /// `None` leaves the choice to `fencing_for`.
    pub fencing: Option<Fencing>,
    /// After a minute frozen, the guard may kill the tasks and unmount.
    pub release_after_frozen: bool,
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
}

impl Volume {
    /// What plugin calls carry as the volume context.
    pub fn full_context(&self) -> Properties {
        let provided = self.provided.iter().flat_map(|provided| &provided.context);
        self.context.iter().chain(provided).map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    pub fn is_reachable_from(&self, node_topology: &Properties) -> bool {
        let node_has = |(key, value): (&String, &String)| {
            node_topology.iter().any(|(other, found)| other.eq_ignore_ascii_case(key) && found == value)
        };
        let topologies = self.provided.as_ref().map_or(&[][..], |provided| &provided.topologies);
        topologies.is_empty() || topologies.iter().any(|segments| segments.iter().all(node_has))
    }

    /// The mode that applies while the volume is used in `access`.
    pub fn fencing_for(&self, access: AccessMode, plugin: Option<&Plugin>) -> Fencing {
        let attaches = plugin.is_some_and(Plugin::attaches);
        match (self.fencing, access) {
            // Without a detach call there is nothing for `storage` to trust.
            (Some(Fencing::Storage), _) if !attaches => Fencing::Lease,
            (Some(chosen), _) => chosen,
            // Neither is frozen. A reader does no harm; a fellow writer blocks only an exclusive grant.
            (None, AccessMode::MultiNodeReaderOnly) => Fencing::Storage,
            (None, AccessMode::MultiNodeMultiWriter) => Fencing::Manual,
            (None, AccessMode::MultiNodeSingleWriter) => Fencing::Lease,
            (None, _) if attaches && plugin.is_some_and(|plugin| DRIVERS_THAT_DETACH.contains(&&*plugin.provider)) => {
                Fencing::Storage
            }
            (None, _) => Fencing::Lease,
        }
    }
}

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
}

impl Usage {
    /// The job's file system type and flags each replace the volume's when they are set.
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
        Self { capability: Capability { access, attachment }, read_only: request.read_only || reader, mount_options }
    }

    /// Whether two users of one disk shut each other out. The stricter one's mode applies.
    pub fn excludes(&self, other: &Self, on_same_node: bool) -> bool {
        let forbids = |access| match access {
            AccessMode::SingleNodeWriter | AccessMode::SingleNodeReaderOnly | AccessMode::SingleNodeSingleWriter => {
                true
            }
            AccessMode::SingleNodeMultiWriter => !on_same_node,
            AccessMode::MultiNodeReaderOnly => !self.read_only || !other.read_only,
            AccessMode::MultiNodeSingleWriter => !self.read_only && !other.read_only,
            AccessMode::MultiNodeMultiWriter => false,
        };
        // A node stages a disk once, in one way.
        let staged_differently = on_same_node && self.capability != other.capability;
        staged_differently || forbids(self.capability.access) || forbids(other.capability.access)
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
    pub fn is_open(self) -> bool {
        matches!(self, Self::Waiting | Self::Held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::AccessMode::*;
    use crate::ControllerAbilities;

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
            ((MultiNodeReaderOnly, true), (MultiNodeMultiWriter, false), false, true),
            ((MultiNodeMultiWriter, false), (MultiNodeMultiWriter, false), true, false),
        ] {
            let (first, second) = (usage(first.0, first.1), usage(second.0, second.1));
            assert_eq!(first.excludes(&second, same_node), excluded, "{first:?} {second:?}");
            assert_eq!(second.excludes(&first, same_node), excluded, "{second:?} {first:?}");
        }
    }

    #[test]
    fn only_a_driver_that_really_detaches_is_trusted_by_default() {
        let plugin = |provider: &str, attaches| Plugin {
            provider: provider.into(),
            controller: Some(ControllerAbilities { attaches, ..ControllerAbilities::default() }),
            ..Plugin::default()
        };
        let volume = Volume::default();
        let default_for = |access, plugin: &Plugin| volume.fencing_for(access, Some(plugin));
        assert_eq!(default_for(SingleNodeWriter, &plugin("ebs.csi.aws.com", true)), Fencing::Storage);
        assert_eq!(default_for(MultiNodeSingleWriter, &plugin("ebs.csi.aws.com", true)), Fencing::Lease);
        assert_eq!(default_for(SingleNodeWriter, &plugin("linstor.csi.linbit.com", true)), Fencing::Lease);

        let trusting = Volume { fencing: Some(Fencing::Storage), ..Volume::default() };
        assert_eq!(trusting.fencing_for(SingleNodeWriter, Some(&plugin("nfs.csi.k8s.io", false))), Fencing::Lease);
    }
}
