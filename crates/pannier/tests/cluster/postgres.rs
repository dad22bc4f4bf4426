//! Debian's PostgreSQL on a `local` volume.

use std::process::Command;

use pannier_testbed::*;

use crate::{other, running_on, scenario};

pub fn plan() -> Plan {
    Plan { needs: &["postgres"], ..Plan::with(Storage::Local) }
}

pub fn job(version: u32) -> String {
    let bin = postgres().unwrap().display().to_string();
    format!(
        r#"job "db" {{
          datacenters = ["dc1"]
          group "db" {{
            volume "data" {{
              type = "csi"
              source = "db"
              access_mode = "single-node-writer"
              attachment_mode = "file-system"
            }}
            task "postgres" {{
              driver = "exec"
              kill_timeout = "30s"
              config {{
                command = "/bin/sh"
                args = ["-ec", <<-SCRIPT
                  [ -d $PGDATA ] || {bin}/initdb --no-locale --auth=trust --username=postgres --wal-segsize=1
                  echo 'host all all samenet trust' > $PGDATA/pg_hba.conf
                  exec {bin}/postgres -h '*' -k /tmp -c cluster_name=version{version} -c shared_buffers=16MB
                SCRIPT
                ]
              }}
              env {{
                PGDATA = "/data/postgres"
              }}
              volume_mount {{
                volume = "data"
                destination = "/data"
              }}
            }}
          }}
        }}"#
    )
}

pub fn sql(host: &Host, statement: &str) -> Result<String, String> {
    // A frozen server neither answers nor hangs up.
    let mut psql = Command::new("/usr/bin/timeout");
    psql.arg("10").arg(postgres().unwrap().join("psql"));
    psql.env_clear().env("PGCONNECT_TIMEOUT", "3").args(["-XAt", "-U", "postgres", "-h", &host.address.to_string()]);
    Outcome::of(psql.args(["-c", statement])).result().map(|answer| answer.trim().into())
}

/// Waits until this version of the job answers, and returns its host.
pub fn serving(cluster: &Cluster, version: u32) -> std::sync::Arc<Host> {
    until_within(90, "PostgreSQL answers", || {
        let host = cluster.host(running_on(cluster, "db").first().ok_or("it does not run")?);
        let name = sql(&host, "show cluster_name")?;
        if name == format!("version{version}") { Ok(host) } else { Err(format!("{name} answers")) }
    })
}

pub fn start(cluster: &Cluster) -> std::sync::Arc<Host> {
    cluster.create(Volume::new("db"));
    cluster.run(job(1));
    let host = serving(cluster, 1);
    sql(&host, "create table ledger (entry int)").unwrap();
    host
}

/// Asserts that the table has `rows`, and adds a hundred.
#[track_caller]
fn check_and_add(host: &Host, rows: u32) {
    assert_eq!(sql(host, "select count(*) from ledger").unwrap(), rows.to_string());
    sql(host, "insert into ledger select generate_series(1, 100)").unwrap();
}

#[test]
fn rows_survive_an_update_a_killed_agent_and_a_rerun() {
    scenario(plan().patient(), |cluster| {
        check_and_add(&start(cluster), 0);

        cluster.run(job(2));
        let host = serving(cluster, 2);
        check_and_add(&host, 100);

        let started = sql(&host, "select pg_postmaster_start_time()").unwrap();
        host.kill_agent();
        check_and_add(&host, 200);
        host.start_agent();
        until("the agent is back", || host.get("agent/health"));
        check_and_add(&host, 300);
        assert_eq!(sql(&host, "select pg_postmaster_start_time()").unwrap(), started);

        cluster.stop("db");
        cluster.await_free("db");
        assert!(sql(&host, "select 1").is_err());
        cluster.run(job(3));
        check_and_add(&serving(cluster, 3), 400);
    });
}

#[test]
fn three_servers_and_their_nodes_restart_in_turn_with_no_pause_and_no_move() {
    scenario(Plan { servers: 3, nodes: 3, lease_seconds: 10, ..plan() }, |cluster| {
        let database = start(cluster);
        let history = || {
            let started = sql(&database, "select pg_postmaster_start_time()").unwrap();
            let allocs: Vec<_> = cluster.allocs("db").iter().map(|alloc| alloc["ID"].clone()).collect();
            (started, allocs, cluster.explain("volume db")["Timeline"].take(), database.guard().unwrap())
        };
        let before = history();
        let mut rows = 0;
        let mut commit = || {
            check_and_add(&database, rows);
            rows += 100;
            true
        };
        // The leader goes first, and its successor has its turn too.
        let mut hosts = cluster.hosts();
        let leader = cluster.leader().name.clone();
        hosts.sort_by_key(|host| host.name != leader);
        for host in hosts {
            until("the agent reaches the leader", || commit() && host.cli("check").result().is_ok());
            host.stop_agent();
            // Longer than a lease and its margin, for those whose absence could end one.
            let is_vital = [&leader, &database.name].contains(&&host.name);
            for_a_while(if is_vital { cluster.plan.failover_seconds() } else { 1 }, "it commits", &mut commit);
            host.start_agent();
            until("the agent is back", || commit() && host.cli("check").result().is_ok());
            until("every server answers", || commit() && cluster.try_get("operator/autopilot/health").is_ok());
        }
        cluster.await_plugin(3, 3);
        assert_eq!(history(), before);
        for log in cluster.hosts().iter().map(|host| host.log()) {
            assert!(!log.contains("the guard froze") && !log.contains("its lease ended"), "{log}");
        }
    });
}

#[test]
fn rows_survive_a_power_cut_and_a_move_to_another_node() {
    scenario(Plan { lease_seconds: 5, ..plan() }, |cluster| {
        let first = start(cluster);
        check_and_add(&first, 0);
        first.power_off();
        let second = serving(cluster, 1);
        assert_eq!(second.name, other(&first.name));
        check_and_add(&second, 100);

        first.power_on();
        cluster.await_node(&first.name, "ready");
        second.power_off();
        check_and_add(&serving(cluster, 1), 200);
    });
}
