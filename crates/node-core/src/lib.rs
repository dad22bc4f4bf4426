//! All that a node and its guard decide: events and the time go in, and records to save and effects come out. No I/O.

mod alloc;
mod calls;
mod chores;
mod custody;
mod disk;
mod environment;
mod errors;
mod gate;
mod guard;
mod io;
mod lease;
mod plugins;
mod records;
mod replicas;
mod services;
mod write_behind;

use std::collections::BTreeSet;

use pannier_model::{
    Alarm, AllocId, AllocOrder, Assignment, ControllerAbilities, DiskId, DiskOrder, Now, Observation, PluginId,
    Restart, Span, Uptime,
};

use self::alloc::Allocs;
pub use self::alloc::DiskPressure;
use self::calls::Calls;
use self::chores::Chores;
pub use self::chores::LentMount;
pub use self::custody::{Custody, Duties};
use self::disk::Disks;
pub use self::environment::{Environment, Placed, SecretValues, TaskDirs};
pub use self::errors::{ExpansionOverflow, MissingSecret, RestartRefusal};
pub use self::gate::{Endpoint, GateSetting, Route};
pub use self::guard::{GuardOrders, GuardedDisk, HeldLease, Stance};
pub use self::io::*;
use self::lease::Renewals;
pub use self::records::{AllocRecord, Backing, DiskRecord, Progress, Records, ReplicaRecord, Save};
use self::replicas::Replicas;
pub use self::replicas::{ReplicaAction, ReplicaEvent, Tunnels};
pub use self::services::{
    Check, CheckResult, CheckStatus, ContainerNetwork, Offered, Reach, ServiceNews, expand_service, service_id,
};
pub use self::write_behind::WriteBehind;

/// What an agent that has just started assumes of its lease, for `stop_after_client_disconnect` alone.
const STARTING_GRACE: Span = Span::secs(10);
const SIGKILL: i32 = 9;

/// The facts about this node that decisions depend on.
#[derive(Clone, Debug)]
pub struct Settings {
    pub boot: String,
    /// Without cgroups the guard cannot act, so no disk that relies on it is mounted.
    pub can_freeze: bool,
    pub max_kill_timeout: Span,
    /// How many finished allocations keep their directories.
    pub finished_kept: usize,
}

/// All that a node decides. It takes events, and returns records to store and effects to carry out after that.
#[derive(Debug)]
pub struct NodeCore {
    settings: Settings,
    started_at: Uptime,
    progress: Progress,
    saved_progress: Progress,
    /// The latest since the agent started.
    assignment: Option<Assignment>,
    allocs: Allocs,
    disks: Disks,
    replicas: Replicas,
    calls: Calls,
    chores: Chores,
    renewals: Renewals,
    guard_orders: GuardOrders<TaskKey>,
    guard_follows: u64,
    /// The lease that the guard is known to enforce.
    enforced: Option<HeldLease>,
    /// Why the guard could not set the gate up.
    gate_fault: Option<String>,
    /// Set until the next step.
    disk_pressure: Option<DiskPressure>,
    /// The stream is new, and has brought no assignment yet. Reports wait for it, so the leader sets their pace.
    awaits_turn: bool,
    /// The facts that the leader at the other end of this stream has heard.
    told: Vec<Observation>,
    /// Entries for timelines, which are sent once.
    happenings: Vec<Observation>,
}

/// What the parts of one step share.
struct Turn {
    now: Now,
    alarm: Alarm,
    effects: Vec<Effect>,
    /// What is so, and the leader should hear once.
    facts: Vec<Observation>,
    has_lease: bool,
    /// Once the lease has ended, when the servers were last heard.
    leaseless: Option<Uptime>,
    may_start: bool,
    /// The replicated disks whose copy here is the primary.
    serving: BTreeSet<DiskId>,
    can_freeze: bool,
    max_kill_timeout: Span,
}

impl Turn {
    /// Asks for another step at once, since this one changed what it had already looked at.
    fn again(&mut self) {
        self.alarm.has_waited(Span(1));
    }
}

