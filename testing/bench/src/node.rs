//! A simulated node. It renews as a real one does, and whatever it is told to do succeeds at once.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use pannier_host::{new_id, uptime, wall_clock};
use pannier_model::{
    AllocId, AllocOrder, AllocReport, Amendment, CallId, Capacity, ClaimState, ClientStatus, ControllerAbilities,
    Correspondence, DiskOrder, DriverStatus, Health, Index, JobVersion, NodeAbilities, NodeFacts, NodeId, Observation,
    PluginReport, PluginType, Properties, Secret, Span, TaskEvent, TaskEventKind, TaskPhase, TaskState, Timestamp,
    Uptime, node_properties,
};
use pannier_protocol::{Answer, Hello, NODE_MESSAGE_BYTES_MAX, StorageAnswer, ToNode, ToServer, decode};
use pannier_rpc::Outbox;
use tokio::time::{Instant, sleep_until};

use crate::fleet::{Counter, Grant, Shared};
use crate::jobs::{CONTROL, TASK_MHZ};
use crate::search::{Offer, Search};

pub const VOLUMES_PER_NODE: u32 = 10;
const RENEWALS_PER_LEASE: i64 = 5;
const ASKING_INTERVAL: Duration = Duration::from_secs(1);
/// A report is followed by a renewal, at most this often.
const PROBE_INTERVAL: Span = Span::millis(250);

struct Node {
    shared: Arc<Shared>,
    number: u32,
    load: Arc<Counter>,
    facts: Arc<NodeFacts>,
    /// The index of its terms, and its end.
    lease: Option<(Index, Uptime)>,
    leased_from: Uptime,
    renewal_interval: Duration,
    last_renewal: Uptime,
    /// With the index of each one's job, and when it started.
    started: BTreeMap<AllocId, (Index, Timestamp)>,
    /// The versions that have a plugin, with its role. No other has to be read.
    plugins: BTreeMap<Index, PluginType>,
    calls_ended: BTreeSet<CallId>,
    correspondence: Correspondence,
}

/// About as many attributes as a real machine has.
fn facts(number: u32) -> NodeFacts {
    let filler = (0..30).map(|each| (format!("simulated.attribute.{each}"), format!("value of node {number}")));
    let disk = if number.is_multiple_of(4) { "ssd" } else { "hdd" };
    NodeFacts {
        id: NodeId::from_bits(new_id()),
        name: format!("n{number}"),
        datacenter: "dc1".into(),
        pool: "default".into(),
        class: if number == 0 { CONTROL } else { "work" }.into(),
        address: "127.0.0.1".into(),
        attributes: node_properties(filler.chain([("kernel.name".into(), "linux".into())])),
        meta: node_properties([("rack", format!("r{}", number % 25)), ("disk", disk.into())]),
        drivers: [("exec".into(), DriverStatus { detected: true, healthy: true, ..DriverStatus::default() })].into(),
        total: Capacity { cpu_mhz: 128 * TASK_MHZ, memory_mb: 256 << 10, disk_mb: 1 << 20 },
        dynamic_ports: (20_000, 32_000),
        ..NodeFacts::default()
    }
}

pub async fn run(shared: Arc<Shared>, number: u32, load: Arc<Counter>) {
    let (lease, leased_from, last_renewal, started, plugins, calls_ended) = Default::default();
    let facts = facts(number).into();
    let renewal_interval = ASKING_INTERVAL;
    let mut node = Node {
        shared,
        number,
        load,
        facts,
        lease,
        leased_from,
        renewal_interval,
        last_renewal,
        started,
        plugins,
        calls_ended,
        correspondence: Correspondence::default(),
    };
    let mut search = Search::new(node.shared.clone());
    loop {
        let offer = search.find_leader().await;
        let _ended = node.follow(offer).await;
    }
}

impl Node {
    async fn follow(&mut self, Offer { greeting, mut outbox, mut inbox, .. }: Offer) -> io::Result<()> {
        let Some(cluster) = greeting.cluster else { return Ok(()) };
        let secret = Secret(self.facts.id.to_string());
        outbox
            .send(&Hello {
                facts: self.facts.clone(),
                cluster,
                secret,
                takes_amendments: true,
                takes_jobs_ahead: true,
                jobs_kept: self.started.values().map(|(job, _)| *job).collect(),
                recollection: self.correspondence.reopen(),
            })
            .await?;
        inbox.allow_bytes(NODE_MESSAGE_BYTES_MAX);
        self.calls_ended.clear();
        let mut due = std::pin::pin!(sleep_until(Instant::now()));
        loop {
            let renews = tokio::select! {
                biased;
                () = &mut due => true,
                message = inbox.receive() => self.hear(message?, &mut outbox).await?,
            };
            if renews {
                self.last_renewal = uptime();
                let terms = self.lease.map_or(0, |(terms, _)| terms);
                outbox.send(&ToServer::Renew { sent: self.last_renewal, terms }).await?;
            }
            due.as_mut().reset(Instant::now() + (self.last_renewal + self.renewal_interval.into() - uptime()).to_std());
        }
    }

