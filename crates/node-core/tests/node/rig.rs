//! A core with a clock, whose tasks start at once and end when a test says so.

use std::sync::Arc;

use pannier_model::*;
use pannier_node_core::*;

const LEASE: Span = Span::hours(100);

pub struct Rig {
    core: NodeCore,
    now: Now,
    pub assignment: Assignment,
    jobs: Vec<Arc<JobVersion>>,
    /// About the allocation that was added last.
    pub report: Arc<AllocReport>,
    pub has_reported_unstage: bool,
    /// What the latest probe was to look at.
    pub probed: Vec<String>,
    pub is_last_probe: bool,
    /// The latest.
    pub orders: GuardOrders<TaskKey>,
    /// Why the node last said that the lease is no proof.
    pub ungated: Option<String>,
    pub is_gated: bool,
    pub has_confirmed_fencing: bool,
    /// What its latest report of an unstage said.
    pub has_unreserved: bool,
    /// Whether any call was to clear a reservation.
    pub has_asked_to_clear: bool,
    is_renewed: bool,
}

pub fn task(name: &str) -> Task {
    Task { name: name.into(), ..Task::default() }
}

impl Rig {
    pub fn new() -> Self {
        let now = Now::default() + Span::hours(1);
        let settings =
            Settings { boot: "1".into(), can_freeze: true, max_kill_timeout: Span::secs(30), finished_kept: 9 };
        let mut core = NodeCore::new(settings, Records::default(), now);
        core.handle(now, Event::Connected);
        let (assignment, jobs, report, probed) = Default::default();
        Self {
            core,
            now,
            assignment,
            jobs,
            report,
            probed,
            has_reported_unstage: false,
            is_last_probe: false,
            orders: GuardOrders::default(),
            ungated: None,
            is_gated: false,
            has_confirmed_fencing: false,
            has_unreserved: false,
            has_asked_to_clear: false,
            is_renewed: true,
        }
    }

    pub fn add(&mut self, job_type: JobType, group: TaskGroup, claims: Vec<Claim>) -> Vec<String> {
        let index = self.jobs.len() as u64 + 1;
        let spec = Job { job_type, task_groups: vec![group], ..Job::default() }.into();
        self.jobs.push(JobVersion { spec, index, ..JobVersion::default() }.into());
        let id = AllocId::from_bits(index.into());
        self.assignment.allocs.push(AllocOrder { id, job_index: index, claims, ..AllocOrder::default() });
        self.assign()
    }

    pub fn assign(&mut self) -> Vec<String> {
        self.assignment.number += 1;
        self.tell(Event::Assigned { assignment: self.assignment.clone(), jobs: self.jobs.clone() })
    }

    /// Asks the allocation that was added last to stop.
    pub fn stop(&mut self) -> Vec<String> {
        self.assignment.allocs.last_mut().unwrap().stop = Some(StopReason::NotNeeded);
        self.assign()
    }

    pub fn hear(&mut self, task: &str, news: TaskNews) -> Vec<String> {
        let job = self.jobs.iter().find(|job| job.spec.task_groups[0].task(task).is_some()).unwrap();
        self.tell(Event::Task(TaskKey { alloc: AllocId::from_bits(job.index.into()), task: task.into() }, news))
    }

    pub fn exit(&mut self, task: &str, code: i32) -> Vec<String> {
        self.hear(task, TaskNews::Exited { exit: Exit { code, ..Exit::default() }, at: self.now.wall, lost: None })
    }

    pub fn pass(&mut self, span: Span) -> Vec<String> {
        self.now = self.now + span;
        self.tell(Event::RenewNow)
    }

    pub fn restart(&mut self, which: &Restart) -> Result<Vec<String>, RestartRefusal> {
        self.core.restart(self.now, AllocId::from_bits(self.jobs.len() as u128), which)?;
        Ok(self.pass(Span::ZERO))
    }

    pub fn lose_lease(&mut self) {
        self.is_renewed = false;
        self.pass(LEASE);
    }

    /// Returns the starts, stops and node calls that follow.
    pub fn tell(&mut self, event: Event) -> Vec<String> {
        let mut events = vec![event];
        let mut done = Vec::new();
        let lease = Some(Lease { length: LEASE, terms: 0, after: 0, epoch: 0 });
        events.extend(self.is_renewed.then_some(Event::Renewed { sent: self.now.up, lease }));
        loop {
            events.drain(..).for_each(|event| self.core.handle(self.now, event));
            let output = self.core.step(self.now);
            for effect in output.effects {
                match effect {
                    Effect::Start(launch) => {
                        done.push(format!("start {}", launch.key.task));
                        events.push(Event::Task(launch.key, TaskNews::Running { since: self.now.wall }));
                    }
                    Effect::Stop { task, how: Stop::Kill } => done.push(format!("kill {}", task.task)),
                    Effect::Stop { task, .. } => done.push(format!("stop {}", task.task)),
                    Effect::NodeCall(call) => {
                        self.has_asked_to_clear |= call.clears_reservation;
                        let whose = if call.plugin.is_some() { "" } else { "own " };
                        done.push(format!("{whose}{}", call.kind));
                    }
                    Effect::Probe { dirs, is_last_chance, .. } => {
                        self.probed = dirs;
                        self.is_last_probe = is_last_chance;
                    }
                    Effect::Guard(orders) => self.orders = orders,
                    Effect::Report(seen) => seen.into_iter().for_each(|each| self.observe(each)),
                    _ => {}
                }
            }
            if events.is_empty() && output.wake_in != Some(Span(1)) {
                return done;
            }
        }
    }

    fn observe(&mut self, seen: Observation) {
        match seen {
            Observation::Alloc(id, report) if id.bits() == self.jobs.len() as u128 => self.report = report,
            Observation::Ungated { why, .. } => self.ungated = Some(why),
            Observation::Gated { .. } => self.is_gated = true,
            Observation::FencingConfirmed { .. } => self.has_confirmed_fencing = true,
            Observation::Unstaged { has_unreserved, .. } => {
                self.has_reported_unstage = true;
                self.has_unreserved = has_unreserved;
            }
            _ => {}
        }
    }
}
