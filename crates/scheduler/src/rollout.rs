//! Deployments: a new version of a service or system job replaces the old one only as fast as it turns out healthy.

use pannier_model::{
    Allocation, ClientStatus, Deployment, DeploymentId, DeploymentStatus, FeatureLevel, GroupName, GroupRollout,
    JobKey, JobType, JobVersion, Span, TaskGroup, UpdateStrategy,
};
use pannier_state::State;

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
            } else if deployment.status.is_active() {
                let description = match job {
                    Some(_) => "Cancelled due to newer version of job",
                    None => "Cancelled because job is stopped",
                };
                let status = DeploymentStatus::Cancelled;
                let description = description.to_owned();
                draft.plan.deployments.push(Deployment { status, description, ..deployment.clone() });
            }
        }
        Self(present)
    }

    /// Starts the deployment if there is none, and makes the group part of it, with this many canaries.
    pub fn include(&mut self, draft: &mut Draft, job: &JobVersion, group: &TaskGroup, canaries: u32) {
        let has_deployments = match job.spec.job_type {
            JobType::Service => true,
            // An earlier server would stop every other allocation when it promotes a canary.
            JobType::System => draft.state.level() >= FeatureLevel::PROOFS,
            JobType::Batch | JobType::Sysbatch => false,
        };
        let Some(update) = strategy(group).filter(|_| has_deployments) else { return };
        let deployment = self.0.get_or_insert_with(|| Deployment {
            id: DeploymentId::from_bits(draft.dice.id()),
            job: job.spec.key(),
            job_version: job.version,
            job_index: job.index,
            job_create_index: job.create_index,
            ..Deployment::default()
        });
        if deployment.status.is_active() {
            deployment.groups.entry(group.name.clone()).or_insert(GroupRollout {
                desired: group.count,
                desired_canaries: canaries,
                auto_promote: update.auto_promote,
                auto_revert: update.auto_revert,
                progress_deadline: update.progress_deadline,
                ..GroupRollout::default()
            });
        }
    }

    /// The deployment that the group's new allocations join.
    pub fn id_for(&self, group: &TaskGroup) -> Option<DeploymentId> {
        let active = self.0.as_ref().filter(|deployment| deployment.status.is_active())?;
        active.groups.contains_key(&group.name).then_some(active.id)
    }

    /// For a system job, whose size changes with the cluster's.
    pub fn expect(&mut self, group: &TaskGroup, desired: u32) {
        if let Some(rollout) = self.0.as_mut().and_then(|deployment| deployment.groups.get_mut(&group.name)) {
            rollout.desired = desired;
        }
    }

    fn unpromoted(&self, group: &TaskGroup) -> Option<&GroupRollout> {
        self.0.as_ref()?.groups.get(&group.name).filter(|group| group.awaits_promotion())
    }

    /// Whether only canaries may run the present version. That lasts if the deployment fails before its promotion.
    pub fn holds_back(&self, group: &TaskGroup) -> bool {
        self.unpromoted(group).is_some()
    }

    /// How many canaries the group should have now.
    pub fn canaries_for(&self, group: &TaskGroup) -> u32 {
        self.id_for(group).and(self.unpromoted(group)).map_or(0, |group| group.desired_canaries)
    }

    /// A paused deployment replaces nothing.
    pub fn is_paused(&self) -> bool {
        self.0.as_ref().is_some_and(|deployment| deployment.status == DeploymentStatus::Paused)
    }

    /// How many running allocations may be replaced now.
    pub fn allowance(&self, draft: &Draft, group: &TaskGroup) -> usize {
        let (Some(deployment), Some(update)) = (&self.0, strategy(group)) else { return usize::MAX };
        let mut allowance = update.max_parallel as usize;
        for alloc in
            members(draft.state, &deployment.job, deployment.id, &group.name).filter(|alloc| alloc.next.is_none())
        {
            match verdict(alloc) {
                Some(false) if alloc.stop.is_none() => return 0,
                None if draft.stays(alloc) => allowance = allowance.saturating_sub(1),
                _ => {}
            }
        }
        let is_halted = matches!(deployment.status, DeploymentStatus::Failed | DeploymentStatus::Paused);
        if is_halted || self.holds_back(group) { 0 } else { allowance }
    }

    /// Counts, and decides whether the deployment has succeeded, failed or is promoted. Returns its ID if it was active.
    pub fn close(self, draft: &mut Draft) -> Option<DeploymentId> {
        let mut deployment = self.0.filter(|deployment| deployment.status.is_active())?;
        let id = deployment.id;
        let mut standings = Vec::new();
        for (name, group) in &mut deployment.groups {
            let members: Vec<_> = members(draft.state, &deployment.job, id, name).collect();
            standings.push(take_stock(draft, group, &members));
        }
        if deployment.status == DeploymentStatus::Running {
            let (status, description) = match standings.into_iter().min() {
                Some(Standing::Failed(why)) => (DeploymentStatus::Failed, why),
                Some(Standing::Done) | None => (DeploymentStatus::Successful, "Deployment completed successfully"),
                Some(standing) => {
                    let is_due = standing > Standing::CanariesStarting && deployment.promotes_itself();
                    let has_canaries = deployment.groups.values().any(GroupRollout::awaits_promotion);
                    draft.plan.promote = (is_due && has_canaries).then_some(id);
                    (DeploymentStatus::Running, deployment.running_description())
                }
            };
            (deployment.status, deployment.description) = (status, description.into());
        }
        if draft.state.deployment(id) != Some(&deployment) {
            draft.plan.deployments.push(deployment);
        }
        Some(id)
    }
}

