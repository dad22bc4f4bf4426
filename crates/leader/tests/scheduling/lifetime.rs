use pannier_leader::Request;
use pannier_model::ClientStatus::{Complete, Failed, Pending, Running};
use pannier_model::JobType::{Batch, Service, Sysbatch, System};
use pannier_model::*;
use pannier_state::Command;

use crate::cluster::*;

#[test]
fn a_failed_service_is_replaced_elsewhere_after_a_growing_delay() {
    let mut cluster = Cluster::new(2);
    let first = cluster.run(&job("web", Service, 1, |_| {}))[0].node;
    for delay in [30, 60, 120] {
        cluster.end(&cluster.live("web")[0], Failed);
        cluster.pass(Span::secs(delay - 1));
        assert!(cluster.live("web").is_empty());
        cluster.pass(Span::secs(1));
        assert!(delay > 30 || cluster.live("web")[0].node != first);
    }
    assert_eq!(cluster.live("web")[0].reschedules.len(), 3);
}

#[test]
fn batch_work_is_not_repeated_once_done_or_out_of_attempts() {
    let mut cluster = Cluster::new(2);
    let allocs = cluster.run(&job("report", Batch, 2, |_| {}));
    cluster.end(&allocs[0], Complete);
    cluster.end(&allocs[1], Failed);
    cluster.pass(Span::secs(5));
    let retries = cluster.live("report");
    assert_eq!(retries.iter().map(|alloc| alloc.slot).collect::<Vec<_>>(), [1]);
    cluster.end(&retries[0], Failed);
    cluster.pass(Span::hours(1));
    assert!(cluster.live("report").is_empty());
    assert_eq!(cluster.state.job_status(cluster.state.job(&key("report")).unwrap()), JobStatus::Dead);
}

#[test]
fn a_sysbatch_job_runs_once_on_each_node() {
    let mut cluster = Cluster::new(2);
    let allocs = cluster.run(&job("prune", Sysbatch, 1, |_| {}));
    cluster.end(&allocs[0], Complete);
    cluster.add_node(3);
    cluster.pass(Span::hours(1));
    assert_eq!(cluster.nodes_of("prune"), [2, 3]);
}

#[test]
fn a_failed_system_allocation_is_tried_again_after_a_pause() {
    let mut cluster = Cluster::new(1);
    let failed = cluster.run(&job("logs", System, 1, |_| {})).remove(0);
    cluster.end(&failed, Failed);
    cluster.pass(Span::secs(29));
    assert!(cluster.live("logs").is_empty());
    cluster.pass(Span::secs(1));
    assert_eq!(cluster.live("logs")[0].previous, Some(failed.id));
}

#[test]
fn stopping_a_failed_allocation_replaces_it_at_once() {
    for job_type in [Service, Batch, System, Sysbatch] {
        let mut cluster = Cluster::new(1);
        let failed = cluster.run(&job("work", job_type, 1, |_| {})).remove(0);
        cluster.end(&failed, Failed);
        cluster.apply(Command::Evict { allocs: vec![failed.id], why: Eviction::Operator });
        assert_eq!(cluster.live("work").len(), 1, "{job_type}");
    }
}

#[test]
fn a_late_report_does_not_undo_a_newer_one() {
    let mut cluster = Cluster::new(1);
    let alloc = cluster.run(&job("web", Service, 1, |_| {})).remove(0);
    for (revision, status) in [(2, Running), (1, Pending)] {
        cluster.report(&alloc, AllocReport { revision, status, ..AllocReport::default() });
    }
    assert_eq!(cluster.live("web")[0].report.status, Running);
}

