//! One run of a task, from its start or adoption until its processes are gone, as `pannier-node` carries it out.

use pannier_model::{Claim, DiskId, Exit, Span};
use pannier_node_core::{Event, Launch, Stop, TaskKey, TaskNews};

use crate::machine::{KILLED, Process, Use};
use crate::world::{World, note};
use crate::{Breach, Rare};

#[derive(Default)]
pub(crate) struct Supervision {
    stop: Option<Stop>,
    /// Once there is a process to watch.
    pid: Option<u128>,
}

impl World {
    fn end_supervision(&mut self, host: usize, task: TaskKey, news: TaskNews) {
        self.agent(host).tasks.remove(&task);
        self.tell(host, Event::Task(task, news));
    }

    pub fn start_task(&mut self, host: usize, orders: u64, launch: Launch) {
        self.agent(host).tasks.insert(launch.key.clone(), Supervision::default());
        let pull = if self.strikes(10) { self.chance.millis(500, 12_000) } else { self.chance.millis(1, 100) };
        self.in_agent(host, pull, move |world| {
            world.once_guard_knows(host, orders, move |world| {
                if !world.last_check(host, &launch) {
                    world.tally.add(Rare::StartRefused);
                    return world.end_supervision(host, launch.key, TaskNews::NotStarted);
                }
                let delay = if world.strikes(5) { world.chance.millis(100, 4_000) } else { Span::millis(5) };
                world.in_agent(host, delay, move |world| world.spawn(host, launch));
            });
        });
    }

    fn last_check(&mut self, host: usize, launch: &Launch) -> bool {
        if self.agent(host).tasks[&launch.key].stop.is_some() {
            return false;
        }
        let machine = &self.machines[host];
        let now = self.time_on(host).up;
        let is_mounted = |disk: &DiskId, dir| machine.mounted.get(&disk.external_id).is_some_and(|each| each.has(dir));
        if let Some((disk, _)) = launch.targets.values().find(|(disk, dir)| !is_mounted(disk, dir)) {
            self.tell(host, Event::MountLost(disk.clone()));
            return false;
        }
        if launch.is_guarded && self.agent(host).core.lease().is_none_or(|lease| lease.until() <= now) {
            return false;
        }
        self.machines[host].frozen.remove(&launch.key);
        true
    }

    fn spawn(&mut self, host: usize, Launch { key, run, record, job, targets, plugin, .. }: Launch) {
        if self.machines[host].frozen.contains(&key) || self.agent(host).tasks[&key].stop == Some(Stop::Kill) {
            self.tally.add(Rare::StartRefused);
            return self.end_supervision(host, key, TaskNews::NotStarted);
        }
        note!(self, "n{host} starts {} {:?}/{}", job.spec.id, key.alloc, key.task);
        let used = |claim: &Claim| {
            let (disk, dir) = targets.get(&claim.name).cloned().unwrap_or((claim.disk.clone(), String::new()));
            Use { disk: disk.external_id, dir, usage: claim.usage.clone(), is_overtaken: false }
        };
        let process = Process {
            pid: self.chance.id(),
            run,
            since: self.time_on(host).wall,
            job: job.spec.id.clone(),
            version: job.clone(),
            slot: record.order.slot,
            uses: record.order.claims.iter().map(used).collect(),
            plugin,
            answers_from: self.now + self.chance.millis(10, 900),
        };
        self.check_start(host, &key, &process);
        if job.spec.job_type.runs_to_completion() && key.task.as_str() == "main" {
            let takes = self.chance.millis(100, 30_000);
            self.finish_work(host, key.clone(), process.pid, takes);
        }
        if self.machines[host].processes.insert(key.clone(), process).is_some() {
            self.fail(Breach::TwoWriters, format!("n{host} started {key:?} while it ran"));
        }
        self.supervise(host, key);
    }

    fn finish_work(&mut self, host: usize, task: TaskKey, pid: u128, takes: Span) {
        self.in_boot(host, takes, move |world| match world.machines[host].runs(&task, pid) {
            true if world.machines[host].frozen.contains(&task) => world.finish_work(host, task, pid, Span::secs(5)),
            true => world.end_process(host, &task, Exit::default()),
            false => {}
        });
    }

