//! What becomes of one task as news of it arrives.

use std::sync::Arc;

use pannier_model::{
    Exit, LifecycleHook, Now, PluginReport, Restart, Span, Task, TaskEvent, TaskEventKind, TaskName, TaskPhase,
    TaskState, Timestamp, Uptime, Wait,
};

use super::{Alloc, restart};
use crate::errors::RestartRefusal;
use crate::records::{Demand, Life};
use crate::{Reach, Setback, Stop, TaskNews};

/// What the shell is doing with a task.
#[derive(Debug, Default)]
pub(super) struct Activity {
    pub is_running: bool,
    pub stop: Option<Stop>,
    pub demand: Option<Demand>,
    /// Set once the demand has been seen.
    pub withdrawal: Option<Withdrawal>,
    pub reach: Option<Arc<Reach>>,
    /// What keeps it from starting.
    pub wait: Option<Wait>,
    /// When a plugin that has never answered is started again.
    pub answer_by: Option<Uptime>,
    /// The end of its standard error, once it has failed.
    pub last_words: String,
}

/// The time between the end of a task's services and its signal.
#[derive(Clone, Copy, Debug)]
pub(super) struct Withdrawal {
    pub since: Timestamp,
    /// A user restarts every main task, so the group's services and its delay count too.
    pub is_of_group: bool,
}

impl Alloc {
    pub(super) fn state(&mut self, task: &TaskName) -> &mut TaskState {
        self.edit().report.tasks.edit(task)
    }

    pub(super) fn note(&mut self, task: &TaskName, at: Timestamp, kind: TaskEventKind, message: impl Into<String>) {
        self.state(task).record(TaskEvent { kind, at, message: message.into(), ..TaskEvent::default() });
    }

    pub(super) fn set_life(&mut self, task: &TaskName, life: Life) {
        self.record.edit().tasks.entry(task.clone()).or_default().life = life;
    }

    pub(super) fn bury(&mut self, task: &TaskName, at: Timestamp, failed: bool) {
        self.set_life(task, Life::Dead { is_destroyed: false });
        let state = self.state(task);
        (state.phase, state.failed, state.finished_at) = (TaskPhase::Dead, state.failed || failed, Some(at));
    }

    /// A restart that a user asks for spends no attempt and has no delay.
    pub(super) fn ask_restart(&mut self, which: &Restart) -> Result<(), RestartRefusal> {
        let job = self.job.clone();
        let tasks = job.spec.group(&self.record.order.group).map_or(&[][..], |group| &group.tasks);
        if self.record.ending.is_some() {
            return Err(RestartRefusal::Ending);
        }
        let running = self.activity.iter_mut().filter(|(_, activity)| activity.is_running);
        let mut chosen = running.filter(|(name, _)| !matches!(which, Restart::Task(task) if task != *name)).peekable();
        if let (Restart::Task(task), None) = (which, chosen.peek()) {
            let is_known = tasks.iter().any(|each| each.name == *task);
            let refusal = if is_known { RestartRefusal::NotRunning } else { RestartRefusal::UnknownTask };
            return Err(refusal(task.clone()));
        }
        for (name, activity) in chosen {
            activity.demand = Some(Demand::Restart("A user asked for a restart".into()));
            self.restarting.extend((*which == Restart::Running).then(|| name.clone()));
        }
        for task in tasks.iter().filter(|_| *which == Restart::All) {
            self.restarting.insert(task.name.clone());
            if self.life(&task.name) == (Life::Dead { is_destroyed: true }) {
                self.set_life(&task.name, Life::default());
                let state = self.state(&task.name);
                (state.phase, state.finished_at, state.restarts) =
                    (TaskPhase::Pending, None, state.restarts.saturating_add(1));
            }
        }
        Ok(())
    }

