//! Leads a real leader into each of its waiting states, and reads the answer.

mod cluster;
mod handovers;

use cluster::{Cluster, causes, database, disk, node};
use pannier_model::*;
use pannier_state::{Command, Restore};
use pannier_wire::{Cause, Explanation};
use serde_json::json;

#[track_caller]
fn assert_waits(explanation: &Explanation, cause: Cause, words: &[&str]) {
    assert_eq!(causes(explanation).first(), Some(&cause), "{explanation:#?}");
    let text = &explanation.waits[0].text;
    assert!(words.iter().all(|each| text.contains(each)), "{text}");
}

fn finished() -> AllocReport {
    AllocReport { status: ClientStatus::Complete, released: true, ..AllocReport::default() }
}

#[test]
fn a_healthy_job_waits_for_nothing_and_its_volume_names_the_holder() {
    let cluster = Cluster::with_database(Fencing::Lease);
    assert_eq!(cluster.job("db").reason, None);
    let volume = cluster.volume("db");
    assert!(volume.summary.contains("(db.db[0]) on node n1"), "{}", volume.summary);
    assert!(volume.facts[0].contains("automatic, by lease") && volume.facts[0].contains("never paused"));
    assert_eq!(serde_json::from_value::<Explanation>(json!(volume)).unwrap(), volume);
}

#[test]
fn a_delete_that_may_have_landed_says_why_it_goes_on_and_how_to_give_it_up() {
    let mut cluster = Cluster::new();
    let volume = Volume { key: VolumeKey::new("default", "old"), disk: disk("old"), ..Volume::default() };
    cluster.apply(Command::PutVolume(volume.clone().into()));
    let errand = Errand::on(ErrandId::from_bits(1), cluster.state.volume(&volume.key).unwrap(), Work::Delete);
    cluster.apply(Command::BeginErrand(errand.into()));
    for kind in [CallErrorKind::Busy, CallErrorKind::Refused] {
        cluster.pass(Span::secs(1));
        let call = cluster.state.open_errands().next().unwrap().call.unwrap().id;
        cluster.see(node(1), Observation::ErrandEnded { call, outcome: Err(CallError::new(kind, "no")) });
    }
    let words = ["delete failed 2 times", "may have destroyed the disk", "`pannier volume deregister -force old`"];
    assert_waits(&cluster.volume("old"), Cause::Retry, &words);
    assert_eq!(cluster.explainer().oldest_waits().get(&Cause::Retry), Some(&Span::secs(2)));
    cluster.apply(Command::DeregisterVolume { volume: volume.key, force: true });
    assert_eq!(cluster.state.open_errands().count(), 0);
}

#[test]
fn a_call_that_a_restore_holds_back_says_so() {
    let mut cluster = Cluster::new();
    cluster.ask("db", Fencing::Lease);
    cluster.answer("db", Some((CallErrorKind::Busy, "server is locked")));
    let snapshot = cluster.state.snapshot().into();
    cluster.apply(Command::Restore(Restore { snapshot, lineage: Vec::new(), longest_lease: Span::minutes(1) }));
    cluster.pass(Span::secs(5));
    assert_waits(&cluster.job("db"), Cause::Restore, &["the leases from before a backup was restored"]);
}

#[test]
fn a_failing_attach_shows_the_error_the_retry_and_a_missing_controller() {
    let mut cluster = Cluster::new();
    cluster.ask("db", Fencing::Lease);
    cluster.pass(Span::secs(3));
    assert_waits(&cluster.job("db"), Cause::Call, &["waited 3s for the attach", "controller on node n1"]);
    cluster.answer("db", Some((CallErrorKind::Refused, "quota\nexceeded")));
    assert_waits(&cluster.job("db"), Cause::Retry, &["attach failed: quota", "next try is in 50ms"]);
    assert!(cluster.job("db").reason.unwrap().ends_with("attach failed: quota exceeded; next try in 50ms"));
    cluster.set_plugin_health(1, false);
    cluster.pass(Span::secs(1));
    assert_waits(&cluster.alloc("db"), Cause::NoController, &["pannier plugin status disk"]);
}

