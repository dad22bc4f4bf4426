//! The guard, which enforces `lease` fencing on storage that refuses nobody.

use std::os::unix::process::ExitStatusExt;

use pannier_testbed::*;

use crate::{await_cleanup, scenario};

fn plan() -> Plan {
    Plan::with(Storage::Share)
}

/// The whole group is frozen before its disk moves, and killed without running again.
fn partition(cgroups: Cgroups, driver: Driver) {
    scenario(Plan { cgroups, docker: driver == Driver::Docker, lease_seconds: 4, ..plan() }, |cluster| {
        let first = cluster.deploy(Writer { driver, has_sibling: true, ..Writer::new("db") }, "");
        cluster.await_write("db.sibling", |_| true);
        let old = cluster.host(&first.host);
        let id = cluster.node(&first.host)["ID"].as_str().unwrap().to_owned();
        let version = &cluster.get(&format!("node/{id}"))["Attributes"]["driver.exec.cgroups"];
        assert_eq!(*version, format!("{cgroups:?}").to_lowercase());

        old.cut_link();
        let second = cluster.await_move("db", &first);
        cluster.await_move("db.sibling", &first);
        assert_eq!(old.writers().len(), 2, "both tasks are frozen, and still there");

        old.restore_link();
        await_cleanup(&old);
        cluster.await_node(&old.name, "ready");
        cluster.assert_undisturbed("db", &second);
        assert_eq!(cluster.get(&format!("allocation/{}", first.alloc))["ClientStatus"], "lost");
    });
}

#[test]
fn a_partition_freezes_exec_and_raw_exec_tasks_under_cgroup_v1() {
    partition(Cgroups::V1, Driver::Exec);
}

#[test]
fn a_partition_freezes_exec_and_raw_exec_tasks_under_cgroup_v2() {
    partition(Cgroups::V2, Driver::Exec);
}

#[test]
fn a_partition_freezes_a_container_under_cgroup_v1() {
    partition(Cgroups::V1, Driver::Docker);
}

#[test]
fn a_partition_freezes_a_container_under_cgroup_v2() {
    partition(Cgroups::V2, Driver::Docker);
}

#[test]
fn an_outage_of_the_server_is_a_pause() {
    scenario(Plan::with(Storage::Local), |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let server = cluster.host("s1");
        server.power_off();
        cluster.await_silence("db");
        cluster.assert_silent("db", 3);
        server.power_on();
        cluster.assert_undisturbed("db", &first);
        assert_eq!(cluster.fences("db"), [""; 0]);
    });
}

#[test]
fn a_file_system_thaws_although_someone_has_mounted_it_meanwhile() {
    scenario(Plan { nodes: 1, ..Plan::with(Storage::Local) }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let server = cluster.host("s1");
        let host = cluster.host("n1");
        server.power_off();
        cluster.await_silence("db");
        host.sh(&format!("mkdir look; mount --bind {} look", host.mounts()[0])).success();
        server.power_on();
        cluster.assert_undisturbed("db", &first);
        host.sh("umount look").success();
    });
}

#[test]
fn a_file_system_that_a_volume_only_shares_is_never_frozen() {
    scenario(Plan { nodes: 0, ..plan() }, |cluster| {
        let disk = cluster.scratch_disk();
        cluster.add("n1").power_on();
        cluster.run(PluginJob::new(Storage::Share));
        cluster.await_plugin(1, 1);
        let first = cluster.deploy(Writer::new("db"), "");
        cluster.host("s1").power_off();
        cluster.await_silence("db");
        for_a_while(2, "the file system is not frozen", || !disk.recover());
        cluster.host("s1").power_on();
        cluster.assert_undisturbed("db", &first);
    });
}

/// The agent stays away for longer than the lease.
fn lose_agent(signal: Signal) {
    scenario(plan(), |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let old = cluster.host(&first.host);
        old.signal_agent(signal);
        let second = cluster.await_move("db", &first);
        assert_eq!(old.writers().len(), 1, "the old task is frozen, and still there");

        if signal == Signal::STOP {
            old.signal_agent(Signal::CONT)
        } else {
            old.start_agent()
        }
        await_cleanup(&old);
        cluster.assert_undisturbed("db", &second);
    });
}

#[test]
fn tasks_freeze_although_the_agent_is_dead() {
    lose_agent(Signal::KILL);
}

#[test]
fn tasks_freeze_although_the_agent_hangs() {
    lose_agent(Signal::STOP);
}

