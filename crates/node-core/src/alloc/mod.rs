//! The allocations on a node.

mod disk_space;
mod health;
mod lifecycle;
mod restart;
mod services;
mod summary;
mod task;
mod turn;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pannier_model::{
    AllocId, AllocOrder, Claim, ClaimState, DeploymentId, DiskId, Index, JobVersion, Now, Observation, Restart,
    StopReason, TaskEvent, TaskEventKind, TaskName, Timestamp,
};

pub use self::disk_space::DiskPressure;
use self::services::Services;
use self::task::Activity;
use crate::disk::Disks;
use crate::errors::RestartRefusal;
use crate::plugins::Plugins;
use crate::records::{AllocRecord, EndCause, Ending, Life, Save, TaskRecord, Tracked};
use crate::{Effect, Inspection, PluginTask, ServiceNews, TaskKey, TaskNews, Turn};

#[derive(Debug, Default)]
pub(crate) struct Allocs {
    allocs: BTreeMap<AllocId, Alloc>,
    /// The job versions that are saved.
    jobs: BTreeMap<Index, Arc<JobVersion>>,
    pending_saves: Vec<Save>,
    discarded: BTreeSet<AllocId>,
    /// Those whose mounts a chore is using, which counts as one of their processes.
    pub lenders: BTreeSet<AllocId>,
}

#[derive(Debug)]
struct Alloc {
    record: Tracked<AllocRecord>,
    job: Arc<JobVersion>,
    activity: BTreeMap<TaskName, Activity>,
    services: Services,
    /// The servers list it, as far as is known.
    is_assigned: bool,
    /// The leader at the other end of this stream has the present report.
    is_reported: bool,
    has_prepared: bool,
    /// It is ending because it fills the node's disk, so its tasks get no grace.
    exceeded_disk: bool,
    /// Those whose earlier start no longer counts for the tasks that follow them.
    restarting: BTreeSet<TaskName>,
    judged_from: Option<(Option<DeploymentId>, Timestamp)>,
}

/// What one allocation needs to know of the rest of the node.
struct Surroundings<'a> {
    disks: &'a Disks,
    plugins: &'a Plugins,
    busy_plugins: &'a BTreeSet<TaskKey>,
    /// One that is still stopping, and that this one replaces, has pushed out or needs a port of.
    predecessor: Option<AllocId>,
}

impl Alloc {
    fn new(record: Tracked<AllocRecord>, job: Arc<JobVersion>) -> Self {
        let (activity, services, restarting) = Default::default();
        Self {
            record,
            job,
            activity,
            services,
            restarting,
            is_assigned: true,
            is_reported: false,
            has_prepared: false,
            exceeded_disk: false,
            judged_from: None,
        }
    }

    fn key(&self, task: &TaskName) -> TaskKey {
        TaskKey { alloc: self.record.order.id, task: task.clone() }
    }

    fn life(&self, task: &TaskName) -> Life {
        self.record.tasks.get(task).map(|task| task.life).unwrap_or_default()
    }

    fn is_dead(&self, task: &TaskName) -> bool {
        matches!(self.life(task), Life::Dead { .. })
    }

    /// One without tasks only mounts volumes for a transfer, until it is told to stop.
    fn is_over(&self) -> bool {
        let may_be_over = !self.record.tasks.is_empty() || self.record.ending.is_some();
        may_be_over && self.record.tasks.keys().all(|task| self.is_dead(task))
    }

    /// The forebears that may still have some of its data.
    fn unclaimed(&self) -> &[AllocId] {
        let has_all_run = self.record.report.tasks.values().all(|task| task.started_at.is_some());
        if has_all_run { &[] } else { &self.record.forebears }
    }

    fn is_settled(&self) -> bool {
        self.record.report.released
            && self.record.tasks.values().all(|task| task.life == Life::Dead { is_destroyed: true })
    }

    fn edit(&mut self) -> &mut AllocRecord {
        self.is_reported = false;
        let record = self.record.edit();
        record.report.revision += 1;
        record
    }

    /// The first cause stands, unless a fence follows it.
    fn end(&mut self, cause: EndCause, at: Timestamp) {
        let is_news = self.record.ending.is_none_or(|ending| cause == EndCause::Fenced && ending.cause != cause);
        if is_news && !self.record.report.status.is_terminal() {
            self.edit().ending = Some(Ending { cause, at });
        }
    }

