//! A node's agent, as `pannier-node` runs it: events to the core, its records to the journal, and then its effects.

use std::collections::BTreeMap;
use std::sync::Arc;

use pannier_model::{Capacity, CopyStatus, DiskId, DriverStatus, HostNetwork, NodeFacts, ReplicaHost, RunId, Span};
use pannier_node_core::{Effect, Event, GuardOrders, NodeCore, Output, Records, Save, Settings, TaskKey, WriteBehind};
use pannier_protocol::ToServer;

use crate::Rare;
use crate::focus::Focus;
use crate::jobs::DRIVER;
use crate::tasks::Supervision;
use crate::world::{World, note};

const IDLE_STEP: Span = Span::secs(2);

pub(crate) struct Agent {
    pub core: NodeCore,
    pub facts: Arc<NodeFacts>,
    pub hung_until: Span,
    /// It dies in its next step that has something to save.
    pub is_doomed: bool,
    pub stream: Option<usize>,
    pub correspondence: pannier_model::Correspondence,
    pub streams_opened: u32,
    pub orders: GuardOrders<TaskKey>,
    behind: WriteBehind,
    pub guard_follows: u64,
    pub tasks: BTreeMap<TaskKey, Supervision>,
    pub asked_reading: u64,
    pub told_reading: (u64, BTreeMap<u16, CopyStatus>),
    seeks_leader: bool,
    is_dialling: bool,
    steps_at: Option<Span>,
}

impl Agent {
    pub fn is_searching(&self) -> bool {
        self.stream.is_none() || self.seeks_leader
    }
}

fn replica_host(host: usize) -> ReplicaHost {
    ReplicaHost { key: format!("key of n{host}"), endpoint: ([10, 0, 0, host as u8], 4649).into(), capacity: 1 << 40 }
}

fn store<K: Ord, V>(table: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
    match value {
        Some(value) => table.insert(key, value),
        None => table.remove(&key),
    };
}

impl World {
    pub fn agent(&mut self, host: usize) -> &mut Agent {
        self.machines[host].agent.as_mut().expect("an agent's work runs only while the agent does")
    }

    /// The work waits while the agent hangs, and is dropped if this run of it has ended.
    pub fn in_run(&mut self, host: usize, run: RunId, delay: Span, work: impl FnOnce(&mut Self) + 'static) {
        self.after(delay, move |world| {
            match world.machines[host].agent.as_ref().filter(|agent| agent.facts.run == run).map(|it| it.hung_until) {
                Some(until) if until > world.now => world.in_run(host, run, world.until(until), work),
                Some(_) => work(world),
                None => {}
            }
        });
    }

    pub fn in_agent(&mut self, host: usize, delay: Span, work: impl FnOnce(&mut Self) + 'static) {
        if let Some(agent) = &self.machines[host].agent {
            self.in_run(host, agent.facts.run, delay, work);
        }
    }

    pub fn start_agent(&mut self, host: usize) {
        if self.machines[host].agent.is_some() {
            return;
        }
        let Records { progress, jobs, allocs, disks, replicas } = self.machines[host].journal.clone();
        let records = Records {
            progress: self.recode(progress),
            replicas: replicas.into_iter().map(|(key, copy)| (key, self.recode(copy))).collect(),
            jobs: jobs.into_iter().map(|(key, job)| (key, self.recode(job))).collect(),
            allocs: allocs.into_iter().map(|(key, alloc)| (key, self.recode(alloc))).collect(),
            disks: disks.into_iter().map(|(key, disk)| (key, self.recode(disk))).collect(),
        };
        let facts = NodeFacts {
            id: self.machines[host].id,
            name: format!("n{host}"),
            pool: "default".into(),
            drivers: [(DRIVER.into(), DriverStatus { detected: true, healthy: true, ..Default::default() })].into(),
            total: Capacity { cpu_mhz: 8_000, memory_mb: 16_000, disk_mb: 100_000 },
            cores: [0, 1].into(),
            core_mhz: 4_000,
            host_networks: [(
                "lan".into(),
                HostNetwork { address: [10, 0, 0, host as u8].into(), reserved_ports: [].into() },
            )]
            .into(),
            machine: self.machines[host].kind,
            boot: format!("boot {}", self.machines[host].boots),
            run: RunId::from_bits(self.chance.id()),
            replication: (self.focus == Focus::Replicas).then(|| Ok(replica_host(host))),
            ..NodeFacts::default()
        };
        let settings =
            Settings { boot: facts.boot.clone(), can_freeze: true, max_kill_timeout: Span::secs(30), finished_kept: 2 };
        note!(self, "n{host}: the agent starts");
        self.machines[host].agent = Some(Agent {
            core: NodeCore::new(settings, records, self.time_on(host)),
            facts: facts.into(),
            hung_until: Span::ZERO,
            is_doomed: false,
            stream: None,
            streams_opened: 0,
            correspondence: Default::default(),
            orders: GuardOrders::default(),
            behind: WriteBehind::default(),
            guard_follows: 0,
            tasks: BTreeMap::new(),
            asked_reading: 0,
            told_reading: Default::default(),
            seeks_leader: true,
            is_dialling: false,
            steps_at: None,
        });
        self.wake_agent(host, Span::ZERO);
        self.repeat_orders(host);
    }

