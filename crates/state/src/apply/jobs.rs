//! What users do to jobs.

use std::sync::Arc;

use pannier_model::{
    AllocId, Allocation, EvalId, Evaluation, Eviction, GroupName, Index, Job, JobKey, JobRecord, JobSource, JobVersion,
    Origin, Plugin, ScalingEvent, Trigger, push_bounded,
};

use super::Writer;
use crate::Refusal;
use crate::plugins::declared_by;

const EARLIER_VERSIONS_KEPT: usize = 5;
const SCALINGS_KEPT: usize = 20;

/// The latest few, and beside those each that has a tag.
fn versions_to_keep(job: &JobRecord) -> Vec<Arc<JobVersion>> {
    let is_tagged = |version: &u64| job.tags.contains_key(version);
    let untagged = job.versions().map(|each| each.version).filter(|version| !is_tagged(version));
    let mut kept: Vec<_> = untagged.take(EARLIER_VERSIONS_KEPT).collect();
    // However many bad versions follow it, the last good one can be gone back to.
    let stable = job.latest_stable().map(|stable| stable.version);
    if let Some(stable) = stable.filter(|stable| !is_tagged(stable) && !kept.contains(stable)) {
        kept[EARLIER_VERSIONS_KEPT - 1] = stable;
    }
    job.versions().filter(|each| is_tagged(&each.version) || kept.contains(&each.version)).cloned().collect()
}