#[test]
fn a_drain_migrates_within_the_limit_and_stops_system_jobs_last() {
    let mut cluster = Cluster::new(1);
    let old = cluster.run(&job("web", Service, 2, |_| {}));
    cluster.run(&job("logs", System, 1, |_| {}));
    cluster.add_node(2);
    cluster.apply(Command::StartDrain { node: node(1), drain: Drain::default() });
    cluster.pass(Span::minutes(1));
    assert_eq!(cluster.nodes_of("web"), [1, 2]);
    cluster.judge(cluster.live("web").iter().find(|alloc| alloc.node == node(2)).unwrap(), true);
    assert_eq!((cluster.nodes_of("web"), cluster.nodes_of("logs")), (vec![2, 2], vec![1, 2]));

    let logs = cluster.live("logs").remove(0);
    old.iter().for_each(|alloc| cluster.end(alloc, Complete));
    assert_eq!((cluster.nodes_of("logs"), cluster.state.draining_nodes().count()), (vec![2], 1));
    cluster.end(&logs, Complete);
    assert_eq!(cluster.state.draining_nodes().count(), 0);
}

#[test]
fn a_drain_lets_batch_work_run_until_its_deadline() {
    let mut cluster = Cluster::new(1);
    cluster.run(&job("report", Batch, 1, |_| {}));
    cluster.add_node(2);
    let drain = Drain { force_at: Some(cluster.now.wall + Span::secs(60)), ..Drain::default() };
    cluster.apply(Command::StartDrain { node: node(1), drain });
    cluster.pass(Span::secs(59));
    assert_eq!(cluster.nodes_of("report"), [1]);
    cluster.pass(Span::secs(1));
    assert_eq!(cluster.nodes_of("report"), [2]);
}

#[test]
fn collection_drops_only_what_is_over_and_old() {
    let mut cluster = Cluster::new(1);
    let allocs = cluster.run(&job("web", Service, 2, |_| {}));
    cluster.stop("web");
    cluster.end(&allocs[0], Complete);
    let kept = |cluster: &Cluster| cluster.state.allocs_of(&key("web")).count();
    cluster.pass(Span::minutes(50));
    assert_eq!(kept(&cluster), 2);
    cluster.pass(Span::hours(48));
    assert_eq!((kept(&cluster), cluster.state.jobs().count()), (1, 1));

    cluster.end(&allocs[1], Complete);
    cluster.decide(vec![Request::CollectNow]);
    assert_eq!((kept(&cluster), cluster.state.jobs().count(), cluster.state.evals(..).count()), (0, 0, 0));
}

#[test]
fn collection_does_not_make_finished_batch_work_run_again() {
    let mut cluster = Cluster::new(2);
    let report = job("report", Batch, 2, |_| {});
    let done = cluster.run(&report).remove(0);
    cluster.end(&done, Complete);
    cluster.decide(vec![Request::CollectNow]);
    cluster.submit(&report);
    assert_eq!(cluster.live("report").iter().map(|alloc| alloc.slot).collect::<Vec<_>>(), [1]);
}

#[test]
fn the_disconnect_block_says_who_runs_while_a_node_is_away_and_after() {
    use Reconcile::*;
    for (replace, reconcile, while_away, keeps_original) in
        [(true, KeepOriginal, 2, true), (true, KeepReplacement, 2, false), (false, KeepReplacement, 1, true)]
    {
        let mut cluster = Cluster::new(2);
        let web = job("web", Service, 1, |group| {
            (group.max_client_disconnect, group.disconnect) =
                (Some(Span::hours(1)), Some(Disconnect { replace, reconcile }));
        });
        let original = cluster.run(&web).remove(0);
        cluster.pass(Span::secs(1));
        cluster.apply(Command::LoseNode(original.node));
        assert_eq!(cluster.live("web").len(), while_away);
        let seen = vec![Observation::Returned { assignment: cluster.state.index() }];
        cluster.apply(Command::Observe { node: original.node, seen });
        assert_eq!(
            cluster.live("web").iter().map(|alloc| alloc.id == original.id).collect::<Vec<_>>(),
            [keeps_original]
        );
    }
}