    pub(super) fn hear(&mut self, now: Now, name: &TaskName, news: TaskNews) {
        let job = self.job.clone();
        let task = job.spec.group(&self.record.order.group).and_then(|group| group.task(name));
        let Some(task) = task.filter(|_| self.activity.contains_key(name)) else { return };
        match news {
            TaskNews::Running { since } => self.begin_run(now, task, since),
            TaskNews::Plugin(answer) => self.hear_plugin(now.wall, name, answer),
            TaskNews::Destroyed => {
                self.activity.remove(name);
                self.set_life(name, Life::Dead { is_destroyed: true });
            }
            // A power cut may have taken the driver's own record with it.
            TaskNews::NotStarted
                if self.record.report.tasks.get(name).is_some_and(|it| it.phase == TaskPhase::Running) =>
            {
                let exit = Exit { code: -1, ..Exit::default() };
                let why = "No trace of the task is left on the node";
                self.exit(now.wall, task, exit, now.wall, Some(why.into()));
            }
            TaskNews::NotStarted => {
                self.end_run(name);
                // A pause keeps a start that is held again and again from spinning.
                self.set_life(name, Life::Idle { until: now.wall + Span::millis(50) });
            }
            TaskNews::Failed { message, may_retry } => {
                self.fail_start(now.wall, task, Setback { kind: TaskEventKind::DriverFailure, message, may_retry });
            }
            TaskNews::SetBack(setback) => self.fail_start(now.wall, task, setback),
            TaskNews::Note(kind, message) => self.note_once(name, now.wall, kind, message),
            TaskNews::Awaits(kind, wait) => {
                if let Some(Wait { what, last_error, .. }) = &wait {
                    let cause = last_error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
                    self.note_once(name, now.wall, kind, format!("Waiting for {what}{cause}"));
                }
                self.activity.entry(name.clone()).or_default().wait = wait;
            }
            TaskNews::Reachable(reach) => {
                if self.record.report.network.as_deref() != reach.network.as_ref() {
                    self.edit().report.network = reach.network.clone().map(Box::new);
                }
                self.activity.entry(name.clone()).or_default().reach = Some(reach.clone());
                self.services.reach = Some(reach);
            }
            TaskNews::NeedsRestart(why) => self.demand(name, Demand::Restart(why)),
            TaskNews::NeedsTurn(why) => self.ask_for_turn(now.wall, name, why),
            TaskNews::LastWords(text) => self.activity.entry(name.clone()).or_default().last_words = text,
            TaskNews::MustFail(why) => self.demand(name, Demand::Fail(why)),
            TaskNews::Exited { exit, at, lost } => self.exit(now.wall, task, exit, at, lost),
        }
    }

    /// A retry that fails in the same way does not push other events out.
    pub(super) fn note_once(&mut self, task: &TaskName, at: Timestamp, kind: TaskEventKind, message: String) {
        let last = self.record.report.tasks.get(task).and_then(|state| state.events.last());
        if last.is_none_or(|last| last.message != message) {
            self.note(task, at, kind, message);
        }
    }

    pub(super) fn demand(&mut self, task: &TaskName, demand: Demand) {
        if let Some(activity) = self.activity.get_mut(task).filter(|activity| activity.is_running) {
            activity.demand.get_or_insert(demand);
        }
    }

    fn fail_start(&mut self, now: Timestamp, task: &Task, Setback { kind, message, may_retry }: Setback) {
        self.end_run(&task.name);
        self.note(&task.name, now, kind, message);
        if may_retry {
            self.restart(task, now);
        } else {
            self.note(&task.name, now, TaskEventKind::NotRestarting, "Error was unrecoverable");
            self.bury(&task.name, now, true);
        }
    }

    fn begin_run(&mut self, now: Now, task: &Task, since: Timestamp) {
        self.restarting.remove(&task.name);
        let state = self.record.report.tasks.get(&task.name).cloned().unwrap_or_default();
        // A slow plugin is given longer each time.
        let patience =
            task.csi_plugin_config.as_ref().map(|plugin| plugin.health_timeout.times(1 << state.restarts.min(6)));
        let activity = self.activity.entry(task.name.clone()).or_default();
        (activity.is_running, activity.wait) = (true, None);
        activity.answer_by = patience.filter(|_| state.plugin.is_none()).map(|patience| now.up + patience);
        if state.phase != TaskPhase::Running {
            let state = self.state(&task.name);
            (state.phase, state.started_at) = (TaskPhase::Running, Some(since));
            self.note(&task.name, since, TaskEventKind::Started, "Task started by client");
        }
    }

