//! Whether a service's allocation is healthy, which paces deployments and drains.

use pannier_model::*;

use super::Alloc;
use crate::Turn;
use crate::records::EndCause;

impl Alloc {
    /// The deadline runs only while the allocation `can_run`: waiting for a disk is not its fault.
    pub(super) fn judge(&mut self, turn: &mut Turn, group: &TaskGroup, can_run: bool) {
        let (deployment, now) = (self.record.order.deployment, turn.now.wall);
        let is_judged = self.record.report.health.as_ref().is_some_and(|health| health.deployment == deployment);
        if is_judged || self.job.spec.job_type != JobType::Service {
            return;
        }
        let migrate = group.migrate.clone().unwrap_or_default();
        let (steady_for, deadline) = match group.update.as_ref().filter(|_| deployment.is_some()) {
            Some(update) => (update.min_healthy_time, update.healthy_deadline),
            None => (migrate.min_healthy_time, migrate.healthy_deadline),
        };
        let earlier = self.judged_from.filter(|(judged, _)| *judged == deployment);
        self.judged_from = can_run.then(|| earlier.unwrap_or((deployment, now)));
        let healthy = match (self.record.ending, self.judged_from) {
            (Some(ending), _) if ending.cause == EndCause::TaskFailed => false,
            (None, Some((_, from)))
                if self
                    .steady_since(group)
                    .is_some_and(|since| turn.alarm.has_reached(since.max(from) + steady_for)) =>
            {
                true
            }
            (None, Some((_, from))) if turn.alarm.has_reached(from + deadline) => false,
            _ => return,
        };
        self.edit().report.health = Some(Health { healthy, at: now, deployment });
    }

    /// Since when every task that is meant to stay has been running.
    fn steady_since(&self, group: &TaskGroup) -> Option<Timestamp> {
        let mut staying = group.tasks.iter().filter(|task| task.lifecycle.as_ref().is_none_or(|each| each.sidecar));
        staying.try_fold(Timestamp::default(), |since, task| {
            let state = self.record.report.tasks.get(&task.name).filter(|state| state.phase == TaskPhase::Running)?;
            let answers = task.csi_plugin_config.is_none() || state.plugin.is_some();
            Some(since.max(state.started_at.filter(|_| answers)?))
        })
    }
}
