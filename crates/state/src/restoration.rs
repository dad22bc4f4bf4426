//! What a restored backup cannot know: who has had each disk since it was taken.

use imbl::{OrdMap, OrdSet};
use pannier_model::{
    AccessMode, Capability, Claim, ClusterId, DiskId, Epoch, FeatureLevel, Fencing, MachineKind, NodeId, Span,
    Timestamp, Usage, Volume,
};
use serde::{Deserialize, Serialize};

use crate::State;

/// What is still in doubt since a backup was restored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Restoration {
    pub epoch: Epoch,
    pub at: Timestamp,
    /// The clusters whose nodes are this one's too.
    pub lineage: OrdSet<ClusterId>,
    /// Set until every lease from before has ended. The leader counts it on its own clock.
    pub hold: Option<Span>,
    /// The backup's nodes that have neither stopped what it does not give them, nor been fenced.
    pub unheard: OrdSet<NodeId>,
    /// The disks whose tasks, by the backup, run on without a lease.
    pub(crate) unguarded: OrdMap<DiskId, Fencing>,
    /// Those that a node has kept, that an operator has released, or that have been granted since.
    pub(crate) accounted: OrdSet<DiskId>,
    /// Those that have been attached since, so no unknown attachment is in their way.
    pub(crate) attached: OrdSet<DiskId>,
}

/// Why a disk may have a writer that the state does not know of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    LeasesRun,
    /// Nothing would stop the tasks of this node.
    Unheard(NodeId),
    Manual,
}

impl State {
    /// `None` unless the state comes from a backup.
    pub fn restoration(&self) -> Option<&Restoration> {
        self.restoration.as_ref()
    }

    /// Each restore starts a new one, so that what was decided before it counts no longer.
    pub fn epoch(&self) -> Epoch {
        self.restoration().map_or(0, |restoration| restoration.epoch)
    }

    /// Until then nothing is granted.
    pub fn is_settling(&self) -> bool {
        self.restoration().is_some_and(|restoration| restoration.hold.is_some())
    }

    /// Whether the node counts as ready, and its work as running, only because the backup says so.
    pub fn is_unconfirmed(&self, node: NodeId) -> bool {
        self.restoration().is_some_and(|restoration| restoration.unheard.contains(&node)) && self.is_node_ready(node)
    }

    /// A call that the backup owes could take the disk from a node that has got it since.
    pub fn holds_calls_for(&self, disk: &DiskId) -> bool {
        self.restoration().is_some_and(|it| it.hold.is_some() && !it.accounted.contains(disk))
    }

    /// The mode that a holder whom the state does not know of may be following.
    pub(crate) fn mode_in_doubt(&self, volume: &Volume, access: AccessMode, machine: MachineKind) -> Fencing {
        let mut situation = self.situation(volume, access, machine);
        // Entries from before there was a policy were decided with every lease trusted, and must apply as they did.
        situation.trusts_leases |= self.fence_policy().is_none();
        situation.is_reserved = self.expects_reservation(&volume.disk, situation);
        // A network fence stops only a node that is known to have the disk.
        if situation.wants_network_fence() { Fencing::Manual } else { situation.mode() }
    }

    /// Whether a writer that the state does not know of could be using the disk in a mode that shuts this claim out.
    fn may_have_rival(&self, claim: &Claim) -> bool {
        let is_rival = |access| {
            let capability = Capability { access, ..claim.usage.capability };
            claim.usage.excludes(&Usage { capability, read_only: false, ..claim.usage.clone() }, false)
        };
        // Entries from before this level were decided by the claim's own mode alone, and must apply as they did.
        let heeds_other_modes = self.level() >= FeatureLevel::PROOFS;
        is_rival(claim.usage.capability.access)
            || heeds_other_modes && self.volumes_of(&claim.disk).flat_map(|it| self.modes_of(it)).any(is_rival)
    }

    /// Those that a volume lists, and those that jobs ask of it, which need not be listed.
    fn modes_of<'a>(&'a self, volume: &'a Volume) -> impl Iterator<Item = AccessMode> {
        let jobs = self.jobs().map(|job| &job.current.spec).filter(|job| job.namespace == volume.key.namespace);
        let requests = jobs.flat_map(|job| &job.task_groups).flat_map(|group| group.volumes.values());
        let asked = requests.filter(|request| request.source == volume.key.id);
        volume.capabilities.iter().map(|each| each.access).chain(asked.filter_map(|request| request.access_mode))
    }

    /// Why a restore keeps this claim from being granted yet.
    pub fn doubt_about(&self, claim: &Claim) -> Option<Doubt> {
        let restoration = self.restoration()?;
        let disk = &claim.disk;
        if self.is_settling() {
            return Some(Doubt::LeasesRun);
        }
        if restoration.accounted.contains(disk) || !self.may_have_rival(claim) {
            return None;
        }
        let present =
            self.mode_in_doubt(self.volume(&claim.volume)?, claim.usage.capability.access, self.any_machine());
        match restoration.unguarded.get(disk) {
            Some(Fencing::Manual) => Some(Doubt::Manual),
            None if present == Fencing::Lease => None,
            _ => restoration.unheard.get_min().copied().map(Doubt::Unheard),
        }
    }
}
