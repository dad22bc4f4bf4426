//! The short cuts that a large cluster needs give the same answers as the long way.

use std::collections::{BTreeMap, BTreeSet};

use pannier_leader::Request;
use pannier_model::JobType::Service;
use pannier_model::*;
use pannier_state::{Briefing, Command, Concern, State};

use crate::cluster::*;
use crate::volumes;

/// A thousand fit on a node.
fn small(name: &str, count: u32) -> Job {
    job(name, Service, count, |group| {
        group.tasks[0].resources = Resources { cpu: 1, memory_mb: 1, ..Default::default() };
        group.ephemeral_disk.size_mb = 1;
    })
}

fn register(cluster: &mut Cluster, job: Job) -> Request {
    Request::Apply(Command::RegisterJob { spec: job.into(), eval: cluster.new_eval(), check_index: None })
}

fn running(alloc: &Allocation) -> Request {
    let report = AllocReport { status: ClientStatus::Running, ..AllocReport::default() };
    Request::Apply(Command::Observe { node: alloc.node, seen: vec![Observation::Alloc(alloc.id, report.into())] })
}

#[test]
fn a_node_and_a_new_leader_exchange_only_what_differs() {
    let mut cluster = Cluster::new(1);
    let mut correspondence = Correspondence::default();
    let reconnect = |correspondence: &mut Correspondence, state: &State| {
        let (amendment, _) = Briefing::after(correspondence.reopen()).update(state, node(1)).unwrap();
        let orders = amendment.news.allocs.len();
        assert_eq!(Some(correspondence.amend(amendment)), state.assignment(node(1)).as_ref());
        orders
    };
    cluster.submit(&small("a", 50));
    assert_eq!(reconnect(&mut correspondence, &cluster.state), 50);

    let report = AllocReport { revision: 1, status: ClientStatus::Running, ..AllocReport::default() };
    let of_alloc = |alloc: &Allocation| Observation::Alloc(alloc.id, report.clone().into());
    let reports: Vec<_> = cluster.state.allocs_of(&key("a")).map(of_alloc).collect();
    correspondence.send(&mut reports.clone());
    // The old leader died with the last report on its way.
    cluster.decide(vec![Request::Apply(Command::Observe { node: node(1), seen: reports[..49].to_vec() })]);
    cluster.submit(&small("b", 3));
    assert_eq!(reconnect(&mut correspondence, &cluster.state), 3);
    let mut sent_again = reports.clone();
    correspondence.send(&mut sent_again);
    assert_eq!(sent_again, reports[49..]);
}

#[test]
fn amendments_add_up_to_the_assignment_and_counts_to_the_allocations() {
    let mut cluster = Cluster::new(1);
    let mut dice = Dice::new(7);
    let mut briefing = Briefing::default();
    let mut told = Assignment::default();
    let mut kept = BTreeSet::new();
    let mut most = 0;
    let mut dropped = 0;
    for _ in 0..300 {
        let name = ["a", "b", "c"][dice.below(3) as usize];
        let allocs: Vec<_> = cluster.state.allocs_of(&key(name)).filter(|it| !it.is_finished()).cloned().collect();
        match dice.below(5) {
            0 => cluster.submit(&small(name, dice.below(250) as u32)),
            1 => cluster.decide(allocs.iter().filter(|_| dice.below(9) == 0).map(running).collect()),
            2 => cluster.decide(vec![Request::CollectNow]),
            _ => {
                allocs.iter().filter(|it| !it.is_live()).take(40).for_each(|it| cluster.end(it, ClientStatus::Complete))
            }
        }
        if dice.below(2) == 0 {
            let (amendment, jobs) = briefing.update(&cluster.state, node(1)).unwrap();
            assert!(amendment.news.allocs.iter().all(|order| !told.allocs.contains(order)), "an order was repeated");
            dropped += amendment.dropped.len();
            amendment.apply_to(&mut told);
            assert_eq!(Some(&told), cluster.state.assignment(node(1)).as_ref());
            let needed: BTreeSet<_> = told.allocs.iter().map(|order| order.job_index).collect();
            assert_eq!(BTreeSet::from_iter(jobs.iter().map(|job| job.index)), &needed - &kept);
            (kept, most) = (needed, most.max(told.allocs.len()));
        }
        for job in cluster.state.jobs() {
            let counts = cluster.state.job_summary(job)["g"];
            let count = |status| cluster.state.own_allocs(job).filter(|it| it.client_status() == status).count() as u32;
            let expected = [ClientStatus::Pending, ClientStatus::Running, ClientStatus::Complete].map(count);
            assert_eq!([counts.starting, counts.running, counts.complete], expected);
        }
    }
    assert!(most > 300 && dropped > 300, "the seed reaches too little: {most}, {dropped}");
    assert!(State::restore(cluster.state.snapshot()).unwrap() == cluster.state);
}