    fn hear_plugin(&mut self, now: Timestamp, task: &TaskName, answer: Result<PluginReport, String>) {
        let Some(activity) = self.activity.get_mut(task).filter(|activity| activity.is_running) else { return };
        activity.answer_by = activity.answer_by.filter(|_| answer.is_err());
        let known = self.record.report.tasks.get(task).and_then(|state| state.plugin.as_deref());
        if known != answer.as_ref().ok() {
            match &answer {
                Ok(report) => {
                    self.note(task, now, TaskEventKind::PluginHealthy, format!("plugin: {}", report.provider))
                }
                Err(error) => self.note(task, now, TaskEventKind::PluginUnhealthy, error),
            }
            self.state(task).plugin = answer.ok().map(Box::new);
        }
    }

    /// Returns whether the run was excused.
    fn end_run(&mut self, task: &TaskName) -> bool {
        self.activity.remove(task);
        let state = self.state(task);
        (state.phase, state.plugin) = (TaskPhase::Pending, None);
        let record = self.record.edit().tasks.entry(task.clone()).or_default();
        record.demand = None;
        record.awaits_turn = None;
        std::mem::take(&mut record.is_excused)
    }

    fn exit(&mut self, now: Timestamp, task: &Task, exit: Exit, at: Timestamp, lost: Option<String>) {
        let name = &task.name;
        let was_stopped = self.activity.get(name).is_some_and(|activity| activity.stop.is_some());
        let must_fail =
            self.activity.get(name).is_some_and(|it| was_stopped && matches!(it.demand, Some(Demand::Fail(_))));
        let last_words = self.activity.get_mut(name).map(|activity| std::mem::take(&mut activity.last_words));
        let is_excused = self.end_run(name);
        let output = last_words.filter(|_| must_fail || !is_excused).unwrap_or_default().into();
        let message = match (lost, exit) {
            (Some(why), _) => why,
            (None, Exit { out_of_memory: true, code, .. }) => format!("Exit Code: {code}, out of memory"),
            (None, Exit { signal: 0, code, .. }) => format!("Exit Code: {code}"),
            (None, Exit { signal, code, .. }) => format!("Exit Code: {code}, Signal: {signal}"),
        };
        self.state(name).record(TaskEvent { kind: TaskEventKind::Terminated, at, message, exit: Some(exit), output });

        let runs_once =
            task.lifecycle.as_ref().map_or(self.job.spec.job_type.runs_to_completion(), |each| !each.sidecar);
        let is_poststop = task.lifecycle.as_ref().is_some_and(|each| each.hook == LifecycleHook::Poststop);
        if self.record.ending.is_some() && (was_stopped || !is_poststop) {
            self.note(name, now, TaskEventKind::Killed, "Task successfully killed");
            self.bury(name, at, false);
        } else if must_fail {
            self.bury(name, at, true);
        } else if runs_once && exit.is_success() && !was_stopped {
            self.bury(name, at, false);
        } else if is_excused {
            self.wait_to_restart(name, now, Span::ZERO);
        } else {
            self.restart(task, now);
        }
    }

    fn restart(&mut self, task: &Task, now: Timestamp) {
        let record = self.record.edit().tasks.entry(task.name.clone()).or_default();
        match restart::next_attempt(&task.restart_policy, record, now) {
            Ok(delay) => self.wait_to_restart(&task.name, now, delay),
            Err(why) => {
                self.note(&task.name, now, TaskEventKind::NotRestarting, why.to_string());
                self.bury(&task.name, now, true);
            }
        }
    }

    fn wait_to_restart(&mut self, task: &TaskName, now: Timestamp, delay: Span) {
        self.set_life(task, Life::Idle { until: now + delay });
        let state = self.state(task);
        (state.restarts, state.last_restart) = (state.restarts.saturating_add(1), Some(now));
        self.note(task, now, TaskEventKind::Restarting, format!("Task restarting in {}", delay.rounded()));
    }
}
