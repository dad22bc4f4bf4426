//! The longest waits in the whole cluster.

use std::collections::BTreeMap;

use pannier_model::Span;
use pannier_wire::Cause;

use crate::Explainer;

impl Explainer<'_> {
    /// For each cause that anything waits for, the age of its oldest wait.
    pub fn oldest_waits(&self) -> BTreeMap<Cause, Span> {
        let of_jobs = self.restless_jobs().into_iter().filter_map(|key| self.state.job(&key));
        let of_jobs = of_jobs.flat_map(|job| self.job_waits(job));
        let attachments = self.state.disks().flat_map(|disk| disk.attachments.iter().map(|each| (&disk.id, each)));
        let of_disks = attachments.filter_map(|(id, it)| self.attachment_wait(id, it).or(self.growth_wait(id, it)));
        let of_errands = self.state.open_errands().map(|errand| self.errand_wait(errand));
        let of_drains = self.state.draining_nodes().filter_map(|id| self.drain_wait(self.state.node(id)?));
        let mut oldest = BTreeMap::new();
        for wait in of_jobs.chain(of_disks).chain(of_errands).chain(of_drains) {
            let age = oldest.entry(wait.cause).or_insert(Span::ZERO);
            *age = (self.now - wait.since).max(*age);
        }
        oldest
    }
}
