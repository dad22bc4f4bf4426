//! Messages between a node and the leader: whatever decodes is acted on, at either end, without harm.

use pannier_model::{
    AllocReport, Assignment, CallError, CallErrorKind, CallKind, ClientStatus, ClusterId, Observation, Properties, Span,
};
use pannier_node_core::{Event, NodeCore, Records, Save, Settings};
use pannier_protocol::{Greeting, Hello, ToNode, ToServer, decode, encode};
use pannier_server_core::{Effect, Event as TermEvent, Settings as TermSettings, StreamId, Term};
use pannier_state::{Briefing, Command, State};

use crate::cluster::{Cluster, NODE, NOW, facts, plugin_report};

pub fn check(bytes: &[u8]) -> bool {
    let is_opening = decode::<Greeting>(bytes).is_ok() | decode::<Hello>(bytes).is_ok();
    is_opening | decode(bytes).map(to_server).is_ok() | decode(bytes).map(to_node).is_ok()
}

fn to_server(message: ToServer) {
    let mut cluster = Cluster::new();
    let settings = TermSettings { node_lease: Span::secs(10), lineage: vec![ClusterId::MIN] };
    let (mut term, _timer) = Term::begin(cluster.state.clone(), settings, NOW);
    let stream = StreamId(0);
    let opening = term.handle(NOW, TermEvent::Hello { stream, facts: facts(NODE), cluster: ClusterId::MIN });
    assert!(matches!(opening[..], [Effect::Open(_)]), "the node is known, so it is let in at once");
    for effect in term.handle(NOW, TermEvent::Heard { stream, message }) {
        if let Effect::Commit(command) = effect {
            cluster.submit(*command);
        }
    }
    cluster.submit(Command::LoseNode(NODE));
    cluster.check_snapshot_and_explanations();
}

fn assignment(state: &State) -> ToNode {
    let (amendment, jobs) = Briefing::default().update(state, NODE).unwrap();
    let jobs = jobs.iter().map(|job| (job.index, encode(job).unwrap().into())).collect();
    ToNode::Amendment { amendment: amendment.into(), jobs }
}

fn to_node(message: ToNode) {
    let settings =
        Settings { boot: "boot".into(), can_freeze: true, max_kill_timeout: Span::secs(30), finished_kept: 0 };
    let mut core = NodeCore::new(settings, Records::default(), NOW);
    core.handle(NOW, Event::Connected);
    let mut told = Assignment::default();
    for message in [assignment(&Cluster::new().state), message] {
        match message {
            ToNode::Amendment { amendment, jobs } => {
                amendment.apply_to(&mut told);
                let jobs = jobs.iter().filter_map(|(_, job)| decode(job).ok()).collect();
                core.handle(NOW, Event::Assigned { assignment: told.clone(), jobs });
            }
            ToNode::Renewed { sent, lease } => core.handle(NOW, Event::Renewed { sent, lease }),
            _ => {}
        }
        for save in [NOW, NOW + Span::hours(1)].into_iter().flat_map(|now| core.step(now).saves) {
            if let Save::Alloc(_, Some(record)) = save {
                assert_eq!(decode(&encode(&record).unwrap()).ok(), Some(record), "a record does not read back");
            }
        }
    }
}

pub fn samples() -> Vec<Vec<u8>> {
    let state = Cluster::new().state;
    let (disk, attachment) = state.attachments_on(NODE).next().unwrap();
    let disk = disk.clone();
    let call = attachment.call.unwrap().id;
    let number = state.index();
    let ended = |outcome| Observation::CallEnded { disk: disk.clone(), call, outcome };
    let released = AllocReport { status: ClientStatus::Failed, released: true, ..AllocReport::default() };
    let reports = |report: std::sync::Arc<AllocReport>| {
        state.allocs(..).map(|each| Observation::Alloc(each.id, report.clone())).collect()
    };
    let to_server = [
        ToServer::Observed(reports(plugin_report())),
        ToServer::Observed(reports(released.into())),
        ToServer::Observed(vec![ended(Err(CallError::new(CallErrorKind::Unanswered, "late")))]),
        ToServer::Observed(vec![
            ended(Ok(Properties::new())),
            Observation::NodeCall {
                disk: disk.clone(),
                kind: CallKind::Stage,
                took: Span::secs(1),
                error: Some("no".into()),
            },
            Observation::Unstaged {
                disk: disk.clone(),
                attachment: attachment.id,
                release: number,
                has_unreserved: true,
            },
            Observation::FencingConfirmed { disk: disk.clone(), assignment: number },
            Observation::StaleMounts { assignment: number, disks: [disk.clone()].into() },
            Observation::Returned { assignment: number },
        ]),
        ToServer::Facts(facts(NODE)),
        ToServer::Renew { sent: NOW.up, terms: 1 },
        ToServer::Drain { deadline: Some(Span::ZERO), ignore_system_jobs: false },
    ];
    let lease =
        serde_json::from_value(serde_json::json!({ "length": Span::secs(10), "terms": 1, "after": 1 })).unwrap();
    let to_node = [assignment(&state), ToNode::Renewed { sent: NOW.up, lease }];
    to_server.iter().map(encode).chain(to_node.iter().map(encode)).map(Result::unwrap).collect()
}
