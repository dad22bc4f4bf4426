//! What users do to jobs.

use std::sync::Arc;

use pannier_model::*;

use super::Writer;
use crate::Refusal;
use crate::plugins::declared_by;

const EARLIER_VERSIONS_KEPT: usize = 5;

impl Writer<'_> {
    pub fn register_job(&mut self, spec: &Arc<Job>, eval: EvalId, check_index: Option<Index>) -> Result<(), Refusal> {
        let key = spec.key();
        let current = self.state.job(&key).map(|job| job.current.clone());
        let found = current.as_ref().map(|current| current.index);
        if let Some(expected) = check_index.filter(|expected| *expected != found.unwrap_or(0)) {
            return Err(Refusal::JobChanged { expected, found });
        }
        if let Some(was) = current.as_ref().map(|current| current.spec.job_type).filter(|was| *was != spec.job_type) {
            return Err(Refusal::JobTypeChanged { job: key, was });
        }
        if current.is_none_or(|current| current.stopped || current.spec != *spec) {
            self.add_version(spec.clone(), false);
        }
        for (_, config) in declared_by(spec) {
            let (id, index) = (config.id.clone(), self.index);
            let plugin =
                Plugin { id, create_index: index, modify_index: index, modified_at: self.at, ..Plugin::default() };
            self.state.plugins.entry(config.id.clone()).or_insert(plugin.into());
        }
        self.evaluate(&key, Trigger::JobRegister, eval)
    }

    pub fn stop_job(&mut self, key: &JobKey, purge: bool, eval: EvalId) -> Result<(), Refusal> {
        let current = self.state.job(key).ok_or_else(|| Refusal::UnknownJob(key.clone()))?.current.clone();
        if !current.stopped {
            self.add_version(current.spec.clone(), true);
        }
        self.evaluate(key, Trigger::JobDeregister, eval)?;
        if purge {
            self.state.set_job(key, None);
        }
        Ok(())
    }

    fn add_version(&mut self, spec: Arc<Job>, stopped: bool) {
        let key = spec.key();
        self.changes.plugins |= declared_by(&spec).next().is_some();
        let (index, submitted_at) = (self.index, self.at);
        let mut version = JobVersion { spec, version: 0, stopped, submitted_at, index, create_index: index };
        let (mut earlier, mut stable) = Default::default();
        if let Some(job) = self.state.job(&key) {
            (version.version, version.create_index) = (job.current.version + 1, job.current.create_index);
            let kept = [&job.current].into_iter().chain(&job.earlier).take(EARLIER_VERSIONS_KEPT);
            earlier = kept.cloned().collect::<Vec<_>>();
            stable = earlier.iter().map(|each| each.version).filter(|each| job.stable.contains(each)).collect();
        }
        let job = JobRecord { current: version.into(), earlier, stable, modify_index: index };
        self.state.set_job(&key, Some(job.into()));
    }

    pub fn evaluate(&mut self, key: &JobKey, trigger: Trigger, id: EvalId) -> Result<(), Refusal> {
        let job = &self.state.job(key).ok_or_else(|| Refusal::UnknownJob(key.clone()))?.current;
        self.put_eval(Evaluation::new(id, job, trigger));
        self.changes.jobs.insert(key.clone());
        Ok(())
    }

    pub fn put_eval(&mut self, mut eval: Evaluation) {
        let old = self.state.eval(eval.id);
        (eval.create_index, eval.created_at) =
            old.map_or((self.index, self.at), |old| (old.create_index, old.created_at));
        (eval.modify_index, eval.modified_at) = (self.index, self.at);
        self.touch_job(&eval.job);
        self.state.set_eval(eval.id, Some(eval.into()));
    }

    pub fn evict(&mut self, allocs: &[AllocId], why: Eviction) -> Result<(), Refusal> {
        for &id in allocs {
            let alloc = self.alloc(id)?;
            if alloc.stop.is_none() {
                self.put_alloc(Allocation { evict: Some(why), ..alloc });
            }
        }
        Ok(())
    }
}