    /// Returns whether to renew now.
    async fn hear(&mut self, message: ToNode, outbox: &mut Outbox) -> io::Result<bool> {
        match message {
            ToNode::RenewNow => return Ok(true),
            ToNode::Renewed { sent, lease } => {
                let seen = &self.shared.seen;
                let now = uptime();
                seen.renewals.add(1);
                seen.losses.add((lease.is_none() || self.lease.is_some_and(|(_, end)| end < now)).into());
                match self.lease {
                    Some(_) => {
                        seen.slowest_renewal_micros.raise_to((now - sent).to_std().as_micros() as u64);
                        seen.longest_lease_use_micros.raise_to((now - self.leased_from).to_std().as_micros() as u64);
                    }
                    None => seen.joined.add(lease.is_some().into()),
                }
                if let Some(lease) = lease {
                    self.lease = Some((lease.terms, sent + lease.length));
                    self.leased_from = sent;
                    self.renewal_interval = lease.length.over(RENEWALS_PER_LEASE).to_std();
                }
            }
            ToNode::Amendment { amendment, jobs } => {
                // The plugins are submitted before anything else.
                for (index, job) in jobs.iter().filter(|_| self.started.is_empty()) {
                    let job: JobVersion = decode(job)?;
                    let plugin = job.spec.task_groups[0].tasks[0].csi_plugin_config.as_ref();
                    self.plugins.extend(plugin.map(|plugin| (*index, plugin.plugin_type)));
                }
                let mut seen = self.obey(&amendment);
                self.correspondence.amend(*amendment);
                self.correspondence.send(&mut seen);
                if !seen.is_empty() {
                    outbox.send(&ToServer::Observed(seen)).await?;
                    return Ok(uptime() - self.last_renewal >= PROBE_INTERVAL);
                }
            }
            ToNode::Ask { id, .. } => {
                outbox.send(&ToServer::Answer { id, answer: Ok(Answer::Storage(StorageAnswer::Done)) }).await?;
            }
            _ => {}
        }
        Ok(false)
    }

    fn obey(&mut self, Amendment { news, dropped, .. }: &Amendment) -> Vec<Observation> {
        self.shared.seen.losses.add(news.lost.into());
        dropped.iter().for_each(|alloc| _ = self.started.remove(alloc));
        let report = |order: &AllocOrder| Some(Observation::Alloc(order.id, self.report(order)?.into()));
        let mut seen: Vec<_> = news.allocs.iter().filter_map(report).collect();
        for call in news.calls.iter().filter(|call| self.calls_ended.insert(call.id)) {
            seen.push(Observation::CallEnded {
                disk: call.disk.clone(),
                call: call.id,
                outcome: Ok(Properties::new()),
            });
        }
        seen.extend(news.disks.iter().cloned().filter_map(|DiskOrder { disk, attachment, release, .. }| {
            Some(Observation::Unstaged { disk, attachment, release: release?, has_unreserved: false })
        }));
        seen
    }

    /// An allocation is running and healthy in its first report, where a real node would send three.
    fn report(&mut self, order: &AllocOrder) -> Option<AllocReport> {
        let at = self.started.get(&order.id).map_or_else(wall_clock, |(_, at)| *at);
        let seen = &self.shared.seen;
        if order.stop.is_some() {
            return Some(AllocReport {
                revision: 2,
                status: ClientStatus::Complete,
                released: true,
                ..Default::default()
            });
        }
        if order.claims.iter().any(|claim| claim.state != ClaimState::Held) {
            return None;
        }
        if self.started.insert(order.id, (order.job_index, at)).is_none() {
            seen.started.add(1);
            self.load.add(1);
            for claim in &order.claims {
                seen.grants().insert(claim.disk.external_id.clone(), Grant { node: self.number, at });
            }
        }
        let event = |kind, message: &str| TaskEvent { kind, at, message: message.into(), ..TaskEvent::default() };
        let task = TaskState {
            phase: TaskPhase::Running,
            started_at: Some(at),
            events: vec![
                event(TaskEventKind::Received, "Task received by client"),
                event(TaskEventKind::Started, "Task started by client"),
            ],
            plugin: self.plugins.get(&order.job_index).map(|role| self.plugin_report(*role).into()),
            ..TaskState::default()
        };
        Some(AllocReport {
            revision: 1,
            status: ClientStatus::Running,
            tasks: [("main".into(), task)].into(),
            health: Some(Health { healthy: true, at, deployment: order.deployment }),
            ..AllocReport::default()
        })
    }

    fn plugin_report(&self, role: PluginType) -> PluginReport {
        let external_id = self.facts.name.as_str().into();
        let max_volumes = VOLUMES_PER_NODE.into();
        PluginReport {
            controller: (role != PluginType::Node)
                .then(|| ControllerAbilities { attaches: true, ..Default::default() }),
            node: (role == PluginType::Node).then(|| NodeAbilities { external_id, max_volumes, ..Default::default() }),
            ..PluginReport::default()
        }
    }
}