    fn plugin_task(&self, name: &TaskName) -> Option<PluginTask> {
        let group = self.job.spec.group(&self.record.order.group)?;
        let plugins = group.tasks.iter().filter(|task| task.csi_plugin_config.is_some());
        let (position, task) = plugins.enumerate().find(|(_, task)| task.name == *name)?;
        let suffix = if position == 0 { String::new() } else { format!("-{position}") };
        let socket_dir = format!("plugins/{}{suffix}", self.record.order.id);
        let config = task.csi_plugin_config.clone()?;
        let shares_root = task.driver == "raw_exec";
        Some(PluginTask { key: self.key(name), config, socket_dir, shares_root })
    }
}

impl Allocs {
    /// From what an earlier run of the agent stored.
    pub fn restore(
        records: BTreeMap<AllocId, Arc<AllocRecord>>,
        jobs: BTreeMap<Index, Arc<JobVersion>>,
        has_rebooted: bool,
    ) -> Self {
        let restore = |record: Arc<AllocRecord>| {
            let job = jobs.get(&record.order.job_index).cloned().unwrap_or_default();
            let mut alloc = Alloc::new(Tracked::saved(record), job);
            if has_rebooted && !alloc.is_over() {
                let record = alloc.edit();
                record.report.tasks.values_mut().for_each(|task| task.plugin = None);
                record.report.services.clear();
                for task in record.tasks.values_mut() {
                    match task.life {
                        Life::Idle { .. } => task.life = Life::default(),
                        Life::Launched => task.is_excused = true,
                        Life::Dead { .. } => {}
                    }
                }
            }
            alloc
        };
        let allocs = records.into_iter().map(|(id, record)| (id, restore(record))).collect();
        Self { allocs, jobs, ..Self::default() }
    }

    /// Takes in the allocations that the leader wants here now, and the versions of their jobs.
    pub fn assign(&mut self, now: Timestamp, orders: &[AllocOrder], jobs: Vec<Arc<JobVersion>>) {
        for job in jobs {
            if self.jobs.insert(job.index, job.clone()).is_none() {
                self.pending_saves.push(Save::Job(job.index, Some(job)));
            }
        }
        self.allocs.values_mut().for_each(|alloc| alloc.is_assigned = false);
        for order in orders {
            let Some(job) = self.jobs.get(&order.job_index) else { continue };
            if !self.allocs.contains_key(&order.id) {
                let record = AllocRecord { forebears: self.forebears(order, job), ..receive(now, order, job) };
                self.allocs.insert(order.id, Alloc::new(Tracked::unsaved(record), job.clone()));
            }
            let Some(alloc) = self.allocs.get_mut(&order.id) else { continue };
            (alloc.is_assigned, alloc.job) = (true, job.clone());
            if alloc.record.order != *order {
                alloc.record.edit().order = order.clone();
            }
            match order.stop {
                Some(StopReason::Fenced) => alloc.end(EndCause::Fenced, now),
                Some(StopReason::NodeLost) => alloc.end(EndCause::Lost, now),
                Some(_) => alloc.end(EndCause::Asked, now),
                None => {}
            }
        }
        for alloc in self.allocs.values_mut().filter(|alloc| !alloc.is_assigned) {
            alloc.end(EndCause::Lost, now);
        }
    }

    fn forebears(&self, order: &AllocOrder, job: &JobVersion) -> Vec<AllocId> {
        let is_sticky = job.spec.group(&order.group).is_some_and(|it| it.ephemeral_disk.is_kept());
        let previous = order.previous.filter(|_| is_sticky).and_then(|id| self.allocs.get(&id));
        let line = previous
            .into_iter()
            .flat_map(|previous| [&previous.record.order.id].into_iter().chain(previous.unclaimed()));
        line.copied().filter(|id| self.allocs.contains_key(id)).collect()
    }

    /// The task's present run is about to end, or has ended, through no fault of its own.
    pub fn excuse(&mut self, key: &TaskKey) {
        if let Some(alloc) = self.allocs.get_mut(&key.alloc).filter(|alloc| alloc.life(&key.task) == Life::Launched) {
            alloc.record.edit().tasks.entry(key.task.clone()).or_default().is_excused = true;
        }
    }

    /// A restart that a user asks for.
    pub fn restart(&mut self, id: AllocId, which: &Restart, is_frozen: bool) -> Result<(), RestartRefusal> {
        let alloc = self.allocs.get_mut(&id).ok_or(RestartRefusal::UnknownAlloc)?;
        if is_frozen {
            return Err(RestartRefusal::Frozen);
        }
        alloc.ask_restart(which)
    }

    /// One of its disks relies on the lease, so the guard freezes it when that ends.
    pub fn is_guarded(&self, alloc: AllocId, disks: &Disks) -> bool {
        self.allocs.get(&alloc).is_some_and(|alloc| disks.is_guarded(&alloc.record.order))
    }

