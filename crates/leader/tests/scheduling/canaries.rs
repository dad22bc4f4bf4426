use pannier_model::DeploymentStatus::*;
use pannier_model::JobType::Service;
use pannier_model::*;
use pannier_state::{Command, Refusal, Steering};

use crate::cluster::*;

/// Three allocations at version 0, and a version 1 that has just been submitted.
fn updating(update: UpdateStrategy) -> Cluster {
    let mut cluster = Cluster::new(3);
    let web = job("web", Service, 3, |group| group.update = Some(update));
    cluster.run(&web);
    cluster.submit(&revised(&web));
    cluster
}

fn with_canary() -> UpdateStrategy {
    UpdateStrategy { canary: 1, ..UpdateStrategy::default() }
}

/// The version in each slot, with a `c` for a canary.
fn versions(cluster: &Cluster) -> String {
    let mut live = cluster.live("web");
    live.sort_by_key(|alloc| (alloc.slot, alloc.is_canary));
    live.iter()
        .map(|alloc| format!("{}{}", alloc.job.version, if alloc.is_canary { "c" } else { "" }))
        .collect::<Vec<_>>()
        .join(" ")
}

fn deployment(cluster: &Cluster) -> Deployment {
    cluster.state.deployments_of(&key("web")).last().unwrap().clone()
}

fn steer(cluster: &mut Cluster, steering: Steering) -> Result<(), Refusal> {
    let command = Command::Steer { deployment: deployment(cluster).id, steering, eval: cluster.new_eval() };
    cluster.try_apply(command)
}

fn judge_new(cluster: &mut Cluster, healthy: bool) {
    cluster.live("web").iter().filter(|alloc| alloc.health().is_none()).for_each(|alloc| cluster.judge(alloc, healthy));
}

#[test]
fn a_canary_runs_beside_the_rest_until_it_is_healthy_and_promoted() {
    let mut cluster = updating(with_canary());
    let early = steer(&mut cluster, Steering::Promote(None)).unwrap_err().to_string();
    assert!(early.contains("0 of 1 healthy canaries"), "{early}");
    judge_new(&mut cluster, true);
    cluster.pass(Span::hours(48));
    assert_eq!((versions(&cluster), deployment(&cluster).status), ("0 1c 0 0".into(), Running));

    steer(&mut cluster, Steering::Promote(None)).unwrap();
    for expected in ["1 1 0", "1 1 1"] {
        assert_eq!(versions(&cluster), expected);
        judge_new(&mut cluster, true);
    }
    assert_eq!(deployment(&cluster).status, Successful);
}

#[test]
fn a_whole_second_set_promotes_itself_at_once() {
    let mut cluster = updating(UpdateStrategy { canary: 5, auto_promote: true, ..with_canary() });
    assert_eq!(versions(&cluster), "0 1c 0 1c 0 1c");
    judge_new(&mut cluster, true);
    assert_eq!((versions(&cluster), deployment(&cluster).status), ("1 1 1".into(), Successful));
}

#[test]
fn until_the_promotion_the_old_version_replaces_its_own_with_its_usual_delay() {
    let mut cluster = updating(with_canary());
    let old =
        |cluster: &Cluster, slot| cluster.live("web").into_iter().find(|it| it.slot == slot && !it.is_canary).unwrap();
    cluster.apply(Command::Evict { allocs: vec![old(&cluster, 1).id], why: Eviction::Operator });
    cluster.end(&old(&cluster, 2), ClientStatus::Failed);
    assert_eq!(versions(&cluster), "0 1c 0");
    cluster.pass(Span::secs(30));
    assert_eq!(versions(&cluster), "0 1c 0 0");

    steer(&mut cluster, Steering::Fail).unwrap();
    cluster.apply(Command::LoseNode(old(&cluster, 0).node));
    assert_eq!(versions(&cluster), "0 0 0");
}

#[test]
fn a_canary_that_misses_its_deadline_is_reverted_without_touching_the_rest() {
    let mut cluster = updating(UpdateStrategy { auto_revert: true, ..with_canary() });
    let failing = deployment(&cluster).id;
    let mut old = cluster.live("web");
    old.retain(|alloc| !alloc.is_canary);
    judge_new(&mut cluster, false);
    cluster.pass(Span::minutes(10));
    let description = &cluster.state.deployment(failing).unwrap().description;
    assert_eq!(description, "Failed due to progress deadline - rolling back to job version 0");
    assert_eq!(versions(&cluster), "2 2 2");
    assert!(cluster.live("web").iter().map(|alloc| alloc.id).eq(old.iter().map(|alloc| alloc.id)));

    steer(&mut cluster, Steering::Fail).unwrap();
    assert_eq!(versions(&cluster), "2 2 2", "a failed revert is not reverted again");
}

