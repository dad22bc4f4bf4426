//! Which of an allocation's tasks start and stop, in what order, and what holds them back.

use std::collections::BTreeMap;

use pannier_model::LifecycleHook::{Poststart, Poststop, Prestart};
use pannier_model::{DiskId, LifecycleHook, Span, Task, TaskEventKind, TaskGroup};

use super::task::{Activity, Withdrawal};
use super::{Alloc, Surroundings};
use crate::records::{Demand, Doom, EndCause, Ending, Life};
use crate::{Effect, Launch, Stop, Turn};

type Targets = BTreeMap<String, (DiskId, String)>;

fn hook(task: &Task) -> Option<LifecycleHook> {
    task.lifecycle.as_ref().map(|lifecycle| lifecycle.hook)
}

fn is_sidecar(task: &Task) -> bool {
    task.lifecycle.as_ref().is_some_and(|lifecycle| lifecycle.sidecar)
}

/// The leader stops first, and sidecars last.
fn stop_rank(task: &Task) -> u8 {
    u8::from(!task.leader) + u8::from(is_sidecar(task))
}

impl Alloc {
    pub(super) fn step(&mut self, turn: &mut Turn, around: &Surroundings) {
        let job = self.job.clone();
        let Some(group) = job.spec.group(&self.record.order.group) else { return };
        let order = &self.record.order;
        let doom = around.disks.doom_of(order);
        let targets = around.disks.targets_of(order);
        let is_frozen = around.disks.is_guarded(order) && !turn.has_lease;
        if group.max_run_duration.is_some() && self.record.timed_from.is_none() {
            self.record.edit().timed_from = Some(turn.now.wall);
        }
        if let Some(cause) = self.cause_to_end(turn, group, doom) {
            self.end(cause, turn.now.wall);
        }
        let may_start = turn.may_start && !is_frozen && around.predecessor.is_none();
        let ready = targets.as_ref().filter(|_| may_start);
        self.use_turn();
        self.begin_withdrawals(turn, group);
        for task in &group.tasks {
            match (self.life(&task.name), self.activity.contains_key(&task.name)) {
                (Life::Launched, false) => {
                    turn.effects.push(Effect::Adopt(self.launch(task, Targets::new(), false)));
                    let demand = self.record.tasks.get(&task.name).and_then(|record| record.demand.clone());
                    self.activity.insert(task.name.clone(), Activity { demand, ..Activity::default() });
                }
                (Life::Launched, true) => self.consider_stop(turn, group, task, around, doom, is_frozen),
                (Life::Idle { .. }, _) if !self.may_yet_run(task, targets.is_some()) => {
                    self.note(&task.name, turn.now.wall, TaskEventKind::Killed, "Task stopped before it ran");
                    self.bury(&task.name, turn.now.wall, false);
                    turn.again();
                }
                (Life::Idle { .. }, _) if around.disks.is_purging_daemon_of(&self.key(&task.name)) => {}
                (Life::Idle { until }, _) => {
                    if let Some(targets) = ready.filter(|_| self.is_next(group, task) && turn.alarm.has_reached(until))
                    {
                        self.start(turn, task, targets.clone(), around);
                    }
                }
                (Life::Dead { is_destroyed: false }, false) => {
                    let key = self.key(&task.name);
                    let plugin = self.plugin_task(&task.name);
                    turn.effects.push(Effect::Destroy { task: key, plugin, is_last: self.is_over() });
                    self.activity.insert(task.name.clone(), Activity::default());
                }
                (Life::Dead { .. }, _) => {}
            }
        }
        if !std::mem::replace(&mut self.has_prepared, true) && ready.is_none() && self.record.ending.is_none() {
            turn.effects.extend(
                group
                    .tasks
                    .iter()
                    .map(|task| Effect::Prepare(self.launch(task, Targets::new(), false)))
                    .collect::<Vec<_>>(),
            );
        }
        self.offer_services(turn, group, is_frozen);
        self.heed_checks(turn);
        self.report_checks(group);
        self.give_turn_back(turn, group);
        self.judge(turn, group, ready.is_some());
        self.sum_up(turn, group, around, targets.is_some());
    }

