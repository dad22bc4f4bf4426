//! An allocation's status, and what it says that it waits for.

use pannier_model::{ClientStatus, TaskEventKind, TaskGroup, TaskPhase, Timestamp, Wait};

use super::{Alloc, Surroundings};
use crate::Turn;
use crate::records::EndCause;

impl Alloc {
    /// What a task or a service of a live allocation waits for.
    fn own_wait(&mut self, now: Timestamp, group: &TaskGroup) -> Option<Wait> {
        let unregistered = self.services.registration_wait();
        let is_news = |wait: &&Wait| self.record.report.waiting.as_ref().is_none_or(|known| known.what != wait.what);
        let of_task = self.activity.values().find_map(|activity| activity.wait.clone());
        if let Some(Wait { what, last_error, .. }) = unregistered.as_ref().filter(|_| of_task.is_none()).filter(is_news)
        {
            let message = format!("Waiting for {what}: {}", last_error.as_deref().unwrap_or_default());
            group
                .tasks
                .iter()
                .for_each(|task| self.note_once(&task.name, now, TaskEventKind::Service, message.clone()));
        }
        let report = &self.record.report;
        let is_unproven = self.has_turn() || report.health.as_ref().is_none_or(|health| !health.healthy);
        let has_all_started = self.steady_since(group).is_some();
        let of_checks = || self.services.check_wait().filter(|_| is_unproven && has_all_started);
        of_task.or(unregistered).or_else(of_checks).map(|wait| Wait { since: now, ..wait })
    }

    pub(super) fn sum_up(&mut self, turn: &mut Turn, group: &TaskGroup, around: &Surroundings, has_disks: bool) {
        let own_wait = if self.record.ending.is_none() { self.own_wait(turn.now.wall, group) } else { None };
        let record = &self.record;
        let is_over = self.is_over();
        let status = match record.ending.map(|ending| ending.cause) {
            _ if record.report.status.is_terminal() => record.report.status,
            Some(EndCause::Lost | EndCause::Disconnected | EndCause::Fenced) if is_over => ClientStatus::Lost,
            _ if is_over && record.report.tasks.values().any(|task| task.failed) => ClientStatus::Failed,
            _ if is_over => ClientStatus::Complete,
            _ if record.report.tasks.values().any(|task| task.phase == TaskPhase::Running) => ClientStatus::Running,
            _ if group.tasks.is_empty() && has_disks => ClientStatus::Running,
            _ => ClientStatus::Pending,
        };
        let released = is_over && !around.disks.has_targets(&record.order);
        let is_held_by_disks = if is_over { !released } else { !has_disks };
        let of_disks = is_held_by_disks.then(|| around.disks.wait_of(turn, &record.order, around.plugins)).flatten();
        let of_predecessor = around.predecessor.filter(|_| record.ending.is_none() && has_disks).map(|other| Wait {
            what: format!("allocation {} to stop on this node", other.short()),
            since: turn.now.wall,
            ends_when: "its processes are gone".into(),
            ..Wait::default()
        });
        let of_storage = around.disks.silence_of(&record.order);
        let waiting = of_disks.or(of_storage).or(of_predecessor).or(own_wait).map(|wait| {
            let same = record.report.waiting.as_ref().filter(|earlier| earlier.what == wait.what);
            Box::new(Wait { since: same.map_or(wait.since, |earlier| earlier.since), ..wait })
        });
        if (status, released, &waiting) != (record.report.status, record.report.released, &record.report.waiting) {
            let report = &mut self.edit().report;
            (report.status, report.released, report.waiting) = (status, released, waiting);
        }
    }
}
