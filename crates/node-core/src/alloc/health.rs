//! Whether an allocation is healthy, which paces deployments and drains.

use pannier_model::{
    Health, HealthCheck, JobType, Lifecycle, LifecycleHook, Task, TaskEventKind, TaskGroup, TaskPhase, Timestamp,
};

use super::Alloc;
use crate::Turn;
use crate::records::EndCause;

impl Alloc {
    /// The deadline runs only while the allocation `can_run`: waiting for a disk is not its fault.
    pub(super) fn judge(&mut self, turn: &mut Turn, group: &TaskGroup, can_run: bool) {
        let deployment = self.record.order.deployment;
        let now = turn.now.wall;
        let is_judged = self.record.report.health.as_ref().is_some_and(|health| health.deployment == deployment);
        if is_judged || (self.job.spec.job_type != JobType::Service && deployment.is_none()) {
            return;
        }
        let migrate = group.migrate.clone().unwrap_or_default();
        let (steady_for, deadline, judge) = match group.update.as_ref().filter(|_| deployment.is_some()) {
            Some(update) => (update.min_healthy_time, update.healthy_deadline, update.health_check),
            None => (migrate.min_healthy_time, migrate.healthy_deadline, migrate.health_check),
        };
        let checked = if judge == HealthCheck::Checks { self.checked_since(group) } else { Some(Timestamp::default()) };
        let steady = self.steady_since(group).zip(checked).map(|(running, checked)| running.max(checked));
        let earlier = self.judged_from.filter(|(judged, _)| *judged == deployment);
        self.judged_from = can_run.then(|| earlier.unwrap_or((deployment, now)));
        let healthy = match (self.record.ending, self.judged_from) {
            (Some(ending), _) if ending.cause == EndCause::TaskFailed => false,
            (None, Some((_, from)))
                if steady.is_some_and(|since| turn.alarm.has_reached(since.max(from) + steady_for)) =>
            {
                true
            }
            (None, Some((_, from))) if turn.alarm.has_reached(from + deadline) => false,
            _ => return,
        };
        if !healthy && self.record.ending.is_none() {
            let awaited = self.record.report.waiting.as_ref().map(|wait| format!(", waiting for {}", wait.what));
            let message =
                format!("Not healthy within the healthy_deadline of {deadline}{}", awaited.unwrap_or_default());
            group.tasks.iter().for_each(|task| self.note(&task.name, now, TaskEventKind::Unhealthy, &message));
        }
        self.edit().report.health = Some(Health { healthy, at: now, deployment });
    }

    /// Since when every task that is meant to stay has been running, and each `poststart` task has run or succeeded.
    pub(super) fn steady_since(&self, group: &TaskGroup) -> Option<Timestamp> {
        let counts = |task: &&Task| match &task.lifecycle {
            None | Some(Lifecycle { sidecar: true, .. }) => true,
            Some(lifecycle) => lifecycle.hook == LifecycleHook::Poststart && !self.has_succeeded(task),
        };
        group.tasks.iter().filter(counts).try_fold(Timestamp::default(), |since, task| {
            let state = self.record.report.tasks.get(&task.name).filter(|state| state.phase == TaskPhase::Running)?;
            let answers = task.csi_plugin_config.is_none() || state.plugin.is_some();
            Some(since.max(state.started_at.filter(|_| answers)?))
        })
    }

    fn has_succeeded(&self, task: &Task) -> bool {
        self.record.report.tasks.get(&task.name).is_some_and(|state| state.phase == TaskPhase::Dead && !state.failed)
    }
}
