//! Evaluations: the record of a plan that Nomad's tools follow.

use pannier_model::{DeploymentId, EvalId, EvalStatus, Evaluation, JobVersion, Trigger};
use pannier_state::Plan;

use crate::draft::Draft;

/// Completes the job's pending evaluations, and keeps one blocked for as long as something cannot be placed.
pub(crate) fn record(draft: Draft, job: Option<&JobVersion>, deployment: Option<DeploymentId>) -> Plan {
    let Draft { state, dice, mut plan, unplaced, trigger, awaits_volumes, .. } = draft;
    let mut new = |trigger| job.map(|job| Evaluation::new(EvalId::from_bits(dice.id()), job, trigger));
    let (mut done, blocked): (Vec<_>, Vec<_>) =
        state.open_evals_of(&plan.job).cloned().partition(|eval| eval.status == EvalStatus::Pending);

    // Whoever follows the evaluation would take a volume that is on its way for a failed placement.
    if let Some(cause) = done.iter().max_by_key(|eval| eval.create_index).filter(|_| awaits_volumes) {
        plan.place.iter_mut().for_each(|alloc| alloc.eval = cause.id);
        return plan;
    }
    let mut blocked = blocked.into_iter().next();
    if unplaced.is_empty() {
        done.extend(blocked.take());
    } else if let Some(eval) = blocked.take().or_else(|| new(Trigger::QueuedAllocs)) {
        blocked = Some(Evaluation { status: EvalStatus::Blocked, unplaced: unplaced.clone(), ..eval });
    }
    if done.is_empty() && plan.touches_allocs() {
        done.extend(new(trigger.unwrap_or(Trigger::NodeUpdate)));
    }
    if let Some(cause) = done.iter().max_by_key(|eval| eval.create_index) {
        for alloc in &mut plan.place {
            alloc.eval = cause.id;
        }
    }
    for eval in done {
        let status = EvalStatus::Complete;
        let blocked = blocked.as_ref().map(|blocked| blocked.id);
        plan.evals.push(Evaluation { status, blocked, deployment, unplaced: unplaced.clone(), ..eval });
    }
    plan.evals.extend(blocked.filter(|blocked| state.eval(blocked.id) != Some(blocked)));
    plan
}
