//! What a node mounts, remembers and removes.

use std::fs;

use pannier_testbed::*;

use crate::{says, scenario};

fn plan() -> Plan {
    Plan { nodes: 1, ..Plan::with(Storage::Share).patient() }
}

#[test]
fn no_task_starts_on_a_target_that_is_not_a_mount() {
    scenario(plan(), |cluster| {
        cluster.provider.spoil(Rpc::Publish, "", Fault::Pretend);
        cluster.create(Volume::new("db"));
        cluster.run(Writer::new("db"));
        cluster.await_wait("job db", |wait| says(&wait["LastError"], "not a mount"));
        assert_eq!((cluster.host("n1").writers(), cluster.writes("db")), (vec![], vec![]));
        cluster.provider.lift();
        cluster.await_write("db", |_| true);
    });
}

#[test]
fn mounts_that_vanished_are_made_again_before_a_restart() {
    scenario(plan(), |cluster| {
        let first = cluster.deploy(Writer { group: "restart {\ndelay = \"100ms\"\n}", ..Writer::new("db") }, "");
        let host = cluster.host("n1");
        host.mounts().iter().rev().for_each(|point| drop(host.sh(&format!("umount {point}")).success()));
        cluster.crash("db");
        cluster.await_write("db", |entry| entry.run != first.run);
        assert_eq!(host.mounts().len(), 2);
    });
}

#[test]
fn a_rebooted_node_asks_first_and_then_attaches_and_stages_again() {
    scenario(Plan { storage: Storage::Cloud, ..plan() }, |cluster| {
        // A reboot spends no attempt, and waits for no delay.
        let group = "restart {\nattempts = 0\ndelay = \"1h\"\ninterval = \"24h\"\nmode = \"fail\"\n}";
        let first = cluster.deploy(Writer { group, ..Writer::new("db") }, "");
        let server = cluster.host("s1");
        let host = cluster.host("n1");
        host.power_off();
        let earlier = cluster.provider.calls().len();
        server.cut_link();
        host.power_on();
        for_a_while(3, "nothing is mounted without a server", || host.mounts().is_empty() && host.writers().is_empty());

        server.restore_link();
        assert_eq!(cluster.await_write("db", |_| true).alloc, first.alloc);
        assert_eq!(cluster.provider.steps_after(earlier), ["Start n1", "Attach n1", "Stage n1", "Publish n1"]);
    });
}

#[test]
fn a_restarted_agent_remembers_who_shares_a_stage() {
    scenario(plan(), |cluster| {
        let writer = Writer { volume: "files", access: "multi-node-multi-writer", ..Writer::new("stays") };
        let stays = cluster.deploy(writer, "");
        cluster.run(Writer { job: "leaves", ..writer });
        let leaves = cluster.await_write("leaves", |_| true);
        let host = cluster.host("n1");
        host.kill_agent();
        host.start_agent();

        cluster.stop("leaves");
        cluster.await_alloc(&leaves.alloc, "complete");
        until("its target is gone", || host.mounts().len() == 2);
        cluster.assert_undisturbed("stays", &stays);
        assert_eq!([Rpc::Stage, Rpc::Unstage].map(|rpc| cluster.provider.count(rpc)), [1, 0]);
    });
}

#[test]
fn an_agent_killed_in_any_node_call_leaves_no_mount() {
    scenario(plan(), |cluster| {
        let host = cluster.host("n1");
        cluster.create(Volume::new("db"));
        for (version, rpc) in (1..).zip([Rpc::Stage, Rpc::Publish, Rpc::Unpublish, Rpc::Unstage]) {
            cluster.provider.spoil(rpc, "", Fault::Hang);
            cluster.run(Writer { version, ..Writer::new("db") });
            if matches!(rpc, Rpc::Unpublish | Rpc::Unstage) {
                cluster.await_write("db", |entry| entry.version == version);
                cluster.stop("db");
            }
            cluster.provider.await_in_flight(rpc);
            // The call goes through, and the agent never learns of it.
            host.signal_agent(Signal::STOP);
            cluster.provider.lift();
            until("the call has ended", || cluster.provider.calls().iter().all(|call| call.outcome.is_some()));
            host.kill_agent();
            cluster.stop("db");
            host.start_agent();
            cluster.await_free("db");
            assert_eq!(host.mounts(), [""; 0], "after {rpc:?}");
        }
    });
}