    /// News of an allocation that is gone is dropped.
    pub fn hear(&mut self, now: Now, key: &TaskKey, news: TaskNews) {
        if let Some(alloc) = self.allocs.get_mut(&key.alloc) {
            alloc.hear(now, &key.task, news);
        }
    }

    /// Takes in a registration's or a check's result.
    pub fn hear_of_service(&mut self, now: Timestamp, alloc: AllocId, news: ServiceNews) {
        if let Some(alloc) = self.allocs.get_mut(&alloc) {
            alloc.services.hear(now, news);
        }
    }

    /// What the API shows of an allocation that only its node knows.
    pub fn inspect(&self, alloc: AllocId, is_frozen: bool) -> Option<Inspection> {
        let alloc = self.allocs.get(&alloc)?;
        Some(Inspection {
            record: alloc.record.share(),
            job: alloc.job.clone(),
            is_frozen,
            checks: alloc.services.results(),
        })
    }

    pub fn ids(&self) -> impl Iterator<Item = AllocId> {
        self.allocs.keys().copied()
    }

    /// For a new connection, whose leader may have heard none of the reports.
    pub fn report_all_again(&mut self) {
        self.allocs.values_mut().for_each(|alloc| alloc.is_reported = false);
    }

    /// The held claims on a disk whose allocations may still start a task.
    pub fn wanting<'a>(&'a self, disk: &'a DiskId) -> impl Iterator<Item = (AllocId, &'a Claim)> {
        let running = self.allocs.values().filter(|alloc| alloc.record.ending.is_none() && !alloc.is_over());
        let claims =
            running.flat_map(|alloc| alloc.record.order.claims.iter().map(|claim| (alloc.record.order.id, claim)));
        claims.filter(move |(_, claim)| claim.disk == *disk && claim.state == ClaimState::Held)
    }

    /// Its claim on the volume that its group calls by this name.
    pub fn claim(&self, alloc: AllocId, name: &str) -> Option<&Claim> {
        self.allocs.get(&alloc)?.record.order.claims.iter().find(|claim| claim.name == name)
    }

    /// `None` for an allocation that is ending, or is not known.
    pub fn running_order(&self, alloc: AllocId) -> Option<&AllocOrder> {
        self.allocs.get(&alloc).filter(|alloc| alloc.record.ending.is_none()).map(|alloc| &alloc.record.order)
    }

    /// True also for an allocation that is not known.
    pub fn is_over(&self, alloc: AllocId) -> bool {
        !self.lenders.contains(&alloc) && self.allocs.get(&alloc).is_none_or(Alloc::is_over)
    }

    /// One of its tasks was launched, and has not been seen to end.
    pub fn may_have_processes(&self, alloc: AllocId) -> bool {
        let has_launched = |alloc: &Alloc| alloc.record.tasks.values().any(|task| task.life == Life::Launched);
        self.lenders.contains(&alloc) || self.allocs.get(&alloc).is_some_and(has_launched)
    }

    /// Whether a task that mounts the claim's volume may have processes.
    pub fn may_use(&self, alloc: AllocId, claim: &str) -> bool {
        self.lenders.contains(&alloc)
            || self.allocs.get(&alloc).is_some_and(|alloc| {
                let mut tasks =
                    alloc.job.spec.group(&alloc.record.order.group).into_iter().flat_map(|group| &group.tasks);
                tasks.any(|task| task.mounts(claim) && alloc.life(&task.name) == Life::Launched)
            })
    }

    /// The number of the task's present run, if it may have processes.
    pub fn run_of(&self, key: &TaskKey) -> Option<u64> {
        let task = self.allocs.get(&key.alloc)?.record.tasks.get(&key.task)?;
        (task.life == Life::Launched).then_some(task.run)
    }

    /// The tasks that run or may yet run.
    pub fn undead_tasks(&self, alloc: AllocId) -> impl Iterator<Item = TaskKey> {
        let alloc = self.allocs.get(&alloc).into_iter();
        alloc
            .flat_map(|alloc| alloc.record.tasks.keys().filter(|task| !alloc.is_dead(task)).map(|task| alloc.key(task)))
    }

    /// `None` for a task that is not on this node.
    pub fn has_ended(&self, key: &TaskKey) -> Option<bool> {
        let alloc = self.allocs.get(&key.alloc).filter(|alloc| alloc.record.tasks.contains_key(&key.task))?;
        Some(alloc.is_dead(&key.task))
    }

    /// It belongs to a job that runs on every node.
    pub fn is_system(&self, alloc: AllocId) -> bool {
        self.allocs.get(&alloc).is_some_and(|alloc| alloc.job.spec.job_type.runs_on_every_node())
    }

    /// The CSI plugin tasks that are not dead or stopping.
    pub fn plugins(&self) -> Plugins {
        let mut plugins = Plugins::default();
        for alloc in self.allocs.values().filter(|alloc| alloc.record.ending.is_none()) {
            for (name, state) in alloc.record.report.tasks.iter() {
                let task = alloc.plugin_task(name).filter(|_| !alloc.is_dead(name));
                plugins.0.extend(task.map(|task| (task, state.plugin.as_deref().cloned())));
            }
        }
        plugins
    }

    /// Moves each allocation on as far as it can go now.
    pub fn step(&mut self, turn: &mut Turn, disks: &Disks, busy_plugins: &BTreeSet<TaskKey>) {
        let plugins = self.plugins();
        let stopping = self.allocs.values().filter(|alloc| alloc.record.ending.is_some() && !alloc.is_over());
        let stopping: Vec<_> = stopping.map(|alloc| alloc.record.share()).collect();
        for alloc in self.allocs.values_mut().filter(|alloc| !alloc.is_settled()) {
            let order = &alloc.record.order;
            let precedes = |other: &&AllocOrder| {
                let shares_port =
                    other.ports.iter().any(|port| order.ports.iter().any(|ours| ours.on_host() == port.on_host()));
                other.id != order.id
                    && (order.previous == Some(other.id) || order.preempted.contains(&other.id) || shares_port)
            };
            let predecessor = stopping.iter().map(|other| &other.order).find(precedes).map(|other| other.id);
            alloc.step(turn, &Surroundings { disks, plugins: &plugins, busy_plugins, predecessor });
        }
    }

    /// The reports that the leader has not been sent yet.
    pub fn take_reports(&mut self) -> impl Iterator<Item = Observation> {
        self.allocs.values_mut().filter(|alloc| alloc.is_assigned && !alloc.is_reported).map(|alloc| {
            alloc.is_reported = true;
            Observation::Alloc(alloc.record.order.id, alloc.record.report.clone().into())
        })
    }

    /// Those that the servers know to be over and that no other needs, oldest first.
    fn collectable(&self) -> Vec<AllocId> {
        let needed: BTreeSet<_> = self.allocs.values().flat_map(Alloc::unclaimed).collect();
        let done = self.allocs.values().filter(|alloc| alloc.is_settled() && !alloc.is_assigned);
        let done = done.filter(|alloc| !needed.contains(&alloc.record.order.id));
        let mut done: Vec<_> =
            done.map(|alloc| (alloc.record.ending.map(|ending| ending.at), alloc.record.order.id)).collect();
        done.sort();
        done.into_iter().map(|(_, id)| id).collect()
    }

    /// Marks finished allocations for removal, and returns how many.
    pub fn discard(&mut self, only: Option<AllocId>) -> usize {
        let chosen: Vec<_> = self.collectable().into_iter().filter(|id| only.is_none_or(|only| only == *id)).collect();
        self.discarded.extend(&chosen);
        chosen.len()
    }

    /// Forgets those that a user has discarded, and the oldest beyond the number kept for their logs.
    pub fn collect(&mut self, turn: &mut Turn, kept: usize) {
        let done = self.collectable();
        let discarded = std::mem::take(&mut self.discarded);
        let (oldest, rest) = done.split_at(done.len().saturating_sub(kept));
        for &id in oldest.iter().chain(rest.iter().filter(|id| discarded.contains(id))) {
            self.allocs.remove(&id);
            self.pending_saves.push(Save::Alloc(id, None));
            turn.effects.push(Effect::RemoveAllocDir(id));
        }
        let used: BTreeSet<_> = self.allocs.values().map(|alloc| alloc.record.order.job_index).collect();
        let unused = self.jobs.extract_if(.., |index, _| !used.contains(index));
        self.pending_saves.extend(unused.map(|(index, _)| Save::Job(index, None)));
    }

    /// Adds the records that have changed since the last time.
    pub fn take_saves(&mut self, saves: &mut Vec<Save>) {
        saves.append(&mut self.pending_saves);
        for (&id, alloc) in &mut self.allocs {
            saves.extend(alloc.record.take_change().map(|record| Save::Alloc(id, Some(record))));
        }
    }
}

fn receive(at: Timestamp, order: &AllocOrder, job: &JobVersion) -> AllocRecord {
    let mut record = AllocRecord { order: order.clone(), ..AllocRecord::default() };
    for task in job.spec.group(&order.group).iter().flat_map(|group| &group.tasks) {
        let message = "Task received by client".into();
        let received = TaskEvent { kind: TaskEventKind::Received, at, message, ..TaskEvent::default() };
        record.report.tasks.edit(&task.name).events = vec![received];
        record.tasks.insert(task.name.clone(), TaskRecord::default());
    }
    record
}
