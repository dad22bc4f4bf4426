//! Which records are old enough to drop. Recovery never waits for this.

use pannier_model::{
    Allocation, ClientStatus, EvalStatus, GroupRollout, JobKey, JobRecord, JobStatus, JobType, Span, StopReason,
    Timestamp,
};
use pannier_state::{Garbage, State};

/// Even by `system gc`, since a user may be waiting to read its outcome.
const ERRAND_KEPT: Span = Span::minutes(1);
/// For each volume.
const TRANSFERS_KEPT: usize = 10;

/// How long each kind of record is kept once it is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub jobs: Span,
    /// Evaluations and allocations.
    pub evals: Span,
    pub batch_evals: Span,
    pub deployments: Span,
    pub nodes: Span,
    pub plugins: Span,
}

impl Retention {
    /// What `system gc` asks for. It is negative, so that no clock that is behind keeps anything.
    pub const NONE: Self = {
        let none = Span(i64::MIN);
        Self { jobs: none, evals: none, batch_evals: none, deployments: none, nodes: none, plugins: none }
    };
}

impl Default for Retention {
    fn default() -> Self {
        let hour = Span::hours(1);
        let day = Span::hours(24);
        Self { jobs: Span::hours(4), evals: hour, batch_evals: day, deployments: hour, nodes: day, plugins: hour }
    }
}

/// Dropping these may free others, such as a job's plugin, for the next call.
pub fn garbage(state: &State, keep: Retention, now: Timestamp) -> Vec<Garbage> {
    let is_old = |since: Timestamp, kept: Span| now - since >= kept;
    let of_evals = |job_type: JobType| if job_type.runs_to_completion() { keep.batch_evals } else { keep.evals };
    let mut garbage = Vec::new();
    for job in state.jobs().filter(|job| state.job_status(job) == JobStatus::Dead && job.tags.is_empty()) {
        let key = job.current.spec.key();
        let may_go = job.current.stopped || job.current.spec.job_type.runs_to_completion();
        let is_over = |alloc: &Allocation| state.is_collectable(alloc) && is_old(alloc.modified_at, keep.jobs);
        if may_go && is_old(job.current.submitted_at, keep.jobs) && state.allocs_of(&key).all(is_over) {
            if keep != Retention::NONE && tells_of_its_parent(state, job) {
                continue;
            }
            garbage.extend(state.allocs_of(&key).map(|alloc| Garbage::Alloc(alloc.id)));
            garbage.extend(state.evals_of(&key).map(|eval| Garbage::Eval(eval.id)));
            garbage.extend(state.deployments_of(&key).map(|deployment| Garbage::Deployment(deployment.id)));
            garbage.push(Garbage::Job(key));
        }
    }
    for alloc in state.allocs(..).filter(|alloc| is_old(alloc.modified_at, of_evals(alloc.job.spec.job_type))) {
        if state.is_collectable(alloc) && !decides_its_slot(state, alloc) && !puts_off_replacement(state, alloc, now) {
            garbage.push(Garbage::Alloc(alloc.id));
        }
    }
    for eval in state.evals(..).filter(|eval| is_old(eval.modified_at, of_evals(eval.job_type))) {
        if eval.status == EvalStatus::Complete {
            garbage.push(Garbage::Eval(eval.id));
        }
    }
    for each in state.deployments(..).filter(|each| is_old(each.modified_at, keep.deployments)) {
        // Without its failed deployment, a bad version would go on to replace the rest.
        let is_present = state.job(&each.job).is_some_and(|job| job.current.index == each.job_index);
        if !each.status.is_active() && !is_present {
            garbage.push(Garbage::Deployment(each.id));
        }
    }
    for node in state.nodes(..).filter(|node| node.loss.is_some_and(|loss| node.purged || is_old(loss.at, keep.nodes)))
    {
        let has_disks = state.attachments_on(node.id()).any(|(_, each)| each.blocks() || each.network_fence.stands());
        let is_needed = |alloc: &Allocation| alloc.is_live() || puts_off_replacement(state, alloc, now);
        if !has_disks && !state.unfinished_on(node.id()).any(is_needed) {
            garbage.push(Garbage::Node(node.id()));
        }
    }
    let old_plugins = state.plugins().filter(|plugin| is_old(plugin.modified_at, keep.plugins));
    garbage.extend(
        old_plugins.filter(|each| !state.is_plugin_in_use(&each.id)).map(|each| Garbage::Plugin(each.id.clone())),
    );
    let ended = state.errands().filter(|errand| !errand.is_open() && is_old(errand.since, ERRAND_KEPT));
    garbage.extend(ended.filter(|errand| !errand.may_land(now)).map(|errand| Garbage::Errand(errand.id)));
    for transfer in state.transfers().filter(|transfer| !transfer.is_active()) {
        let later = state.transfers_of(&transfer.volume).filter(|other| other.create_index > transfer.create_index);
        let has_lost_volume = state.volume(&transfer.volume).is_none_or(|it| it.create_index != transfer.volume_index);
        let is_outdated = has_lost_volume || later.count() >= TRANSFERS_KEPT;
        if is_outdated && is_old(transfer.ended_at.unwrap_or_default(), ERRAND_KEPT) {
            garbage.push(Garbage::Transfer(transfer.id));
        }
    }
    // A disk that is registered again could not be mounted without the record of its reservation.
    let unattached = state.disks().filter(|disk| disk.attachments.is_empty() && !disk.reservation.may_stand);
    let unnamed = unattached.filter(|disk| disk.replicas.is_none() && state.volumes_of(&disk.id).next().is_none());
    garbage.extend(unnamed.map(|disk| Garbage::Disk(disk.id.clone())));
    garbage
}

/// A parent whose latest run has failed must say so until another has ended, however seldom it launches.
fn tells_of_its_parent(state: &State, job: &JobRecord) -> bool {
    let has_failed = |alloc: &Allocation| alloc.report.status == ClientStatus::Failed && alloc.next.is_none();
    let origin = job.current.origin.as_ref().filter(|_| !job.current.stopped && state.own_allocs(job).any(has_failed));
    origin.is_some_and(|origin| {
        let parent = JobKey::new(job.current.spec.namespace.clone(), origin.parent.clone());
        let is_later = |other: &JobRecord| other.current.create_index > job.current.create_index;
        state.job(&parent).is_some_and(|parent| !parent.current.stopped)
            && !state.children_of(&parent).any(|other| is_later(other) && state.job_status(other) == JobStatus::Dead)
    })
}

/// Whether its replacement, of whichever version, waits for its lost node to stop it. That takes both records.
fn puts_off_replacement(state: &State, alloc: &Allocation, now: Timestamp) -> bool {
    let loss = state.node(alloc.node).and_then(|node| node.loss);
    let stops_at = loss.zip(alloc.task_group().stop_after_client_disconnect).map(|(loss, wait)| loss.at + wait);
    !alloc.report.status.is_terminal() && stops_at.is_some_and(|at| now < at)
}

/// Whether the scheduler would do something else without this record, such as run finished work again.
fn decides_its_slot(state: &State, alloc: &Allocation) -> bool {
    let Some(job) = state.job(&alloc.job_key()).filter(|_| alloc.next.is_none()) else { return false };
    let present = state.deployments_of(&alloc.job_key()).filter(|each| each.job_index == job.current.index).last();
    // Until the promotion, the slot is filled again from this record's version.
    if present.and_then(|each| each.groups.get(&alloc.group)).is_some_and(GroupRollout::awaits_promotion) {
        return alloc.stop != Some(StopReason::NotNeeded);
    }
    job.current.index == alloc.job_index && alloc.stop.is_none()
}