    fn cause_to_end(&self, turn: &mut Turn, group: &TaskGroup, doom: Option<Doom>) -> Option<EndCause> {
        let mut main = group.tasks.iter().filter(|task| hook(task).is_none());
        let disconnect = group.stop_after_client_disconnect.zip(turn.leaseless);
        let time_limit = group.max_run_duration.filter(|limit| *limit > Span::ZERO).zip(self.record.timed_from);
        if doom == Some(Doom::Fenced) {
            Some(EndCause::Fenced)
        } else if self.record.report.tasks.values().any(|task| task.failed) {
            Some(EndCause::TaskFailed)
        } else if group.tasks.iter().any(|task| task.leader && self.is_dead(&task.name)) {
            Some(EndCause::LeaderEnded)
        } else if !group.tasks.is_empty() && main.all(|task| self.is_dead(&task.name)) {
            Some(EndCause::MainTasksEnded)
        } else if time_limit.is_some_and(|(limit, from)| turn.alarm.has_reached(from + limit)) {
            Some(EndCause::OutOfTime)
        } else {
            disconnect
                .filter(|(limit, heard_at)| turn.alarm.has_waited(*heard_at + *limit - turn.now.up))
                .map(|_| EndCause::Disconnected)
        }
    }

    fn has_started(&self, task: &Task) -> bool {
        let has_run = self.record.report.tasks.get(&task.name).is_some_and(|state| state.started_at.is_some());
        has_run && !self.restarting.contains(&task.name)
    }

    /// Once the allocation is ending only its `poststop` tasks run, if anything ran before them and they have their disks.
    fn may_yet_run(&self, task: &Task, has_disks: bool) -> bool {
        self.record.ending.is_none_or(|ending| {
            let has_run = self.record.tasks.values().any(|each| each.run > 0);
            let is_cut_short = matches!(ending.cause, EndCause::Fenced | EndCause::OutOfTime);
            hook(task) == Some(Poststop) && has_disks && has_run && !is_cut_short
        })
    }

    fn is_next(&self, group: &TaskGroup, task: &Task) -> bool {
        let of = |wanted| group.tasks.iter().filter(move |each| hook(each) == wanted);
        let is_done = |each: &Task| if is_sidecar(each) { self.has_started(each) } else { self.is_dead(&each.name) };
        let is_stopping = |name| self.activity.get(name).is_some_and(|activity| activity.demand.is_some());
        match hook(task) {
            _ if self.restarting.contains(&task.name) && self.restarting.iter().any(is_stopping) => false,
            // When all are restarted, the others stop first.
            Some(Prestart) => !self.activity.values().any(|activity| activity.demand.is_some()),
            None => of(Some(Prestart)).all(is_done),
            Some(Poststart) => of(None).all(|each| self.has_started(each)),
            Some(Poststop) => group.tasks.iter().all(|each| hook(each) == Some(Poststop) || self.is_dead(&each.name)),
        }
    }

    fn launch(&self, task: &Task, targets: Targets, is_guarded: bool) -> Launch {
        let key = self.key(&task.name);
        let plugin = self.plugin_task(&task.name);
        let run = self.record.tasks.get(&task.name).map_or(0, |task| task.run);
        Launch { key, run, record: self.record.share(), job: self.job.clone(), targets, plugin, is_guarded }
    }

    fn start(&mut self, turn: &mut Turn, task: &Task, targets: Targets, around: &Surroundings) {
        let record = self.record.edit().tasks.entry(task.name.clone()).or_default();
        (record.life, record.run) = (Life::Launched, record.run + 1);
        self.activity.insert(task.name.clone(), Activity::default());
        turn.effects.push(Effect::Start(self.launch(task, targets, around.disks.is_guarded(&self.record.order))));
    }

