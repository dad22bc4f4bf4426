//! A small cluster in which the example ledger holds its disk, for inputs to act on.

use std::sync::{Arc, LazyLock};

use pannier_explain::Explainer;
use pannier_hcl::Source;
use pannier_jobspec::{JobInputs, parse_job};
use pannier_leader::{Leader, Request, Settings};
use pannier_model::{
    AllocReport, Allocation, Capability, Capacity, ClientStatus, ControllerAbilities, DiskId, DriverStatus, EvalId,
    Job, NodeAbilities, NodeFacts, NodeId, Now, Observation, PluginReport, Span, TaskState, Timestamp, Uptime, Volume,
    VolumeKey,
};
use pannier_protocol::{decode, encode};
use pannier_state::{Command, State};

pub const NODE: NodeId = NodeId::from_bits(1);
pub const NOW: Now = Now { wall: Timestamp(1 << 60), up: Uptime(1 << 40) };
pub const LEDGER: &str = include_str!("../../../examples/ledger.nomad.hcl");
pub const PLUGIN: &str = include_str!("../../../examples/local-plugin.nomad.hcl");
/// A job of the largest count needs many batches, and the first few show as much.
const BATCHES_MAX: usize = 3;

#[derive(Clone)]
pub struct Cluster {
    pub state: State,
    leader: Leader,
}

pub fn facts(id: NodeId) -> Arc<NodeFacts> {
    let healthy = DriverStatus { detected: true, healthy: true, description: String::new() };
    Arc::new(NodeFacts {
        id,
        datacenter: "dc1".into(),
        pool: "default".into(),
        drivers: ["docker", "exec", "raw_exec"].map(|name| (name.to_owned(), healthy.clone())).into(),
        total: Capacity { cpu_mhz: 4000, memory_mb: 4000, disk_mb: 4000 },
        dynamic_ports: (20000, 20020),
        ..NodeFacts::default()
    })
}

pub fn plugin_report() -> Arc<AllocReport> {
    let controller = Some(ControllerAbilities { attaches: true, ..ControllerAbilities::default() });
    let node = Some(NodeAbilities { stages: true, ..NodeAbilities::default() });
    let task = TaskState {
        plugin: Some(PluginReport { controller, node, ..PluginReport::default() }.into()),
        ..TaskState::default()
    };
    AllocReport { status: ClientStatus::Running, tasks: [("plugin".into(), task)].into(), ..AllocReport::default() }
        .into()
}

impl Cluster {
    pub fn new() -> Self {
        static READY: LazyLock<Cluster> = LazyLock::new(Cluster::build);
        READY.clone()
    }

    fn build() -> Self {
        let state = State::default();
        let mut cluster = Self { leader: Leader::new(&state, Settings::default(), NOW, 1), state };
        let job = |text| Job::from_wire(parse_job(&Source::new("job", text), &JobInputs::default()).unwrap()).unwrap();
        cluster.submit(Command::RegisterNode { facts: facts(NODE), lease: Span::secs(10) });
        cluster.register(job(PLUGIN));
        let seen = cluster.state.allocs(..).map(|alloc| Observation::Alloc(alloc.id, plugin_report())).collect();
        cluster.submit(Command::Observe { node: NODE, seen });
        let key = VolumeKey::new("default", "ledger");
        let disk = DiskId { plugin: "local".into(), external_id: "ledger".into() };
        cluster.submit(Command::PutVolume(
            Volume { key, disk, capabilities: vec![Capability::default()], ..Volume::default() }.into(),
        ));
        cluster.register(job(LEDGER));
        cluster.submit(Command::RegisterNode { facts: facts(NodeId::from_bits(2)), lease: Span::secs(10) });
        assert!(cluster.state.allocs(..).any(Allocation::holds_a_disk));
        cluster
    }

    pub fn register(&mut self, job: Job) {
        let eval = EvalId::from_bits(self.state.index().into());
        self.submit(Command::RegisterJob { spec: job.into(), eval, check_index: None });
    }

    /// The command may be refused. What the planners make of it may not, and all of it must survive the log.
    pub fn submit(&mut self, command: Command) {
        let mut requests = vec![Request::Apply(command)];
        for _ in 0..BATCHES_MAX {
            let decision = self.leader.decide(&self.state, NOW, std::mem::take(&mut requests));
            assert_eq!(decision.faults, []);
            self.state.apply_batch(&decode(&encode(&decision.batch).unwrap()).unwrap()).unwrap();
        }
    }

    pub fn check_snapshot_and_explanations(&self) {
        let stored = encode(&self.state.snapshot()).unwrap();
        assert!(State::restore(decode(&stored).unwrap()).unwrap() == self.state, "a snapshot lost something");
        let explainer = Explainer::new(&self.state, NOW.wall);
        self.state.jobs().for_each(|job| drop(explainer.job(job)));
        self.state.volumes().for_each(|volume| drop(explainer.volume(volume)));
        self.state.nodes(..).for_each(|node| drop(explainer.node(node)));
    }
}
