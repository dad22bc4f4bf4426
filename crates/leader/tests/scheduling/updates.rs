use pannier_model::JobType::{Service, System};
use pannier_model::*;

use crate::cluster::*;

fn rolling(count: u32, max_parallel: u32) -> Job {
    job("web", Service, count, |group| group.update = Some(UpdateStrategy { max_parallel, ..Default::default() }))
}

fn of_version(cluster: &Cluster, version: u64) -> Vec<Allocation> {
    cluster.live("web").into_iter().filter(|alloc| alloc.job.version == version).collect()
}

fn deployments(cluster: &Cluster) -> Vec<DeploymentStatus> {
    cluster.state.deployments_of(&key("web")).map(|deployment| deployment.status).collect()
}

#[test]
fn a_change_that_needs_no_new_tasks_keeps_the_allocations() {
    let mut cluster = Cluster::new(2);
    let mut web = rolling(2, 1);
    let before: Vec<_> = cluster.run(&web).iter().map(|alloc| alloc.id).collect();
    (web.task_groups[0].tasks[0].kill_timeout, web.task_groups[0].count) = (Span::secs(20), 3);
    cluster.run(&web);
    let after: Vec<_> = of_version(&cluster, 1).iter().map(|alloc| alloc.id).collect();
    assert_eq!((&after[..2], after.len()), (&before[..], 3));
    assert_eq!(deployments(&cluster), [DeploymentStatus::Successful; 2]);
}

#[test]
fn a_rolling_update_goes_as_fast_as_its_allocations_turn_healthy() {
    let mut cluster = Cluster::new(3);
    let web = rolling(4, 2);
    cluster.run(&web);
    cluster.submit(&revised(&web));
    for replaced in [2, 3, 4, 4] {
        let new = of_version(&cluster, 1);
        assert_eq!((new.len(), cluster.live("web").len()), (replaced, 4));
        assert_eq!(deployments(&cluster)[1], DeploymentStatus::Running);
        cluster.judge(new.iter().find(|alloc| alloc.health().is_none()).unwrap(), true);
    }
    assert_eq!(deployments(&cluster)[1], DeploymentStatus::Successful);
    assert!(cluster.state.job(&key("web")).unwrap().stable.contains(&1));
}

#[test]
fn an_unhealthy_version_fails_at_its_deadline_and_replaces_no_more() {
    let mut cluster = Cluster::new(3);
    let web = rolling(3, 1);
    cluster.run(&web);
    cluster.submit(&revised(&web));
    cluster.judge(&of_version(&cluster, 1)[0], false);
    cluster.pass(Span::secs(599));
    assert_eq!(deployments(&cluster)[1], DeploymentStatus::Running);
    cluster.pass(Span::secs(1));
    assert_eq!(deployments(&cluster)[1], DeploymentStatus::Failed);
    cluster.pass(Span::hours(48));
    assert_eq!(of_version(&cluster, 0).len(), 2);

    cluster.submit(&revised(&revised(&web)));
    assert_eq!(of_version(&cluster, 2).len(), 1);
}

#[test]
fn an_update_replaces_the_unhealthy_before_it_takes_down_the_healthy() {
    let mut cluster = Cluster::new(3);
    let web = rolling(3, 1);
    cluster.submit(&web);
    cluster.live("web").iter().for_each(|alloc| cluster.judge(alloc, alloc.slot != 2));
    cluster.submit(&revised(&web));
    assert_eq!(of_version(&cluster, 1).iter().map(|alloc| alloc.slot).collect::<Vec<_>>(), [2]);
    assert_eq!(deployments(&cluster), [DeploymentStatus::Cancelled, DeploymentStatus::Running]);
}

#[test]
fn an_allocation_runs_on_while_its_replacement_fits_nowhere() {
    let mut cluster = Cluster::new(1);
    let mut web = rolling(1, 1);
    cluster.run(&web);
    web.task_groups[0].tasks[0].resources.memory_mb = 2_000;
    cluster.submit(&web);
    assert_eq!((of_version(&cluster, 0).len(), cluster.unplaced("web").unwrap().count), (1, 1));
}

#[test]
fn a_system_job_is_updated_a_few_nodes_in_each_stagger() {
    let mut cluster = Cluster::new(3);
    let mut web = job("web", System, 1, |_| {});
    web.update = JobUpdate { stagger: Span::secs(30), max_parallel: 2 };
    cluster.run(&web);
    cluster.submit(&revised(&web));
    cluster.pass(Span::secs(29));
    assert_eq!(of_version(&cluster, 1).len(), 2);
    cluster.pass(Span::secs(1));
    assert_eq!(of_version(&cluster, 1).len(), 3);
}
