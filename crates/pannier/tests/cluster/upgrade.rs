//! From the last release to this build, one agent at a time. `cargo xtask upgrade` builds that release and runs this.

use std::collections::BTreeSet;
use std::env;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;

use pannier_testbed::{Cluster, Host, Plan, until, until_within};

use crate::postgres::{self, serving, sql};
use crate::servers::submit;

/// Commits one numbered row after the other, and fails if the database misses one.
fn load(database: &Host, acknowledged: &AtomicU32, is_over: &AtomicBool) {
    for entry in (1..=100_000).take_while(|_| !is_over.load(Ordering::Relaxed)) {
        sql(database, &format!("insert into ledger values ({entry})")).unwrap();
        acknowledged.store(entry, Ordering::Relaxed);
        sleep(Duration::from_millis(50));
    }
}

/// Ends the load, also if the test has failed.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn await_health(cluster: &Cluster, host: &Host) {
    until("the agent is back", || host.cli("check").result());
    until("every server answers", || cluster.try_get("operator/autopilot/health"));
}

/// Follows the manual, and the changelog's step for machines that are never paused.
fn upgrade(cluster: &Cluster, host: &Host) {
    host.install(Path::new(env!("CARGO_BIN_EXE_pannier")));
    if host.name.starts_with('s') {
        host.reconfigure("node_lease =", "default_fencing = \"lease\"\nnode_lease =");
    }
    host.stop_agent();
    host.start_agent();
    await_health(cluster, host);
    until("the cluster takes a job", || submit(cluster, host, &format!("after-{}", host.name)).result());
}

fn upgrade_all(cluster: &Cluster, database: &Host) {
    // A node first, as where one agent is both a server and a node.
    upgrade(cluster, database);
    let last = cluster.leader();
    for server in cluster.hosts().iter().filter(|host| host.name.starts_with('s') && host.name != last.name) {
        upgrade(cluster, server);
    }

    // An upgraded server leads while one is not, and must send it nothing that it cannot read.
    last.stop_agent();
    until("an upgraded server takes a job", || submit(cluster, database, "meanwhile").result());
    last.start_agent();
    await_health(cluster, &last);
    until("the earlier release leads again", || cluster.leader().name == last.name);
    assert!(last.get("job/meanwhile").is_ok());
    assert!(cluster.hosts().iter().all(|host| !host.log().contains("is now in use")));

    upgrade(cluster, &last);
    until("the level is raised", || cluster.hosts().iter().any(|host| host.log().contains("is now in use")));
    for node in cluster.hosts().iter().filter(|host| host.name.starts_with('n') && host.name != database.name) {
        upgrade(cluster, node);
    }
}

#[test]
#[ignore = "needs the last release; run `cargo xtask upgrade`"]
fn a_rolling_upgrade_from_the_last_release_costs_no_pause_and_no_commit() {
    let needs = &["postgres", "$RELEASED_PANNIER"];
    let plan = Plan { servers: 3, nodes: 2, lease_seconds: 10, trusts_leases: false, needs, ..postgres::plan() };
    pannier_testbed::scenario(&env::var("RELEASED_PANNIER").unwrap_or_default(), plan, |cluster| {
        let database = postgres::start(cluster);
        let started = sql(&database, "select pg_postmaster_start_time()").unwrap();
        let acknowledged = AtomicU32::new(0);
        let is_over = AtomicBool::new(false);
        scope(|scope| {
            let _ending = Ending(&is_over);
            scope.spawn(|| load(&database, &acknowledged, &is_over));
            upgrade_all(cluster, &database);
        });
        assert_eq!(sql(&database, "select pg_postmaster_start_time()").unwrap(), started);
        for log in cluster.hosts().iter().map(|host| host.log()) {
            assert!(!log.contains("the guard froze") && !log.contains("its lease ended"), "{log}");
        }

        until_within(60, "the servers have the same digest of their state", || {
            let members = cluster.get("agent/members")["Members"].take();
            let digests = members.as_array().unwrap().iter().map(|member| member["Tags"]["digest"].as_str());
            matches!(Vec::from_iter(digests.collect::<BTreeSet<_>>())[..], [Some(_)])
        });
        database.power_off();
        let rows = sql(&serving(cluster, 1), "select count(distinct entry) from ledger").unwrap();
        assert_eq!(rows, acknowledged.into_inner().to_string());
        pannier_testbed::report(format!("All {rows} commits were kept."));
    });
}
