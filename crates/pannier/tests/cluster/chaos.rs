//! Random faults under PostgreSQL, on a disk that a second mount would corrupt. `cargo xtask chaos` runs more of them.

use std::collections::BTreeSet;
use std::net::TcpStream;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use pannier_model::Dice;
use pannier_testbed::*;

use crate::postgres::{self as database, serving, sql};
use crate::{idle_job, scenario};

const COMMIT_INTERVAL: Duration = Duration::from_millis(100);
/// A fault lasts up to this long, so that some end as a pause and others as a move.
const LONGEST_FAULT_MILLIS: u64 = 20_000;

#[derive(Clone, Copy, Debug)]
enum Mishap {
    PowerLoss,
    /// Nothing reaches the node.
    CutLink,
    /// Clients reach the node, and the servers do not.
    Partition,
    /// The node hears the servers, and they do not hear it.
    OneWayPartition,
    KilledAgent,
    PausedAgent,
    KilledLeader,
    KilledPlugin,
    Drain,
}

const FAULTS: [Mishap; 9] = {
    use Mishap::*;
    [PowerLoss, CutLink, Partition, OneWayPartition, KilledAgent, PausedAgent, KilledLeader, KilledPlugin, Drain]
};

/// What the cluster has told its users that it has kept.
#[derive(Default)]
struct Acknowledged {
    /// Each with its host and its time.
    rows: Mutex<Vec<(u64, String, Instant)>>,
    jobs: Mutex<BTreeSet<String>>,
}

impl Acknowledged {
    fn last_row_on(&self, is_host: impl Fn(&str) -> bool) -> Option<Instant> {
        self.rows.lock().unwrap().iter().rfind(|(_, host, _)| is_host(host)).map(|(.., at)| *at)
    }

    /// The longest time without a commit, from the last before `from` until now.
    fn outage_since(&self, from: Instant) -> Duration {
        let rows = self.rows.lock().unwrap();
        rows.windows(2).filter(|pair| pair[1].2 > from).map(|pair| pair[1].2 - pair[0].2).max().unwrap_or_default()
    }

    fn check_rows(&self, host: &Host) -> Result<(), String> {
        let stored = sql(host, "select entry from ledger")?;
        let stored: BTreeSet<u64> = stored.lines().map(|line| line.parse().unwrap()).collect();
        let lost = self.rows.lock().unwrap().iter().filter(|(row, ..)| !stored.contains(row)).count();
        if lost > 0 {
            return Err(format!("{lost} acknowledged rows are lost"));
        }
        let mut amcheck = Command::new(postgres().unwrap().join("pg_amcheck"));
        amcheck.args(["--install-missing", "--heapallindexed", "--parent-check", "-U", "postgres", "-d", "postgres"]);
        Outcome::of(amcheck.args(["-h", &host.address.to_string()])).result().map(drop)
    }
}

/// Runs `work` while clients commit to whichever node lets them, and submit jobs to any server.
fn under_load(cluster: &Cluster, work: impl FnOnce(&Acknowledged)) -> Acknowledged {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let acknowledged = Acknowledged::default();
    let is_over = AtomicBool::new(false);
    scope(|scope| {
        for (number, host) in (0..).zip(cluster.hosts()) {
            let acknowledged = &acknowledged;
            let is_over = &is_over;
            scope.spawn(move || {
                for row in (number * 100_000_000..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                    if host.name.starts_with('s') {
                        let file = cluster.file(idle_job(&format!("job{row}"), "service", "count = 0"));
                        let accepted = host.cli(&format!("job run -detach {file}")).result();
                        acknowledged.jobs.lock().unwrap().extend(accepted.ok().map(|_| format!("job{row}")));
                        sleep(COMMIT_INTERVAL * 30);
                    } else if TcpStream::connect_timeout(&(host.address, 5432).into(), COMMIT_INTERVAL).is_ok()
                        && sql(&host, &format!("insert into ledger values ({row})")).is_ok()
                    {
                        acknowledged.rows.lock().unwrap().push((row, host.name.clone(), Instant::now()));
                    }
                    sleep(COMMIT_INTERVAL);
                }
            });
        }
        let _stop = StopOnDrop(&is_over);
        work(&acknowledged);
    });
    acknowledged
}

/// With `replace`, packets go to a neighbour that does not exist, and vanish without an error. `delete` ends that.
fn misdirect(from: &Host, to: &Host, verb: &str) {
    from.sh(&format!("ip neighbour {verb} {} lladdr 02:00:00:00:ff:ff dev eth0", to.address)).success();
}

fn partition(cluster: &Cluster, node: &Host, both_ways: bool, verb: &str) {
    for server in cluster.hosts().iter().filter(|each| each.name.starts_with('s')) {
        misdirect(node, server, verb);
        if both_ways {
            misdirect(server, node, verb);
        }
    }
}

