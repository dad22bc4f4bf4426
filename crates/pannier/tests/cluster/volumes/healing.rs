//! Mounts that die under their tasks, and disks that someone moves at the provider.

use pannier_testbed::*;

use super::{assert_has, events, plan};
use crate::{says, scenario};

/// It would fail the allocation if the restart were counted.
const NO_RESTARTS: &str = "restart {\nattempts = 0\nmode = \"fail\"\n}";

fn fuse_plan(stages_below: bool) -> Plan {
    Plan { traits: Traits { stages_with_fuse: true, stages_below, ..Traits::default() }, ..plan(Storage::Share) }
}

fn signal_fuse_daemon(cluster: &Cluster, signal: Signal) {
    let host = cluster.host("n1");
    let disk = cluster.root.join("disks/disk-db/data");
    let [daemon] = host.processes(&["bindfs", disk.to_str().unwrap()])[..] else { panic!("it has one daemon") };
    host.sh(&format!("kill -{} {daemon}", signal.as_raw())).success();
}

fn fuse_daemon_gets(signal: Signal, stages_below: bool) {
    scenario(fuse_plan(stages_below), |cluster| {
        let first = cluster.deploy(Writer { has_sibling: true, group: NO_RESTARTS, ..Writer::new("db") }, "");
        let sibling = cluster.await_write("db.sibling", |_| true);
        let other = cluster.deploy(Writer::new("other"), "");
        assert_eq!(cluster.provider.count(Rpc::Stage), 2, "each disk is staged once");
        let earlier = cluster.provider.calls().len();
        let began = std::time::Instant::now();
        signal_fuse_daemon(cluster, signal);

        until_within(200, "it is noticed", || events(cluster, "db", "mount-broke") == 1);
        report(format_args!(
            "a FUSE mount whose daemon got signal {} was noticed in {:.1?}",
            signal.as_raw(),
            began.elapsed()
        ));
        assert_eq!(cluster.await_write("db", |entry| entry.run != first.run).alloc, first.alloc);
        assert_eq!(cluster.provider.steps_after(earlier), ["Unpublish n1", "Unstage n1", "Stage n1", "Publish n1"]);
        cluster.assert_undisturbed("db.sibling", &sibling);
        cluster.assert_undisturbed("other", &other);
    });
}

#[test]
fn a_fuse_mount_that_dies_is_made_again_for_only_its_own_tasks() {
    fuse_daemon_gets(Signal::KILL, false);
}

#[test]
fn a_mount_below_the_staging_path_is_left_alone_until_it_dies() {
    fuse_daemon_gets(Signal::KILL, true);
}

#[test]
fn a_mount_that_is_slow_keeps_its_tasks_and_says_what_they_wait_for() {
    scenario(fuse_plan(false), |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        signal_fuse_daemon(cluster, Signal::STOP);
        cluster.await_wait("job db", |wait| says(&wait["What"], "the storage of volume \"db\", which does not answer"));

        signal_fuse_daemon(cluster, Signal::CONT);
        until("the wait is over", || cluster.explain(&format!("alloc {}", first.alloc))["Waits"][0].is_null());
        cluster.assert_undisturbed("db", &first);
        assert_eq!(events(cluster, "db", "mount-broke"), 0);
    });
}

#[test]
fn a_fuse_mount_that_hangs_is_made_again_and_does_not_hang_the_agent() {
    fuse_daemon_gets(Signal::STOP, false);
}

#[test]
fn a_file_system_whose_device_goes_is_made_again_although_the_disk_is_listed_as_attached() {
    scenario(plan(Storage::Local), |cluster| {
        let first = cluster.deploy(Writer { group: NO_RESTARTS, ..Writer::new("db") }, "");
        cluster.host("n1").unplug_volumes();

        until("it is noticed", || events(cluster, "db", "mount-broke") == 1);
        assert_has(&cluster.cli("explain volume db").success(), &["its device is gone"]);
        assert_eq!(cluster.await_write("db", |entry| entry.run != first.run).alloc, first.alloc);
        assert_eq!(events(cluster, "db", "severed"), 0);
    });
}

#[test]
fn a_disk_that_someone_detaches_is_unmounted_and_attached_again_and_a_strangers_attach_is_left_alone() {
    scenario(Plan { traits: Traits { lists: true, ..Traits::default() }, ..plan(Storage::Cloud) }, |cluster| {
        let first = cluster.deploy(Writer { group: NO_RESTARTS, ..Writer::new("db") }, "");
        let other = cluster.deploy(Writer::new("other"), "");
        cluster.create(Volume::new("spare"));
        let earlier = cluster.provider.calls().len();
        cluster.provider.detach_by_hand("disk-db", "n1");
        cluster.provider.attach_by_hand("disk-spare", "laptop");

        until_within(120, "it is noticed", || events(cluster, "db", "severed") == 1);
        assert_eq!(cluster.await_write("db", |entry| entry.run != first.run).alloc, first.alloc);
        let steps = ["Unpublish n1", "Unstage n1", "Attach n1", "Stage n1", "Publish n1"];
        assert_eq!(cluster.provider.steps_after(earlier), steps);
        cluster.assert_undisturbed("other", &other);

        let findings = until_within(120, "the doctor knows", || {
            Some(cluster.cli("doctor").stdout).filter(|said| said.contains("[foreign-attachment]"))
        });
        assert_has(&findings, &["volume \"spare\"", "machine-laptop"]);
        assert!(cluster.provider.attached().contains(&("disk-spare".into(), "laptop".into())));
        cluster.provider.detach_by_hand("disk-spare", "laptop");
    });
}
