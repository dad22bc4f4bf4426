//! Which of a group's allocations may restart for a template that has changed.

use pannier_model::{AllocId, Allocation, ClientStatus, JobType, JobVersion, TaskGroup};
use pannier_state::State;

/// Those that hold up the restarts of the others, since they do not serve.
pub fn out_of_service<'a>(state: &'a State, job: &JobVersion, group: &TaskGroup) -> Vec<&'a Allocation> {
    let is_out = |alloc: &&Allocation| match alloc.is_live() {
        true => state.is_node_ready(alloc.node) && (alloc.has_turn() || !serves(alloc)),
        // What it failed of may be the same change.
        false => alloc.next.is_none() && alloc.reschedule_at().is_some(),
    };
    state.allocs_of(&job.spec.key()).filter(|alloc| alloc.group == group.name).filter(is_out).collect()
}

fn serves(alloc: &Allocation) -> bool {
    let is_judged = alloc.report.health.is_some() || alloc.job.spec.job_type != JobType::Service;
    alloc.report.status == ClientStatus::Running && is_judged && alloc.served().all(|service| !service.is_failing)
}

/// As many as `max_parallel` allows. One that does not serve anyway need not wait.
pub(crate) fn due(state: &State, job: &JobVersion, group: &TaskGroup) -> Vec<AllocId> {
    if !group.restarts_in_turn() {
        return Vec::new();
    }
    let waiting = state.allocs_of(&job.spec.key()).filter(|alloc| alloc.group == group.name && alloc.awaits_turn());
    let (mut serving, idle): (Vec<_>, Vec<_>) = waiting.partition(|alloc| serves(alloc));
    let allowance = match group.update.as_ref().map_or(1, |update| update.max_parallel) {
        0 => usize::MAX,
        most => (most as usize).saturating_sub(out_of_service(state, job, group).len()),
    };
    serving.retain(|alloc| state.is_node_ready(alloc.node));
    serving.sort_by_key(|alloc| alloc.slot);
    idle.into_iter().chain(serving.into_iter().take(allowance)).map(|alloc| alloc.id).collect()
}
