//! Changes to dynamic host volumes, and to the claims on them.

use std::path::Path;

use pannier_model::{
    Allocation, DynamicVolume, HostSource, HostVolumeId, HostVolumeSpec, HostVolumeWork, Index, JobKey, NodeId,
    NodeLabel, StickyClaim, StickyClaimId, StickyKey,
};

use super::Writer;
use super::access::unknown;
use crate::refusal::require;
use crate::{HostVolumeChange, HostVolumeOutcome, HostVolumeRefusal, Refusal};

impl Writer<'_> {
    /// Orders work of a volume's node, or takes in its outcome.
    pub fn change_host_volume(&mut self, change: &HostVolumeChange) -> Result<(), Refusal> {
        match change {
            HostVolumeChange::Create(spec) => self.create_host_volume(spec),
            HostVolumeChange::Update(spec) => self.update_host_volume(spec),
            HostVolumeChange::Delete(id) => self.delete_host_volume(*id),
            HostVolumeChange::End { volume, ordered, outcome } => self.end_host_work(*volume, *ordered, outcome),
            HostVolumeChange::Forget(id) => self.forget_host_volume(*id),
            HostVolumeChange::DropClaim(id) => {
                self.state.sticky_claims().find(|claim| claim.id == *id).ok_or_else(|| unknown("claim", id))?;
                self.drop_sticky_claims(|claim| claim.id == *id);
                Ok(())
            }
        }
    }

    fn host_volume(&self, id: HostVolumeId) -> Result<DynamicVolume, Refusal> {
        self.state.host_volume(id).cloned().ok_or_else(|| unknown("host volume", id))
    }

    fn put_host_volume(&mut self, volume: DynamicVolume) {
        let volume = DynamicVolume { stamp: self.stamp(Some(volume.stamp)), modified_at: self.at, ..volume };
        self.state.host_volumes.set(volume.spec.id, Some(volume.into()));
        self.changes.room = true;
    }

    fn drop_host_volume(&mut self, id: HostVolumeId) {
        self.state.host_volumes.set(id, None);
        self.drop_sticky_claims(|claim| claim.volume == id);
    }

    fn create_host_volume(&mut self, spec: &HostVolumeSpec) -> Result<(), Refusal> {
        require(self.state.host_volume(spec.id).is_none(), "a host volume's ID used twice")?;
        let node = NodeLabel::from(&*self.node(spec.node)?.facts);
        if self.state.is_host_volume_name_taken(spec.node, &spec.name) {
            return Err(HostVolumeRefusal::NameTaken { node, name: spec.name.clone() }.into());
        }
        let stamp = self.stamp(None);
        self.state.tenancy.record_namespace(&spec.namespace, stamp);
        let work = Some(HostVolumeWork::Provide(spec.clone().into()));
        let at = self.at;
        self.put_host_volume(DynamicVolume {
            spec: spec.clone(),
            made: None,
            work,
            stamp,
            created_at: at,
            modified_at: at,
        });
        Ok(())
    }

    fn update_host_volume(&mut self, new: &HostVolumeSpec) -> Result<(), Refusal> {
        let volume = self.host_volume(new.id)?;
        let old = &volume.spec;
        let name = old.name.clone();
        if volume.work.is_some() {
            return Err(HostVolumeRefusal::Busy(name).into());
        }
        let fixed = [
            ("namespace", old.namespace == new.namespace),
            ("name", name == new.name),
            ("node_id", old.node == new.node),
        ];
        if let Some((key, _)) = fixed.into_iter().find(|(_, is_same)| !is_same) {
            return Err(HostVolumeRefusal::Fixed { name, key }.into());
        }
        let bytes = volume.made.as_ref().map_or(0, |made| made.bytes);
        if new.plugin().is_some() && (1..bytes).contains(&new.capacity_max) {
            return Err(HostVolumeRefusal::Shrinking { name, bytes, asked: new.capacity_max }.into());
        }
        for user in self.state.host_volume_users(&volume) {
            if let Some(consequence) = harm_to(user, &volume, new) {
                return Err(HostVolumeRefusal::InUse { name, alloc: user.id, consequence }.into());
            }
        }
        self.put_host_volume(DynamicVolume { work: Some(HostVolumeWork::Provide(new.clone().into())), ..volume });
        Ok(())
    }

    fn delete_host_volume(&mut self, id: HostVolumeId) -> Result<(), Refusal> {
        let volume = self.host_volume(id)?;
        let name = volume.spec.name.clone();
        if let Some(user) = self.state.host_volume_users(&volume).next() {
            return Err(HostVolumeRefusal::InUse { name, alloc: user.id, consequence: "it is not deleted" }.into());
        }
        if let Some(destroyed) = volume.made.as_ref().filter(|_| volume.spec.plugin().is_some()) {
            let is_inside = |other: &&DynamicVolume| {
                other.spec.id != id
                    && other.made.as_ref().is_some_and(|it| Path::new(&it.path).starts_with(&destroyed.path))
            };
            if let Some(other) = self.state.host_volumes_on(volume.spec.node).find(is_inside) {
                return Err(HostVolumeRefusal::Holds { name, other: other.spec.id }.into());
            }
        }
        self.put_host_volume(DynamicVolume { work: Some(HostVolumeWork::Delete(id)), ..volume });
        Ok(())
    }

    fn end_host_work(&mut self, id: HostVolumeId, ordered: Index, outcome: &HostVolumeOutcome) -> Result<(), Refusal> {
        let mut volume = self.host_volume(id)?;
        require(volume.stamp.modified == ordered, "the end of other work on a host volume")?;
        match (volume.work.take(), outcome) {
            (Some(HostVolumeWork::Provide(spec)), HostVolumeOutcome::Provided(made)) => {
                self.put_host_volume(DynamicVolume { spec: *spec, made: Some(made.clone()), ..volume });
            }
            (Some(HostVolumeWork::Delete(_)), HostVolumeOutcome::Deleted) => self.drop_host_volume(id),
            (Some(_), HostVolumeOutcome::Failed) if volume.made.is_none() => self.drop_host_volume(id),
            (Some(_), HostVolumeOutcome::Failed) => self.put_host_volume(volume),
            _ => return Err(Refusal::Illegal("the end of work that a host volume does not have")),
        }
        Ok(())
    }

    fn forget_host_volume(&mut self, id: HostVolumeId) -> Result<(), Refusal> {
        let volume = self.host_volume(id)?;
        let name = volume.spec.name.clone();
        if self.state.is_node_ready(volume.spec.node) {
            return Err(HostVolumeRefusal::NodeIsUp(name).into());
        }
        if let Some(user) = self.state.host_volume_users(&volume).find(|user| user.is_live()) {
            return Err(HostVolumeRefusal::InUse { name, alloc: user.id, consequence: "it is not deleted" }.into());
        }
        self.drop_host_volume(id);
        Ok(())
    }

    /// For a node that is about to be collected.
    pub fn take_volumes_along(&mut self, node: NodeId) {
        if self.state.node(node).is_some_and(|node| node.facts.takes_volumes_along) {
            let volumes: Vec<_> = self.state.host_volumes_on(node).map(|volume| volume.spec.id).collect();
            volumes.into_iter().for_each(|id| self.drop_host_volume(id));
        }
    }

    /// A volume that a backup was about to delete may have been kept, and filled.
    pub fn drop_host_deletes(&mut self) {
        let is_deleted = |volume: &&DynamicVolume| matches!(volume.work, Some(HostVolumeWork::Delete(_)));
        for volume in self.state.unsettled_host_volumes().filter(is_deleted).cloned().collect::<Vec<_>>() {
            self.put_host_volume(DynamicVolume { work: None, ..volume });
        }
    }

    /// Checks the dynamic host volumes of a new allocation, and ties its index to those that are sticky.
    pub fn claim_host_volumes(&mut self, alloc: &Allocation) -> Result<(), Refusal> {
        for (name, &volume) in alloc.host_volumes.iter() {
            let is_usable =
                self.state.host_volume(volume).is_some_and(|it| it.work.is_none() && it.spec.node == alloc.node);
            require(is_usable, "a placement on a host volume that is not there")?;
            let request = alloc.task_group().volumes.get(name);
            // What runs on every node has nowhere else to go.
            let Some(request) = request.filter(|it| it.sticky && !alloc.job.spec.job_type.runs_on_every_node()) else {
                continue;
            };
            let source = request.source_for(alloc.slot);
            let key = StickyKey { job: alloc.job_key(), group: alloc.group.clone(), slot: alloc.slot, source };
            let earlier = self.state.sticky_claim(&key).filter(|earlier| earlier.volume == volume);
            let id = earlier.map_or(StickyClaimId::from_bits(alloc.id.bits() ^ volume.bits()), |earlier| earlier.id);
            let stamp = self.stamp(earlier.map(|earlier| earlier.stamp));
            self.state.host_volumes.claims.insert(key.clone(), StickyClaim { id, key, volume, alloc: alloc.id, stamp });
        }
        Ok(())
    }

    /// For a job that is gone for good.
    pub fn drop_sticky_claims_of(&mut self, job: &JobKey) {
        for key in self.state.sticky_claims_of(job).map(|claim| claim.key.clone()).collect::<Vec<_>>() {
            self.state.host_volumes.claims.remove(&key);
        }
    }

    fn drop_sticky_claims(&mut self, is_dropped: impl Fn(&StickyClaim) -> bool) {
        let dropped = self.state.sticky_claims().filter(|claim| is_dropped(claim));
        for key in dropped.map(|claim| claim.key.clone()).collect::<Vec<_>>() {
            self.state.host_volumes.claims.remove(&key);
            self.changes.jobs.insert(key.job);
        }
    }
}

/// What the new spec would take from an allocation that has the volume.
fn harm_to(user: &Allocation, volume: &DynamicVolume, new: &HostVolumeSpec) -> Option<&'static str> {
    let is_same_place = match &new.source {
        HostSource::Plugin(plugin) => volume.spec.plugin() == Some(plugin),
        HostSource::Registered(at) => volume.made.as_ref().is_some_and(|made| made.path == at.path),
    };
    if !is_same_place {
        return Some("its plugin_id and host_path cannot change");
    }
    let names = user.host_volumes.iter().filter(|(_, id)| **id == new.id).map(|(name, _)| name);
    let mut requests = names.filter_map(|name| user.task_group().volumes.get(name));
    requests.any(|request| !new.allows(request.host_capability())).then_some("it keeps the capability that is used")
}
