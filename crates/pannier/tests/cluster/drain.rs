//! Emptying a node.

use pannier_testbed::*;

use crate::{idle_job, running_on, says, scenario};

fn plan() -> Plan {
    Plan::with(Storage::Cloud).patient()
}

/// Leaves the writer on `n1`, and free to move.
fn deploy_on_n1(cluster: &Cluster, writer: Writer) -> Entry {
    cluster.cli("node eligibility -disable n2").success();
    let first = cluster.deploy(writer, "");
    cluster.cli("node eligibility -enable n2").success();
    first
}

fn plugins_leave_last(options: &'static str) {
    scenario(plan(), |cluster| {
        let first = deploy_on_n1(cluster, Writer { linger: 1, ..Writer::new("db") });
        let earlier = cluster.provider.calls().len();
        cluster.provider.spoil(Rpc::Unstage, "", Fault::Hang);
        cluster.cli(&format!("node drain {options} -detach n1")).success();
        cluster.provider.await_in_flight(Rpc::Unstage);
        cluster.await_wait("node n1", |wait| says(&wait["What"], "unmount"));
        for_a_while(1, "the plugin stays", || running_on(cluster, "plugin-monolith") == ["n1", "n2"]);

        cluster.provider.lift();
        cluster.cli("node drain -monitor n1").success();
        assert_eq!(running_on(cluster, "plugin-monolith"), ["n2"]);
        assert_eq!(cluster.node("n1")["SchedulingEligibility"], "ineligible");
        cluster.await_move("db", &first);
        let expected = ["Unpublish n1", "Unstage n1", "Detach n1", "Attach n2", "Stage n2", "Publish n2"];
        assert_eq!(cluster.provider.steps_after(earlier), expected);
        assert!(cluster.writes("db").iter().any(|entry| entry.is_farewell));

        cluster.stop("db");
        cluster.await_free("db");
        cluster.cli("system gc").success();
        cluster.cli("volume delete db").success();
    });
}

#[test]
fn a_drain_stops_the_plugin_after_its_users() {
    plugins_leave_last("-enable");
}

#[test]
fn a_forced_drain_stops_the_plugin_after_its_users() {
    plugins_leave_last("-enable -force");
}

#[test]
fn the_only_controller_detaches_before_it_leaves() {
    scenario(Plan { nodes: 1, ..plan() }, |cluster| {
        cluster.deploy(Writer::new("db"), "");
        cluster.cli("node drain -enable -force n1").success();
        assert_eq!(cluster.provider.attached(), []);
        assert_eq!(running_on(cluster, "plugin-monolith"), [""; 0]);
    });
}

#[test]
fn a_drain_can_leave_system_jobs_running() {
    scenario(plan(), |cluster| {
        let first = deploy_on_n1(cluster, Writer::new("db"));
        cluster.run(idle_job("agent", "system", ""));
        until("the system job runs", || running_on(cluster, "agent") == ["n1", "n2"]);
        cluster.cli("node drain -enable -ignore-system n1").success();
        cluster.await_move("db", &first);
        for job in ["agent", "plugin-monolith"] {
            assert_eq!(running_on(cluster, job), ["n1", "n2"]);
        }
    });
}

#[test]
fn a_drain_migrates_one_at_a_time_and_its_deadline_ends_batch_work() {
    scenario(Plan { runs_plugin: false, ..plan() }, |cluster| {
        cluster.cli("node eligibility -disable n2").success();
        cluster.run(idle_job(
            "web",
            "service",
            "count = 3\nmigrate {\nmax_parallel = 1\nmin_healthy_time = \"500ms\"\n}",
        ));
        cluster.run(idle_job("report", "batch", ""));
        until("all run on n1", || running_on(cluster, "web").len() == 3 && running_on(cluster, "report") == ["n1"]);

        // With nowhere to go, the first one's replacement cannot turn healthy.
        cluster.cli("node drain -enable -no-deadline -detach n1").success();
        until("one has left", || running_on(cluster, "web").len() == 2);
        for_a_while(2, "the others stay", || running_on(cluster, "web").len() == 2);
        cluster.cli("node eligibility -enable n2").success();
        until("all have moved", || {
            let nodes = running_on(cluster, "web");
            assert!(nodes.len() >= 2, "{nodes:?}");
            nodes == ["n2"; 3]
        });

        cluster.await_wait("node n1", |wait| says(&wait["What"], "report"));
        cluster.cli("node drain -enable -deadline 1s n1").success();
        assert!(!running_on(cluster, "report").contains(&"n1".into()));
    });
}

#[test]
fn an_agent_drains_on_shutdown_and_takes_work_again_when_it_returns() {
    let agent = "leave_on_terminate = true";
    let client = "drain_on_shutdown {\ndeadline = \"1m\"\n}";
    scenario(Plan { agent, client, ..plan() }, |cluster| {
        let first = deploy_on_n1(cluster, Writer::new("db"));
        let host = cluster.host("n1");
        host.stop_agent();
        assert_eq!((host.writers(), host.mounts()), (vec![], vec![]));
        cluster.await_move("db", &first);
        assert_eq!(cluster.fences("db"), [""; 0]);

        host.start_agent();
        cluster.await_plugin(2, 2);
        assert_eq!(cluster.node("n1")["SchedulingEligibility"], "eligible");
    });
}

#[test]
fn a_machine_that_shuts_down_releases_its_disks() {
    scenario(plan(), |cluster| {
        let first = deploy_on_n1(cluster, Writer::new("db"));
        let host = cluster.host("n1");
        // What systemd shows while it shuts the machine down.
        let systemd = "mkdir -p /run/systemd/system; cd ../shared/bin
            printf '#!/bin/sh\\necho stopping\\n' > systemctl; chmod +x systemctl";
        host.sh(systemd).success();
        host.stop_agent();
        assert_eq!((host.writers(), host.mounts()), (vec![], vec![]));
        host.power_off();
        cluster.await_move("db", &first);
        assert_eq!(cluster.fences("db"), [""; 0]);
    });
}