    pub fn stop_agent(&mut self, host: usize, away_for: Span) {
        note!(self, "n{host}: the agent is gone");
        if let Some(stream) = self.machines[host].agent.take().and_then(|agent| agent.stream)
            && self.machines[host].is_reachable(self.now)
        {
            self.close_session(stream);
        }
        self.in_boot(host, away_for, move |world| world.start_agent(host));
    }

    pub fn tell(&mut self, host: usize, event: Event) {
        let now = self.time_on(host);
        self.agent(host).core.handle(now, event);
        // Events that arrive close together share a step.
        let delay = self.chance.millis(0, 2);
        self.wake_agent(host, delay);
    }

    fn wake_agent(&mut self, host: usize, wait: Span) {
        let at = self.now + wait;
        if self.agent(host).steps_at.is_none_or(|planned| at < planned) {
            self.agent(host).steps_at = Some(at);
            self.in_agent(host, wait, move |world| {
                if world.agent(host).steps_at.take_if(|planned| *planned == at).is_some() {
                    world.step_agent(host);
                }
            });
        }
    }

    fn step_agent(&mut self, host: usize) {
        let now = self.time_on(host);
        let Output { saves, effects, seeks_leader, wake_in } = self.agent(host).core.step(now);
        let dies = self.agent(host).is_doomed && !saves.is_empty() && self.is_guard_safe(host) && self.is_stormy();
        self.agent(host).behind.push(saves, effects);
        let mut effects = Vec::new();
        match self.agent(host).behind.begin_write() {
            Some(saves) if !dies && self.strikes(1) => self.save_slowly(host, saves),
            Some(saves) if !dies || self.chance.percent(70) => {
                self.save(host, saves);
                effects = self.agent(host).behind.end_write();
            }
            _ => {}
        }
        effects.append(&mut self.agent(host).behind.take_ready());
        if dies {
            self.tally.add(Rare::AgentKilledBetweenSaveAndEffects);
            let away_for = self.chance.outage();
            return self.stop_agent(host, away_for);
        }
        self.machines[host].lease = self.agent(host).core.lease().or(self.machines[host].lease);
        effects.into_iter().for_each(|effect| self.perform(host, effect));
        self.agent(host).seeks_leader = seeks_leader;
        if !self.agent(host).is_dialling {
            self.search(host, 0);
        }
        let wait = self.machines[host].clock.lasts(wake_in.map_or(IDLE_STEP, |wait| wait.min(IDLE_STEP)));
        self.wake_agent(host, wait);
    }

    fn save_slowly(&mut self, host: usize, saves: Vec<Save>) {
        self.tally.add(Rare::NodeDiskStalled);
        let takes = self.chance.millis(200, 12_000);
        note!(self, "n{host}: its disk stalls for {}", takes.rounded());
        self.in_agent(host, takes, move |world| {
            world.save(host, saves);
            world.agent(host).behind.end_write().into_iter().for_each(|effect| world.perform(host, effect));
            world.wake_agent(host, Span::ZERO);
        });
    }

    fn save(&mut self, host: usize, saves: Vec<Save>) {
        write_down(&mut self.machines[host].journal, saves);
    }

