//! Jobs: what cannot be placed, what their allocations wait for, and how the rollout stands.

use std::cmp::Reverse;

use pannier_model::{
    AllocId, Allocation, ClientStatus, Deployment, DeploymentStatus, EvalStatus, GroupName, HealthCheck, Job,
    JobRecord, JobStatus, JobType, JobVersion, StopReason, TaskGroup, Timestamp, Unplaced,
};
use pannier_scheduler::next_launch;
use pannier_wire::{Cause, Explanation, Outlook, Subject, Waiting};

use crate::{Explainer, counted};

impl Explainer<'_> {
    /// Where a job stands, and what its allocations wait for.
    pub fn job(&self, job: &JobRecord) -> Explanation {
        let JobVersion { spec, version, stopped, .. } = &*job.current;
        let status = if *stopped { "stopped" } else { self.state.job_status(job).as_str() };
        let running = self.state.own_allocs(job).filter(|alloc| alloc.client_status() == ClientStatus::Running).count();
        let summary = format!(
            "Job {} is {status} at version {version}, with {} running.",
            spec.key(),
            counted(running, "allocation")
        );
        let mut facts: Vec<_> = self.state.own_allocs(job).flat_map(|alloc| self.holdings(alloc)).collect();
        facts.extend(next_launch(job).map(|at| format!("Its next launch is in {}.", self.time_until(at))));
        let waits = self.job_waits(job);
        let health = self.health_given(job, &waits);
        Explanation { health, ..Explanation::new(Subject::Job, &spec.id, summary, waits, facts, self.now) }
    }

    /// Since when a slot has been empty whose replacement was put off and is now due, before the leader has looked.
    fn overdue_replacement(&self, job: &JobRecord) -> Option<Timestamp> {
        let spec = &job.current.spec;
        let is_owed = |old: &&Allocation| {
            let is_later =
                |it: &Allocation| (&it.group, it.slot) == (&old.group, old.slot) && it.create_index > old.create_index;
            let is_put_off_by_loss = old.task_group().stop_after_client_disconnect.is_some();
            let was_put_off = match old.stop {
                Some(StopReason::NodeLost | StopReason::Fenced) => is_put_off_by_loss,
                // Its node may have been lost before it heard of the stop.
                Some(_) => is_put_off_by_loss && self.state.is_node_lost(old.node) && !old.report.status.is_terminal(),
                // A service whose tasks ended by themselves is run again after a delay.
                None => spec.job_type == JobType::Service && old.report.status == ClientStatus::Complete,
            };
            was_put_off
                && old.next.is_none()
                && spec.group(&old.group).is_some_and(|group| old.slot < group.count)
                && !self.state.own_allocs(job).any(is_later)
        };
        self.state.own_allocs(job).filter(|_| !job.current.stopped).find(is_owed).map(|old| old.modified_at)
    }

    /// Those of the runs that have not ended, and the failure of the latest that has.
    fn waits_of_runs(&self, parent: &JobRecord) -> Vec<Waiting> {
        let runs = self.state.children_of(&parent.current.spec.key()).filter(|run| !run.current.stopped);
        let (ended, open): (Vec<_>, Vec<_>) = runs.partition(|run| self.state.job_status(run) == JobStatus::Dead);
        let latest = ended.into_iter().max_by_key(|run| run.current.create_index);
        let failure = latest.and_then(|run| {
            let failed = self.job_waits(run).into_iter().find(|wait| wait.cause == Cause::AttemptsSpent)?;
            let what = format!("a run that succeeds, since {:?} has failed", run.current.spec.id);
            let wait = Waiting::new(Cause::RunFailed, failed.since, what, "a later run succeeds");
            Some(wait.after(failed.last_error).by(format!("job {:?}", parent.current.spec.id)))
        });
        let of_run = |run: &JobRecord| {
            let id = run.current.spec.id.clone();
            self.job_waits(run)
                .into_iter()
                .map(move |wait| Waiting { who: format!("{} of run {id:?}", wait.who), ..wait })
        };
        failure.into_iter().chain(open.into_iter().flat_map(of_run)).collect()
    }

    pub(crate) fn job_waits(&self, job: &JobRecord) -> Vec<Waiting> {
        if job.current.is_parent() && !job.current.stopped {
            return self.waits_of_runs(job);
        }
        let key = job.current.spec.key();
        let ordered = self.state.open_errands().filter_map(|errand| Some((errand, errand.customer()?)));
        let mut waits: Vec<_> = (ordered.filter(|(_, customer)| customer.job == key))
            .map(|(errand, customer)| self.errand_wait(errand).by(format!("group {:?}", customer.group)))
            .collect();
        if let Some(eval) = self.state.blocked_eval(&key) {
            let wait = |(group, why): (&GroupName, _)| {
                let asked = job.current.spec.group(group).and_then(|it| self.dependency_wait(job, it, eval.created_at));
                let wait = asked.unwrap_or_else(|| placement_wait(&job.current.spec, why, eval.created_at));
                wait.by(format!("group {group:?}"))
            };
            waits.extend(eval.unplaced.iter().map(wait));
        }
        waits.extend(self.rebalancing_wait(job));
        let mut allocs: Vec<_> = self.state.own_allocs(job).collect();
        allocs.sort_by_key(|alloc| (!alloc.is_live(), Reverse(alloc.create_index)));
        waits.extend(allocs.into_iter().flat_map(|alloc| self.alloc_waits(alloc)));
        let deployment = self.state.deployments_of(&key).filter(|each| each.job_index == job.current.index).last();
        waits.extend(deployment.and_then(|deployment| self.deployment_wait(job, deployment)));
        let unseen = self.state.open_evals_of(&key).find(|eval| eval.status == EvalStatus::Pending);
        let due_since = || unseen.map(|eval| eval.created_at).or_else(|| self.overdue_replacement(job));
        if let Some(since) = waits.is_empty().then(due_since).flatten() {
            waits.push(
                self.leader_step(since, "the scheduler to try its placements".into()).by(format!("job {:?}", key.id)),
            );
        }
        waits
    }

    fn deployment_wait(&self, job: &JobRecord, deployment: &Deployment) -> Option<Waiting> {
        let groups = || deployment.groups.values();
        let id = deployment.id.short();
        let for_operator = |why: &str, command: &str| {
            let ends_when = format!("`pannier deployment {command} {id}` is run, or a changed job is submitted");
            Waiting::new(Cause::Deployment, deployment.modified_at, format!("an operator, since {why}"), ends_when)
                .being(Outlook::Operator)
        };
        let serves = |id: &&AllocId| self.state.alloc(**id).is_some_and(|canary| self.state.is_serving(canary));
        let (canaries, wanted) = groups().filter(|group| group.awaits_promotion()).fold((0, 0), |sum, group| {
            (sum.0 + group.canaries.iter().filter(serves).count(), sum.1 + group.desired_canaries as usize)
        });
        let is_manual =
            |group: &TaskGroup| group.update.as_ref().is_some_and(|it| it.health_check == HealthCheck::Manual);
        let wait = match deployment.status {
            DeploymentStatus::Paused => for_operator("it is paused", "resume"),
            DeploymentStatus::Running if wanted > 0 && canaries >= wanted => {
                for_operator("its canaries are healthy", "promote")
            }
            DeploymentStatus::Running => {
                let (healthy, desired) =
                    groups().fold((0, 0), |sum, each| (sum.0 + each.healthy, sum.1 + each.desired));
                let what = match wanted {
                    0 => format!("its allocations to be healthy ({healthy} of {desired} are)"),
                    _ => format!("its canaries to be healthy ({canaries} of {wanted} are)"),
                };
                let mut ends_when = match job.current.spec.task_groups.iter().any(is_manual) {
                    true => "each is marked healthy through the API".to_owned(),
                    false => "each has run for min_healthy_time".to_owned(),
                };
                if let Some(deadline) =
                    groups().filter(|each| each.healthy < each.desired).filter_map(|each| each.progress_by).min()
                {
                    let left = self.time_until(deadline);
                    ends_when += &format!("; the deployment fails if none turns healthy within {left}");
                }
                Waiting::new(Cause::Deployment, job.current.submitted_at, what, ends_when)
            }
            // Once no older allocation is left, a failed deployment holds nothing back.
            DeploymentStatus::Failed
                if self.state.own_allocs(job).any(|alloc| alloc.is_live() && alloc.job_index != job.current.index) =>
            {
                let what = "an operator, since it failed and replaces no more allocations";
                Waiting::new(Cause::DeploymentFailed, deployment.modified_at, what, "a changed job is submitted")
                    .after(Some(deployment.description.clone()))
            }
            _ => return None,
        };
        Some(wait.by(format!("deployment {id}")))
    }
}

fn placement_wait(job: &Job, why: &Unplaced, since: Timestamp) -> Waiting {
    let nodes = |count: &u32| counted(*count as usize, "node");
    let filtered = why.filtered.iter().map(|(rule, count)| match count {
        0 => rule.clone(),
        _ => format!("{} ruled out by: {rule}", nodes(count)),
    });
    let exhausted = why.exhausted.iter().map(|(what, count)| format!("{} out of {what}", nodes(count)));
    let mut causes: Vec<_> = filtered.chain(exhausted).collect();
    if why.nodes_evaluated() == 0 {
        let pool = &job.node_pool;
        let datacenters = job.datacenters.join(", ");
        causes.push(format!("no node is ready and eligible in pool {pool:?} and datacenters {datacenters}"));
    }
    let what = format!("a place for {} ({})", counted(why.count as usize, "allocation"), causes.join("; "));
    let ends_when = "a node that fits joins or makes room, what is missing is provided, or the job is changed";
    Waiting::new(Cause::Placement, since, what, ends_when)
}
