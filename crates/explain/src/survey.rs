//! Which jobs of a whole cluster are worth explaining.

use std::collections::BTreeSet;

use pannier_model::{Allocation, ClientStatus, DeploymentStatus, JobKey, TaskPhase};

use crate::Explainer;

impl Explainer<'_> {
    /// Every job that waits for something, and perhaps a few that do not. It takes one pass over the allocations.
    pub fn restless_jobs(&self) -> BTreeSet<JobKey> {
        let state = self.state;
        let mut jobs: BTreeSet<_> = state.unsettled_jobs().cloned().collect();
        jobs.extend(state.open_errands().filter_map(|errand| Some(errand.customer()?.job.clone())));
        jobs.extend(state.jobs().filter(|job| job.rebalancing.is_some()).map(|job| job.current.spec.key()));
        let unfinished =
            state.deployments(..).filter(|it| it.status.is_active() || it.status == DeploymentStatus::Failed);
        jobs.extend(unfinished.map(|deployment| deployment.job.clone()));
        let away = state.nodes(..).filter(|node| !node.is_ready() || state.is_unconfirmed(node.id()));
        let away = away.flat_map(|node| state.unfinished_on(node.id()));
        for alloc in state.allocs(..).filter(|alloc| !is_plainly_at_rest(alloc)).chain(away) {
            let key = alloc.job_key();
            if !jobs.contains(&key) && !self.alloc_waits(alloc).is_empty() {
                jobs.insert(key);
            }
        }
        jobs
    }
}

/// If its node is ready. Most allocations are told by this, without a look at any other record.
fn is_plainly_at_rest(alloc: &Allocation) -> bool {
    let report = &*alloc.report;
    match alloc.stop {
        Some(_) => alloc.is_finished(),
        None => {
            matches!(report.status, ClientStatus::Running)
                && report.waiting.is_none()
                && report.restart_turn.is_none()
                && alloc.claims.is_empty()
                && !report.tasks.values().any(|task| matches!(task.phase, TaskPhase::Pending) || task.restarts > 1)
        }
    }
}
