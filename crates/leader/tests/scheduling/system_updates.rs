use pannier_model::DeploymentStatus::{Failed, Running, Successful};
use pannier_model::{ClientStatus, Deployment, Job, JobType, Span, UpdateStrategy};
use pannier_state::{Command, Steering};

use crate::cluster::{Cluster, job, key, node, revised};

fn agent(update: UpdateStrategy) -> Job {
    job("agent", JobType::System, 1, |group| group.update = Some(update))
}

/// Four nodes at version 0, and a version 1 that has just been submitted.
fn updating(update: UpdateStrategy) -> Cluster {
    let mut cluster = Cluster::new(4);
    let agent = agent(update);
    cluster.run(&agent);
    assert_eq!(deployment(&cluster).status, Successful);
    cluster.submit(&revised(&agent));
    cluster
}

/// The version on each node that has the job.
fn versions(cluster: &Cluster) -> Vec<u64> {
    cluster.live("agent").iter().map(|alloc| alloc.job.version).collect()
}

fn deployment(cluster: &Cluster) -> Deployment {
    cluster.state.deployments_of(&key("agent")).last().unwrap().clone()
}

fn judge_new(cluster: &mut Cluster, healthy: bool) {
    cluster.live("agent").iter().filter(|it| it.health().is_none()).for_each(|alloc| cluster.judge(alloc, healthy));
}

#[test]
fn it_goes_as_fast_as_nodes_turn_healthy_and_follows_the_clusters_size() {
    let mut cluster = updating(UpdateStrategy::default());
    assert_eq!(versions(&cluster), [1, 0, 0, 0]);
    judge_new(&mut cluster, true);
    assert_eq!(versions(&cluster), [1, 1, 0, 0]);
    cluster.apply(Command::LoseNode(node(4)));
    cluster.add_node(5);
    judge_new(&mut cluster, true);
    assert_eq!((versions(&cluster), deployment(&cluster).status), (vec![1; 4], Running));
    judge_new(&mut cluster, true);
    assert_eq!(deployment(&cluster).status, Successful);
}

#[test]
fn a_version_that_keeps_failing_stays_on_one_node_until_it_is_reverted() {
    for canary in [0, 25] {
        let mut cluster = updating(UpdateStrategy { auto_revert: true, canary, ..UpdateStrategy::default() });
        let bad = deployment(&cluster).id;
        for _ in 0..20 {
            assert_eq!(versions(&cluster), [1, 0, 0, 0], "canary = {canary}");
            cluster.end(&cluster.live("agent")[0], ClientStatus::Failed);
            cluster.pass(Span::secs(30));
        }
        assert_eq!(cluster.state.deployment(bad).unwrap().status, Failed);
        judge_new(&mut cluster, true);
        judge_new(&mut cluster, true);
        assert_eq!((versions(&cluster), deployment(&cluster).status), (vec![2; 4], Successful), "canary = {canary}");
    }
}

#[test]
fn canaries_are_a_share_of_the_nodes_and_their_promotion_stops_nothing_else() {
    let mut cluster = updating(UpdateStrategy { canary: 30, max_parallel: 2, ..UpdateStrategy::default() });
    judge_new(&mut cluster, true);
    cluster.add_node(5);
    cluster.end(&cluster.live("agent")[3], ClientStatus::Failed);
    cluster.pass(Span::hours(48));
    assert_eq!(versions(&cluster), [1, 1, 0, 0]);

    let eval = cluster.new_eval();
    cluster.apply(Command::Steer { deployment: deployment(&cluster).id, steering: Steering::Promote(None), eval });
    assert_eq!(versions(&cluster).len(), 5);
    (0..3).for_each(|_| judge_new(&mut cluster, true));
    assert_eq!((versions(&cluster), deployment(&cluster).status), (vec![1; 5], Successful));
}

#[test]
fn a_node_without_room_fails_no_version() {
    let mut cluster = Cluster::new(2);
    let mut hog = job("hog", JobType::Service, 1, |group| group.tasks[0].resources.memory_mb = 900);
    hog.priority = 100;
    cluster.run(&hog);
    cluster.run(&agent(UpdateStrategy::default()));
    assert_eq!((versions(&cluster).len(), deployment(&cluster).status), (1, Successful));
}