impl Writer<'_> {
    /// Stores a job. With a `check_index`, only if the job is still at that index.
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
        let kinds = |job: &Job| [("periodic", job.periodic.is_some()), ("parameterized", job.parameterized.is_some())];
        for ((kind, was), (_, is)) in current.iter().flat_map(|current| kinds(&current.spec)).zip(kinds(spec)) {
            if was != is {
                return Err(Refusal::JobKindChanged {
                    job: key,
                    change: if is { "become" } else { "stop being" },
                    kind,
                });
            }
        }
        if current.is_none_or(|current| current.stopped || current.spec != *spec) {
            self.add_version(spec.clone(), false, None);
        }
        for (_, config) in declared_by(spec) {
            let id = config.id.clone();
            let index = self.index;
            let plugin =
                Plugin { id, create_index: index, modify_index: index, modified_at: self.at, ..Plugin::default() };
            self.state.plugins.entry(config.id.clone()).or_insert(plugin.into());
        }
        self.evaluate(&key, Trigger::JobRegister, eval)
    }

    /// A stop is a version of its own, as in Nomad.
    pub fn stop_job(&mut self, key: &JobKey, purge: bool, eval: EvalId) -> Result<(), Refusal> {
        let current = self.state.job(key).ok_or_else(|| Refusal::UnknownJob(key.clone()))?.current.clone();
        if !current.stopped {
            self.add_version(current.spec.clone(), true, None);
        }
        self.evaluate(key, Trigger::JobDeregister, eval)?;
        if purge {
            self.state.set_job(key, None);
            self.drop_sticky_claims_of(key);
        }
        Ok(())
    }

    /// Only a job's first version is given its `origin`. Later ones keep that.
    pub fn add_version(&mut self, spec: Arc<Job>, stopped: bool, origin: Option<Arc<Origin>>) {
        let key = spec.key();
        self.changes.plugins |= declared_by(&spec).next().is_some();
        self.changes.jobs.insert(key.clone());
        let index = self.index;
        let submitted_at = self.at;
        let mut version = JobVersion { spec, version: 0, stopped, submitted_at, index, create_index: index, origin };
        let mut job = JobRecord::default();
        if let Some(old) = self.state.job(&key) {
            (version.version, version.create_index) = (old.current.version + 1, old.current.create_index);
            version.origin.clone_from(&old.current.origin);
            job = JobRecord { earlier: versions_to_keep(old), ..old.clone() };
            job.stable.retain(|stable| job.earlier.iter().any(|each| each.version == *stable));
            job.sources.retain(|version, _| job.earlier.iter().any(|each| each.version == *version));
        }
        self.state.set_job(&key, Some(JobRecord { current: version.into(), modify_index: index, ..job }.into()));
    }

    /// For what changes without a new version.
    pub fn edit_job(&mut self, key: &JobKey) -> Result<&mut JobRecord, Refusal> {
        let job = Arc::make_mut(self.state.jobs.get_mut(key).ok_or_else(|| Refusal::UnknownJob(key.clone()))?);
        job.modify_index = self.index;
        Ok(job)
    }

    /// Marks a version as one that a failed deployment may revert to, or takes the mark away.
    pub fn set_stable(&mut self, key: &JobKey, version: u64, stable: bool) -> Result<(), Refusal> {
        let job = self.edit_job(key)?;
        if job.versions().all(|each| each.version != version) {
            return Err(Refusal::UnknownVersion(key.clone(), version));
        }
        job.stable.retain(|each| *each != version);
        job.stable.extend(stable.then_some(version));
        Ok(())
    }

    /// Keeps the file that a user submitted, with the version that it made.
    pub fn keep_source(&mut self, key: &JobKey, registered: Index, source: &Arc<JobSource>) -> Result<(), Refusal> {
        let job = self.edit_job(key)?;
        let version = job.versions().find(|each| each.index <= registered).map(|each| each.version);
        job.sources.extend(version.map(|version| (version, source.clone())));
        Ok(())
    }

    /// Those of these allocations that are to stop do so without their `shutdown_delay`.
    pub fn skip_shutdown_delay(&mut self, allocs: &[AllocId]) -> Result<(), Refusal> {
        for &id in allocs {
            if let Some(alloc) = self.state.alloc(id).filter(|alloc| alloc.stop.is_some() || alloc.evict.is_some()) {
                self.put_alloc(Allocation { skips_shutdown_delay: true, ..alloc.clone() });
            }
        }
        Ok(())
    }

    /// Adds to a group's history of scaling.
    pub fn note_scaling(&mut self, key: &JobKey, group: &GroupName, event: &ScalingEvent) -> Result<(), Refusal> {
        let event = ScalingEvent { at: self.at, index: self.index, ..event.clone() };
        let JobRecord { scalings, current, .. } = self.edit_job(key)?;
        push_bounded(scalings.entry(group.clone()).or_default(), event, SCALINGS_KEPT);
        scalings.retain(|group, _| current.spec.group(group).is_some());
        Ok(())
    }

    /// Each allocation that exists now may be moved once.
    pub fn rebalance(&mut self, key: &JobKey, is_wanted: bool) -> Result<(), Refusal> {
        let asked = is_wanted.then_some((self.index, self.at));
        self.edit_job(key)?.rebalancing = asked;
        self.changes.jobs.insert(key.clone());
        Ok(())
    }

    /// Records an evaluation, and has the leader look at the job.
    pub fn evaluate(&mut self, key: &JobKey, trigger: Trigger, id: EvalId) -> Result<(), Refusal> {
        let job = &self.state.job(key).ok_or_else(|| Refusal::UnknownJob(key.clone()))?.current;
        self.put_eval(Evaluation::new(id, job, trigger));
        self.changes.jobs.insert(key.clone());
        Ok(())
    }

    /// Stores it, with this command's index and time.
    pub fn put_eval(&mut self, mut eval: Evaluation) {
        let old = self.state.eval(eval.id);
        (eval.create_index, eval.created_at) =
            old.map_or((self.index, self.at), |old| (old.create_index, old.created_at));
        (eval.modify_index, eval.modified_at) = (self.index, self.at);
        self.touch_job(&eval.job);
        self.state.set_eval(eval.id, Some(eval.into()));
    }

    /// Asks the scheduler to replace those of these allocations that are not yet stopped.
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
