use pannier_model::JobType::{Service, System};
use pannier_model::*;

use crate::cluster::*;

fn constraint(l_target: &str, operand: &str, r_target: &str) -> Constraint {
    Constraint { l_target: l_target.into(), operand: operand.into(), r_target: r_target.into() }
}

fn with_port(value: u16) -> impl FnOnce(&mut TaskGroup) {
    let mut network = NetworkResource::default();
    let ports = if value == 0 { &mut network.dynamic_ports } else { &mut network.reserved_ports };
    ports.push(Port { label: "http".into(), value, ..Port::default() });
    move |group| group.networks.push(network)
}

#[test]
fn what_does_not_fit_is_placed_as_soon_as_there_is_room() {
    let mut cluster = Cluster::new(1);
    cluster.submit(&job("first", Service, 2, |_| {}));
    cluster.submit(&job("second", Service, 5, |_| {}));
    let unplaced = cluster.unplaced("second").unwrap();
    assert_eq!((unplaced.count, unplaced.exhausted), (4, [("memory".into(), 1)].into()));

    cluster.stop("first");
    assert_eq!(cluster.nodes_of("second"), [1, 1, 1]);
    cluster.add_node(2);
    assert_eq!((cluster.nodes_of("second"), cluster.unplaced("second")), (vec![1, 1, 1, 2, 2], None));
}

#[test]
fn a_static_port_is_given_once_on_each_node_and_passes_to_a_replacement() {
    let mut cluster = Cluster::new(2);
    let web = job("web", Service, 3, with_port(80));
    let before = cluster.run(&web);
    assert_eq!(cluster.nodes_of("web"), [1, 2]);
    assert!(cluster.unplaced("web").unwrap().exhausted.contains_key("network: reserved port collision http=80"));

    cluster.submit(&revised(&web));
    assert_eq!(cluster.nodes_of("web"), [1, 2]);
    assert!(before.iter().all(|old| cluster.state.alloc(old.id).unwrap().stop == Some(StopReason::Updated)));
}

#[test]
fn dynamic_ports_are_distinct_and_run_out() {
    let mut cluster = Cluster::new(1);
    let mut ports: Vec<_> =
        cluster.run(&job("web", Service, 3, with_port(0))).iter().map(|it| it.ports[0].host).collect();
    ports.sort_unstable();
    assert_eq!((ports, cluster.unplaced("web").unwrap().count), (vec![20_000, 20_001], 1));
}

#[test]
fn constraints_filter_nodes_and_say_so() {
    let mut cluster = Cluster::new(3);
    let in_rack =
        |rack| job("web", Service, 2, |group| group.constraints = vec![constraint("${meta.rack}", "=", rack)]);
    cluster.submit(&in_rack("r9"));
    assert_eq!(cluster.unplaced("web").unwrap().filtered, [("${meta.rack} = r9".into(), 3)].into());
    cluster.submit(&in_rack("r2"));
    assert_eq!(cluster.nodes_of("web"), [2, 2]);
    cluster.submit(&in_rack("r3"));
    assert_eq!(cluster.nodes_of("web"), [3, 3]);
}

#[test]
fn distinct_constraints_keep_allocations_apart() {
    let mut cluster = Cluster::new(3);
    cluster
        .submit(&job("hosts", Service, 4, |group| group.constraints = vec![constraint("", "distinct_hosts", "true")]));
    assert_eq!(cluster.nodes_of("hosts"), [1, 2, 3]);
    let per_datacenter = constraint("${node.datacenter}", "distinct_property", "2");
    cluster.submit(&job("sites", Service, 3, |group| group.constraints = vec![per_datacenter]));
    assert_eq!(cluster.live("sites").len(), 2);
}

#[test]
fn an_affinity_wins_over_packing() {
    let mut cluster = Cluster::new(4);
    cluster.submit(&job("filler", Service, 1, |group| group.constraints = vec![constraint("${meta.rack}", "=", "r1")]));
    let affinity =
        Affinity { l_target: "${meta.rack}".into(), operand: "=".into(), r_target: "r4".into(), weight: 100 };
    cluster.submit(&job("web", Service, 1, |group| group.affinities = vec![affinity]));
    assert_eq!(cluster.nodes_of("web"), [4]);
}

#[test]
fn a_system_job_follows_the_nodes_that_suit_it() {
    let mut cluster = Cluster::new(2);
    cluster.submit(&job("logs", System, 1, |group| group.constraints = vec![constraint("${meta.rack}", "!=", "r2")]));
    cluster.add_node(3);
    assert_eq!(cluster.nodes_of("logs"), [1, 3]);
    cluster.apply(pannier_state::Command::LoseNode(node(1)));
    assert_eq!(cluster.nodes_of("logs"), [3]);
}

#[test]
fn cores_are_given_once_and_count_as_processor_time() {
    let mut cluster = Cluster::new(1);
    let with_cores = |name, cores| {
        job(name, JobType::Service, 1, |group| {
            group.tasks[0].resources = Resources { cpu: 0, cores, memory_mb: 10, ..Default::default() }
        })
    };
    cluster.run(&with_cores("two", 2));
    assert_eq!(cluster.run(&with_cores("one", 1))[0].cores["main"], [2].into());
    cluster.submit(&with_cores("late", 2));
    assert_eq!(cluster.unplaced("late").unwrap().exhausted, [("cores".into(), 1)].into());
    assert_eq!(cluster.state.used_on(node(1)).cpu_mhz, 3_000);
    cluster.stop("two");
    assert_eq!(cluster.live("late")[0].cores["main"], [0, 1].into());
}

#[test]
fn a_port_is_given_once_on_each_host_network() {
    let mut cluster = Cluster::new(2);
    let on = |name, count, host_network: &str, value| {
        let port = Port { label: "p".into(), value, host_network: host_network.into(), ..Port::default() };
        job(name, JobType::Service, count, |group| {
            group.networks = vec![NetworkResource { reserved_ports: vec![port], ..Default::default() }]
        })
    };
    assert_eq!(cluster.run(&on("usual", 2, "default", 80)).len(), 2);
    let placed = cluster.run(&on("private", 2, "lan", 80));
    assert_eq!(placed.iter().map(|alloc| alloc.ports[0].ip).collect::<Vec<_>>(), [Some([10, 0, 0, 1].into())]);
    let why = cluster.unplaced("private").unwrap();
    assert_eq!(why.filtered, [("missing host network \"lan\" for port \"p\"".into(), 1)].into());
    assert_eq!(why.exhausted, [("network: reserved port collision p=80".into(), 1)].into());
    assert_eq!(cluster.run(&on("reserved", 1, "lan", 22)).len(), 0);
}

#[test]
fn the_algorithm_packs_or_spreads() {
    for (algorithm, nodes) in [(SchedulerAlgorithm::Binpack, 1), (SchedulerAlgorithm::Spread, 2)] {
        let mut cluster = Cluster::new(2);
        cluster.apply(pannier_state::Command::ConfigureScheduler(SchedulerConfig { algorithm, ..Default::default() }));
        let mut used = ["a", "b"].map(|name| cluster.run(&job(name, JobType::Service, 1, |_| {}))[0].node).to_vec();
        used.dedup();
        assert_eq!(used.len(), nodes, "{algorithm}");
    }
}