    fn consider_stop(
        &mut self,
        turn: &mut Turn,
        group: &TaskGroup,
        task: &Task,
        around: &Surroundings,
        doom: Option<Doom>,
        is_frozen: bool,
    ) {
        let gently =
            Stop::Gently { signal: task.kill_signal.clone(), grace: task.kill_timeout.min(turn.max_kill_timeout) };
        let ending = self.record.ending;
        let is_silent =
            self.activity[&task.name].answer_by.is_some_and(|deadline| turn.alarm.has_waited(deadline - turn.now.up));
        let demand = self.activity[&task.name].demand.clone().filter(|_| !is_frozen);
        let (how, kind, why) = match (doom, ending.map(|ending| ending.cause)) {
            (_, Some(EndCause::Fenced)) => (Stop::Kill, TaskEventKind::Killing, "Killed, since its volume was fenced"),
            (Some(_), _) => (Stop::Kill, TaskEventKind::Killing, "Killed, since its volume stayed frozen"),
            _ if around.disks.broken_claims(&self.record.order).any(|claim| task.mounts(claim)) => {
                (Stop::Kill, TaskEventKind::Killing, "Killed, since the mount of its volume broke")
            }
            _ if self.exceeded_disk && hook(task) != Some(Poststop) => {
                (Stop::Kill, TaskEventKind::Killing, "Killed, since it fills the node's disk")
            }
            (_, Some(EndCause::Disconnected)) if is_frozen => {
                (Stop::Kill, TaskEventKind::Killing, "Killed while frozen and disconnected")
            }
            (_, Some(_)) if is_frozen || around.busy_plugins.contains(&self.key(&task.name)) => return,
            (_, Some(_)) if !ending.is_some_and(|ending| self.is_turn_to_stop(turn, group, task, ending)) => return,
            (_, Some(EndCause::TaskFailed)) => {
                (gently, TaskEventKind::SiblingFailed, "Another task of the group failed")
            }
            (_, Some(EndCause::LeaderEnded)) => (gently, TaskEventKind::LeaderDead, "The group's leader task ended"),
            (_, Some(EndCause::MainTasksEnded)) => (gently, TaskEventKind::MainDead, "The group's main tasks ended"),
            (_, Some(EndCause::OutOfTime)) => {
                (gently, TaskEventKind::Killing, "The allocation exceeded max_run_duration")
            }
            (_, Some(_)) => (gently, TaskEventKind::Killing, "Asked to stop"),
            (_, None) if is_silent => {
                (gently, TaskEventKind::PluginUnhealthy, "The plugin did not answer within its health_timeout")
            }
            (_, None) if demand.is_some() && !self.is_demand_due(turn, group, task) => return,
            (_, None) => match &demand {
                Some(Demand::Restart(why) | Demand::Fault(why)) => (gently, TaskEventKind::RestartSignaled, &**why),
                Some(Demand::Fail(why)) => (gently, TaskEventKind::Killing, &**why),
                None => return,
            },
        };
        let asked = &self.activity[&task.name].stop;
        if asked.is_none() || (how == Stop::Kill && *asked != Some(Stop::Kill)) {
            self.note(&task.name, turn.now.wall, kind, why);
            let is_at_fault = kind == TaskEventKind::RestartSignaled && matches!(demand, Some(Demand::Fault(_)));
            self.record.edit().tasks.entry(task.name.clone()).or_default().is_excused = !is_at_fault;
            self.activity.entry(task.name.clone()).or_default().stop = Some(how.clone());
            turn.effects.push(Effect::Stop { task: self.key(&task.name), how });
        }
    }

    /// A restart is a stop and a start. So it begins as a stop does, by taking the services away.
    fn begin_withdrawals(&mut self, turn: &Turn, group: &TaskGroup) {
        let is_serving = |task: &&Task| self.activity.get(&task.name).is_some_and(|it| it.demand.is_none());
        let has_main_left = group.tasks.iter().filter(is_serving).any(|task| hook(task).is_none());
        for (name, activity) in &mut self.activity {
            if activity.demand.is_some() && activity.withdrawal.is_none() {
                // Members whose templates watch each other's group services would restart each other for ever.
                let is_of_group = !has_main_left && self.restarting.contains(name);
                activity.withdrawal = Some(Withdrawal { since: turn.now.wall, is_of_group });
                self.record.edit().tasks.entry(name.clone()).or_default().demand.clone_from(&activity.demand);
            }
        }
    }

    fn is_demand_due(&self, turn: &mut Turn, group: &TaskGroup, task: &Task) -> bool {
        let activity = &self.activity[&task.name];
        let Some(withdrawal) = activity.withdrawal.filter(|_| activity.is_running) else { return false };
        let is_ahead = |each: &Task| {
            stop_rank(each) < stop_rank(task) && self.activity.get(&each.name).is_some_and(|it| it.demand.is_some())
        };
        let of_group = group.shutdown_delay.filter(|_| withdrawal.is_of_group).unwrap_or_default();
        let delay = of_group + task.shutdown_delay;
        !group.tasks.iter().any(is_ahead) && (delay == Span::ZERO || turn.alarm.has_reached(withdrawal.since + delay))
    }

    fn is_turn_to_stop(&self, turn: &mut Turn, group: &TaskGroup, task: &Task, ending: Ending) -> bool {
        let is_ahead = |each: &Task| {
            hook(each) != Some(Poststop) && stop_rank(each) < stop_rank(task) && !self.is_dead(&each.name)
        };
        let is_delayed = ending.cause == EndCause::Asked && self.activity[&task.name].is_running;
        let delay = group.shutdown_delay.unwrap_or_default() + task.shutdown_delay;
        hook(task) != Some(Poststop)
            && !group.tasks.iter().any(is_ahead)
            && (!is_delayed
                || self.record.order.skips_shutdown_delay
                || delay == Span::ZERO
                || turn.alarm.has_reached(ending.at + delay))
    }
}
