//! When a periodic job launches. What has been launched is in the state, so a new leader repeats nothing.

use pannier_model::{
    Alarm, Allocation, Dice, EvalId, JobId, JobKey, JobRecord, JobStatus, JobVersion, Span, Timestamp,
};
use pannier_state::{Command, Occasion, State};

/// Timers run on a steady clock, and launches follow the time of day, which may be set meanwhile.
const RECHECK: Span = Span::minutes(1);

/// It is in the past if that launch is overdue.
pub fn next_launch(job: &JobRecord) -> Option<Timestamp> {
    let JobVersion { spec, stopped, submitted_at, .. } = &*job.current;
    let periodic =
        spec.periodic.as_ref().filter(|periodic| periodic.enabled && !stopped && spec.parameterized.is_none())?;
    periodic.next_after(job.launched_until.max(*submitted_at))
}

/// The ID of the job that is launched for this moment.
pub fn periodic_child(parent: &JobId, moment: Timestamp) -> JobId {
    format!("{parent}/periodic-{}", moment.0 / Span::secs(1).0).into()
}

/// The launch of a periodic job, if its time has come.
pub fn due_launch(state: &State, key: &JobKey, alarm: &mut Alarm, dice: &mut Dice) -> Option<Command> {
    let job = state.job(key)?;
    let due = next_launch(job)?;
    if !alarm.has_reached(due) {
        alarm.has_waited(RECHECK);
        return None;
    }
    let child = periodic_child(&key.id, due);
    // One that was told to stop may still be running.
    let is_going = |child: &JobRecord| {
        let is_stopping = |alloc: &Allocation| !alloc.report.status.is_terminal() && state.is_node_ready(alloc.node);
        state.job_status(child) != JobStatus::Dead || state.own_allocs(child).any(is_stopping)
    };
    let overlaps = job.current.spec.periodic.as_ref()?.prohibit_overlap && state.children_of(key).any(is_going);
    if overlaps || state.job(&JobKey::new(key.namespace.clone(), child.clone())).is_some() {
        return Some(Command::SkipLaunch(key.clone()));
    }
    Some(Command::Launch {
        parent: key.clone(),
        child,
        occasion: Occasion::Schedule(due),
        eval: EvalId::from_bits(dice.id()),
    })
}
