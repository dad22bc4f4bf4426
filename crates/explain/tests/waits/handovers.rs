//! A disk's timeline as steps, and which jobs a survey finds.

use pannier_explain::Milestone::{self, *};
use pannier_explain::Progress::{self, Ahead, Done, Now};
use pannier_model::*;
use pannier_state::Command;
use pannier_wire::Outlook;
use serde_json::json;

use crate::cluster::{Cluster, disk, node};

/// Of the latest handover.
fn steps(cluster: &Cluster) -> Vec<(Milestone, String, Progress)> {
    let latest = cluster.explainer().handovers(&disk("db")).pop().unwrap();
    latest.strides.into_iter().map(|each| (each.milestone, each.node_name, each.progress)).collect()
}

fn mount(cluster: &mut Cluster, number: u128) {
    let kind = CallKind::Publish;
    let took = Span::millis(5);
    cluster.see(node(number), Observation::NodeCall { disk: disk("db"), kind, took, error: None });
}

#[test]
fn a_failover_shows_its_steps_before_they_are_taken_and_their_times_after() {
    let mut cluster = Cluster::with_database(Fencing::Lease);
    cluster.apply(Command::LoseNode(node(1)));
    let expected = [
        (LeaseEnded, "n1", Done),
        (Fenced, "n1", Now),
        (Detached, "n1", Ahead),
        (Attached, "n2", Ahead),
        (Mounted, "n2", Ahead),
        (Running, "n2", Ahead),
    ];
    assert_eq!(steps(&cluster), expected.map(|(step, node, progress)| (step, node.into(), progress)));

    cluster.pass(Span::secs(2));
    cluster.answer("db", Some((CallErrorKind::Busy, "server is locked")));
    assert_eq!(cluster.volume("db").waits[0].outlook, Outlook::Retrying);
    cluster.pass(Span::secs(3));
    cluster.answer("db", None);
    cluster.pass(Span::secs(4));
    cluster.answer("db", None);
    cluster.pass(Span::secs(1));
    mount(&mut cluster, 2);

    let handovers = cluster.explainer().handovers(&disk("db"));
    let [start, failover] = &handovers[..] else { panic!("{handovers:#?}") };
    assert!(start.strides.iter().all(|each| each.progress == Done), "{start:#?}");
    let times = Vec::from_iter(failover.strides.iter().skip(1).map(|each| each.took));
    assert_eq!(times, [Some(2), Some(3), Some(4), Some(1), None].map(|seconds| seconds.map(Span::secs)));
    assert_eq!((failover.strides[2].failures, failover.strides[2].error.as_deref()), (1, Some("server is locked")));
    assert_eq!(steps(&cluster).pop(), Some((Running, "n2".into(), Now)));
}

#[test]
fn a_replacement_on_the_same_node_has_no_detach_or_attach_ahead() {
    let mut cluster = Cluster::with_database(Fencing::Lease);
    let old = cluster.live("db");
    cluster.apply(Command::Evict { allocs: vec![old], why: Eviction::Operator });
    cluster.report(old, crate::finished());
    let expected = [(Stopped, "n1", Done), (Mounted, "n1", Now), (Running, "n1", Ahead)];
    assert_eq!(steps(&cluster), expected.map(|(step, node, progress)| (step, node.into(), progress)));
}

#[test]
fn a_survey_finds_the_jobs_that_wait_and_says_who_can_end_the_wait() {
    let mut cluster = Cluster::with_database(Fencing::Manual);
    let found =
        |cluster: &Cluster| Vec::from_iter(cluster.explainer().restless_jobs().iter().map(|it| it.id.to_string()));
    assert_eq!(found(&cluster), [""; 0]);
    let task = json!({"Name": "t", "Driver": "exec", "Resources": {"MemoryMB": 1_000_000}});
    cluster.submit(json!({"ID": "huge", "TaskGroups": [{"Name": "g", "Tasks": [task]}]}));
    cluster.apply(Command::LoseNode(node(1)));
    assert_eq!(found(&cluster), ["db", "huge"]);
    assert_eq!(["db", "huge"].map(|job| cluster.job(job).waits[0].outlook), [Outlook::Operator, Outlook::Blocked]);
}
