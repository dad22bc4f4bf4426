//! Promoting, pausing and failing deployments, and going back to a stable version.

use pannier_model::{
    Allocation, Deployment, DeploymentId, DeploymentStatus, EvalId, GroupName, Health, StopReason, Trigger,
};

use super::Writer;
use crate::{Refusal, Steering};

impl Writer<'_> {
    /// Stores it, with this command's index and time.
    pub fn put_deployment(&mut self, mut deployment: Deployment) -> Result<(), Refusal> {
        deployment.create_index = self.state.deployment(deployment.id).map_or(self.index, |old| old.create_index);
        (deployment.modify_index, deployment.modified_at) = (self.index, self.at);
        self.touch_job(&deployment.job);
        self.changes.jobs.insert(deployment.job.clone());
        if self.state.job(&deployment.job).is_some_and(|job| job.current.index == deployment.job_index) {
            match deployment.status {
                DeploymentStatus::Successful => self.set_stable(&deployment.job, deployment.job_version, true)?,
                DeploymentStatus::Failed => self.revert(&mut deployment),
                _ => {}
            }
        }
        self.state.set_deployment(deployment.id, Some(deployment.into()));
        Ok(())
    }

    fn revert(&mut self, failed: &mut Deployment) {
        let job = self.state.job(&failed.job).filter(|_| failed.groups.values().any(|group| group.auto_revert));
        let Some(job) = job else { return };
        match job.latest_stable().cloned() {
            None => failed.description += " - no stable job version to auto revert to",
            Some(stable) if stable.spec == job.current.spec => {
                failed.description +=
                    &format!(" - not rolling back to stable job version {}, which is the same", stable.version);
            }
            Some(stable) => {
                failed.description += &format!(" - rolling back to job version {}", stable.version);
                self.add_version(stable.spec.clone(), false, None);
            }
        }
    }

    fn active_deployment(&self, id: DeploymentId) -> Result<Deployment, Refusal> {
        let deployment = self.state.deployment(id).ok_or(Refusal::UnknownDeployment(id))?;
        let is_present = self.state.job(&deployment.job).is_some_and(|job| job.current.index == deployment.job_index);
        match deployment.status {
            status if !status.is_active() => Err(refuse(id, format!("it is over ({status})"))),
            _ if !is_present => Err(refuse(id, "its job has changed".into())),
            _ => Ok(deployment.clone()),
        }
    }

    /// Does what a user asks of a deployment that has not ended.
    pub fn steer(&mut self, id: DeploymentId, steering: &Steering, eval: EvalId) -> Result<(), Refusal> {
        let mut deployment = self.active_deployment(id)?;
        let job = deployment.job.clone();
        match steering {
            Steering::Promote(groups) => self.promote_groups(&mut deployment, groups.as_deref())?,
            Steering::Fail => fail(&mut deployment, "Deployment marked as failed"),
            Steering::Pause => {
                (deployment.status, deployment.description) = (DeploymentStatus::Paused, "Deployment is paused".into());
            }
            Steering::Resume => {
                deployment.status = DeploymentStatus::Running;
                restart_clocks(&mut deployment);
            }
            Steering::Judge { healthy, unhealthy } => {
                for (&alloc, healthy) in
                    healthy.iter().map(|id| (id, true)).chain(unhealthy.iter().map(|id| (id, false)))
                {
                    let alloc = self.alloc(alloc)?;
                    if alloc.deployment != Some(id) {
                        return Err(refuse(id, format!("allocation {} is not part of it", alloc.id.short())));
                    }
                    let verdict = Some(Health { healthy, at: self.at, deployment: Some(id) }.into());
                    self.put_alloc(Allocation { verdict, ..alloc });
                }
                if !unhealthy.is_empty() {
                    fail(&mut deployment, "Failed due to unhealthy allocations");
                }
            }
        }
        self.put_deployment(deployment)?;
        self.evaluate(&job, Trigger::Deployment, eval)
    }

    /// Promotes the canaries of every group.
    pub fn promote(&mut self, id: DeploymentId) -> Result<(), Refusal> {
        let mut deployment = self.active_deployment(id)?;
        self.promote_groups(&mut deployment, None)?;
        self.put_deployment(deployment)
    }

    /// Each canary takes over its slot.
    fn promote_groups(&mut self, deployment: &mut Deployment, chosen: Option<&[GroupName]>) -> Result<(), Refusal> {
        let id = deployment.id;
        let before = self.state.clone();
        if let Some(strange) = chosen.into_iter().flatten().find(|name| !deployment.groups.contains_key(*name)) {
            return Err(refuse(id, format!("it has no group {strange:?}")));
        }
        let is_chosen = |name| chosen.is_none_or(|chosen| chosen.contains(name));
        let mut groups = deployment
            .groups
            .iter_mut()
            .filter(|(name, group)| is_chosen(*name) && group.awaits_promotion())
            .peekable();
        if groups.peek().is_none() {
            return Err(refuse(id, "it has no canaries to promote".into()));
        }
        for (name, group) in groups {
            let allocs = || before.allocs_of(&deployment.job).filter(|alloc| alloc.group == *name && alloc.is_live());
            let canaries: Vec<_> = allocs().filter(|alloc| alloc.is_canary && alloc.deployment == Some(id)).collect();
            let healthy = canaries.iter().filter(|canary| before.is_serving(canary)).count();
            if healthy < group.desired_canaries as usize {
                return Err(refuse(
                    id,
                    format!("group {name:?} has {healthy} of {} healthy canaries", group.desired_canaries),
                ));
            }
            // A system job's canary has replaced its node's allocation already.
            let is_rival = |old: &&Allocation| !old.is_canary && !old.job.spec.job_type.runs_on_every_node();
            for old in allocs().filter(is_rival).filter(|old| canaries.iter().any(|canary| canary.slot == old.slot)) {
                let stop = if before.is_node_ready(old.node) { StopReason::NotNeeded } else { StopReason::NodeLost };
                self.put_alloc(Allocation { stop: Some(stop), ..old.clone() });
            }
            for canary in canaries {
                self.put_alloc(Allocation { is_canary: false, ..canary.clone() });
            }
            group.promoted = true;
        }
        if deployment.status == DeploymentStatus::Running {
            restart_clocks(deployment);
        }
        Ok(())
    }
}

fn refuse(deployment: DeploymentId, why: String) -> Refusal {
    Refusal::BadSteering { deployment, why }
}

fn fail(deployment: &mut Deployment, why: &str) {
    (deployment.status, deployment.description) = (DeploymentStatus::Failed, why.into());
}

/// Time spent waiting for an operator does not count against the progress deadline.
fn restart_clocks(deployment: &mut Deployment) {
    deployment.description = deployment.running_description().into();
    deployment.groups.values_mut().for_each(|group| group.progress_by = None);
}
