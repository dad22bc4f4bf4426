//! Reading errands, and whether a plugin can run them.

use std::sync::Arc;

use pannier_model::{
    Ability, CallKind, Disk, DiskId, Errand, ErrandId, ErrandOrder, Genesis, Namespace, NodeId, PluginId, SnapshotId,
    Usage, Volume, VolumeKey, Work,
};

use crate::{Refusal, State};

impl State {
    /// An errand is a controller's work on a volume itself, such as creating or expanding it.
    pub fn errand(&self, id: ErrandId) -> Option<&Errand> {
        self.errands.get(&id).map(Arc::as_ref)
    }

    /// Also those that are over.
    pub fn errands(&self) -> impl Iterator<Item = &Errand> {
        self.errands.values().map(Arc::as_ref)
    }

    /// Those that have no outcome yet.
    pub fn open_errands(&self) -> impl Iterator<Item = &Errand> {
        self.errands_by_volume.iter().filter_map(|(_, &(_, id))| self.errand(id))
    }

    /// The open ones, oldest first.
    pub fn errands_for(&self, volume: &VolumeKey) -> impl Iterator<Item = &Errand> + use<'_> {
        self.errands_by_volume.of(volume).filter_map(|&(_, id)| self.errand(id))
    }

    /// The open ones, oldest first.
    pub fn errands_on(&self, disk: &DiskId) -> impl Iterator<Item = &Errand> + use<'_> {
        self.errands_by_disk.of(disk).filter_map(|&(_, id)| self.errand(id))
    }

    /// Those whose call this node is making.
    pub fn errands_run_by(&self, node: NodeId) -> impl Iterator<Item = &Errand> {
        self.errands_by_runner.of(&node).filter_map(|&id| self.errand(id))
    }

    /// The volume's open errand of this kind.
    pub fn errand_to(&self, kind: CallKind, volume: &VolumeKey) -> Option<&Errand> {
        self.errands_for(volume).find(|errand| errand.work.kind() == kind)
    }

    /// `None` if it is not made yet, or was deregistered since the errand began.
    pub fn volume_of(&self, errand: &Errand) -> Option<&Volume> {
        self.volume(&errand.volume).filter(|volume| volume.create_index == errand.volume_index)
    }

    /// `None` if it was taken outside this cluster, or by hand before owners were recorded.
    pub fn snapshot_owner(&self, plugin: &PluginId, id: &SnapshotId) -> Option<&Namespace> {
        let keeps =
            |it: &&Volume| it.disk.plugin == *plugin && it.scheduled_snapshots.kept.iter().any(|it| it.id == *id);
        let by_schedule = || self.volumes().find(keeps).map(|volume| &volume.key.namespace);
        self.recorded_snapshot_owner(plugin, id).or_else(by_schedule)
    }

    /// The namespace that a snapshot was made in, if Pannier made it.
    pub fn recorded_snapshot_owner(&self, plugin: &PluginId, id: &SnapshotId) -> Option<&Namespace> {
        self.snapshot_owners.get(&(plugin.clone(), id.clone()))
    }

    /// Whether a controller has a call in flight for the disk.
    pub fn is_calling(&self, disk: &DiskId) -> bool {
        self.disk(disk).and_then(Disk::call).is_some() || self.errands_on(disk).any(|errand| errand.call.is_some())
    }

    /// Passes while a controller is expected that has not yet said what it can do.
    pub fn check_ability(&self, id: &PluginId, ability: Ability) -> Result<(), Refusal> {
        let plugin = self.plugin(id).ok_or_else(|| Refusal::UnknownPlugin(id.clone()))?;
        let by_controller = plugin.controller.map_or_else(|| self.expects_controller(id), |can| can.has(ability));
        // A disk may need nothing but its file system grown.
        let by_node = || self.instances_of(id).filter_map(|each| each.healthy_node()).any(|can| can.grows);
        if by_controller || (ability == Ability::Expand && by_node()) {
            return Ok(());
        }
        Err(Refusal::Lacks { plugin: id.clone(), ability })
    }

    /// Refuses a volume that asks for more than its plugin can do.
    pub fn check_creation(&self, volume: &Volume) -> Result<(), Refusal> {
        let Genesis { snapshot, clone, required_topologies, preferred_topologies, .. } = &volume.genesis;
        let needs = [
            (Ability::Create, true),
            (Ability::Snapshot, snapshot.is_some() || volume.snapshot_schedule.is_some()),
            (Ability::Clone, clone.is_some()),
            (Ability::Topology, !required_topologies.is_empty() || !preferred_topologies.is_empty()),
        ];
        let mut needed = needs.into_iter().filter(|(_, is_needed)| *is_needed);
        needed.try_for_each(|(ability, _)| self.check_ability(&volume.disk.plugin, ability))?;
        self.check_name(volume)
    }

    pub(crate) fn errand_order(&self, errand: &Errand) -> Option<ErrandOrder> {
        let volume = match &errand.work {
            Work::Create { volume, .. } => Some(&**volume),
            _ => self.volume_of(errand),
        };
        let in_use = self.attachments_of(&errand.disk).first().map(|attachment| attachment.usage.clone());
        let listed = volume.map(|volume| Usage {
            capability: volume.capabilities.first().copied().unwrap_or_default(),
            mount_options: volume.mount_options.clone(),
            ..Usage::default()
        });
        Some(ErrandOrder {
            id: errand.call?.id,
            disk: errand.disk.clone(),
            work: errand.work.clone(),
            secrets: volume.map(|volume| volume.secrets.clone()).unwrap_or_default().with(&errand.secrets),
            usage: in_use.or(listed).unwrap_or_default(),
        })
    }
}
