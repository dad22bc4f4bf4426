//! A stand-in for a node that speaks the real protocol. Whatever it is told to do succeeds at once.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use pannier_model::*;
use pannier_protocol::*;
use pannier_rpc::{Purpose, Transport, channel};

pub const NODE: NodeId = NodeId::from_bits(0xabcd_ef01 << 96);
pub const LOG: &str = "one\ntwo\n\u{1b}[1mthree\n";

pub async fn run(leader: SocketAddr, http: SocketAddr) -> io::Result<()> {
    let (mut outbox, mut inbox) = channel(Transport::default().dial(leader, Purpose::Node).await?);
    let greeting: Greeting = inbox.receive().await?;
    let mut facts = NodeFacts {
        id: NODE,
        name: "n1".into(),
        datacenter: "dc1".into(),
        pool: "default".into(),
        machine: MachineKind::Physical,
        address: "127.0.0.1".into(),
        http_address: http.to_string(),
        drivers: [("exec".into(), DriverStatus { detected: true, healthy: true, ..DriverStatus::default() })].into(),
        total: Capacity { cpu_mhz: 4000, memory_mb: 4000, disk_mb: 40_000 },
        attributes: [(host_plugin_attribute(MKDIR_PLUGIN).into(), "0.1.0".into())].into(),
        cores: (0..4).collect(),
        core_mhz: 1000,
        host_networks: [("lan".into(), HostNetwork { address: [192, 0, 2, 7].into(), reserved_ports: [].into() })]
            .into(),
        dynamic_ports: (20_000, 32_000),
        ..NodeFacts::default()
    };
    outbox
        .send(&Hello {
            facts: facts.clone().into(),
            cluster: greeting.cluster.unwrap(),
            secret: Secret("n1".into()),
            takes_amendments: true,
            takes_jobs_ahead: false,
            jobs_kept: [].into(),
            recollection: None,
        })
        .await?;
    let mut versions = Vec::new();
    let mut told = Vec::new();
    let mut latest = None;
    let mut restarts = BTreeMap::new();
    loop {
        match inbox.receive().await? {
            // It plays dead once it is taken for dead.
            ToNode::Amendment { amendment, .. } if amendment.news.lost => return Ok(()),
            ToNode::Amendment { amendment, jobs } => {
                versions.extend(jobs.iter().map(|(_, job)| decode::<Arc<JobVersion>>(job).unwrap()));
                amendment.apply_to(latest.get_or_insert_with(Assignment::default));
            }
            ToNode::Ask { id, question } => {
                if let Question::HostVolume(HostVolumeWork::Provide(spec)) = &*question {
                    facts.dynamic_volumes.insert(spec.id, HostVolumeHealth::Ready);
                    outbox.send(&ToServer::Facts(facts.clone().into())).await?;
                }
                if let Question::Restart { alloc, .. } = *question {
                    *restarts.entry(alloc).or_default() += 1;
                }
                outbox.send(&ToServer::Answer { id, answer: Ok(answer(*question)) }).await?
            }
            _ => {}
        }
        let seen = latest.iter().flat_map(|assignment| obey(assignment, &versions, &restarts));
        let news: Vec<_> = seen.filter(|seen| !told.contains(seen)).collect();
        told.extend(news.clone());
        if !news.is_empty() {
            outbox.send(&ToServer::Observed(news)).await?;
        }
    }
}

fn obey<'a>(
    assignment: &'a Assignment,
    versions: &'a [Arc<JobVersion>],
    restarts: &'a BTreeMap<AllocId, u32>,
) -> impl Iterator<Item = Observation> {
    let reports = assignment.allocs.iter().filter_map(|order| {
        let group = versions.iter().find(|version| version.index == order.job_index)?.spec.group(&order.group)?;
        Some(Observation::Alloc(order.id, report(order, group, restarts.get(&order.id).copied().unwrap_or(0))?.into()))
    });
    let calls = assignment.calls.iter().map(|call| Observation::CallEnded {
        disk: call.disk.clone(),
        call: call.id,
        outcome: Ok(Properties::new()),
    });
    let releases = assignment.disks.iter().filter_map(|order| {
        Some(Observation::Unstaged {
            disk: order.disk.clone(),
            attachment: order.attachment,
            release: order.release?,
            has_unreserved: false,
        })
    });
    let errands = assignment.errands.iter().map(|order| {
        let external_id = format!("ext-{}", order.disk.external_id).into();
        let created = Done::Created { external_id, provided: Provided::default() };
        Observation::ErrandEnded {
            call: order.id,
            outcome: Ok(if order.work == Work::Delete { Done::Removed } else { created }),
        }
    });
    reports.chain(calls).chain(releases).chain(errands)
}

fn report(order: &AllocOrder, group: &TaskGroup, restarts: u32) -> Option<AllocReport> {
    if order.stop.is_some() {
        return Some(AllocReport { status: ClientStatus::Complete, released: true, ..AllocReport::default() });
    }
    let at = Timestamp::default() + Span::hours(1);
    let task = |task: &Task| {
        let controller = Some(ControllerAbilities { creates: true, attaches: true, ..ControllerAbilities::default() });
        let plugin = PluginReport { controller, node: Some(NodeAbilities::default()), ..PluginReport::default() };
        let events =
            vec![TaskEvent { kind: TaskEventKind::Started, at, message: "up\u{1b}[2J".into(), ..TaskEvent::default() }];
        let plugin = task.csi_plugin_config.as_ref().map(|_| plugin);
        (
            task.name.clone(),
            TaskState {
                phase: TaskPhase::Running,
                events,
                plugin: plugin.map(Box::new),
                restarts,
                ..TaskState::default()
            },
        )
    };
    let service = |service: &Service| Registration {
        id: format!("_nomad-task-{}-{}", order.id, service.name),
        name: service.name.clone(),
        provider: service.provider,
        tags: service.tags.clone(),
        address: "127.0.0.1".into(),
        port: order.ports.first().map_or(0, |port| port.host),
        ..Registration::default()
    };
    order.claims.iter().all(|claim| claim.state == ClaimState::Held).then(|| AllocReport {
        status: ClientStatus::Running,
        tasks: group.tasks.iter().map(task).collect(),
        health: Some(Health { healthy: true, at, deployment: order.deployment }),
        services: group.services.iter().map(service).collect(),
        ..AllocReport::default()
    })
}

fn answer(question: Question) -> Answer {
    match question {
        Question::Storage(StorageQuestion::Measure(_)) => {
            Answer::Storage(StorageAnswer::Measured(Measurement::default()))
        }
        Question::Storage(_) => Answer::Storage(StorageAnswer::Done),
        Question::HostVolume(HostVolumeWork::Provide(spec)) => {
            Answer::HostPath(HostPath { path: format!("/volumes/{}", spec.id), bytes: 0 })
        }
        Question::HostVolume(HostVolumeWork::Delete(_)) => Answer::Done,
        Question::Restart { .. } => Answer::Done,
        Question::ReadLog(query) => {
            let start = match query.from {
                LogStart::AfterStart(offset) | LogStart::At(LogPosition { offset, .. }) => offset as usize,
                LogStart::BeforeEnd(count) => LOG.len().saturating_sub(count as usize),
            };
            // Small chunks, so that a reader has to ask again.
            let end = (start + 5).min(LOG.len());
            let next = LogPosition { file: 0, offset: end as u64 };
            Answer::Log(LogChunk { file: "main.stdout.0".into(), data: LOG[start..end].into(), next, task_ended: true })
        }
    }
}