#[test]
fn a_refused_request_takes_no_other_with_it() {
    let mut cluster = Cluster::new(1);
    cluster.submit(&small("web", 3));
    let reports: Vec<_> = cluster.live("web").iter().map(running).collect();
    let refused = [Command::Observe { node: node(9), seen: Vec::new() }, Command::PurgeNode(node(9))];
    let mixed = reports.into_iter().zip(refused.into_iter().cycle()).flat_map(|(ok, not)| [ok, Request::Apply(not)]);
    let results = cluster.decide_once(mixed.collect()).results;
    assert_eq!(Vec::from_iter(results.iter().map(Result::is_ok)), [true, false].repeat(3));
    assert!(cluster.live("web").iter().all(|alloc| alloc.report.status == ClientStatus::Running));
}

#[test]
fn waiting_jobs_are_placed_by_priority_and_then_as_they_came() {
    let mut cluster = Cluster::new(10);
    let placed =
        |cluster: &Cluster| Vec::from_iter(["a", "m", "y", "z"].into_iter().filter(|it| !cluster.live(it).is_empty()));
    let first = ["y", "z"].map(|name| register(&mut cluster, small(name, 2_000))).into();
    cluster.decide_once(first);
    assert_eq!(placed(&cluster), ["y"]);
    let later = [small("a", 2_000), Job { priority: 60, ..small("m", 2_000) }].map(|job| register(&mut cluster, job));
    cluster.decide_once(later.into());
    assert_eq!(placed(&cluster), ["m", "y"]);
    cluster.decide_once(Vec::new());
    assert_eq!(placed(&cluster), ["m", "y", "z"]);
}

#[test]
fn a_spread_stays_even_while_every_allocation_is_replaced() {
    let mut cluster = Cluster::new(4);
    let mut web = small("web", 40);
    web.spreads = vec![Spread { attribute: "${meta.rack}".into(), weight: 100, ..Spread::default() }];
    let limit =
        Constraint { l_target: "${meta.rack}".into(), operand: "distinct_property".into(), r_target: "10".into() };
    web.constraints = vec![limit];
    for version in [web.clone(), revised(&web)] {
        cluster.submit(&version);
        let mut racks = BTreeMap::<_, u32>::new();
        for alloc in cluster.live("web").iter().filter(|alloc| *alloc.job.spec == version) {
            *racks.entry(alloc.node).or_default() += 1;
        }
        assert_eq!(Vec::from_iter(racks.into_values()), [10; 4]);
    }
}

#[test]
fn a_change_concerns_what_shows_it_and_nothing_else() {
    let mut cluster = Cluster::new(2);
    cluster.submit(&small("other", 1));
    cluster.submit(&small("web", 1));
    let before = cluster.state.clone();
    let alloc = cluster.live("web").remove(0);
    cluster.decide(vec![running(&alloc)]);
    use Concern::*;
    let expected = [Everything, Jobs, Job(key("web")), Allocs, Alloc(alloc.id), Node(alloc.node), Eval(alloc.eval)];
    assert_eq!(cluster.state.concerns_since(&before), expected.into());
}

