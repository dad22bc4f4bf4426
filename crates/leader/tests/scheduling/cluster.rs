//! A leader, its state and a clock. The tests play the nodes.

use pannier_leader::{Decision, Leader, Request, Settings};
use pannier_model::*;
use pannier_state::{Command, Refusal, State};

pub struct Cluster {
    pub state: State,
    pub now: Now,
    /// What the next leader is started with.
    pub settings: Settings,
    /// The nodes that leaders have asked to have turned off.
    pub powered_off: Vec<NodeId>,
    leader: Leader,
    dice: Dice,
}

pub fn node(number: u128) -> NodeId {
    NodeId::from_bits(number)
}

pub fn key(job: &str) -> JobKey {
    JobKey::new(Namespace::standard(), job)
}

/// Each allocation takes 100 MHz and 300 MB. `edit` changes its one group.
pub fn job(name: &str, job_type: JobType, count: u32, edit: impl FnOnce(&mut TaskGroup)) -> Job {
    let task = Task { name: "main".into(), driver: "exec".into(), ..Task::default() };
    let reschedule_policy = (!job_type.runs_on_every_node()).then(|| ReschedulePolicy::default_for(job_type));
    let mut group = TaskGroup { name: "g".into(), count, tasks: vec![task], reschedule_policy, ..TaskGroup::default() };
    edit(&mut group);
    Job { id: name.into(), job_type, task_groups: vec![group], ..Job::default() }
}

/// A version that needs new tasks.
pub fn revised(job: &Job) -> Job {
    let mut job = job.clone();
    job.task_groups[0].tasks[0].env.entry("REVISION".into()).or_default().push('+');
    job
}

impl Cluster {
    /// Node N has 1,000 MB and three cores, and is in rack `rN`. The odd ones are on the host network `lan`.
    pub fn new(nodes: u128) -> Self {
        let state = State::default();
        let now = Now::default() + Span::hours(1);
        let settings = Settings::default();
        let leader = Leader::new(&state, settings.clone(), now, 1);
        let mut cluster = Self { leader, state, now, settings, powered_off: Vec::new(), dice: Dice::new(2) };
        (1..=nodes).for_each(|number| cluster.add_node(number));
        cluster
    }

    pub fn decide(&mut self, requests: Vec<Request>) {
        let decision = self.decide_once(requests);
        assert!(decision.results.iter().all(Result::is_ok), "{:?}", decision.results);
        assert!(self.leader.next_wake(self.now.up) > self.now.up, "the leader does not settle");
    }

    /// One batch, whatever is refused or left over.
    pub fn decide_once(&mut self, requests: Vec<Request>) -> Decision {
        let decision = self.leader.decide(&self.state, self.now, requests);
        assert_eq!(decision.faults, []);
        self.state.apply_batch(&decision.batch).unwrap();
        assert!(self.state == decision.state, "the leader foresaw another state");
        self.powered_off.extend(decision.to_power_off.iter().map(|(node, _)| node));
        decision
    }

    pub fn apply(&mut self, command: Command) {
        self.decide(vec![Request::Apply(command)]);
    }

    pub fn try_apply(&mut self, command: Command) -> Result<(), Refusal> {
        self.state.clone().apply(self.now.wall, &command).map(|_| self.apply(command))
    }

    pub fn new_eval(&mut self) -> EvalId {
        EvalId::from_bits(self.dice.id())
    }

    /// The new leader knows only the state.
    pub fn change_leader(&mut self) {
        self.state = State::restore(self.state.snapshot()).unwrap();
        self.leader = Leader::new(&self.state, self.settings.clone(), self.now, self.dice.id());
    }

    pub fn pass(&mut self, span: Span) {
        self.now = self.now + span;
        self.decide(Vec::new());
    }

    pub fn add_node(&mut self, number: u128) {
        let lan = HostNetwork { address: [10, 0, 0, number as u8].into(), reserved_ports: [22].into() };
        let facts = NodeFacts {
            id: node(number),
            datacenter: "dc1".into(),
            pool: "default".into(),
            meta: [("rack".into(), format!("r{number}").into())].into(),
            drivers: [("exec".into(), DriverStatus { detected: true, healthy: true, ..Default::default() })].into(),
            total: Capacity { cpu_mhz: 4_000, memory_mb: 1_000, disk_mb: 40_000 },
            cores: [0, 1, 2].into(),
            core_mhz: 1_000,
            machine: MachineKind::Physical,
            host_networks: [("lan".into(), lan)].into_iter().filter(|_| number % 2 == 1).collect(),
            dynamic_ports: (20_000, 20_001),
            ..NodeFacts::default()
        };
        self.apply(Command::RegisterNode { facts: facts.into(), lease: Span::secs(10) });
    }

    pub fn submit(&mut self, job: &Job) {
        let eval = EvalId::from_bits(self.dice.id());
        self.apply(Command::RegisterJob { spec: job.clone().into(), eval, check_index: None });
    }

    pub fn stop(&mut self, job: &str) {
        let eval = EvalId::from_bits(self.dice.id());
        self.apply(Command::StopJob { job: key(job), purge: false, eval });
    }

    /// By slot, then by node.
    pub fn live(&self, job: &str) -> Vec<Allocation> {
        let mut live: Vec<_> = self.state.allocs_of(&key(job)).filter(|alloc| alloc.is_live()).cloned().collect();
        live.sort_by_key(|alloc| (alloc.slot, alloc.node));
        live
    }

    pub fn nodes_of(&self, job: &str) -> Vec<u128> {
        let mut nodes: Vec<_> = self.live(job).iter().map(|alloc| alloc.node.bits()).collect();
        nodes.sort_unstable();
        nodes
    }

    pub fn unplaced(&self, job: &str) -> Option<Unplaced> {
        Some(self.state.blocked_eval(&key(job))?.unplaced["g"].clone())
    }

    pub fn report(&mut self, alloc: &Allocation, report: AllocReport) {
        self.apply(Command::Observe { node: alloc.node, seen: vec![Observation::Alloc(alloc.id, report.into())] });
    }

    pub fn judge(&mut self, alloc: &Allocation, healthy: bool) {
        let health = Some(Health { healthy, at: self.now.wall, deployment: alloc.deployment });
        self.report(alloc, AllocReport { status: ClientStatus::Running, health, ..AllocReport::default() });
    }

    pub fn end(&mut self, alloc: &Allocation, status: ClientStatus) {
        let tasks = [("main".into(), TaskState { finished_at: Some(self.now.wall), ..TaskState::default() })].into();
        self.report(alloc, AllocReport { status, tasks, released: true, ..AllocReport::default() });
    }

    /// Submits a job, and has all of its allocations turn healthy.
    pub fn run(&mut self, job: &Job) -> Vec<Allocation> {
        self.submit(job);
        self.live(&job.id).iter().for_each(|alloc| self.judge(alloc, true));
        self.live(&job.id)
    }
}
