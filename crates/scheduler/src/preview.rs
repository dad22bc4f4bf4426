//! What submitting a job would do at once, found by submitting it to a copy of the state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pannier_model::{
    Alarm, Allocation, Dice, Done, EvalId, GroupName, Job, JobKey, Provided, StopReason, Timestamp, Unplaced, Work,
};
use pannier_state::{Command, ErrandStep, Refusal, State};

use crate::{next_launch, schedule};

/// A large job takes several plans.
const PLANS_MAX: usize = 1000;

/// What `job plan` shows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preview {
    pub groups: BTreeMap<GroupName, GroupPreview>,
    pub unplaced: BTreeMap<GroupName, Unplaced>,
    /// Other jobs' allocations that would be stopped.
    pub preempted: Vec<Allocation>,
    pub next_launch: Option<Timestamp>,
}

/// Counts of allocations. Those that a rolling update would replace later are `untouched`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GroupPreview {
    /// Including those that would fit nowhere.
    pub created: u32,
    pub canaries: u32,
    pub replaced: u32,
    pub updated_in_place: u32,
    pub migrated: u32,
    pub stopped: u32,
    pub untouched: u32,
    pub preemptions: u32,
}

/// What registering a job would do, worked out on a copy of the state.
pub fn preview(before: &State, spec: Arc<Job>, now: Timestamp, dice: &mut Dice) -> Result<Preview, Refusal> {
    let key = spec.key();
    let mut after = before.clone();
    after.apply(
        now,
        &Command::RegisterJob { spec: spec.clone(), eval: EvalId::from_bits(dice.id()), check_index: None },
    )?;
    let mut preview = Preview { next_launch: after.job(&key).and_then(next_launch), ..Preview::default() };
    let after = settle(after, &key, now, dice)?;

    preview.groups = spec.task_groups.iter().map(|group| (group.name.clone(), GroupPreview::default())).collect();
    let was_live = |id| before.alloc(id).is_some_and(Allocation::is_live);
    let mut succeeded = BTreeSet::new();
    for new in after.allocs_of(&key).filter(|alloc| before.alloc(alloc.id).is_none()) {
        let group = preview.groups.entry(new.group.clone()).or_default();
        let old = new.previous.filter(|id| was_live(*id)).and_then(|id| after.alloc(id));
        *match old.and_then(|old| old.stop) {
            _ if new.is_canary => &mut group.canaries,
            Some(StopReason::Updated) => &mut group.replaced,
            Some(StopReason::Migrated) => &mut group.migrated,
            _ => &mut group.created,
        } += 1;
        succeeded.extend(
            old.filter(|old| matches!(old.stop, Some(StopReason::Updated | StopReason::Migrated))).map(|old| old.id),
        );
        group.preemptions += new.preempted.len() as u32;
        preview.preempted.extend(new.preempted.iter().filter_map(|id| after.alloc(*id)).cloned());
    }
    for old in before.allocs_of(&key).filter(|old| old.is_live() && !succeeded.contains(&old.id)) {
        let group = preview.groups.entry(old.group.clone()).or_default();
        *match after.alloc(old.id).filter(|alloc| alloc.is_live()) {
            None => &mut group.stopped,
            Some(alloc) if alloc.job_index != old.job_index => &mut group.updated_in_place,
            Some(_) => &mut group.untouched,
        } += 1;
    }
    preview.unplaced = after.blocked_eval(&key).map(|eval| eval.unplaced.clone()).unwrap_or_default();
    for (group, unplaced) in &preview.unplaced {
        preview.groups.entry(group.clone()).or_default().created += unplaced.count;
    }
    Ok(preview)
}

fn settle(mut state: State, key: &JobKey, now: Timestamp, dice: &mut Dice) -> Result<State, Refusal> {
    let mut pass = None;
    for _ in 0..PLANS_MAX {
        make_volumes(&mut state, key, now)?;
        let turn = schedule(&state, key, pass, &mut Alarm::new(now), dice);
        pass = turn.unfinished;
        if !turn.plan.is_empty() {
            state.apply(now, &Command::Plan(turn.plan.into()))?;
        } else if pass.is_none() {
            break;
        }
    }
    Ok(state)
}

/// Takes it that each volume that the job is waiting for turns out as it was ordered.
fn make_volumes(state: &mut State, job: &JobKey, now: Timestamp) -> Result<(), Refusal> {
    let ordered = state.open_errands().filter(|errand| errand.customer().is_some_and(|it| it.job == *job));
    for errand in ordered.filter(|errand| errand.call.is_none()).cloned().collect::<Vec<_>>() {
        let Work::Create { volume, .. } = errand.work else { continue };
        let provided = Provided { topologies: volume.genesis.required_topologies, ..Provided::default() };
        let done = Done::Created { external_id: errand.disk.external_id, provided };
        state.apply(now, &Command::StepErrand { errand: errand.id, step: ErrandStep::End(Ok(done)) })?;
    }
    Ok(())
}