#[test]
fn a_purged_node_that_registers_again_takes_no_work_while_it_drains() {
    let mut cluster = Cluster::new(1);
    cluster.submit(&job("agent", System, 1, |_| {}));
    let facts = cluster.state.node(node(1)).unwrap().facts.clone();
    let drain = Command::StartDrain { node: node(1), drain: Drain::default() };
    let register = Command::RegisterNode { facts, lease: Span::secs(10) };
    cluster.decide([Command::PurgeNode(node(1)), drain, register].map(Request::Apply).into());
    assert!(!cluster.state.node(node(1)).unwrap().eligible);
}

#[test]
fn a_drain_ends_although_its_node_is_away_with_work_that_may_run_on() {
    let mut cluster = Cluster::new(1);
    cluster.run(&job("web", Service, 1, |group| group.max_client_disconnect = Some(Span::hours(1))));
    cluster.apply(Command::LoseNode(node(1)));
    cluster.apply(Command::StartDrain {
        node: node(1),
        drain: Drain { force_at: Some(cluster.now.wall), ..Drain::default() },
    });
    assert_eq!((cluster.live("web"), cluster.state.draining_nodes().count()), (vec![], 0));
}

#[test]
fn a_sysbatch_job_that_is_over_or_has_no_count_takes_no_node() {
    let mut cluster = Cluster::new(1);
    let alloc = cluster.run(&job("patch", Sysbatch, 1, |_| {})).remove(0);
    cluster.end(&alloc, Complete);
    cluster.submit(&job("none", Sysbatch, 0, |_| {}));
    cluster.add_node(2);
    assert_eq!((cluster.live("patch"), cluster.live("none")), (vec![], vec![]));
}

#[test]
fn work_that_should_stay_and_ends_at_once_is_not_run_again_at_once() {
    for job_type in [Service, System] {
        let mut cluster = Cluster::new(1);
        let alloc = cluster.run(&job("brief", job_type, 1, |_| {})).remove(0);
        cluster.end(&alloc, Complete);
        assert_eq!(cluster.live("brief"), []);
        cluster.pass(Span::secs(30));
        assert_eq!(cluster.live("brief").len(), 1);
    }
}

#[test]
fn collection_does_not_shorten_the_wait_for_a_lost_node_to_stop_an_earlier_version() {
    let mut cluster = Cluster::new(2);
    let web = job("web", JobType::Service, 1, |group| group.stop_after_client_disconnect = Some(Span::secs(30)));
    let first = cluster.run(&web).remove(0);
    cluster.apply(Command::LoseNode(first.node));
    cluster.submit(&revised(&web));
    cluster.decide(vec![Request::CollectNow]);
    assert!(cluster.state.node(first.node).is_some());
    cluster.pass(Span::secs(20));
    assert_eq!(cluster.live("web"), []);
    cluster.pass(Span::secs(11));
    assert_eq!(cluster.live("web").len(), 1);
}

#[test]
fn a_lost_node_puts_off_no_slot_whose_allocation_there_was_replaced_before() {
    let mut cluster = Cluster::new(2);
    let web = job("web", JobType::Service, 1, |group| group.stop_after_client_disconnect = Some(Span::secs(30)));
    let first = cluster.run(&web).remove(0);
    let set_eligible = |node, eligible| Command::SetEligible { node, eligible };
    let evict = |alloc: &Allocation| Command::Evict { allocs: vec![alloc.id], why: Eviction::Operator };
    cluster.apply(set_eligible(first.node, false));
    cluster.apply(evict(&first));
    let second = cluster.live("web").remove(0);
    cluster.apply(set_eligible(second.node, false));
    cluster.apply(evict(&second));
    cluster.end(&second, ClientStatus::Complete);
    cluster.decide(vec![Request::CollectNow]);
    assert!(cluster.state.alloc(second.id).is_none());

    cluster.apply(Command::LoseNode(first.node));
    cluster.apply(set_eligible(second.node, true));
    assert_eq!(cluster.live("web").len(), 1);
}
