//! The life of a plugin, and what is said of its health.

use pannier_testbed::*;

use crate::{running_on, says, scenario};

fn plan() -> Plan {
    Plan { nodes: 1, ..Plan::with(Storage::Cloud).patient() }
}

fn kill_plugin(host: &Host) {
    let found = host.processes(&["--testbed-role", "plugin"]);
    assert_eq!(found.len(), 1);
    host.sh(&format!("kill -9 {}", found[0])).success();
}

#[test]
fn a_plugin_crash_or_upgrade_leaves_mounts_and_tasks_alone() {
    scenario(plan(), |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let host = cluster.host("n1");
        let earlier = cluster.provider.calls().len();
        let mounts = host.mounts();
        kill_plugin(&host);
        until("it has started again", || cluster.provider.count(Rpc::Start) == 2);
        cluster.run(PluginJob { version: 2, ..PluginJob::new(Storage::Cloud) });
        until("it is upgraded", || cluster.provider.count(Rpc::Start) == 3);
        cluster.await_plugin(1, 1);

        cluster.assert_undisturbed("db", &first);
        assert_eq!(host.mounts(), mounts);
        assert_eq!(cluster.provider.steps_after(earlier), ["Start n1", "Start n1"]);
        assert!(host.is_up());
    });
}

#[test]
fn a_slow_plugin_is_started_again_until_it_answers() {
    scenario(Plan { runs_plugin: false, ..plan() }, |cluster| {
        cluster.provider.spoil(Rpc::Start, "", Fault::Hang);
        cluster.run(PluginJob { health_timeout: "1s", ..PluginJob::new(Storage::Cloud) });
        until("it has had a second start", || cluster.provider.count(Rpc::Start) >= 2);
        assert_eq!(cluster.await_plugin(0, 0)["NodesExpected"], 1);
        cluster.provider.lift();
        cluster.await_plugin(1, 1);
        assert_eq!(cluster.allocs("plugin-monolith").len(), 1);
    });
}

#[test]
fn plugin_counts_follow_deaths_returns_and_drains() {
    scenario(Plan { nodes: 3, ..Plan::with(Storage::Cloud) }, |cluster| {
        let counts = |count: usize| {
            cluster.await_route("plugin/csi/store", &format!("all counts are {count}"), |plugin| {
                let keys = ["ControllersHealthy", "ControllersExpected", "NodesHealthy", "NodesExpected"];
                keys.iter().all(|key| plugin[key] == count)
            })
        };
        counts(3);
        cluster.host("n1").power_off();
        counts(2);
        cluster.cli("node drain -enable n2").success();
        counts(1);
        cluster.host("n1").power_on();
        counts(2);
        cluster.cli("node drain -disable n2").success();
        counts(3);
    });
}

#[test]
fn a_removed_plugin_blocks_nothing_and_is_collected() {
    scenario(Plan { storage: Storage::Share, ..plan() }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        cluster.cli("job stop -purge -detach plugin-monolith").success();
        let host = cluster.host("n1");
        until("the plugin is gone", || host.processes(&["--testbed-role", "plugin"]).is_empty());
        cluster.assert_undisturbed("db", &first);

        cluster.cli("job stop -purge -detach db").success();
        cluster.await_free("db");
        assert_eq!(host.mounts(), [""; 0]);
        cluster.cli("volume deregister db").success();
        until("the plugin is collected", || {
            cluster.cli("system gc").success();
            cluster.list("plugins?type=csi").is_empty()
        });
    });
}

#[test]
fn a_detach_waits_for_a_controller_and_says_so() {
    scenario(Plan { runs_plugin: false, ..plan() }, |cluster| {
        let controller = PluginJob { kind: "controller", job_type: "service", ..PluginJob::new(Storage::Cloud) };
        cluster.run(controller);
        cluster.run(PluginJob { kind: "node", ..PluginJob::new(Storage::Cloud) });
        cluster.await_plugin(1, 1);
        cluster.deploy(Writer::new("db"), "");
        cluster.stop("plugin-controller");
        until("the controller is gone", || running_on(cluster, "plugin-controller").is_empty());
        cluster.cli("job stop -purge -detach db").success();
        let wait = cluster.await_wait("volume db", |wait| wait["Cause"] == "no-controller");
        assert!(says(&wait["What"], "detach"), "{wait}");

        cluster.cli("system gc").success();
        cluster.run(controller);
        cluster.await_free("db");
    });
}

#[test]
fn a_volume_of_an_unknown_plugin_is_refused() {
    scenario(Plan { nodes: 0, ..plan() }, |cluster| {
        let file = cluster.file(Volume { extra: "external_id = \"disk-db\"", ..Volume::new("db") });
        cluster.cli(&format!("volume register {file}")).refused(&["no CSI plugin named \"store\""]);
        let file = cluster.file(Volume::new("db"));
        cluster.cli(&format!("volume create {file}")).refused(&["no CSI plugin named \"store\""]);
        assert!(cluster.list("volumes?type=csi").is_empty());
    });
}
