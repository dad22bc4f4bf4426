//! Random jobs and events from fixed seeds. What results is judged by sums of its own, not by the scheduler's.

use std::collections::{BTreeMap, BTreeSet};

use pannier_model::JobType::*;
use pannier_model::*;
use pannier_state::{Command, Steering};

use crate::cluster::*;

const NODES: u64 = 4;
const JOBS: [(&str, JobType); 6] =
    [("a", Service), ("b", Service), ("c", Service), ("d", Batch), ("e", System), ("f", Sysbatch)];

fn pick<T: Clone>(dice: &mut Dice, choices: &[T]) -> T {
    choices[dice.below(choices.len() as u64) as usize].clone()
}

fn random_job(dice: &mut Dice) -> Job {
    let (name, job_type) = pick(dice, &JOBS);
    let count = if job_type.runs_on_every_node() { 1 } else { dice.below(5) as u32 };
    let job = job(name, job_type, count, |group| {
        let (cpu, cores) = pick(dice, &[(100, 0), (1_500, 0), (0, 1), (0, 2)]);
        group.tasks[0].resources =
            Resources { cpu, cores, memory_mb: pick(dice, &[50, 300, 600]), ..Default::default() };
        let port = Port {
            value: pick(dice, &[22, 80]),
            host_network: pick(dice, &["default", "lan"]).into(),
            ..Port::default()
        };
        let reserved = NetworkResource { reserved_ports: vec![port.clone()], ..Default::default() };
        let dynamic = NetworkResource { dynamic_ports: vec![port], ..Default::default() };
        group.networks = pick(dice, &[vec![], vec![], vec![reserved], vec![dynamic]]);
        let operand = pick(dice, &["=", "!=", ">", "is_set", "distinct_hosts"]).into();
        let r_target = pick(dice, &["r1", "r2"]).into();
        group.constraints = vec![Constraint { l_target: "${meta.rack}".into(), operand, r_target }];
        let update = UpdateStrategy {
            canary: dice.below(3) as u32,
            auto_promote: dice.below(2) == 0,
            auto_revert: true,
            ..Default::default()
        };
        group.update = (job_type == Service && dice.below(2) == 0).then_some(update);
        group.max_client_disconnect = pick(dice, &[None, Some(Span::minutes(5))]);
    });
    Job { priority: pick(dice, &[20, 50, 55, 80]), ..job }
}

fn act(cluster: &mut Cluster, dice: &mut Dice) {
    let number = u128::from(1 + dice.below(NODES));
    let name = pick(dice, &JOBS).0;
    let live = cluster.live(name);
    let node = node(number);
    let eval = cluster.new_eval();
    let command = match (dice.below(14), cluster.state.deployments_of(&key(name)).last()) {
        (0..4, _) => return cluster.submit(&random_job(dice)),
        (4 | 5, _) => return live.iter().for_each(|alloc| cluster.judge(alloc, true)),
        (6, _) if !live.is_empty() => {
            return cluster.end(&pick(dice, &live), pick(dice, &[ClientStatus::Failed, ClientStatus::Complete]));
        }
        (7, _) => Command::StopJob { job: key(name), purge: dice.below(2) == 0, eval },
        (8, _) => Command::LoseNode(node),
        (9 | 10, _) => {
            Command::Observe { node, seen: vec![Observation::Returned { assignment: cluster.state.index() }] }
        }
        (11, Some(deployment)) => {
            let steering = pick(dice, &[Steering::Promote(None), Steering::Pause, Steering::Resume, Steering::Fail]);
            Command::Steer { deployment: deployment.id, steering, eval }
        }
        (12, _) => {
            let preemption = Preemption { system: true, sysbatch: true, batch: true, service: dice.below(2) == 0 };
            Command::ConfigureScheduler(SchedulerConfig { preemption, ..SchedulerConfig::default() })
        }
        _ => return cluster.pass(Span::secs(dice.below(400) as i64)),
    };
    let _may_be_refused = cluster.try_apply(command);
}

fn check_node(number: u128, allocs: &[&Allocation]) {
    let sum =
        |of: fn(&Resources) -> u32| allocs.iter().map(|alloc| of(&alloc.task_group().tasks[0].resources)).sum::<u32>();
    assert!(
        sum(|it| it.memory_mb) <= 1_000 && sum(|it| it.cpu + it.cores * 1_000) <= 4_000,
        "node {number} is overcommitted"
    );
    let cores: BTreeSet<_> =
        allocs.iter().flat_map(|alloc| alloc.cores.values().flatten()).filter(|core| **core < 3).collect();
    assert_eq!(cores.len() as u32, sum(|it| it.cores));
    let mut ports = BTreeSet::new();
    for alloc in allocs {
        for (asked, given) in alloc.task_group().networks.iter().flat_map(NetworkResource::ports).zip(&alloc.ports) {
            assert!(asked.host_network == "default" || (number % 2 == 1 && given.host != 22));
            assert!(ports.insert((&asked.host_network, given.host)), "port {} is given twice", given.host);
        }
        let Constraint { operand, r_target, .. } = &alloc.task_group().constraints[0];
        let rack = format!("r{number}");
        let is_twin = |other: &&&Allocation| other.job.index == alloc.job.index;
        let holds = match operand.as_str() {
            "=" => rack == *r_target,
            "!=" => rack != *r_target,
            ">" => rack > *r_target,
            "distinct_hosts" => allocs.iter().filter(is_twin).count() == 1,
            _ => true,
        };
        assert!(holds, "{} on node {number} breaks {operand} {r_target}", alloc.name());
    }
}

#[test]
fn no_node_is_overcommitted_no_constraint_broken_and_no_index_given_twice() {
    let mut preempted = 0;
    let mut canaries = 0;
    for seed in 0..150 {
        let mut cluster = Cluster::new(NODES.into());
        let mut dice = Dice::new(seed);
        for _ in 0..80 {
            act(&mut cluster, &mut dice);
            let mut by_node = BTreeMap::<_, Vec<_>>::new();
            let mut seats = BTreeSet::new();
            for alloc in cluster.state.allocs(..).filter(|alloc| alloc.is_live()) {
                by_node.entry(alloc.node.bits()).or_default().push(alloc);
                let seat =
                    (alloc.name(), alloc.is_canary, alloc.job.spec.job_type.runs_on_every_node().then_some(alloc.node));
                assert!(alloc.disconnected_at.is_some() || seats.insert(seat), "seed {seed}: {} twice", alloc.name());
                canaries += usize::from(alloc.is_canary);
                preempted += alloc.preempted.len();
            }
            by_node.iter().for_each(|(number, allocs)| check_node(*number, allocs));
        }
    }
    assert!(preempted > 0 && canaries > 0, "the seeds reach too little");
}