impl NodeCore {
    /// Goes on from what an earlier run of the agent stored.
    pub fn new(settings: Settings, records: Records, now: Now) -> Self {
        let has_rebooted = records.progress.boot != settings.boot;
        let is_confirmed = records.progress.is_confirmed && !has_rebooted;
        Self {
            started_at: now.up,
            progress: Progress { boot: settings.boot.clone(), is_confirmed, ..records.progress.clone() },
            saved_progress: records.progress,
            assignment: None,
            allocs: Allocs::restore(records.allocs, records.jobs, has_rebooted),
            disks: Disks::restore(records.disks, has_rebooted),
            replicas: Replicas::restore(records.replicas),
            calls: Calls::default(),
            chores: Chores::default(),
            renewals: Renewals::default(),
            guard_orders: GuardOrders::default(),
            guard_follows: 0,
            enforced: None,
            gate_fault: None,
            disk_pressure: None,
            awaits_turn: false,
            told: Vec::new(),
            happenings: Vec::new(),
            settings,
        }
    }

    /// Takes in one event. What follows from it comes with the next step.
    pub fn handle(&mut self, now: Now, event: Event) {
        self.awaits_turn &= !matches!(event, Event::Assigned { .. } | Event::Disconnected);
        match event {
            Event::Connected => {
                self.awaits_turn = true;
                self.renewals.connect(now.up);
                self.allocs.report_all_again();
                self.told.clear();
            }
            Event::Disconnected => self.renewals.is_connected = false,
            Event::Assigned { assignment, .. } if assignment.number < self.progress.assignment => {}
            Event::Assigned { assignment, jobs } => {
                if self.assignment.as_ref().is_some_and(|earlier| earlier.lost) && !assignment.lost {
                    self.renewals.renew_now();
                }
                if std::mem::replace(&mut self.progress.epoch, assignment.epoch) != assignment.epoch {
                    self.disks.enter_epoch(&assignment, self.renewals.is_valid(now.up));
                }
                self.disks.assign(&assignment.disks);
                self.replicas.assign(&assignment.replicas);
                self.allocs.assign(now.wall, &assignment.allocs, jobs);
                (self.progress.assignment, self.progress.is_confirmed) = (assignment.number, true);
                self.assignment = Some(assignment);
            }
            Event::Renewed { sent, lease } => self.renewals.answer(sent, lease),
            Event::RenewNow => self.renewals.renew_now(),
            Event::GuardFollows { number, abandoned } => {
                self.guard_follows = number;
                self.disks.abandon(&abandoned);
                if number == self.guard_orders.number {
                    let terms = |lease: Option<HeldLease>| lease.map(|lease| lease.terms);
                    if terms(self.enforced) != terms(self.guard_orders.lease) {
                        self.renewals.renew_now();
                    }
                    self.enforced = self.guard_orders.lease;
                }
            }
            Event::GateStands { fault, purged } => {
                self.gate_fault = fault;
                self.disks.finish_purges(&purged);
            }
            Event::Traced { attachment, route } => self.disks.note_route(attachment, route),
            Event::Task(task, news) => {
                // A frozen task ends only if it is killed, which the guard may have done.
                let was_frozen = self.is_frozen(now, task.alloc);
                let was_killed =
                    matches!(&news, TaskNews::Exited { exit, lost, .. } if exit.signal == SIGKILL || lost.is_some());
                if was_frozen && was_killed {
                    self.allocs.excuse(&task);
                }
                if matches!(news, TaskNews::Exited { .. } | TaskNews::Failed { .. }) {
                    self.disks.suspect(task.alloc);
                }
                self.allocs.hear(now, &task, news);
            }
            Event::Service(alloc, news) => self.allocs.hear_of_service(now.wall, alloc, news),
            Event::NodeCallEnded { disk, outcome } => self.happenings.extend(self.disks.end_call(now, &disk, *outcome)),
            Event::MountLost(disk) => self.disks.lose_mount(&disk),
            Event::CutOff(disk) => self.disks.finish_cut(&disk),
            Event::ControllerCallEnded { call, outcome } => self.calls.end(call, outcome),
            Event::ErrandCallEnded { call, outcome } => self.calls.end_errand(call, outcome),
            Event::Probed { disk, broken } => self.happenings.extend(self.disks.end_probe(now.up, &disk, broken)),
            Event::Replica(event) => self.replicas.hear(now.up, event),
            Event::Chore(id, news) => self.chores.hear(id, news),
            Event::DiskFilling(pressure) => self.disk_pressure = Some(pressure),
            Event::ProbeUnanswered(disk) => self.disks.note_silence(now, &disk),
        }
    }