    pub fn adopt_task(&mut self, host: usize, task: TaskKey, run: u64) {
        self.agent(host).tasks.insert(task.clone(), Supervision::default());
        let delay = self.chance.millis(1, 50);
        self.in_agent(host, delay, move |world| {
            if world.machines[host].processes.contains_key(&task) {
                world.tally.add(Rare::TaskAdopted);
                return world.supervise(host, task);
            }
            let news = match world.machines[host].exits.get(&task).cloned() {
                Some((found, since, exited)) if found == run => {
                    world.tell(host, Event::Task(task.clone(), TaskNews::Running { since }));
                    exited
                }
                _ => TaskNews::NotStarted,
            };
            world.end_supervision(host, task, news);
        });
    }

    fn supervise(&mut self, host: usize, task: TaskKey) {
        let Process { pid, since, ref plugin, .. } = self.machines[host].processes[&task];
        let is_plugin = plugin.is_some();
        self.tell(host, Event::Task(task.clone(), TaskNews::Running { since }));
        let supervision = self.agent(host).tasks.entry(task.clone()).or_default();
        supervision.pid = Some(pid);
        match supervision.stop.clone() {
            Some(how) => self.stop_task(host, task, how),
            None if is_plugin => self.probe(host, task, pid, None),
            None => {}
        }
    }

    fn probe(&mut self, host: usize, task: TaskKey, pid: u128, answered: Option<bool>) {
        let is_watched = self.agent(host).tasks.get(&task).is_some_and(|each| each.stop.is_none());
        let machine = &self.machines[host];
        let Some(process) = machine.processes.get(&task).filter(|each| is_watched && each.pid == pid) else { return };
        let answers = process.answers_from <= self.now && !machine.frozen.contains(&task);
        if let Some(plugin) = process.plugin.as_ref().filter(|_| answered != Some(answers)) {
            let report = answers.then(|| self.provider.report(host, plugin.config.plugin_type));
            self.tell(host, Event::Task(task.clone(), TaskNews::Plugin(report.ok_or("no answer".into()))));
        }
        let pause = Span::millis(if answers { 5_000 } else { 500 });
        self.in_agent(host, pause, move |world| world.probe(host, task, pid, Some(answers)));
    }

    pub fn stop_task(&mut self, host: usize, task: TaskKey, how: Stop) {
        let Some(supervision) = self.agent(host).tasks.get_mut(&task) else { return };
        supervision.stop = Some(how.clone());
        let Some(pid) = supervision.pid else { return };
        let grace = match how {
            Stop::Gently { grace, .. } => grace,
            Stop::Kill => Span::millis(1),
        };
        let most = self.chance.pick(&[20, 500, 8_000]);
        let exiting = task.clone();
        let takes = self.chance.millis(2, most);
        self.in_boot(host, takes, move |world| {
            if world.machines[host].runs(&exiting, pid) && !world.machines[host].frozen.contains(&exiting) {
                world.end_process(host, &exiting, Exit::default());
            }
        });
        self.in_agent(host, grace, move |world| {
            if world.machines[host].runs(&task, pid) {
                world.end_process(host, &task, KILLED);
            }
        });
    }

    pub fn hear_exit(&mut self, host: usize, task: &TaskKey, news: TaskNews) {
        let supervision = self.machines[host].agent.as_ref().and_then(|agent| agent.tasks.get(task));
        if supervision.is_some_and(|each| each.pid.is_some()) {
            let task = task.clone();
            let delay = self.chance.millis(0, 30);
            self.in_agent(host, delay, move |world| world.end_supervision(host, task, news));
        }
    }

    pub fn destroy_task(&mut self, host: usize, task: TaskKey) {
        self.in_agent(host, Span::millis(5), move |world| {
            world.end_process(host, &task, KILLED);
            world.machines[host].exits.remove(&task);
            world.machines[host].frozen.remove(&task);
            world.tell(host, Event::Task(task, TaskNews::Destroyed));
        });
    }
}
