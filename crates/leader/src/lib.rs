//! All that a leader decides, as one function of the state, the requests and the time. No I/O.
//!
//! Requests and everything that follows from them go into one batch: a job is placed and granted its disks in the
//! commit that registers it. Nothing takes effect before that batch is applied.

mod agenda;
mod round;

use std::collections::{BTreeMap, BTreeSet};

use pannier_model::{
    Alarm, Dice, DiskId, FENCE_MARGIN, FeatureLevel, FencePolicy, Index, JobKey, NameSeed, NodeId, Now,
    SchedulerConfig, Span, Uptime, VolumeType,
};
use pannier_scheduler::{DrainStep, Pass, drain_step, due_launch, garbage, schedule};
use pannier_state::{Batch, Changes, Command, Refusal, State};
use pannier_volumes::{DiskPlan, Planner, due_backup, errand_step, transfer_step};

use self::agenda::{Agenda, Item};
use self::round::Round;
pub use pannier_scheduler::Retention;

const SWEEP_INTERVAL: Span = Span::secs(10);
/// How often a machine is to be turned off until that has worked. A try that is still running is left to end.
const POWER_FENCE_INTERVAL: Span = Span::secs(10);
/// Roughly in records written. It keeps a log entry small, and other requests from waiting long.
const BATCH_WEIGHT: usize = 2000;
/// While disks are moving, a batch takes only this much of the jobs that have none, since each step waits for one.
const QUEUE_WEIGHT_BESIDE_DISKS: usize = BATCH_WEIGHT / 20;
/// Between two turns of a job whose pass is long. Drains and sweeps get theirs meanwhile.
const PASS_PAUSE: Span = Span::millis(20);
/// For how long after the commit of a step the answer to it is expected.
const DISKS_MOVING: Span = Span::millis(50);

/// The part of a server's configuration that decisions depend on.
#[derive(Clone, Debug)]
pub struct Settings {
    pub retention: Retention,
    pub collect_interval: Span,
    /// For a cluster in which it has never been set.
    pub scheduler: SchedulerConfig,
    pub fences: FencePolicy,
    /// The highest that every server knows. The state is raised to it, and no command above it is used.
    pub level: FeatureLevel,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            retention: Retention::default(),
            collect_interval: Span::minutes(5),
            scheduler: SchedulerConfig::default(),
            fences: FencePolicy::default(),
            level: FeatureLevel::KNOWN,
        }
    }
}

/// What a user or a node asks of the leader.
#[derive(Clone, Debug)]
pub enum Request {
    Apply(Command),
    /// Drops every record that is over, however young.
    CollectNow,
}

/// A batch to commit, the state that it leads to, and the answers to give once it is committed.
pub struct Decision {
    pub batch: Batch,
    /// What the batch makes of the state.
    pub state: State,
    /// For each request, the index of its command. They hold once the batch is committed.
    pub results: Vec<Result<Index, Refusal>>,
    pub changes: Changes,
    /// Lost nodes to turn off, each with the index of its loss.
    pub to_power_off: Vec<(NodeId, Index)>,
    /// The state refused what a planner asked for. Each is a bug.
    pub faults: Vec<(String, Refusal)>,
}

/// One leader's term. If a batch is not committed, it must be dropped.
#[derive(Clone, Debug)]
pub struct Leader {
    settings: Settings,
    dice: Dice,
    agenda: Agenda,
    stalled: BTreeSet<DiskId>,
    /// The jobs whose placements take more than one turn to try.
    passes: BTreeMap<JobKey, Pass>,
    /// When this leader learnt of each loss, which is no earlier than the lease ended.
    lost_at: BTreeMap<NodeId, Uptime>,
    powered_off_at: BTreeMap<NodeId, Uptime>,
    /// The last batch had a step for a disk. The next is decided only once that one is committed.
    has_moved_disks: bool,
    disks_move_until: Uptime,
    since: Uptime,
}

impl Leader {
    /// A new leader remembers nothing, so it starts by looking at everything in the state.
    pub fn new(state: &State, settings: Settings, now: Now, seed: u128) -> Self {
        let mut agenda = Agenda::default();
        agenda.add(state.jobs().map(|job| Item::Job(job.current.spec.key())));
        agenda.add(state.jobs_with_allocs().cloned().map(Item::Job));
        agenda.add(state.claimed_disks().cloned().map(Item::Disk));
        agenda.add(state.disks().map(|disk| Item::Disk(disk.id.clone())).chain([Item::Hold, Item::Sweep]));
        let tended = state.volumes().filter(|volume| volume.snapshot_schedule.is_some() || volume.backup.is_some());
        agenda.add(state.active_transfers().map(|transfer| Item::Transfer(transfer.id)));
        let busy = state.open_errands().map(|errand| &errand.volume);
        agenda.add(tended.map(|volume| &volume.key).chain(busy).cloned().map(Item::Errands));
        agenda.set_timer(&Item::Collect { forced: false }, Some(now.up + settings.collect_interval));
        let lost_at = state.nodes(..).filter(|node| node.loss.is_some()).map(|node| (node.id(), now.up)).collect();
        Self {
            settings,
            dice: Dice::new(seed),
            agenda,
            stalled: BTreeSet::new(),
            passes: BTreeMap::new(),
            lost_at,
            powered_off_at: BTreeMap::new(),
            has_moved_disks: false,
            disks_move_until: now.up,
            since: now.up,
        }
    }