    fn search(&mut self, host: usize, tries: u32) {
        let agent = self.agent(host);
        agent.is_dialling = agent.is_searching();
        if agent.is_dialling {
            self.dial(host);
            let pause = Span::millis(if tries < 10 { 500 } else { 1_000 });
            self.in_agent(host, pause, move |world| world.search(host, tries + 1));
        }
    }

    fn perform(&mut self, host: usize, effect: Effect) {
        let latest_orders = self.agent(host).orders.number;
        let orders_if = |is_guarded: bool| if is_guarded { latest_orders } else { 0 };
        match effect {
            Effect::Guard(orders) => {
                self.agent(host).orders = orders;
                self.instruct_guard(host);
            }
            Effect::Renew { sent, terms } => self.send_to_server(host, ToServer::Renew { sent, terms }),
            Effect::Report(seen) => self.send_to_server(host, ToServer::Observed(seen)),
            Effect::Prepare(_) | Effect::Offer { .. } | Effect::RemoveAllocDir(_) | Effect::EmptyAllocDir(_) => {}
            Effect::Start(launch) => self.start_task(host, orders_if(launch.is_guarded), launch),
            Effect::Adopt(launch) => self.adopt_task(host, launch.key, launch.run),
            Effect::Stop { task, how } => self.stop_task(host, task, how),
            Effect::Destroy { task, .. } => self.destroy_task(host, task),
            Effect::NodeCall(call) => {
                self.once_guard_knows(host, orders_if(call.is_guarded), move |world| world.node_call(host, *call));
            }
            Effect::CutOff { disk, tasks, dirs, is_guarded, .. } => {
                self.cut_off(host, disk, tasks, dirs, orders_if(is_guarded));
            }
            Effect::ControllerCall { order, plugin, .. } => self.controller_call(host, *order, plugin.key),
            Effect::ErrandCall { order, plugin, .. } => self.errand_call(host, *order, plugin.key),
            Effect::Probe { disk, dirs, .. } => self.probe_mounts(host, disk, dirs),
            Effect::Replica { order, action } => self.act_on_copy(host, order, action),
            Effect::ReadReplicas(number) => {
                self.agent(host).asked_reading = number;
                self.in_agent(host, Span::millis(1), move |world| world.read_copies(host));
            }
            Effect::Tunnels(tunnels) => self.replication.hosts[host].tunnels = tunnels,
            Effect::StartChore { .. } | Effect::StopChore(_) => unreachable!("no simulated user begins a transfer"),
            Effect::Snapshot(order) => self.snapshot_copy(host, order),
        }
    }

    pub fn once_guard_knows(&mut self, host: usize, orders: u64, work: impl FnOnce(&mut Self) + 'static) {
        let pause = self.chance.millis(0, 20);
        self.in_agent(host, pause, move |world| match world.agent(host).guard_follows >= orders {
            true => work(world),
            false => world.once_guard_knows(host, orders, work),
        });
    }

    fn cut_off(&mut self, host: usize, disk: DiskId, tasks: Vec<TaskKey>, dirs: Vec<String>, orders: u64) {
        let delay = if self.strikes(30) { self.chance.millis(100, 3_000) } else { self.chance.millis(0, 10) };
        self.in_agent(host, delay, move |world| {
            world.kill_frozen(host, &tasks);
            world.once_guard_knows(host, orders, move |world| {
                note!(world, "n{host} cuts off {}", disk.external_id);
                world.tally.add(Rare::DiskCutOff);
                world.machines[host].mounted_at(&dirs).for_each(|each| each.is_cut = true);
                world.kill_frozen(host, &tasks);
                world.tell(host, Event::CutOff(disk));
            });
        });
    }
}

fn write_down(journal: &mut Records, saves: Vec<Save>) {
    for save in saves {
        match save {
            Save::Progress(progress) => journal.progress = progress,
            Save::Job(index, job) => store(&mut journal.jobs, index, job),
            Save::Alloc(id, alloc) => store(&mut journal.allocs, id, alloc),
            Save::Disk(id, disk) => store(&mut journal.disks, id, disk),
            Save::Replica(id, copy) => store(&mut journal.replicas, id, copy),
        }
    }
}