#[test]
fn after_a_busy_answer_calls_take_turns() {
    let mut cluster = Cluster::new();
    cluster.ask("a", Fencing::Lease);
    cluster.ask("b", Fencing::Lease);
    cluster.answer("b", Some((CallErrorKind::Busy, "server is locked")));
    cluster.pass(Span::secs(1));
    assert_waits(&cluster.volume("b"), Cause::TakingTurns, &["busy with that node", "server is locked"]);
}

#[test]
fn the_node_s_own_reason_is_passed_on() {
    let mut cluster = Cluster::new();
    cluster.ask("db", Fencing::Lease);
    cluster.answer("db", None);
    assert_waits(&cluster.alloc("db"), Cause::Starting, &["to start its tasks"]);
    let wait = Wait { what: "a mount".into(), last_error: Some("bad superblock".into()), ..Wait::default() };
    cluster.report(cluster.live("db"), AllocReport { waiting: Some(wait.into()), ..AllocReport::default() });
    assert_waits(&cluster.job("db"), Cause::Node, &["for a mount", "bad superblock"]);
    cluster.report(cluster.live("db"), AllocReport { status: ClientStatus::Running, ..AllocReport::default() });
    assert_waits(&cluster.job("db"), Cause::Deployment, &["0 of 1", "within 10m0s"]);
}

#[test]
fn a_lease_failover_is_told_step_by_step() {
    let mut cluster = Cluster::with_database(Fencing::Lease);
    cluster.apply(Command::LoseNode(node(1)));
    assert_eq!(causes(&cluster.alloc("db")), [Cause::FenceMargin]);
    cluster.pass(Span::secs(2));
    assert_waits(&cluster.alloc("db"), Cause::Call, &["detach of disk \"db\" from node n1"]);
    cluster.pass(Span::secs(1));
    cluster.answer("db", None);
    assert_waits(&cluster.alloc("db"), Cause::Call, &["attach of disk \"db\" to node n2"]);
    let timeline = cluster.volume("db").timeline;
    let events: Vec<_> = timeline.iter().map(|entry| &entry.event).collect();
    assert_eq!(events, ["grant", "attach", "lease-ended", "fence", "detach", "grant"]);
    assert!(timeline[3].text.contains("guard has frozen"));
    assert_eq!(timeline[4].text, "detach took 1s");
    assert_eq!([0, 3, 5].map(|at| timeline[at].proof), [None, Some(Proof::Lease), Some(Proof::Lease)]);
    assert!(timeline[5].text.ends_with("(proof: lease)"));
}

#[test]
fn a_storage_fence_that_cannot_succeed_offers_the_operator_s_way_out() {
    let mut cluster = Cluster::with_database(Fencing::Storage);
    cluster.apply(Command::LoseNode(node(1)));
    cluster.answer("db", Some((CallErrorKind::NotFound, "no such server")));
    assert_waits(&cluster.job("db"), Cause::Retry, &["no such server", "pannier node fence 00000001"]);
}

#[test]
fn a_manual_disk_waits_for_node_fence() {
    let mut cluster = Cluster::with_database(Fencing::Manual);
    cluster.apply(Command::LoseNode(node(1)));
    cluster.pass(Span::minutes(5));
    for explanation in [cluster.job("db"), cluster.volume("db"), cluster.node(1)] {
        assert_waits(&explanation, Cause::OperatorFence, &["waited 5m0s", "pannier node fence 00000001"]);
    }
    let loss = cluster.state.node(node(1)).unwrap().loss.unwrap().index;
    cluster.apply(Command::FenceNode { node: node(1), loss, evidence: Evidence::Operator });
    assert_waits(&cluster.job("db"), Cause::Call, &["detach"]);
}

#[test]
fn a_fenced_node_that_returns_must_unmount_first() {
    let mut cluster = Cluster::with_database(Fencing::Storage);
    cluster.apply(Command::SetEligible { node: node(2), eligible: false });
    cluster.apply(Command::LoseNode(node(1)));
    assert_waits(&cluster.job("db"), Cause::Placement, &["no node is ready and eligible"]);
    cluster.answer("db", None);
    cluster.see(node(1), Observation::Returned { assignment: cluster.state.index() });
    cluster.set_plugin_health(1, true);
    assert_waits(&cluster.alloc("db"), Cause::StaleMount, &["node n1"]);
    cluster.set_plugin_health(1, false);
    assert_eq!(causes(&cluster.alloc("db")), [Cause::StaleMount, Cause::NoNodePlugin]);
}