#[test]
fn a_stuck_unmount_on_a_live_node_is_never_overridden() {
    scenario(Plan { lease_seconds: 5, ..Plan::with(Storage::Cloud) }, |cluster| {
        let first = cluster.deploy(Writer { on: "n1", ..Writer::new("db") }, "");
        let host = cluster.host("n1");
        let staging = host.mounts().into_iter().find(|point| point.contains("staging")).unwrap();
        let squatter = host.spawn(
            host.script(&format!("cd {staging}; touch {}/in; exec sleep 600", host.dir.display())),
            "squatter.log",
        );
        until("a process keeps the mount busy", || host.dir.join("in").exists());

        cluster.run(Writer { on: "n2", ..Writer::new("db") });
        cluster.await_wait("job db", |wait| wait["Cause"] == "unmount" && says(&wait["LastError"], "busy"));
        let is_attached = || cluster.provider.count(Rpc::Detach) == 0;
        for_a_while(cluster.plan.failover_seconds(), "the disk stays attached", is_attached);
        squatter.signal(Signal::KILL);
        cluster.await_move("db", &first);
    });
}

#[test]
fn a_node_unmounts_by_itself_when_the_plugin_hangs() {
    scenario(Plan { nodes: 2, ..plan() }, |cluster| {
        cluster.deploy(Writer { on: "n1", ..Writer::new("db") }, "");
        cluster.provider.spoil(Rpc::Unpublish, "n1", Fault::Hang);
        cluster.run(Writer { on: "n2", ..Writer::new("db") });
        until_within(90, "n1 has unmounted", || cluster.host("n1").mounts().is_empty());
        cluster.await_write("db", |entry| entry.host == "n2");

        // Only the plugin can close what it opened beneath the mounts.
        cluster.provider.lift();
        until("the plugin has had its own turn", || {
            let calls = cluster.provider.calls();
            let done = calls.iter().filter(|call| call.host == "n1" && call.has_succeeded()).map(|call| call.rpc);
            done.collect::<Vec<_>>().ends_with(&[Rpc::Unpublish, Rpc::Unstage])
        });
    });
}

#[test]
fn a_plugin_that_is_not_root_can_listen_stage_and_publish() {
    let traits = Traits { is_unprivileged: true, stages_below: true, ..Traits::default() };
    scenario(Plan { traits, docker: true, runs_plugin: false, ..plan() }, |cluster| {
        cluster.host("n1").sh("chmod 777 ../provider.sock").success();
        let seen = ["shared", "disks", "provider.sock", "traits.json"].map(|it| format!("$ROOT/{it}:$ROOT/{it}"));
        let container = format!("image = {IMAGE:?}\nprivileged = true\nnetwork_mode = \"host\"\nvolumes = {seen:?}");
        // The provider knows mounts by the host's paths.
        let paths = "stage_publish_base_dir = \"$ROOT/n1/data/client/csi/monolith/store\"";
        let job = PluginJob::new(Storage::Share).to_string().replace("raw_exec", "docker");
        let job = job.replace("config {", &format!("config {{\n{container}"));
        cluster.run(job.replace("csi_plugin {", &format!("csi_plugin {{\n{paths}")));
        cluster.await_plugin(1, 1);
        cluster.deploy(Writer::new("db"), "");
    });
}

#[test]
fn clean_up_never_deletes_across_a_mount() {
    scenario(Plan { client: "gc_max_allocs = 1", ..plan() }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let host = cluster.host("n1");
        let dir_of = |entry: &Entry| host.dir.join("data/alloc").join(&entry.alloc);
        let disk = cluster.root.join("disks/disk-db/data");
        let leftover = dir_of(&first).join("alloc/data/leftover");
        cluster.stop("db");
        cluster.await_free("db");
        fs::write(disk.join("precious"), "kept").unwrap();
        host.sh(&format!("mkdir {1}; mount --bind {0} {1}", disk.display(), leftover.display())).success();

        // Oldest first, so once the second is gone the first has had its turn.
        cluster.create(Volume::new("spare"));
        let mut later = Vec::new();
        for version in 1..=3 {
            cluster.run(Writer { version, ..Writer::new("spare") });
            later.push(cluster.await_write("spare", |entry| entry.version == version));
        }
        until("old allocations are removed", || !dir_of(&later[0]).exists());
        assert_eq!(fs::read_to_string(disk.join("precious")).unwrap(), "kept");
        host.sh(&format!("! mountpoint -q {0} || umount {0}", leftover.display())).success();

        cluster.stop("spare");
        cluster.await_free("spare");
        let left = host.sh("find data/client/csi -path '*/staging/*' -o -path '*/per-alloc/*'").success();
        assert_eq!(left, "", "no empty directories pile up");
    });
}