#[test]
fn a_lost_node_is_made_up_for_in_each_group_and_nothing_else_is_touched() {
    let mut cluster = Cluster::new(5);
    let mut web = small("web", 60);
    web.task_groups.push(TaskGroup { name: "h".into(), count: 40, ..web.task_groups[0].clone() });
    cluster.submit(&web);
    cluster.submit(&Job { job_type: JobType::System, ..small("agent", 1) });
    // From the second on, slots that need nothing also have allocations that are over.
    for lost in 1..=3 {
        let ids = |cluster: &Cluster, but| {
            let live = [cluster.live("web"), cluster.live("agent")].concat();
            BTreeSet::from_iter(live.iter().filter(|alloc| alloc.node != but).map(|alloc| alloc.id))
        };
        let all = ids(&cluster, node(0));
        let spared = ids(&cluster, node(lost));
        assert!(all.len() > spared.len() + 1, "node {lost} has none of the service");
        cluster.apply(Command::LoseNode(node(lost)));
        assert!(ids(&cluster, node(lost)).is_superset(&spared));
        for (group, count) in [("g", 60), ("h", 40)] {
            let live = cluster.live("web").into_iter().filter(|it| &*it.group == group && it.node.bits() > lost);
            assert_eq!(Vec::from_iter(live.map(|alloc| alloc.slot)), Vec::from_iter(0..count));
        }
        assert_eq!(cluster.nodes_of("agent"), Vec::from_iter(lost + 1..=5));
    }
    cluster.add_node(6);
    assert_eq!(cluster.nodes_of("agent"), [4, 5, 6]);
}

#[test]
fn a_job_that_fits_nowhere_is_tried_in_turns_between_which_others_are_served() {
    let mut cluster = crate::volumes::cluster(1, 0);
    let mut huge = crate::volumes::user_of("huge", 100_000, &["data"]);
    let group = huge.task_groups.remove(0);
    huge.task_groups.extend(["g", "h"].map(|name| TaskGroup { name: name.into(), ..group.clone() }));
    crate::volumes::add_volume(&mut cluster, "data[99999]", None);
    let requests = vec![register(&mut cluster, huge)];
    cluster.decide_once(requests);
    assert_eq!(cluster.live("huge").len(), 0, "one batch has tried every slot");

    let requests = vec![register(&mut cluster, small("urgent", 1))];
    cluster.decide_once(requests);
    assert_eq!(cluster.live("urgent").len(), 1);
    for _ in 0..40 {
        cluster.now = cluster.now + Span::millis(50);
        cluster.decide_once(Vec::new());
    }
    assert_eq!(Vec::from_iter(cluster.live("huge").iter().map(|alloc| alloc.slot)), [99_999]);
    assert!(cluster.unplaced("huge").is_some());
}

#[test]
fn however_long_a_disks_step_took_to_commit_the_next_batch_is_short() {
    let mut cluster = volumes::cluster(2, 0);
    volumes::add_volume(&mut cluster, "data", None);
    let mut jobs = vec![volumes::user_of("db", 1, &["data"])];
    jobs.extend((0..10).map(|number| small(&format!("crowd-{number}"), 100)));
    let requests = jobs.into_iter().map(|job| register(&mut cluster, job)).collect();
    let mut jobs_placed_after = |pause: Span, requests| {
        cluster.now = cluster.now + pause;
        cluster.decide_once(requests);
        (0..10).filter(|number| !cluster.live(&format!("crowd-{number}")).is_empty()).count()
    };
    assert_eq!(jobs_placed_after(Span::ZERO, requests), 1);
    assert_eq!(jobs_placed_after(Span::secs(1), Vec::new()), 2);
    assert_eq!(jobs_placed_after(Span::secs(1), Vec::new()), 10, "a slow provider holds up no other job");
}
