//! Restarts for `rolling` templates, which wait until the servers give the allocation its turn.

use pannier_model::{HealthCheck, TaskEventKind, TaskGroup, TaskName, Timestamp};

use super::Alloc;
use crate::Turn;
use crate::records::Demand;

impl Alloc {
    /// One that has its turn already restarts again at once, since the change may mend what the last one broke.
    pub(super) fn ask_for_turn(&mut self, now: Timestamp, task: &TaskName, why: String) {
        self.note_once(task, now, TaskEventKind::Template, format!("{why}, and the task restarts in its turn"));
        let record = self.edit();
        record.report.restart_turn.get_or_insert(record.report.revision);
        record.tasks.entry(task.clone()).or_default().awaits_turn = Some(why);
    }

    pub(super) fn has_turn(&self) -> bool {
        self.record.report.restart_turn.is_some() && self.record.report.restart_turn == self.record.order.restart_turn
    }

    pub(super) fn use_turn(&mut self) {
        if !self.has_turn() {
            return;
        }
        let waiting =
            self.record.tasks.iter().filter_map(|(name, task)| Some((name.clone(), task.awaits_turn.clone()?)));
        for (name, why) in Vec::from_iter(waiting) {
            self.demand(&name, Demand::Restart(why));
        }
    }

    /// Once it is healthy again, or has restarted for another reason before its turn came.
    pub(super) fn give_turn_back(&mut self, turn: &mut Turn, group: &TaskGroup) {
        let has_asked = self.record.report.restart_turn.is_some();
        let has_restarted = self.record.tasks.values().all(|task| task.awaits_turn.is_none());
        if has_asked && has_restarted && (!self.has_turn() || self.has_recovered(turn, group)) {
            self.edit().report.restart_turn = None;
        }
    }

    fn has_recovered(&self, turn: &mut Turn, group: &TaskGroup) -> bool {
        let update = group.update.clone().unwrap_or_default();
        let Some(running) = self.steady_since(group) else { return false };
        let mut earliest = running + update.min_healthy_time;
        if update.health_check == HealthCheck::Checks {
            let Some(passing) = self.checked_since(group) else { return false };
            let Some(current) = self.services.current_from(running) else { return false };
            earliest = earliest.max(passing + update.min_healthy_time).max(current);
        }
        turn.alarm.has_reached(earliest)
    }
}
