//! A leader, its state and a clock. The tests play the nodes.

use std::sync::Arc;

use pannier_explain::Explainer;
use pannier_leader::{Leader, Request, Settings};
use pannier_model::*;
use pannier_state::{Command, State};
use pannier_wire::{Cause, Explanation};
use serde_json::{Value, json};

pub struct Cluster {
    pub state: State,
    leader: Leader,
    pub now: Now,
    ids: u128,
}

pub fn node(number: u128) -> NodeId {
    NodeId::from_bits(number << 96)
}

pub fn disk(name: &str) -> DiskId {
    DiskId { plugin: "disk".into(), external_id: name.into() }
}

pub fn causes(explanation: &Explanation) -> Vec<Cause> {
    explanation.waits.iter().map(|wait| wait.cause).collect()
}

impl Cluster {
    /// One node, with a plugin that attaches.
    pub fn new() -> Self {
        let state = State::default();
        let now = Now::default() + Span::hours(1);
        let mut cluster = Self { leader: Leader::new(&state, Settings::default(), now, 1), state, now, ids: 0 };
        let task = json!({"Name": "plugin", "Driver": "exec", "CSIPluginConfig": {"ID": "disk", "Type": "monolith"}});
        cluster.submit(json!({"ID": "plugin", "Type": "system", "TaskGroups": [{"Name": "plugin", "Tasks": [task]}]}));
        cluster.add_node(1);
        cluster
    }

    fn decide(&mut self, requests: Vec<Request>) {
        let decision = self.leader.decide(&self.state, self.now, requests);
        assert_eq!(decision.faults, []);
        assert!(decision.results.iter().all(Result::is_ok), "{:?}", decision.results);
        self.state.apply_batch(&decision.batch).unwrap();
        let explainer = self.explainer();
        for alloc in self.state.allocs(..).filter(|alloc| alloc.client_status() == ClientStatus::Pending) {
            assert!(explainer.alloc(alloc).reason.is_some(), "no answer for {alloc:?}");
        }
    }

    pub fn apply(&mut self, command: Command) {
        self.decide(vec![Request::Apply(command)]);
    }

    pub fn pass(&mut self, span: Span) {
        self.now = self.now + span;
        self.decide(Vec::new());
    }

    pub fn see(&mut self, node: NodeId, seen: Observation) {
        self.apply(Command::Observe { node, seen: vec![seen] });
    }

    pub fn add_node(&mut self, number: u128) {
        let facts = NodeFacts {
            id: node(number),
            name: format!("n{number}"),
            datacenter: "dc1".into(),
            pool: "default".into(),
            drivers: [("exec".into(), DriverStatus { detected: true, healthy: true, ..Default::default() })].into(),
            total: Capacity { cpu_mhz: 4000, memory_mb: 4000, disk_mb: 40_000 },
            ..NodeFacts::default()
        };
        self.apply(Command::RegisterNode { facts: facts.into(), lease: Span::secs(10) });
        self.set_plugin_health(number, true);
    }

    pub fn set_plugin_health(&mut self, number: u128, healthy: bool) {
        let alloc = self.state.instances_on(node(number)).next().unwrap().alloc.id;
        let plugin = healthy.then(|| PluginReport {
            controller: Some(ControllerAbilities { attaches: true, creates: true, ..Default::default() }),
            node: Some(NodeAbilities::default()),
            ..PluginReport::default()
        });
        let tasks = [("plugin".into(), TaskState { plugin: plugin.map(Box::new), ..TaskState::default() })].into();
        self.report(alloc, AllocReport { status: ClientStatus::Running, tasks, ..AllocReport::default() });
    }

    pub fn report(&mut self, alloc: AllocId, report: AllocReport) {
        self.see(self.state.alloc(alloc).unwrap().node, Observation::Alloc(alloc, Arc::new(report)));
    }

    pub fn submit(&mut self, job: Value) {
        self.ids += 1;
        let spec = Job::from_wire(job).unwrap().into();
        self.apply(Command::RegisterJob { spec, eval: EvalId::from_bits(self.ids), check_index: None });
    }

    /// Registers a volume, and submits a job of the same name that uses it.
    pub fn ask(&mut self, name: &str, fencing: Fencing) {
        let key = VolumeKey::new("default", name);
        let capabilities = vec![Capability::default()];
        let volume = Volume { key, disk: disk(name), capabilities, fencing: Some(fencing), ..Volume::default() };
        self.apply(Command::PutVolume(volume.into()));
        self.submit(database(name));
    }

    /// Has a database running on node 1, and then adds node 2.
    pub fn with_database(fencing: Fencing) -> Self {
        let mut cluster = Self::new();
        cluster.ask("db", fencing);
        cluster.answer("db", None);
        let alloc = cluster.live("db");
        let deployment = cluster.state.alloc(alloc).unwrap().deployment;
        let health = Some(Health { healthy: true, at: cluster.now.wall, deployment });
        cluster.report(alloc, AllocReport { status: ClientStatus::Running, health, ..AllocReport::default() });
        cluster.add_node(2);
        cluster
    }

    /// Ends the disk's call in flight.
    pub fn answer(&mut self, name: &str, error: Option<(CallErrorKind, &str)>) {
        let call = self.state.disk(&disk(name)).unwrap().call().unwrap();
        let outcome = error.map_or(Ok(Properties::new()), |(kind, text)| Err(CallError::new(kind, text)));
        self.see(call.runner, Observation::CallEnded { disk: disk(name), call: call.id, outcome });
    }

    pub fn live(&self, job: &str) -> AllocId {
        self.state.allocs_of(&JobKey::new("default", job)).find(|alloc| alloc.is_live()).unwrap().id
    }

    pub fn explainer(&self) -> Explainer<'_> {
        Explainer::new(&self.state, self.now.wall)
    }

    pub fn alloc(&self, job: &str) -> Explanation {
        self.explainer().alloc(self.state.alloc(self.live(job)).unwrap())
    }

    pub fn job(&self, job: &str) -> Explanation {
        self.explainer().job(self.state.job(&JobKey::new("default", job)).unwrap())
    }

    pub fn volume(&self, name: &str) -> Explanation {
        self.explainer().volume(self.state.volume(&VolumeKey::new("default", name)).unwrap())
    }

    pub fn node(&self, number: u128) -> Explanation {
        self.explainer().node(self.state.node(node(number)).unwrap())
    }
}

pub fn database(name: &str) -> Value {
    let volume =
        json!({"Type": "csi", "Source": name, "AccessMode": "single-node-writer", "AttachmentMode": "file-system"});
    json!({"ID": name, "TaskGroups": [{"Name": "db", "Volumes": {"data": volume}, "Tasks": [{"Name": "db", "Driver": "exec"}]}]})
}
