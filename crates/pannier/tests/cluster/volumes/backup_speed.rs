//! The benchmark of backups and restores, beside restic by hand. `docs/backup.md` has its figures.

use std::fs;
use std::time::Instant;

use pannier_testbed::*;

use super::shell::Shell;
use super::{plan, sized, submit};
use crate::scenario;

const ROUNDS: usize = 3;

fn seconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

fn peak_memory(host: &Host) -> String {
    let agent = host.processes(&["pannier", "agent"])[0];
    let status = fs::read_to_string(host.path(&format!("/proc/{agent}/status"))).unwrap();
    status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim().into()
}

/// Each round has new data, half of it random and half text, and a new store.
fn measure(cluster: &Cluster, mebibytes: u32) {
    let node = cluster.host("n1");
    let root = cluster.root.display();
    submit(cluster, sized(Volume::new("db"), &format!("{}MiB", mebibytes * 5 / 4))).success();
    let db = Shell::new("db").start(cluster);
    for _ in 0..ROUNDS {
        db.sh(cluster, "touch /data/sign");
        let mount = node.mounts().into_iter().find(|point| node.path(point).join("sign").exists()).unwrap();
        // Not in the task, whose memory a disk on a tmpfs would count against.
        let fill = "head -c 16M /dev/urandom > $n.bin; head -c 12M /dev/urandom | base64 > $n.txt";
        for first in (0..mebibytes / 32).step_by(16) {
            let last = (first + 16).min(mebibytes / 32) - 1;
            node.sh(&format!("cd {mount}; for n in $(seq {first} {last}); do {fill}; done; sync -f .")).success();
        }
        cluster.cli(&format!("backup init -password-file {root}/key {root}/store")).success();
        cluster.await_route("operator/backup", "the servers are backed up", |it| {
            it["Servers"]["LastSuccess"].as_str() > Some("1")
        });
        let restic = |words: &str| {
            _ = node.sh(&format!("export RESTIC_PASSWORD=by-hand RESTIC_REPOSITORY={root}/hand; {words}")).success()
        };
        let by_hand = seconds(|| restic(&format!("restic init; restic backup {mount}")));
        let back_by_hand = seconds(|| restic(&format!("restic restore latest --target {root}/out")));
        node.sh(&format!("rm -r {root}/hand {root}/out")).success();
        let own = seconds(|| _ = cluster.cli("volume backup create db").success());
        cluster.await_route("volumes", "it has tidied up", |all| all[1].is_null());
        let back = seconds(|| _ = cluster.cli("volume restore -yes db").success());
        let kept = cluster.list("volumes").remove(1)["ID"].take();
        until("the earlier disk is deleted", || {
            cluster.cli(&format!("volume delete {}", kept.as_str().unwrap())).result()
        });
        node.sh(&format!("mv {root}/store {root}/old; rm -r {root}/old")).success();
        let peak = peak_memory(&node);
        report(format!(
            "{mebibytes} MiB: backup {own:.1} s against {by_hand:.1}, restore {back:.1} s against {back_by_hand:.1}, agent {peak}"
        ));
    }
}

#[test]
#[ignore = "a benchmark"]
fn from_a_snapshot() {
    scenario(Plan { needs: &["restic"], ..plan(Storage::Local) }, |cluster| measure(cluster, 2048));
}

#[test]
#[ignore = "a benchmark"]
fn from_a_snapshot_with_reflinks() {
    scenario(Plan { nodes: 0, needs: &["restic", "mkfs.xfs"], ..plan(Storage::Local) }, |cluster| {
        let script = "truncate -s 8G disks.xfs; mkfs.xfs -q disks.xfs; mount -o loop,discard disks.xfs disks";
        machines::sh(&cluster.root, script).success();
        cluster.add("n1").power_on();
        cluster.run(PluginJob::new(Storage::Local));
        cluster.await_plugin(1, 1);
        measure(cluster, 2048);
    });
}

#[test]
#[ignore = "a benchmark"]
fn from_the_holders_mount() {
    scenario(Plan { needs: &["restic"], ..plan(Storage::Cloud) }, |cluster| measure(cluster, 2048));
}

#[test]
#[ignore = "a benchmark"]
fn of_a_small_volume() {
    scenario(Plan { needs: &["restic"], ..plan(Storage::Cloud) }, |cluster| measure(cluster, 128));
}
