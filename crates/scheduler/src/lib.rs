//! Decides what runs where: state in, a plan out. It knows no clock and no socket.
//!
//! Every function is level-triggered. It works from what is, not from what happened, so calling it again does no harm
//! and a missed event only costs time.

mod canaries;
mod collect;
mod draft;
mod drain;
mod evals;
mod periodic;
mod place;
mod preview;
mod roll;
mod rollout;
mod slots;
mod system;
mod update;

use pannier_model::*;
use pannier_state::{Plan, State};

pub use self::collect::{Retention, garbage};
use self::draft::Draft;
pub use self::drain::{DrainStep, drain_step};
pub use self::periodic::{due_launch, next_launch, periodic_child};
pub use self::preview::{GroupPreview, Preview, preview};
use self::roll::Roll;
pub use self::system::{SYSTEM_RETRY, rerun_at};

/// The next changes that bring a job closer to its specification. Empty when there are none for now.
/// With them comes what they took to find and will take to apply, roughly in records written.
pub fn schedule(state: &State, key: &JobKey, alarm: &mut Alarm, dice: &mut Dice) -> (Plan, usize) {
    let record = state.job(key);
    let job = record.map(|record| &*record.current).filter(|job| !job.stopped && !job.is_parent());
    let mut draft = Draft::new(state, key, alarm, dice);
    let roll = Roll::call(state, key, job);
    for alloc in roll.surplus.iter().filter(|alloc| alloc.is_live()) {
        draft.stop(alloc, StopReason::NotNeeded);
    }
    let mut rollout = rollout::Rollout::open(&mut draft, job);
    if let Some(job) = job {
        let mut placer = place::Placer::new(state, job, roll.live(job));
        for (group, members) in roll.groups(job) {
            if job.spec.job_type.runs_on_every_node() {
                system::reconcile(&mut draft, &mut placer, job, group, &members);
            } else {
                slots::reconcile(&mut draft, &mut placer, &mut rollout, job, group, &members);
            }
        }
    }
    let deployment = rollout.close(&mut draft);
    let plan = evals::record(draft, record.map(|record| &*record.current), deployment);
    let weight = roll.weight() + plan.place.len() + plan.stop.len() + plan.update.len();
    (plan, weight)
}