#[test]
fn a_killed_guard_is_replaced_and_keeps_its_deadline() {
    scenario(plan(), |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let old = cluster.host(&first.host);
        let kill_guard = || {
            let killed = old.signal_guard(Signal::KILL);
            until("another guard runs", || old.guard().is_some_and(|guard| guard != killed));
        };
        kill_guard();
        cluster.assert_undisturbed("db", &first);

        old.cut_link();
        kill_guard();
        let second = cluster.await_move("db", &first);
        kill_guard();
        for_a_while(1, "the old task stays frozen", || cluster.writes("db").last().unwrap().run == second.run);
    });
}

#[test]
fn a_guard_that_is_told_to_exit_freezes_first() {
    scenario(Plan { storage: Storage::Local, nodes: 1, ..plan().patient() }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let host = cluster.host("n1");
        host.kill_agent();
        host.signal_guard(Signal::TERM);
        until("the guard has ended", || host.processes(&["pannier", "guard"]).is_empty());
        cluster.assert_silent("db", 2);
        host.start_agent();
        cluster.assert_undisturbed("db", &first);
    });
}

#[test]
fn a_host_that_shuts_down_without_a_lease_writes_nothing_stale() {
    scenario(Plan::with(Storage::Local), |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let old = cluster.host(&first.host);
        old.cut_link();
        let second = cluster.await_move("db", &first);
        old.stop_agent();
        old.signal_guard(Signal::TERM);
        until("the guard has given the disk up", || old.writers().is_empty() && old.mounts().is_empty());
        cluster.assert_undisturbed("db", &second);
    });
}

#[test]
fn a_disk_that_asks_for_it_is_released_after_a_minute_frozen() {
    scenario(Plan::with(Storage::Local), |cluster| {
        let writer = Writer { on: "n1", ..Writer::new("db") };
        let first = cluster.deploy(writer, "release_after_frozen = true");
        let kept = cluster.deploy(Writer { job: "kept", volume: "kept", ..writer }, "");
        let host = cluster.host("n1");
        cluster.host("s1").power_off();
        for_a_while(55, "both disks stay mounted", || host.mounts().len() == 4);
        until("one is released", || host.mounts().len() == 2 && host.writers().len() == 1);

        cluster.host("s1").power_on();
        cluster.assert_undisturbed("kept", &kept);
        cluster.await_write("db", |entry| entry.run != first.run);
    });
}

/// Runs a writer on storage that can be made to hang, on a node that may reboot itself.
fn with_self_fence(test: fn(&Cluster, &Host, &ScratchDisk, Entry)) {
    scenario(Plan { nodes: 0, client: "self_fence = \"reboot\"", ..Plan::with(Storage::Local) }, |cluster| {
        let disk = cluster.scratch_disk();
        let host = cluster.add("n1");
        host.boot();
        // There, `reboot` ends the host's processes and nothing else.
        let own = std::fs::read_link("/proc/self/ns/pid").unwrap();
        assert_ne!(host.sh("readlink /proc/self/ns/pid").success().trim(), own.to_str().unwrap());
        host.start_agent();
        cluster.run(PluginJob::new(Storage::Local));
        cluster.await_plugin(1, 1);
        test(cluster, &host, &disk, cluster.deploy(Writer::new("db"), ""));
    });
}

#[test]
fn a_node_that_cannot_flush_in_time_reboots_itself() {
    with_self_fence(|cluster, host, disk, first| {
        disk.hang();
        host.cut_link();
        until("the host has rebooted", || !host.has_power());
        disk.recover();
        // The kernel's way to say that a PID namespace asked for a restart.
        assert_eq!(host.power_off().signal(), Some(Signal::HUP.as_raw()));
        host.power_on();
        cluster.await_write("db", |entry| entry.run != first.run);
    });
}

#[test]
fn a_node_that_flushes_in_time_does_not_reboot() {
    with_self_fence(|cluster, host, _, first| {
        cluster.host("s1").power_off();
        for_a_while(cluster.plan.failover_seconds(), "the host stays up", || host.has_power());
        cluster.host("s1").power_on();
        cluster.assert_undisturbed("db", &first);
    });
}

#[test]
fn a_node_that_froze_in_time_does_not_reboot_when_its_guard_restarts_or_it_is_fenced() {
    with_self_fence(|cluster, host, _, first| {
        host.cut_link();
        until("the disk is fenced", || !cluster.fences("db").is_empty());
        let killed = host.signal_guard(Signal::KILL);
        until("another guard runs", || host.guard().is_some_and(|guard| guard != killed));
        for_a_while(2, "the host stays up", || host.has_power());
        host.restore_link();
        cluster.await_write("db", |entry| entry.run != first.run);
    });
}

