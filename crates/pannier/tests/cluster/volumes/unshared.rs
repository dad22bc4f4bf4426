//! The `local` plugin on nodes that share nothing.

use pannier_testbed::{Cluster, Plan, PluginJob, Storage, Volume};

use super::shell::Shell;
use super::{assert_has, detail, sized, submit};
use crate::scenario;

/// Each node keeps its volumes in a directory of its own. That of `n1` has the oldest controller.
fn start_plugin(cluster: &Cluster) {
    for (count, on) in [(1, "n1"), (2, "n1|n2")] {
        let job = PluginJob { on, ..PluginJob::new(Storage::Local) }.to_string();
        cluster.run(job.replace("$ROOT/disks", "$ROOT/disks/${node.unique.name}"));
        cluster.await_plugin(count, count);
    }
}

fn disks_on(cluster: &Cluster, node: &str) -> String {
    cluster.host("n1").sh(&format!("ls ../disks/{node} | xargs")).success().trim().into()
}

#[test]
fn every_call_reaches_the_node_that_has_the_disk() {
    scenario(Plan { runs_plugin: false, ..Plan::with(Storage::Local).patient() }, |cluster| {
        start_plugin(cluster);
        let create = "create {\nplugin_id = \"store\"\nname = \"far\"\ncapacity_min = \"16MiB\"\n}";
        let far = Shell { on: "n2", volume: create, ..Shell::new("far") }.start(cluster);
        far.sh(cluster, "echo rows > /data/rows");
        submit(cluster, sized(Volume::new("near"), "16MiB")).success();
        assert_eq!(Shell::new("near").start(cluster).sh(cluster, "echo $HOST"), "n1");

        cluster.cli("volume snapshot create far monday").success();
        cluster.cli("volume snapshot create near monday").refused(&["another volume has the name"]);
        cluster.cli("volume snapshot create near tuesday").success();
        assert_has(&cluster.cli("volume snapshot list").success(), &["monday", "tuesday"]);
        let page =
            |token: &str| cluster.get(&format!("volumes/external?plugin_id=store&per_page=1&next_token={token}"));
        let first = page("");
        let second = page(first["NextToken"].as_str().unwrap());
        assert_has(&format!("{first}{second}"), &["\"far\"", "\"near\""]);

        submit(cluster, sized(Volume { extra: "snapshot_id = \"monday\"", ..Volume::new("back") }, "16MiB")).success();
        submit(cluster, sized(Volume { extra: "clone_id = \"far\"", ..Volume::new("copy") }, "16MiB")).success();
        submit(cluster, sized(Volume::new("copy"), "32MiB")).success();
        assert_eq!(disks_on(cluster, "n2"), "back copy far");
        cluster.cli("volume deregister back").success();
        let registered =
            cluster.file(sized(Volume { extra: "external_id = \"back\"", ..Volume::new("back") }, "16MiB"));
        cluster.cli(&format!("volume register {registered}")).success();
        assert_eq!(Shell::new("back").start(cluster).sh(cluster, "echo $HOST $(cat /data/rows)"), "n2 rows");

        cluster.cli("volume snapshot delete store monday").success();
        assert_eq!(disks_on(cluster, "n2/.snapshots"), "");
        for name in ["far", "back"] {
            cluster.stop(name);
            cluster.cli(&format!("volume delete {name}")).success();
        }
        assert_eq!(disks_on(cluster, "n2"), "copy");

        let node = cluster.node("n2")["ID"].as_str().unwrap().to_owned();
        cluster.cli(&format!("node drain -enable -yes -detach {node}")).success();
        cluster.await_plugin(1, 1);
        cluster.cli("volume delete copy").refused(&["can reach the disk"]);
        assert_eq!(disks_on(cluster, "n2"), "copy");
    });
}

/// The first release stored its volumes without a topology, as a registration does while no controller runs.
#[test]
fn a_volume_without_a_topology_is_found_before_it_is_deleted() {
    scenario(Plan { runs_plugin: false, ..Plan::with(Storage::Local).patient() }, |cluster| {
        start_plugin(cluster);
        let create = "create {\nplugin_id = \"store\"\nname = \"db\"\ncapacity_min = \"16MiB\"\n}";
        Shell { on: "n2", volume: create, ..Shell::new("db") }.start(cluster).sh(cluster, "true");
        cluster.stop("db");
        cluster.await_free("db");
        cluster.cli("volume deregister db").success();
        cluster.run(PluginJob { on: "none", ..PluginJob::new(Storage::Local) });
        cluster.await_plugin(0, 0);
        let register =
            |id, extra| cluster.cli(&format!("volume register {}", cluster.file(Volume { extra, ..Volume::new(id) })));
        register("old", "external_id = \"db\"").success();
        register("lost", "external_id = \"lost\"").success();
        assert!(detail(cluster, "old")["Topologies"][0].is_null());

        start_plugin(cluster);
        cluster.cli("volume delete lost").refused(&["no running controller", "volume deregister"]);
        cluster.cli("volume delete old").success();
        assert_eq!(disks_on(cluster, "n2"), "");
    });
}