/// Returns what ends the fault.
fn inflict<'a>(cluster: &'a Cluster, fault: Mishap, node: &'a Host) -> Box<dyn FnOnce() + 'a> {
    match fault {
        Mishap::PowerLoss => {
            node.power_off();
            Box::new(|| node.power_on())
        }
        Mishap::CutLink => {
            node.cut_link();
            Box::new(|| node.restore_link())
        }
        Mishap::Partition | Mishap::OneWayPartition => {
            let both_ways = matches!(fault, Mishap::Partition);
            partition(cluster, node, both_ways, "replace");
            Box::new(move || partition(cluster, node, both_ways, "delete"))
        }
        Mishap::KilledAgent => {
            node.kill_agent();
            Box::new(|| node.start_agent())
        }
        Mishap::PausedAgent => {
            node.signal_agent(Signal::STOP);
            Box::new(|| node.signal_agent(Signal::CONT))
        }
        Mishap::KilledLeader => {
            let leader = cluster.leader();
            leader.kill_agent();
            Box::new(move || leader.start_agent())
        }
        Mishap::KilledPlugin => {
            let plugins = node.processes(&["plugin", "local", "-node-id"]);
            assert!(!plugins.is_empty(), "{} runs no plugin", node.name);
            plugins.iter().for_each(|pid| drop(node.sh(&format!("kill -9 {pid}"))));
            Box::new(|| ())
        }
        Mishap::Drain => {
            let command = |words: &str| until(words, || cluster.cli(&format!("node {words} {}", node.name)).result());
            command("drain -enable -yes -detach");
            Box::new(move || drop(command("drain -disable -yes")))
        }
    }
}

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().expect("a number"))
}

fn await_commit(acknowledged: &Acknowledged) {
    let from = Instant::now();
    until_within(90, "a commit is acknowledged", || acknowledged.last_row_on(|_| true) > Some(from));
}

#[test]
fn every_acknowledged_commit_survives_random_faults() {
    let faults = setting("CHAOS_FAULTS", 5);
    let seed = setting("CHAOS_SEED", 1);
    scenario(Plan { servers: 3, nodes: 3, lease_seconds: 10, ..database::plan() }, |cluster| {
        sql(&database::start(cluster), "alter table ledger add primary key (entry)").unwrap();
        let mut dice = Dice::new(seed.into());
        let mut outages = Vec::new();
        let acknowledged = under_load(cluster, |acknowledged| {
            await_commit(acknowledged);
            for _ in 0..faults {
                let fault = FAULTS[dice.below(FAULTS.len() as u64) as usize];
                let node = serving(cluster, 1);
                let began = Instant::now();
                let lasts = Duration::from_millis(dice.below(LONGEST_FAULT_MILLIS));
                let mut cures = vec![inflict(cluster, fault, &node)];
                let kills_leader_too = dice.below(5) == 0 && !matches!(fault, Mishap::KilledLeader);
                if kills_leader_too {
                    sleep(lasts.mul_f64(dice.below(100) as f64 / 100.0));
                    cures.push(inflict(cluster, Mishap::KilledLeader, &node));
                }
                sleep(lasts.saturating_sub(began.elapsed()));
                cures.into_iter().for_each(|cure| cure());
                until("every agent is back", || {
                    cluster.hosts().iter().try_for_each(|host| host.get("agent/health").map(drop))
                });
                ["n1", "n2", "n3"].iter().for_each(|name| cluster.await_node(name, "ready"));
                cluster.await_plugin(3, 3);
                serving(cluster, 1);
                await_commit(acknowledged);
                let outage = acknowledged.outage_since(began);
                let also = if kills_leader_too { " and KilledLeader" } else { "" };
                report(format_args!("{fault:?}{also} for {lasts:.1?} under {}: no commit for {outage:.1?}", node.name));
                outages.push(outage);
            }
        });
        acknowledged.check_rows(&serving(cluster, 1)).unwrap();
        let rows = acknowledged.rows.into_inner().unwrap();
        let jobs = acknowledged.jobs.into_inner().unwrap();
        let listed: BTreeSet<_> =
            cluster.list("jobs").iter().map(|job| job["ID"].as_str().unwrap().to_owned()).collect();
        assert!(!jobs.is_empty() && jobs.is_subset(&listed), "lost: {:?}", jobs.difference(&listed));
        outages.sort();
        let median = outages[outages.len() / 2];
        let worst = outages[outages.len() - 1];
        report(format_args!(
            "Seed {seed}, {faults} faults: all {} commits and {} jobs are there.",
            rows.len(),
            jobs.len()
        ));
        report(format_args!("The median outage was {median:.1?}, and the worst {worst:.1?}."));
    });
}

/// `storage` fencing trusts a detach that, with this plugin, cuts nobody off.
#[test]
fn a_deliberate_double_mount_fails_the_same_checks() {
    scenario(database::plan(), |cluster| {
        cluster.create(Volume { extra: "fencing = \"storage\"", ..Volume::new("db") });
        cluster.run(database::job(1));
        let first = serving(cluster, 1);
        sql(&first, "create table ledger (entry int primary key)").unwrap();
        let acknowledged = under_load(cluster, |acknowledged| {
            partition(cluster, &first, true, "replace");
            let second = cluster.host(crate::other(&first.name));
            until("the disk is mounted twice", || !second.mounts().is_empty() && !first.mounts().is_empty());
            // The second database may not even come up, on a disk that changes under it.
            let began = Instant::now();
            until("the second has had its chance", || {
                acknowledged.last_row_on(|host| host == second.name).is_some() || began.elapsed().as_secs() > 20
            });
            let from = Instant::now();
            until("the first still commits", || acknowledged.last_row_on(|host| host == first.name) > Some(from));
            first.power_off();
        });
        report(
            acknowledged.check_rows(&cluster.host(crate::other(&first.name))).expect_err("the damage went unnoticed"),
        );
        // The audit would only find the same.
        cluster.stop("db");
        until("the volume is deleted", || cluster.cli("volume delete db").result());
    });
}
