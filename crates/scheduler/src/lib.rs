//! Decides what runs where: state in, a plan out. It knows no clock and no socket.
//!
//! Every function is level-triggered. It works from what is, not from what happened, so calling it again does no harm
//! and a missed event only costs time.

mod canaries;
mod collect;
mod draft;
mod drain;
mod evals;
mod pass;
mod periodic;
mod place;
mod preview;
mod roll;
mod rollout;
mod slots;
mod system;
mod turns;
mod update;
mod vacancies;

use pannier_model::{Alarm, Dice, JobKey, StopReason};
use pannier_state::{Plan, State};

pub use self::collect::{Retention, garbage};
use self::draft::Draft;
pub use self::drain::{DrainStep, drain_step};
pub use self::pass::Pass;
pub use self::periodic::{due_launch, next_launch, periodic_child};
pub use self::place::volume_site::{NoSite, Site, node_for_volume};
pub use self::preview::{GroupPreview, Preview, preview};
use self::roll::Roll;
pub use self::system::{SYSTEM_RETRY, rerun_at};
pub use self::turns::out_of_service;

/// One turn of the scheduler at one job.
pub struct Turn {
    /// The next changes that bring the job closer to its specification. Empty when there are none for now.
    pub plan: Plan,
    /// What they took to find and will take to apply, roughly in records written.
    pub weight: usize,
    /// Set if not every placement was tried. The next turn is to be given it.
    pub unfinished: Option<Pass>,
}

/// How much effort weighs as one record that is written.
const EFFORT_PER_WRITE: usize = 50;

/// Takes one turn at bringing a job's allocations in line with the job. `earlier` is where the last turn stopped.
pub fn schedule(state: &State, key: &JobKey, earlier: Option<Pass>, alarm: &mut Alarm, dice: &mut Dice) -> Turn {
    let record = state.job(key);
    let job = record.map(|record| &*record.current).filter(|job| !job.stopped && !job.is_parent());
    let rebalancing = record.and_then(|record| record.rebalancing);
    let job_index = job.map_or(0, |job| job.index);
    let pass = earlier.filter(|pass| pass.job_index == job_index).unwrap_or_default();
    let mut draft = Draft::new(state, key, pass, alarm, dice);
    let roll = Roll::call(state, key, job);
    for alloc in roll.surplus.iter().filter(|alloc| alloc.is_live()) {
        draft.stop(alloc, StopReason::NotNeeded);
    }
    let mut rollout = rollout::Rollout::open(&mut draft, job);
    if let Some(job) = job {
        let mut placer = place::Placer::new(state, job, roll.live(job));
        for (position, (group, members)) in roll.groups(job).enumerate() {
            draft.group_at = position;
            if job.spec.job_type.runs_on_every_node() {
                system::reconcile(&mut draft, &mut placer, &mut rollout, job, group, &members);
            } else {
                slots::reconcile(&mut draft, &mut placer, &mut rollout, job, group, &members);
            }
            draft.plan.turns.extend(turns::due(state, job, group));
        }
        if let Some((asked, _)) = rebalancing.filter(|_| !draft.plan.touches_allocs()) {
            placer.rebalance(&mut draft, job, asked);
        }
    }
    draft.plan.ends_rebalancing |= job.is_none() && rebalancing.is_some();
    let deployment = rollout.close(&mut draft);
    let unfinished = draft.unfinished_pass(job_index);
    let effort = draft.effort / EFFORT_PER_WRITE;
    let plan = match unfinished {
        // Only a whole pass can say what fits nowhere.
        Some(_) => draft.plan,
        None => evals::record(draft, record.map(|record| &*record.current), deployment),
    };
    let weight = roll.weight() + effort + plan.place.len() + plan.stop.len() + plan.update.len();
    Turn { plan, weight, unfinished }
}
