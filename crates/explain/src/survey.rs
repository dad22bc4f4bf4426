//! Which jobs of a whole cluster are worth explaining.

use std::collections::BTreeSet;

use pannier_model::{DeploymentStatus, JobKey};

use crate::Explainer;

impl Explainer<'_> {
    /// Every job that waits for something, and perhaps a few that do not. It looks at no allocation that just runs.
    pub fn restless_jobs(&self) -> BTreeSet<JobKey> {
        let state = self.state;
        let mut jobs: BTreeSet<_> = state.unsettled_jobs().cloned().collect();
        jobs.extend(state.open_errands().filter_map(|errand| Some(errand.customer()?.job.clone())));
        jobs.extend(state.jobs().filter(|job| job.rebalancing.is_some()).map(|job| job.current.spec.key()));
        let unfinished =
            state.deployments(..).filter(|it| it.status.is_active() || it.status == DeploymentStatus::Failed);
        jobs.extend(unfinished.map(|deployment| deployment.job.clone()));
        jobs.extend(state.group_summaries().filter(|(_, counts)| counts.starting > 0).map(|(job, _)| job.clone()));
        for (job, mut troubled) in state.troubled_allocs() {
            if !jobs.contains(job) && troubled.any(|alloc| !self.alloc_waits(alloc).is_empty()) {
                jobs.insert(job.clone());
            }
        }
        let away = state.nodes(..).filter(|node| !node.is_ready() || state.is_unconfirmed(node.id()));
        let stranded = away.flat_map(|node| state.unfinished_on(node.id())).filter(|alloc| alloc.is_live());
        jobs.extend(stranded.map(|alloc| alloc.job_key()));
        jobs
    }
}
