//! Whenever something that is wanted does not run, `explain` of it and of its parent must name a cause.

use pannier_explain::Explainer;
use pannier_model::{Allocation, ClientStatus, JobKey, JobRecord, JobStatus, Span};
use pannier_state::State;
use pannier_wire::JobHealth;

use crate::Breach;
use crate::world::World;

const INTERVAL: Span = Span::millis(2300);

impl World {
    pub fn ask_for_answers(&mut self) {
        let state = self.servers.state.clone();
        // What the leader has yet to look at, it has not had the time to explain.
        let Some(now) = self.time_of_idle_leader() else { return self.after(INTERVAL, Self::ask_for_answers) };
        let explainer = Explainer::new(&state, now);
        for job in state.jobs().filter(|job| !job.current.stopped && lacks_something(&state, job)) {
            let spec = &job.current.spec;
            let parent = job.current.origin.as_ref().map(|it| JobKey::new(spec.namespace.clone(), it.parent.clone()));
            let parent = parent.and_then(|key| state.job(&key)).filter(|parent| !parent.current.stopped);
            // A parent speaks only for its open runs and its latest.
            let parent = parent.filter(|_| state.job_status(job) != JobStatus::Dead);
            for asked in [job].into_iter().chain(parent) {
                let answer = explainer.job(asked);
                if answer.waits.is_empty() || answer.health == Some(JobHealth::Healthy) {
                    let asked = &asked.current.spec.id;
                    self.fail(Breach::NoAnswer, format!("not all of {} runs, and {asked} waits for nothing", spec.id));
                }
            }
        }
        self.after(INTERVAL, Self::ask_for_answers);
    }
}

/// By what the servers know. A system job's count depends on its nodes, so only its own allocations are judged.
fn lacks_something(state: &State, job: &JobRecord) -> bool {
    let spec = &job.current.spec;
    let is_fine = |alloc: &Allocation| match alloc.client_status() {
        ClientStatus::Running => alloc.is_live() && state.is_node_ready(alloc.node),
        ClientStatus::Complete => spec.job_type.runs_to_completion() && alloc.stop.is_none(),
        _ => false,
    };
    if job.current.is_parent() || spec.job_type.runs_on_every_node() {
        return state.own_allocs(job).any(|alloc| alloc.is_live() && !is_fine(alloc));
    }
    spec.task_groups.iter().any(|group| {
        let is_filled = |slot| state.own_allocs(job).any(|it| it.group == group.name && it.slot == slot && is_fine(it));
        !(0..group.count).all(is_filled)
    })
}