#[test]
fn the_last_stable_version_outlasts_any_number_of_bad_ones() {
    let mut cluster = updating(UpdateStrategy { auto_revert: true, ..UpdateStrategy::default() });
    let current = |cluster: &Cluster| cluster.state.job(&key("web")).unwrap().current.spec.clone();
    for _ in 0..9 {
        cluster.submit(&revised(&current(&cluster)));
    }
    steer(&mut cluster, Steering::Fail).unwrap();
    assert_eq!(current(&cluster).task_groups[0].tasks[0].env, [].into());
}

#[test]
fn a_paused_deployment_replaces_nothing_and_has_no_deadline() {
    let mut cluster = updating(UpdateStrategy::default());
    steer(&mut cluster, Steering::Pause).unwrap();
    judge_new(&mut cluster, true);
    cluster.pass(Span::hours(1));
    assert_eq!(versions(&cluster), "1 0 0");
    steer(&mut cluster, Steering::Resume).unwrap();
    assert_eq!((versions(&cluster), deployment(&cluster).status), ("1 1 0".into(), Running));
}

#[test]
fn manual_health_is_the_operators_alone() {
    let update = UpdateStrategy { health_check: HealthCheck::Manual, ..UpdateStrategy::default() };
    let mut cluster = Cluster::new(1);
    let alloc = cluster.run(&job("web", Service, 1, |group| group.update = Some(update))).remove(0);
    assert_eq!(deployment(&cluster).status, Running);
    steer(&mut cluster, Steering::Judge { healthy: vec![alloc.id], unhealthy: Vec::new() }).unwrap();
    assert_eq!(deployment(&cluster).status, Successful);
}

#[test]
fn a_preview_counts_what_a_submission_does_first() {
    let update = UpdateStrategy { max_parallel: 2, ..UpdateStrategy::default() };
    let mut cluster = Cluster::new(3);
    let mut web = job("web", Service, 4, |group| group.update = Some(update));
    cluster.run(&web);
    web.task_groups[0].count = 3;
    let preview =
        pannier_scheduler::preview(&cluster.state, revised(&web).into(), cluster.now.wall, &mut Dice::new(99));
    let expected = pannier_scheduler::GroupPreview { replaced: 2, untouched: 1, stopped: 1, ..Default::default() };
    assert_eq!(preview.unwrap().groups["g"], expected);
}

#[test]
fn a_canary_of_a_paused_deployment_still_leaves_when_it_is_told_to() {
    let mut cluster = updating(with_canary());
    steer(&mut cluster, Steering::Pause).unwrap();
    let canary = deployment(&cluster).groups["g"].canaries[0];
    cluster.apply(Command::Evict { allocs: vec![canary], why: Eviction::Drain });
    assert_eq!(
        (cluster.state.alloc(canary).unwrap().stop, versions(&cluster)),
        (Some(StopReason::Migrated), "0 1c 0 0".into())
    );
}

#[test]
fn neither_a_canary_that_fits_nowhere_nor_a_collection_keeps_the_old_version_from_being_replaced() {
    let mut cluster = Cluster::new(2);
    let mut web = job("web", Service, 2, |group| group.update = Some(with_canary()));
    let old = cluster.run(&web);
    web.task_groups[0].tasks[0].resources.memory_mb = 5_000;
    cluster.submit(&web);
    cluster.end(&old[1], ClientStatus::Failed);
    cluster.decide(vec![pannier_leader::Request::CollectNow]);
    cluster.pass(Span::secs(30));
    assert_eq!(versions(&cluster), "0 0");
}

#[test]
fn a_group_that_had_finished_has_a_fresh_deadline_if_it_loses_an_allocation() {
    let mut cluster = Cluster::new(3);
    let mut web = job("web", Service, 1, |group| group.update = Some(with_canary()));
    let plain =
        TaskGroup { name: "plain".into(), update: Some(UpdateStrategy::default()), ..web.task_groups[0].clone() };
    web.task_groups.push(plain);
    cluster.run(&web);
    cluster.run(&revised(&web));
    cluster.pass(Span::hours(1));
    let allocs =
        cluster.live("web").iter().filter(|alloc| alloc.group.as_str() == "plain").map(|alloc| alloc.id).collect();
    cluster.apply(Command::Evict { allocs, why: Eviction::Drain });
    assert_eq!(deployment(&cluster).status, Running);
}
