//! What a job or a volume needs of whoever submits it, beyond the right to submit.

use pannier_model::{
    Area, DiskId, HostVolumeRight, Job, Level, Namespace, NamespaceRight, PluginId, SnapshotId, VariableKey,
    VariableRight, Volume, VolumeRequest, VolumeType,
};
use pannier_state::State;

use crate::{Denial, Rights};

fn need(is_met: bool, what: impl FnOnce() -> String) -> Result<(), Denial> {
    if is_met { Ok(()) } else { Err(Denial::Lacks(what())) }
}

impl Rights {
    /// Checks the rights that a job needs beyond being submitted, such as for its volumes and plugins.
    pub fn check_job(&self, state: &State, job: &Job) -> Result<(), Denial> {
        let namespace = &job.namespace;
        for group in &job.task_groups {
            if let Some(task) = group.tasks.iter().find(|task| task.csi_plugin_config.is_some()) {
                self.need_in(namespace, NamespaceRight::RegisterPlugin, &format!("task {:?}", task.name))?;
            }
            for (name, request) in &group.volumes {
                let purpose = format!("volume {name:?}");
                if request.volume_type != VolumeType::Csi {
                    self.check_host_volume(request)?;
                    continue;
                }
                self.need_in(namespace, NamespaceRight::MountVolume, &purpose)?;
                need(self.in_area(Area::Plugin, Level::Read), || format!("plugin:read, for {purpose}"))?;
                if let Some(volume) = request.volume_for(namespace, 0) {
                    self.need_in(namespace, NamespaceRight::WriteVolume, &purpose)?;
                    // As if it were new, since the block makes one for each index that lacks its own.
                    self.check_origin(state, &volume)?;
                    self.check_secrets(volume.secrets.variable.as_ref())?;
                }
            }
        }
        Ok(())
    }

    /// Checks the rights on what a volume refers to: the data that it is made from, and its secrets.
    pub fn check_volume(&self, state: &State, volume: &Volume) -> Result<(), Denial> {
        // One that exists cannot change where its data came from.
        if state.volume(&volume.key).is_none() {
            self.check_origin(state, volume)?;
        }
        let actions = |volume: &Volume| {
            let policy = volume.backup.as_ref().filter(|policy| policy.has_actions());
            policy.map(|policy| (policy.before.clone(), policy.after.clone()))
        };
        if actions(volume).is_some() && actions(volume) != state.volume(&volume.key).and_then(actions) {
            self.need_in(&volume.key.namespace, NamespaceRight::AllocExec, "the actions of its backups")?;
        }
        self.check_secrets(volume.secrets.variable.as_ref())
    }

    /// A second name for a disk, a clone and a restored snapshot all reach another volume's data.
    fn check_origin(&self, state: &State, Volume { disk, genesis, .. }: &Volume) -> Result<(), Denial> {
        // A disk that is still to be made has no ID. The state refuses it any name that another volume has.
        let reached = [disk.external_id.clone()].into_iter().chain(genesis.clone.clone());
        let disks: Vec<_> = reached.map(|external_id| DiskId { external_id, ..disk.clone() }).collect();
        let mut owners = disks.iter().flat_map(|disk| state.volumes_of(disk));
        let right = NamespaceRight::WriteVolume;
        let is_met = owners.all(|owner| self.in_namespace(&owner.key.namespace, right));
        need(is_met, || format!("{right} in each namespace that has this disk"))?;
        genesis.snapshot.iter().try_for_each(|snapshot| self.check_snapshot(state, &disk.plugin, snapshot))
    }

    /// One whose owner is not known may be anybody's.
    pub fn check_snapshot(&self, state: &State, plugin: &PluginId, id: &SnapshotId) -> Result<(), Denial> {
        let right = NamespaceRight::WriteVolume;
        match state.snapshot_owner(plugin, id) {
            Some(owner) => need(self.in_namespace(owner, right), || format!("{right} in this snapshot's namespace")),
            None => need(self.in_every_namespace(state, right), || {
                format!("{right} in every namespace, since it is not known whose snapshot {id:?} is")
            }),
        }
    }

    /// Whether a provider's list may show a disk, or a snapshot of it that has this recorded `owner`.
    pub fn may_list(&self, state: &State, disk: &DiskId, owner: Option<&Namespace>) -> bool {
        let right = NamespaceRight::ListVolume;
        let of_disk = state.volumes_of(disk).map(|volume| &volume.key.namespace).filter(|_| owner.is_none());
        of_disk.chain(owner).any(|namespace| self.in_namespace(namespace, right))
            || self.in_every_namespace(state, right)
    }

    fn in_every_namespace(&self, state: &State, right: NamespaceRight) -> bool {
        state.namespaces().all(|namespace| self.in_namespace(&namespace.name, right))
    }

    /// The items go to a plugin, which may be the caller's own.
    pub fn check_secrets(&self, variable: Option<&VariableKey>) -> Result<(), Denial> {
        variable.map_or(Ok(()), |key| {
            need(self.on_variable(key, VariableRight::Read), || format!("read on variable {:?}", key.path))
        })
    }

    fn check_host_volume(&self, request: &VolumeRequest) -> Result<(), Denial> {
        let least = if request.read_only { HostVolumeRight::ReadOnly } else { HostVolumeRight::ReadWrite };
        let has = |name: &str, right| self.has(&self.rules.host_volumes, Some(name), right);
        let name = &request.source;
        let is_allowed = has(name, least) || has(name, HostVolumeRight::ReadWrite);
        need(is_allowed, || format!("{least} on host volume {name:?}"))
    }

    fn need_in(&self, namespace: &Namespace, right: NamespaceRight, purpose: &str) -> Result<(), Denial> {
        need(self.in_namespace(namespace, right), || format!("{right} in namespace {namespace:?}, for {purpose}"))
    }
}