    /// When `decide` has to be called even if there is no request.
    pub fn next_wake(&self, now: Uptime) -> Uptime {
        self.agenda.next_at(now).unwrap_or(now + SWEEP_INTERVAL)
    }

    /// Applies the requests to a copy of the state, and then plans whatever follows from them or is due.
    pub fn decide(&mut self, state: &State, now: Now, requests: Vec<Request>) -> Decision {
        if self.has_moved_disks {
            self.disks_move_until = now.up + DISKS_MOVING;
        }
        let mut round = Round::new(state, now);
        self.configure(&mut round);
        for request in requests {
            let result = match request {
                _ if round.state().epoch() != state.epoch() => {
                    Err(Refusal::Outdated { expected: state.index(), found: round.state().index() })
                }
                // Reports are many and hardly ever refused, like the steps that are planned below.
                Request::Apply(report @ Command::Observe { .. }) => self.apply(&mut round, report),
                Request::Apply(command) => {
                    round.expect_refusal();
                    self.apply(&mut round, command)
                }
                Request::CollectNow => {
                    self.agenda.add([Item::Collect { forced: true }]);
                    Ok(round.state().index())
                }
            };
            round.decision.results.push(result);
        }
        round.weight = 0;
        // All that this leader knows is of the state that a restore has replaced.
        while round.weight < BATCH_WEIGHT
            && round.state().epoch() == state.epoch()
            && let Some(item) = self.agenda.take(now.up, |job| queue_priority(round.state(), &self.passes, job))
        {
            if matches!(&item, Item::Job(job) if queue_priority(round.state(), &self.passes, job).is_some())
                && (!round.decision.changes.disks.is_empty() || now.up < self.disks_move_until)
            {
                round.weight = round.weight.max(BATCH_WEIGHT - QUEUE_WEIGHT_BESIDE_DISKS);
            }
            let mut alarm = Alarm::new(now.wall);
            let command = self.look_at(&item, &mut round, &mut alarm);
            self.agenda.set_timer(&item, alarm.rings_in().map(|wait| now.up + wait));
            match command.map(|command| self.apply(&mut round, command)) {
                Some(Ok(_)) => self.agenda.add([item]),
                // A new term looks at everything again once the level is raised.
                Some(Err(Refusal::AwaitsUpgrade)) => {}
                Some(Err(refusal)) => {
                    self.agenda.set_timer(&item, Some(now.up + SWEEP_INTERVAL));
                    round.decision.faults.push((format!("{item:?}"), refusal));
                }
                None => {}
            }
        }
        self.has_moved_disks = !round.decision.changes.disks.is_empty();
        round.decision
    }

    /// Commits what this leader's own settings add to the state. What the level does not allow yet is left for later.
    fn configure(&mut self, round: &mut Round) {
        let state = round.state();
        let mut commands = Vec::new();
        if state.level() < self.settings.level {
            commands.push(Command::RaiseLevel { level: self.settings.level, state: state.snapshot().into() });
        }
        if state.scheduler_config_index().is_none() && self.settings.scheduler != state.scheduler_config() {
            commands.push(Command::ConfigureScheduler(self.settings.scheduler));
        }
        if state.fence_policy() != Some(&self.settings.fences) {
            commands.push(Command::ConfigureFences(self.settings.fences.clone()));
        }
        if state.name_seed().is_none() {
            commands.push(Command::SeedNames(NameSeed(self.dice.below(u64::MAX))));
        }
        for command in commands {
            let _refused_only_for_its_level = self.apply(round, command);
        }
    }