    /// Call it after any events, and again when `wake_in` has passed.
    pub fn step(&mut self, now: Now) -> Output {
        // A lease thaws the node, so it counts only once all that was fenced is beyond running again.
        let acted_on = self.assignment.as_ref().filter(|_| self.disks.is_all_cut());
        if let Some(assignment) = acted_on {
            self.renewals.accept(assignment.number, assignment.epoch);
        }
        let has_lease = self.renewals.is_valid(now.up);
        let mut alarm = Alarm::new(now.wall);
        let (heard_at, grace) =
            self.renewals.held.map_or((self.started_at, STARTING_GRACE), |held| (held.from, held.length));
        let mut turn = Turn {
            now,
            leaseless: alarm.has_waited(heard_at + grace - now.up).then_some(heard_at),
            alarm,
            effects: Vec::new(),
            facts: Vec::new(),
            has_lease,
            serving: self.replicas.serving(),
            may_start: self.progress.is_confirmed,
            can_freeze: self.settings.can_freeze,
            max_kill_timeout: self.settings.max_kill_timeout,
        };
        let plugins = self.allocs.plugins();
        if let Some(assignment) = &self.assignment {
            self.calls.step(&mut turn, assignment, &plugins);
        }
        self.allocs.lenders = self.chores.lenders();
        self.disks.step(&mut turn, &self.allocs, &plugins);
        if let Some(assignment) = &self.assignment {
            self.replicas.step(&mut turn, assignment, &self.disks);
        }
        for effect in &turn.effects {
            match effect {
                Effect::CutOff { tasks, .. } => tasks.iter().for_each(|task| self.allocs.excuse(task)),
                Effect::Stop { task, .. } => self.allocs.excuse(task),
                _ => {}
            }
        }
        let busy_plugins: BTreeSet<_> = self.calls.busy_plugins().chain(self.disks.busy_plugins()).cloned().collect();
        if let Some(pressure) = self.disk_pressure.take() {
            self.allocs.relieve(&mut turn, &pressure);
        }
        self.allocs.step(&mut turn, &self.disks, &busy_plugins);
        if let Some(assignment) = &self.assignment {
            self.chores.step(&mut turn, &assignment.chores, &self.allocs, &self.disks);
        }
        self.allocs.collect(&mut turn, self.settings.finished_kept);
        self.order_guard(&mut turn);
        self.report(&mut turn);
        let seeks_leader = self.renewals.step(&mut turn, self.enforced.map_or(0, |lease| lease.terms));
        Output { saves: self.take_saves(), effects: turn.effects, seeks_leader, wake_in: turn.alarm.rings_in() }
    }

    fn order_guard(&mut self, turn: &mut Turn) {
        let lease = self.renewals.held;
        let disks = self.disks.to_guard(&self.allocs);
        // The first orders are sent even if they are empty, since a guard may be left from an earlier agent.
        if self.guard_orders.number == 0 || (lease, &disks) != (self.guard_orders.lease, &self.guard_orders.disks) {
            self.guard_orders = GuardOrders { number: self.guard_orders.number + 1, lease, disks };
            turn.effects.insert(0, Effect::Guard(self.guard_orders.clone()));
        }
    }

    fn report(&mut self, turn: &mut Turn) {
        if self.awaits_turn {
            return;
        }
        let happenings = std::mem::take(&mut self.happenings);
        let Some(assignment) = self.assignment.as_ref().filter(|_| self.renewals.is_connected) else { return };
        let number = assignment.number;
        let mut facts = std::mem::take(&mut turn.facts);
        if self.guard_follows == self.guard_orders.number {
            // Once the lease has ended it is too late to flush and freeze, so the guard cannot take a disk on then.
            let can_freeze = self.settings.can_freeze && turn.has_lease;
            let confirmed = self.disks.unconfirmed_fencing(can_freeze).cloned();
            facts.extend(confirmed.map(|disk| Observation::FencingConfirmed { disk, assignment: number }));
            facts.extend(self.disks.newly_gated(self.gate_fault.as_deref()));
        }
        facts.extend(self.disks.ungated(self.gate_fault.as_deref()));
        facts.extend(self.disks.vouchers(assignment.epoch));
        let stale = self.disks.stale();
        if stale != assignment.stale_mounts {
            facts.push(Observation::StaleMounts { assignment: number, disks: stale });
        }
        if assignment.lost && self.disks.is_all_cut() {
            facts.push(Observation::Returned { assignment: number });
        }
        let mut news = happenings;
        news.extend(self.allocs.take_reports());
        news.extend(facts.iter().filter(|fact| !self.told.contains(fact)).cloned());
        self.told = facts;
        if !news.is_empty() {
            turn.effects.push(Effect::Report(news));
            self.renewals.probe(turn.now.up);
        }
    }