#[test]
fn tasks_freeze_although_the_guard_cannot_write_its_memory() {
    scenario(Plan { nodes: 0, lease_seconds: 6, ..plan() }, |cluster| {
        let disk = cluster.scratch_disk_at("slow");
        let old = cluster.add("n1");
        old.boot();
        old.sh("mkdir -p data/client; ln -s ../../../slow data/client/guard").success();
        old.start_agent();
        cluster.run(PluginJob::new(Storage::Share));
        cluster.await_plugin(1, 1);
        let first = cluster.deploy(Writer::new("db"), "");
        cluster.add("n2").power_on();
        cluster.await_plugin(2, 2);

        disk.hang();
        for_a_while(6, "the agent keeps its guard", || !old.log().contains("lost the guard"));
        old.cut_link();
        let second = cluster.await_move("db", &first);
        for_a_while(1, "the old task stays frozen", || cluster.writes("db").last().unwrap().run == second.run);
        disk.recover();
    });
}

#[test]
fn a_guard_that_starts_too_late_freezes_the_tasks_but_writes_nothing() {
    scenario(Plan { nodes: 1, ..Plan::with(Storage::Local) }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let host = cluster.host("n1");
        cluster.host("s1").power_off();
        host.kill_agent();
        host.signal_guard(Signal::KILL);
        for_a_while(cluster.plan.failover_seconds(), "no guard runs", || !host.log().contains("the guard froze"));
        host.start_agent();
        cluster.await_silence("db");
        // Freezing succeeds only if the guard has not.
        host.sh(&format!("fsfreeze --freeze {0}; fsfreeze --unfreeze {0}", host.mounts()[0])).success();
        cluster.host("s1").power_on();
        cluster.assert_undisturbed("db", &first);
    });
}

/// A task that is killed first waits for the stopped daemon to flush its file, and so never ends.
#[test]
fn a_fenced_fuse_mount_is_aborted_and_not_flushed() {
    scenario(Plan { traits: Traits { stages_with_fuse: true, ..Traits::default() }, ..plan() }, |cluster| {
        let group = "task \"holder\" {\ndriver = \"exec\"\nkill_signal = \"SIGKILL\"\n\
                     config {\ncommand = \"/bin/sh\"\nargs = [\"-c\", \"exec sleep 600 >> /data/held\"]\n}\n\
                     volume_mount {\nvolume = \"data\"\ndestination = \"/data\"\n}\n}";
        let first = cluster.deploy(Writer { group, ..Writer::new("db") }, "");
        let old = cluster.host(&first.host);
        until("the file is held", || !old.processes(&["sleep", "600\0"]).is_empty());
        old.cut_link();
        let second = cluster.await_move("db", &first);
        let [daemon] = old.processes(&["bindfs"])[..] else { panic!("it has one daemon") };
        old.sh(&format!("kill -STOP {daemon}")).success();
        old.restore_link();
        await_cleanup(&old);
        cluster.assert_undisturbed("db", &second);
    });
}

#[test]
fn a_plugin_is_frozen_in_the_middle_of_a_mount() {
    scenario(plan(), |cluster| {
        cluster.provider.spoil_next(1, Rpc::Stage, "", Fault::Hang);
        cluster.create(Volume::new("db"));
        cluster.run(Writer::new("db"));
        let old = cluster.host(&cluster.provider.await_in_flight(Rpc::Stage).host);
        old.cut_link();
        let first = cluster.await_write("db", |_| true);
        cluster.provider.lift();
        for_a_while(2, "the late mount is not made", || old.mounts().is_empty());

        old.restore_link();
        cluster.await_plugin(2, 2);
        until("the old node has cleaned up", || {
            old.mounts().is_empty() && cluster.explain(&format!("node {}", old.name))["Reason"].is_null()
        });
        cluster.assert_undisturbed("db", &first);
    });
}

#[test]
fn an_agent_that_starts_without_a_lease_thaws_nothing() {
    scenario(Plan::with(Storage::Local), |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let old = cluster.host(&first.host);
        old.cut_link();
        let second = cluster.await_move("db", &first);
        old.kill_agent();
        old.signal_guard(Signal::KILL);
        old.start_agent();
        for_a_while(3, "the old task is frozen, and still there", || old.writers().len() == 1);
        old.restore_link();
        await_cleanup(&old);
        cluster.assert_undisturbed("db", &second);
    });
}

#[test]
fn a_frozen_node_that_reboots_mounts_nothing_stale() {
    scenario(Plan::with(Storage::Local), |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let old = cluster.host(&first.host);
        old.cut_link();
        let second = cluster.await_move("db", &first);
        old.reboot();
        until("it is back with its plugin", || {
            assert_eq!((old.writers(), old.mounts()), (vec![], vec![]));
            cluster.get("plugin/csi/store")["NodesHealthy"] == 2
        });
        cluster.assert_undisturbed("db", &second);

        cluster.host(&second.host).power_off();
        cluster.await_move("db", &second);
    });
}
