//! How a job fares, in one word. Nomad's status says only whether it is meant to run.

use pannier_model::{JobRecord, JobStatus, Span, TaskEventKind, TaskName, TaskPhase, TaskState};
use pannier_wire::{Cause, JobHealth, Outlook, Waiting};

use crate::Explainer;

/// How long a task has to stay up to have left a crash loop.
const STABLE_AFTER: Span = Span::minutes(5);
const CRASHES_IN_A_LOOP: usize = 2;

impl Explainer<'_> {
    /// `None` for a job that was stopped, or has run to its end.
    pub fn job_health(&self, job: &JobRecord) -> Option<JobHealth> {
        self.health_given(job, &self.job_waits(job))
    }

    pub(crate) fn health_given(&self, job: &JobRecord, waits: &[Waiting]) -> Option<JobHealth> {
        let has = |cause| waits.iter().any(|wait| wait.cause == cause);
        let is_dead = self.state.job_status(job) == JobStatus::Dead;
        Some(match waits.iter().map(|wait| wait.outlook).max() {
            _ if job.current.stopped => return None,
            _ if has(Cause::Unconfirmed) => JobHealth::Unknown,
            Some(Outlook::Operator) if is_dead => JobHealth::Failed,
            Some(Outlook::Operator) => JobHealth::Stuck,
            Some(Outlook::Blocked) => JobHealth::Blocked,
            Some(Outlook::Retrying) => JobHealth::Failing,
            Some(Outlook::Moving) => JobHealth::Progressing,
            None if is_dead && job.current.spec.job_type.runs_to_completion() => return None,
            None => JobHealth::Healthy,
        })
    }

    /// Set for a task that runs for now, but has lately ended by itself again and again.
    pub(crate) fn crash_loop(&self, name: &TaskName, task: &TaskState) -> Option<Waiting> {
        if task.phase != TaskPhase::Running || (task.restarts as usize) < CRASHES_IN_A_LOOP {
            return None;
        }
        let mut was_asked_to_end = false;
        let mut crashes = Vec::new();
        for event in &task.events {
            match event.kind {
                TaskEventKind::Started => was_asked_to_end = false,
                TaskEventKind::Killing => was_asked_to_end = true,
                TaskEventKind::RestartSignaled => was_asked_to_end = !event.message.starts_with("healthcheck"),
                TaskEventKind::Terminated if !was_asked_to_end => crashes.push(event),
                _ => {}
            }
        }
        let [.., before, last] = crashes[..] else { return None };
        let is_loop = last.at - before.at < STABLE_AFTER && self.now - last.at < STABLE_AFTER;
        is_loop.then(|| {
            let what = format!("task {name:?}, which keeps ending, to stay up");
            Waiting::new(Cause::CrashLoop, before.at, what, format!("it has run for {STABLE_AFTER}"))
                .after(Some(last.message.clone()))
        })
    }
}