/// How far one group has come. A deployment is as far as its least.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Failed(&'static str),
    CanariesStarting,
    CanariesHealthy,
    Rolling,
    Done,
}

fn members<'a>(
    state: &'a State,
    job: &JobKey,
    id: DeploymentId,
    group: &GroupName,
) -> impl Iterator<Item = &'a Allocation> {
    state.allocs_of(job).filter(move |alloc| alloc.deployment == Some(id) && alloc.group == *group)
}

fn take_stock(draft: &mut Draft, group: &mut GroupRollout, members: &[&Allocation]) -> Standing {
    let count = |wanted| members.iter().filter(|alloc| verdict(alloc) == Some(wanted)).count() as u32;
    let placed = members.len() as u32;
    let healthy = count(true);
    let unhealthy = count(false);
    let has_deadline = group.progress_deadline > Span::ZERO;
    if has_deadline && (healthy > group.healthy || (placed > 0 && group.progress_by.is_none())) {
        group.progress_by = Some(draft.alarm.now() + group.progress_deadline);
    }
    (group.placed, group.healthy, group.unhealthy) = (placed, healthy, unhealthy);

    let serving = members.iter().filter(|alloc| draft.stays(alloc) && verdict(alloc) == Some(true));
    let standing = if group.awaits_promotion() {
        group.canaries = members.iter().filter(|alloc| alloc.is_canary).map(|alloc| alloc.id).collect();
        let canaries = serving.filter(|alloc| alloc.is_canary && draft.state.is_serving(alloc));
        if canaries.count() >= group.desired_canaries as usize {
            group.progress_by = None;
            return Standing::CanariesHealthy;
        }
        Standing::CanariesStarting
    } else if serving.count() >= group.desired as usize {
        group.progress_by = None;
        return Standing::Done;
    } else {
        Standing::Rolling
    };
    match group.progress_by {
        Some(deadline) if draft.alarm.has_reached(deadline) => Standing::Failed("Failed due to progress deadline"),
        _ if unhealthy > 0 && !has_deadline => Standing::Failed("Failed due to unhealthy allocations"),
        _ => standing,
    }
}

fn strategy(group: &TaskGroup) -> Option<&UpdateStrategy> {
    group.update.as_ref().filter(|update| update.max_parallel > 0)
}

fn verdict(alloc: &Allocation) -> Option<bool> {
    alloc.health().map(|health| health.healthy).or((alloc.report.status == ClientStatus::Failed).then_some(false))
}