    fn take_saves(&mut self) -> Vec<Save> {
        let mut saves = Vec::new();
        self.allocs.take_saves(&mut saves);
        self.disks.take_saves(&mut saves);
        self.replicas.take_saves(&mut saves);
        // An assignment that changed nothing is not worth a write.
        let is_number_alone =
            self.saved_progress == Progress { assignment: self.saved_progress.assignment, ..self.progress.clone() };
        if self.progress != self.saved_progress && !(is_number_alone && saves.is_empty()) {
            self.saved_progress = self.progress.clone();
            saves.push(Save::Progress(self.progress.clone()));
        }
        saves
    }

    /// Takes effect in the next step.
    pub fn restart(&mut self, now: Now, alloc: AllocId, which: &Restart) -> Result<(), RestartRefusal> {
        self.allocs.restart(alloc, which, self.is_frozen(now, alloc))
    }

    /// Has the next step remove this allocation's directory, or all, as far as they are over. Returns how many.
    pub fn discard(&mut self, only: Option<AllocId>) -> usize {
        self.allocs.discard(only)
    }

    fn is_frozen(&self, now: Now, alloc: AllocId) -> bool {
        !self.renewals.is_valid(now.up) && self.allocs.is_guarded(alloc, &self.disks)
    }

    /// `None` for an allocation that is not on this node.
    pub fn inspect(&self, now: Now, alloc: AllocId) -> Option<Inspection> {
        self.allocs.inspect(alloc, self.is_frozen(now, alloc))
    }

    /// What the API shows of each allocation here.
    pub fn inspect_all(&self, now: Now) -> Vec<Inspection> {
        self.allocs.ids().filter_map(|alloc| self.inspect(now, alloc)).collect()
    }

    /// The latest, even if it has ended.
    pub fn lease(&self) -> Option<HeldLease> {
        self.renewals.held
    }

    /// The lease that the guard is known to enforce.
    pub fn enforced_lease(&self) -> Option<HeldLease> {
        self.enforced
    }

    /// Whether the servers know that nothing is left here, apart from system jobs if those are ignored.
    pub fn is_vacated(&self, ignore_system_jobs: bool) -> bool {
        self.assignment.as_ref().is_some_and(|assignment| {
            let stays = |alloc: &AllocOrder| ignore_system_jobs && self.allocs.is_system(alloc.id);
            let is_kept = |disk: &DiskOrder| {
                assignment.allocs.iter().flat_map(|each| &each.claims).any(|claim| claim.disk == disk.disk)
            };
            assignment.allocs.iter().all(stays) && assignment.disks.iter().all(is_kept) && !assignment.has_calls()
        })
    }

    /// Whether a call to a plugin is in flight, or the servers have yet to hear of its end.
    pub fn is_calling(&self) -> bool {
        let is_ordered = self.assignment.as_ref().is_some_and(Assignment::has_calls);
        is_ordered || self.disks.busy_plugins().next().is_some()
    }

    /// A task here that is a healthy controller of this plugin.
    pub fn controller(&self, plugin: &PluginId) -> Option<(PluginTask, ControllerAbilities)> {
        self.allocs.plugins().controller(plugin).map(|(task, abilities)| (task.clone(), abilities))
    }

    /// `None` unless the disk is published here.
    pub fn gauge(&self, disk: &DiskId) -> Option<Gauge> {
        self.disks.gauge(disk, &self.allocs.plugins())
    }

    /// `None` for a task that is not on this node.
    pub fn has_task_ended(&self, task: &TaskKey) -> Option<bool> {
        self.allocs.has_ended(task)
    }
}
