//! What a job or a volume needs of whoever submits it, beyond the right to submit.

use pannier_model::*;
use pannier_state::State;

use crate::{Denial, Rights};

fn need(is_met: bool, what: impl FnOnce() -> String) -> Result<(), Denial> {
    if is_met { Ok(()) } else { Err(Denial::Lacks(what())) }
}

impl Rights {
    pub fn check_job(&self, job: &Job) -> Result<(), Denial> {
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
                if let Some(recipe) = &request.create {
                    self.need_in(namespace, NamespaceRight::WriteVolume, &purpose)?;
                    let path = Some(recipe.secrets_variable.clone()).filter(|path| !path.is_empty());
                    self.check_secrets(path.map(|path| VariableKey { namespace: namespace.clone(), path }).as_ref())?;
                }
            }
        }
        Ok(())
    }

    /// A second name for a disk reaches its data, so it takes the right to change the first.
    pub fn check_volume(&self, state: &State, volume: &Volume) -> Result<(), Denial> {
        let may_write = |other: &Volume| self.in_namespace(&other.key.namespace, NamespaceRight::WriteVolume);
        let what = || format!("{} in each namespace that has this disk", NamespaceRight::WriteVolume);
        need(state.volumes_of(&volume.disk).all(may_write), what)?;
        self.check_secrets(volume.secrets.variable.as_ref())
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