#[test]
fn a_drain_names_the_holder_and_then_the_failing_unstage() {
    let mut cluster = Cluster::with_database(Fencing::Lease);
    let old = cluster.live("db");
    cluster.apply(Command::StartDrain { node: node(1), drain: Drain::default() });
    assert_waits(&cluster.node(1), Cause::Drain, &[&old.short(), "to stop", "no deadline"]);
    assert_eq!(causes(&cluster.alloc("db")), [Cause::Holder]);
    cluster.report(old, finished());
    for _ in 0..2 {
        let error = Some("target is busy".into());
        cluster
            .see(node(1), Observation::NodeCall { disk: disk("db"), kind: CallKind::Unstage, took: Span::ZERO, error });
    }
    assert_waits(&cluster.job("db"), Cause::Unmount, &["unstage failed 2 times: target is busy"]);
    assert_waits(&cluster.node(1), Cause::Drain, &["to be unmounted"]);
}

#[test]
fn what_cannot_be_placed_says_why() {
    let mut cluster = Cluster::new();
    cluster.submit(database("nowhere"));
    assert_waits(&cluster.job("nowhere"), Cause::Placement, &["missing CSI Volume nowhere"]);
    let task = json!({"Name": "t", "Driver": "exec", "Resources": {"MemoryMB": 9000}});
    cluster.submit(json!({"ID": "big", "TaskGroups": [{"Name": "g", "Count": 2, "Tasks": [task]}]}));
    assert_waits(&cluster.job("big"), Cause::Placement, &["2 allocations", "1 node out of memory"]);
}

#[test]
fn a_failed_allocation_is_rescheduled_until_its_attempts_are_spent() {
    let mut cluster = Cluster::new();
    let group = json!({"Name": "g", "Tasks": [{"Name": "t", "Driver": "exec"}]});
    cluster.submit(json!({"ID": "once", "Type": "batch", "TaskGroups": [group]}));
    let event =
        TaskEvent { kind: TaskEventKind::DriverFailure, message: "no such file".into(), ..TaskEvent::default() };
    let tasks = [("t".into(), TaskState { failed: true, events: vec![event], ..TaskState::default() })].into();
    let failed = AllocReport { status: ClientStatus::Failed, tasks, ..finished() };
    cluster.report(cluster.live("once"), failed.clone());
    assert_waits(&cluster.job("once"), Cause::Reschedule, &["task \"t\": no such file", "next try is in 5s"]);
    cluster.pass(Span::secs(5));
    cluster.report(cluster.live("once"), failed);
    assert_waits(&cluster.job("once"), Cause::AttemptsSpent, &["(1 in 24h0m0s) are spent", "pannier alloc stop"]);
}

#[test]
fn a_rerun_that_has_just_fallen_due_waits_for_the_scheduler() {
    let mut cluster = Cluster::new();
    cluster.submit(json!({"ID": "brief", "TaskGroups": [{"Name": "g", "Tasks": [{"Name": "t", "Driver": "exec"}]}]}));
    cluster.report(cluster.live("brief"), finished());
    // Time passes, and the leader has yet to look.
    cluster.now = cluster.now + Span::hours(1);
    assert!(!cluster.job("brief").waits.is_empty());
}

#[test]
fn a_replacement_that_a_lost_node_put_off_is_explained_whatever_stopped_its_allocation() {
    let mut cluster = Cluster::new();
    let tasks = json!([{"Name": "web", "Driver": "exec"}]);
    let delay = Span::secs(30);
    let group =
        json!({"Name": "web", "StopAfterClientDisconnect": delay.0, "Tasks": tasks, "Update": {"MaxParallel": 0}});
    cluster.submit(json!({"ID": "web", "TaskGroups": [group]}));
    cluster.apply(Command::SetEligible { node: node(1), eligible: false });
    cluster.apply(Command::Evict { allocs: vec![cluster.live("web")], why: Eviction::Operator });
    cluster.apply(Command::LoseNode(node(1)));
    assert_waits(&cluster.job("web"), Cause::NodeDown, &["stop_after_client_disconnect"]);

    // The time is over, and the leader has not looked yet.
    cluster.now = cluster.now + delay;
    assert_waits(&cluster.job("web"), Cause::Leader, &["the scheduler"]);
}