    fn look_at(&mut self, item: &Item, round: &mut Round, alarm: &mut Alarm) -> Option<Command> {
        let state = &round.decision.state;
        match item {
            Item::Hold => {
                let hold = state.restoration()?.hold?;
                alarm.has_waited(self.since + hold - round.now.up).then(|| Command::EndHold(state.epoch()))
            }
            Item::Room => {
                self.agenda.add(state.unsettled_jobs().cloned().map(Item::Job));
                None
            }
            Item::Stalled => {
                self.agenda.add(std::mem::take(&mut self.stalled).into_iter().map(Item::Disk));
                let idle = state.open_errands().filter(|errand| errand.call.is_none());
                self.agenda.add(idle.map(|errand| Item::Errands(errand.volume.clone())));
                None
            }
            Item::Queue => None,
            Item::Job(job) => {
                let turn = schedule(state, job, self.passes.remove(job), alarm, &mut self.dice);
                round.weight += turn.weight;
                if let Some(pass) = turn.unfinished {
                    self.passes.insert(job.clone(), pass);
                    alarm.has_waited(PASS_PAUSE);
                }
                let command = (!turn.plan.is_empty()).then(|| Command::Plan(turn.plan.into()));
                command.or_else(|| due_launch(state, job, alarm, &mut self.dice))
            }
            Item::Disk(disk) => self.look_at_disk(disk, round, alarm),
            Item::Errands(volume) => errand_step(state, volume, alarm, &mut self.dice)
                .or_else(|| due_backup(state, volume, alarm, &mut self.dice)),
            Item::Transfer(id) => transfer_step(state, state.transfer(*id)?, alarm, &mut self.dice).ok(),
            Item::Drain(node) => match drain_step(state, *node, alarm)? {
                DrainStep::Evict(allocs, why) => Some(Command::Evict { allocs, why }),
                DrainStep::Finish => Some(Command::FinishDrain(*node)),
                DrainStep::Wait(_) => None,
            },
            Item::Sweep => {
                self.wake(state, &Changes { room: true, ..Changes::default() });
                alarm.has_waited(SWEEP_INTERVAL);
                None
            }
            &Item::Collect { forced } => {
                let retention = if forced { Retention::NONE } else { self.settings.retention };
                alarm.has_waited(if forced { Span::ZERO } else { self.settings.collect_interval });
                let garbage = garbage(state, retention, round.now.wall);
                (!garbage.is_empty()).then_some(Command::Collect(garbage))
            }
        }
    }

    fn look_at_disk(&mut self, disk: &DiskId, round: &mut Round, alarm: &mut Alarm) -> Option<Command> {
        let state = &round.decision.state;
        let now = round.now.up;
        let margin_left = |node| self.lost_at.get(&node).map_or(FENCE_MARGIN, |&lost_at| lost_at + FENCE_MARGIN - now);
        match (Planner { state, alarm, dice: &mut self.dice, margin_left: &margin_left }).next_step(disk) {
            DiskPlan::Do(command) => return Some(command),
            DiskPlan::Settled => drop(self.stalled.remove(disk)),
            DiskPlan::Stalled { to_power_off } => {
                self.stalled.insert(disk.clone());
                for node in to_power_off {
                    let last_try = self.powered_off_at.get(&node);
                    if last_try.is_none_or(|&last| alarm.has_waited(last + POWER_FENCE_INTERVAL - now))
                        && let Some(loss) = state.node(node).and_then(|node| node.loss)
                    {
                        self.powered_off_at.insert(node, now);
                        alarm.has_waited(POWER_FENCE_INTERVAL);
                        round.decision.to_power_off.push((node, loss.index));
                    }
                }
            }
        }
        None
    }

    fn apply(&mut self, round: &mut Round, command: Command) -> Result<Index, Refusal> {
        if command.level() > self.settings.level {
            return Err(Refusal::AwaitsUpgrade);
        }
        let changes = round.apply(command)?;
        for &node in &changes.nodes {
            if round.state().node(node).is_some_and(|node| node.loss.is_some()) {
                self.lost_at.entry(node).or_insert(round.now.up);
            } else {
                self.lost_at.remove(&node);
                self.powered_off_at.remove(&node);
            }
        }
        self.wake(round.state(), &changes);
        round.decision.changes.absorb(changes);
        Ok(round.state().index())
    }

    fn wake(&mut self, state: &State, changes: &Changes) {
        self.agenda.add(changes.jobs.iter().cloned().map(Item::Job));
        self.agenda.add(changes.disks.iter().cloned().map(Item::Disk));
        self.agenda.add(state.draining_nodes().map(Item::Drain));
        self.agenda.add(state.active_transfers().map(|transfer| Item::Transfer(transfer.id)));
        let of_disks = changes.disks.iter().flat_map(|disk| state.errands_on(disk)).map(|errand| &errand.volume);
        self.agenda.add(changes.volumes.iter().chain(of_disks).cloned().map(Item::Errands));
        self.agenda.add(changes.room.then_some(Item::Room));
        self.agenda.add((changes.room || changes.plugins).then_some(Item::Stalled));
    }
}

/// `None` for a job that is looked at before the disks, so that a disk is not let go from the node that is to keep it.
/// One with a long pass queues even so, since no failover may wait for it.
fn queue_priority(state: &State, passes: &BTreeMap<JobKey, Pass>, job: &JobKey) -> Option<u32> {
    let spec = &state.job(job)?.current.spec;
    let mut volumes = spec.task_groups.iter().flat_map(|group| group.volumes.values());
    let queues = passes.contains_key(job) || volumes.all(|volume| volume.volume_type != VolumeType::Csi);
    queues.then_some(spec.priority)
}
