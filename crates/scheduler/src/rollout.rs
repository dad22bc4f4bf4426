//! Deployments: a new version of a service replaces the old one only as fast as it turns out healthy.

use pannier_model::*;

use crate::draft::Draft;

/// The deployment of the job's present version, if it has one.
pub(crate) struct Rollout(Option<Deployment>);

impl Rollout {
    /// Cancels the deployments of other versions.
    pub fn open(draft: &mut Draft, job: Option<&JobVersion>) -> Self {
        let mut present = None;
        for deployment in draft.state.deployments_of(&draft.plan.job) {
            if job.is_some_and(|job| job.index == deployment.job_index) {
                present = Some(deployment.clone());
            } else if deployment.status == DeploymentStatus::Running {
                let description = match job {
                    Some(_) => "Cancelled due to newer version of job",
                    None => "Cancelled because job is stopped",
                };
                let (status, description) = (DeploymentStatus::Cancelled, description.to_owned());
                draft.plan.deployments.push(Deployment { status, description, ..deployment.clone() });
            }
        }
        Self(present)
    }

    /// Starts the deployment if there is none, and makes the group part of it.
    pub fn include(&mut self, draft: &mut Draft, job: &JobVersion, group: &TaskGroup) {
        let Some(update) = strategy(group).filter(|_| job.spec.job_type == JobType::Service) else { return };
        let deployment = self.0.get_or_insert_with(|| Deployment {
            id: DeploymentId::from_bits(draft.dice.id()),
            job: job.spec.key(),
            job_version: job.version,
            job_index: job.index,
            job_create_index: job.create_index,
            description: "Deployment is running".into(),
            ..Deployment::default()
        });
        if deployment.status == DeploymentStatus::Running {
            let (desired, progress_deadline) = (group.count, update.progress_deadline);
            let blank = GroupRollout { desired, progress_deadline, ..GroupRollout::default() };
            deployment.groups.entry(group.name.clone()).or_insert(blank);
        }
    }

    /// The deployment that the group's new allocations join.
    pub fn id_for(&self, group: &TaskGroup) -> Option<DeploymentId> {
        let running = self.0.as_ref().filter(|deployment| deployment.status == DeploymentStatus::Running)?;
        running.groups.contains_key(&group.name).then_some(running.id)
    }

    /// How many running allocations may be replaced now.
    pub fn allowance(&self, draft: &Draft, group: &TaskGroup, allocs: &[&Allocation]) -> usize {
        let (Some(deployment), Some(update)) = (&self.0, strategy(group)) else { return usize::MAX };
        let mut allowance = update.max_parallel as usize;
        for alloc in allocs.iter().filter(|alloc| alloc.deployment == Some(deployment.id) && alloc.next.is_none()) {
            match verdict(alloc) {
                Some(false) if alloc.stop.is_none() => return 0,
                None if draft.stays(alloc) => allowance = allowance.saturating_sub(1),
                _ => {}
            }
        }
        if deployment.status == DeploymentStatus::Failed { 0 } else { allowance }
    }

    /// Counts, and decides whether the deployment has succeeded or failed. Returns its ID if it was running.
    pub fn close(self, draft: &mut Draft, allocs: &[&Allocation]) -> Option<DeploymentId> {
        let mut deployment = self.0.filter(|deployment| deployment.status == DeploymentStatus::Running)?;
        let id = deployment.id;
        let (mut is_done, mut failure) = (true, None);
        for (name, group) in &mut deployment.groups {
            let members: Vec<_> =
                allocs.iter().filter(|each| each.group == *name && each.deployment == Some(id)).collect();
            let count = |wanted| members.iter().filter(|alloc| verdict(alloc) == Some(wanted)).count() as u32;
            let (placed, healthy, unhealthy) = (members.len() as u32, count(true), count(false));
            let has_deadline = group.progress_deadline > Span::ZERO;
            if has_deadline && (healthy > group.healthy || (placed > 0 && group.progress_by.is_none())) {
                group.progress_by = Some(draft.alarm.now() + group.progress_deadline);
            }
            (group.placed, group.healthy, group.unhealthy) = (placed, healthy, unhealthy);

            let serving = members.iter().filter(|alloc| draft.stays(alloc) && verdict(alloc) == Some(true)).count();
            if serving < group.desired as usize {
                is_done = false;
                if group.progress_by.is_some_and(|deadline| draft.alarm.has_reached(deadline)) {
                    failure = Some("Failed due to progress deadline");
                } else if unhealthy > 0 && !has_deadline {
                    failure = Some("Failed due to unhealthy allocations");
                }
            }
        }
        if let Some(failure) = failure {
            (deployment.status, deployment.description) = (DeploymentStatus::Failed, failure.into());
        } else if is_done {
            deployment.status = DeploymentStatus::Successful;
            deployment.description = "Deployment completed successfully".into();
        }
        if draft.state.deployment(id) != Some(&deployment) {
            draft.plan.deployments.push(deployment);
        }
        Some(id)
    }
}

fn strategy(group: &TaskGroup) -> Option<&UpdateStrategy> {
    group.update.as_ref().filter(|update| update.max_parallel > 0)
}

fn verdict(alloc: &Allocation) -> Option<bool> {
    alloc.health().map(|health| health.healthy).or((alloc.report.status == ClientStatus::Failed).then_some(false))
}
