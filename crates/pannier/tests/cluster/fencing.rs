//! What lets a disk leave a node that has fallen silent.

use std::fs;

use pannier_testbed::*;

use crate::{await_cleanup, other, says, scenario};

const MANUAL: &str = "fencing = \"manual\"";

#[track_caller]
fn assert_fenced_because(cluster: &Cluster, evidence: &str) {
    let fences = cluster.fences("db");
    assert!(matches!(&fences[..], [only] if only.contains(evidence)), "{fences:?}");
}

#[test]
fn a_cloud_disk_moves_once_the_detach_has_cut_the_old_writer_off() {
    scenario(Plan::with(Storage::Cloud), |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        assert_eq!(cluster.get("volume/csi/db")["EffectiveFencing"], "storage");
        let old = cluster.host(&first.host);
        cluster.provider.spoil(Rpc::Detach, "", Fault::Hang);
        old.cut_link();
        cluster.provider.await_in_flight(Rpc::Detach);
        for_a_while(3, "nothing is attached before the detach ends", || cluster.provider.count(Rpc::Attach) == 1);
        cluster.assert_undisturbed("db", &first);

        cluster.provider.lift();
        let second = cluster.await_move("db", &first);
        assert_fenced_because(cluster, "detach");
        assert_eq!(old.writers().len(), 1, "the old task runs on, and cannot reach the disk");

        // The fence names the old machine, so neither it nor that machine's return touches the new holder.
        old.restore_link();
        await_cleanup(&old);
        cluster.assert_undisturbed("db", &second);
        let detaches = cluster.provider.calls().into_iter().filter(|call| call.rpc == Rpc::Detach);
        assert_eq!(detaches.map(|call| call.host).collect::<Vec<_>>(), [first.host]);
    });
}

#[test]
fn a_detach_that_finds_nothing_is_no_fence() {
    scenario(Plan::with(Storage::Cloud), |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        cluster.provider.spoil(Rpc::Detach, "", Fault::Fail(Code::NotFound));
        cluster.host(&first.host).cut_link();
        until("the detach was tried again", || cluster.provider.count(Rpc::Detach) >= 5);
        assert_eq!(cluster.provider.count(Rpc::Attach), 1);
        cluster.provider.lift();
        cluster.await_move("db", &first);
    });
}

#[test]
fn a_detach_that_cuts_nobody_off_is_not_trusted() {
    scenario(Plan::with(Storage::Bookkeeping), |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        assert_eq!(cluster.get("volume/csi/db")["EffectiveFencing"], "lease");
        cluster.host(&first.host).cut_link();
        let second = cluster.await_move("db", &first);
        assert_fenced_because(cluster, "lease and the margin");
        assert_eq!(cluster.provider.attached(), [("disk-db".into(), second.host)]);
    });
}

#[test]
fn a_fenced_node_gets_the_disk_back_only_after_its_stale_mount_is_gone() {
    scenario(Plan::with(Storage::Local), |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let old = cluster.host(&first.host);
        let stale = old.mounts();
        old.cut_link();
        cluster.await_move("db", &first);
        cluster.run(Writer { on: &first.host, version: 2, ..Writer::new("db") });
        old.restore_link();
        cluster.await_write("db", |entry| entry.host == first.host && entry.version == 2);
        assert!(old.mounts().iter().all(|point| !stale.contains(point)));
    });
}

#[test]
fn a_manual_disk_waits_for_the_operator() {
    scenario(Plan::with(Storage::Share), |cluster| {
        let first = cluster.deploy(Writer::new("db"), MANUAL);
        let old = cluster.host(&first.host);
        let fence = format!("node fence -yes {}", first.host);
        cluster.cli(&fence).refused(&["still holds its lease"]);
        old.cut_link();
        let wait = cluster.await_wait("job db", |wait| wait["Cause"] == "operator-fence");
        assert!(says(&wait["EndsWhen"], "pannier node fence"), "{wait}");
        cluster.cli(&format!("volume detach db {}", first.host)).refused(&["node fence"]);
        for_a_while(4, "the disk is staged once", || cluster.provider.count(Rpc::Stage) == 1);
        cluster.assert_undisturbed("db", &first);

        old.power_off();
        cluster.cli(&fence).success();
        cluster.await_move("db", &first);
        assert_fenced_because(cluster, "operator");
    });
}

#[test]
fn a_manual_disk_moves_when_its_node_returns_and_releases_it() {
    scenario(Plan::with(Storage::Share), |cluster| {
        let first = cluster.deploy(Writer::new("db"), MANUAL);
        cluster.host(&first.host).cut_link();
        cluster.await_wait("job db", |wait| wait["Cause"] == "operator-fence");
        cluster.host(&first.host).restore_link();
        cluster.await_move("db", &first);
        assert_eq!(cluster.fences("db"), [""; 0]);
    });
}

#[test]
fn a_change_of_mode_counts_only_once_the_node_has_heard_of_it() {
    scenario(Plan::with(Storage::Share), |cluster| {
        let first = cluster.deploy(Writer::new("db"), MANUAL);
        cluster.host(&first.host).cut_link();
        cluster.create(Volume { extra: "fencing = \"lease\"", ..Volume::new("db") });
        cluster.await_wait("job db", |wait| says(&wait["What"], "before it confirmed"));
        for_a_while(4, "the disk is staged once", || cluster.provider.count(Rpc::Stage) == 1);
        cluster.assert_undisturbed("db", &first);
    });
}

#[test]
fn the_fence_command_fences_a_node_once_it_succeeds() {
    // It stands for a power switch: it names the machine, and waits until the test has turned that off.
    let server = r#"fence_command = ["/bin/sh", "-c",
        "echo $PANNIER_NODE_NAME > $ROOT/asked; for i in $(seq 300); do [ -e $ROOT/off ] && exit; sleep 0.1; done; false"]"#;
    scenario(Plan { server, ..Plan::with(Storage::Share) }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), MANUAL);
        let asked = || fs::read_to_string(cluster.root.join("asked")).ok().filter(|name| name.ends_with('\n'));
        cluster.host(&first.host).cut_link();
        assert_eq!(until("the command runs", asked).trim(), first.host);
        cluster.assert_undisturbed("db", &first);

        cluster.host(&first.host).power_off();
        fs::write(cluster.root.join("off"), "").unwrap();
        assert_eq!(cluster.await_move("db", &first).host, other(&first.host));
        assert_fenced_because(cluster, "fence command");
    });
}

#[test]
fn many_writers_need_no_fence_among_themselves() {
    scenario(Plan::with(Storage::Share), |cluster| {
        let first = cluster.deploy(Writer { access: "multi-node-multi-writer", ..Writer::new("db") }, "");
        cluster.host(&first.host).cut_link();
        cluster.await_move("db", &first);
        cluster.await_write("db", |entry| entry.run == first.run);
        assert_eq!(cluster.fences("db"), [""; 0]);
    });
}
