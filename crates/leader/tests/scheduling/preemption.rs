use pannier_model::JobType::{Service, System};
use pannier_model::*;
use pannier_state::Command;

use crate::cluster::*;

fn sized(name: &str, job_type: JobType, priority: u32, memory_mb: u32) -> Job {
    Job { priority, ..job(name, job_type, 1, |group| group.tasks[0].resources.memory_mb = memory_mb) }
}

fn allow_services(cluster: &mut Cluster) {
    let preemption = Preemption { service: true, ..Preemption::default() };
    cluster.apply(Command::ConfigureScheduler(SchedulerConfig { preemption, ..SchedulerConfig::default() }));
}

fn running<'a>(cluster: &Cluster, jobs: &[&'a str]) -> Vec<&'a str> {
    jobs.iter().copied().filter(|job| !cluster.live(job).is_empty()).collect()
}

#[test]
fn only_the_least_important_go_and_they_return_when_there_is_room() {
    let mut cluster = Cluster::new(1);
    let jobs = ["least", "low", "near", "urgent"];
    for job in [sized("least", Service, 10, 300), sized("low", Service, 20, 300), sized("near", Service, 71, 300)] {
        cluster.run(&job);
    }
    cluster.submit(&sized("urgent", Service, 80, 400));
    assert_eq!(running(&cluster, &jobs), ["least", "low", "near"], "services do not preempt by default");
    allow_services(&mut cluster);
    assert_eq!(running(&cluster, &jobs), ["low", "near", "urgent"]);
    let victim = cluster.state.allocs_of(&key("least")).next().unwrap();
    assert_eq!((victim.stop, victim.preempted_by), (Some(StopReason::Preempted), Some(cluster.live("urgent")[0].id)));

    cluster.submit(&sized("urgent", Service, 80, 800));
    assert_eq!(running(&cluster, &jobs), ["low", "near", "urgent"], "nobody goes if that would not be enough");
    cluster.stop("urgent");
    assert_eq!(running(&cluster, &jobs), ["least", "low", "near"]);
}

#[test]
fn a_system_job_takes_a_static_port_but_never_a_plugins_room() {
    let mut cluster = Cluster::new(1);
    let network = NetworkResource { reserved_ports: vec![Port { value: 80, ..Port::default() }], ..Default::default() };
    let with_port = |mut job: Job| {
        job.task_groups[0].networks = vec![network.clone()];
        job
    };
    let mut plugin = sized("plugin", System, 1, 500);
    plugin.task_groups[0].tasks[0].csi_plugin_config = Some(CsiPluginConfig::default());
    for job in [
        plugin,
        with_port(sized("web", Service, 50, 100)),
        with_port(sized("proxy", System, 60, 100)),
        sized("big", System, 65, 600),
    ] {
        cluster.run(&job);
    }
    assert_eq!(running(&cluster, &["plugin", "web", "proxy", "big"]), ["plugin", "proxy"]);
}
