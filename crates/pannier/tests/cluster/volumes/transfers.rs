//! Backups, restores and moves, with the real restic and rsync.

use std::fs;

use pannier_testbed::*;
use serde_json::Value;

use super::shell::Shell;
use super::{assert_has, detail, plan, sized, submit};
use crate::{other, says, scenario};

const NEEDS: &[&str] = &["restic", "rsync", "loop", "mkfs.ext4"];

fn init_store(cluster: &Cluster) {
    let root = cluster.root.display();
    cluster.cli(&format!("backup init -password-file {root}/key {root}/store")).success();
}

fn backups(cluster: &Cluster) -> Vec<Value> {
    cluster.list("volumes/backup?id=db")
}

fn word_after(said: &str, words: &str) -> String {
    let rest = said.split_once(words).unwrap_or_else(|| panic!("{words:?} is not in:\n{said}")).1;
    rest.split(['"', '\n']).next().unwrap().into()
}

/// Waits until the transfers have removed all that they made for themselves, and these volumes are left.
fn await_volumes(cluster: &Cluster, count: usize) {
    cluster.await_route("volumes", "nothing is left over", |all| all.as_array().unwrap().len() == count);
    let is_helper = |job: &Value| says(&job["ID"], "pannier-");
    cluster.await_route("jobs", "no helper is left", |all| !all.as_array().unwrap().iter().any(is_helper));
}

fn await_transfer(cluster: &Cluster, id: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
    cluster.await_route(&format!("volumes/transfer/{id}"), "the transfer is as wanted", is_wanted)
}

#[test]
fn a_volume_goes_back_to_a_backup_a_snapshot_and_the_disk_that_those_replaced() {
    scenario(Plan { needs: NEEDS, ..plan(Storage::Local) }, |cluster| {
        let file = |extra: &str| sized(Volume { extra, ..Volume::new("db") }, "32MiB");
        submit(cluster, file("backup {\nbefore = \"flush\"\nafter = \"resume\"\n}")).success();
        let action = |name| {
            format!("action {name:?} {{\ncommand = \"sh\"\nargs = [\"-c\", \"echo {name} >> /data/told\"]\n}}\n")
        };
        let actions = action("flush") + &action("resume");
        let db = Shell { task: &actions, ..Shell::new("db") }.start(cluster);
        db.sh(cluster, "cd /data; echo monday > rows; mkdir 'a dir'; ln -s /etc/passwd link; chmod 600 rows");
        cluster.cli("volume backup create db").refused(&["pannier backup init"]);
        init_store(cluster);
        let monday = word_after(&cluster.cli("volume backup create db").success(), "Backup ID: ");
        assert_eq!(db.sh(cluster, "cat /data/told; echo tuesday >> /data/rows"), "flush\nresume");
        cluster.cli("volume snapshot create db tuesday").success();
        db.sh(cluster, "echo wednesday >> /data/rows");

        cluster.cli("volume restore -yes -backup 00000000 db").refused(&["no backup \"00000000\"", "as it was"]);
        cluster.cli("volume restore db").refused(&["Not confirmed"]);
        let said = cluster.cli(&format!("volume restore -yes -backup {monday} db")).success();
        let look = "cd /data; cat rows told; readlink link; stat -c %a rows; ls -d 'a dir'";
        assert_eq!(db.sh(cluster, look), "monday\nflush\n/etc/passwd\n600\na dir");
        cluster.cli("volume restore -yes -snapshot tuesday db").success();
        assert_eq!(db.sh(cluster, "cat /data/rows"), "monday\ntuesday");
        cluster.cli(&format!("volume restore -yes -kept {} db", word_after(&said, "kept as volume \""))).success();
        assert_eq!(db.sh(cluster, "cat /data/rows"), "monday\ntuesday\nwednesday");
        await_volumes(cluster, 3);
        assert_has(&cluster.cli("volume status").success(), &["Used", "32 MiB", "%", "db.main[0]", "n1", "lease"]);

        submit(cluster, file("backup {\ncron = \"*/5 * * * * * *\"\nkeep = 1\n}")).success();
        let completed = || {
            let all = cluster.list("volumes/transfers");
            all.iter().filter(|it| it["IsScheduled"] == true && it["Status"] == "complete").count()
        };
        until_within(120, "two have been made", || completed() >= 2);
        submit(cluster, file("backup {\nbefore = \"absent\"\n}")).success();
        until("none runs", || cluster.list("volumes/transfers").iter().all(|it| it["Status"] != "running"));
        let kinds = Vec::from_iter(backups(cluster).iter().map(|it| it["IsScheduled"] == true));
        assert_eq!(kinds, [false, true], "the schedule keeps one, and leaves the user's");

        cluster.cli("volume backup create db").refused(&["has the action \"absent\""]);
        assert_has(&cluster.cli("doctor").stdout, &["The latest backup has failed", "absent"]);
        assert_has(&cluster.cli("explain").success(), &["a backup of", "absent"]);
        let gauges = cluster.get("metrics")["Gauges"].take();
        for (name, value) in [("pannier.backup.failed", 1.0), ("pannier.backup.overdue", 0.0)] {
            assert!(gauges.as_array().unwrap().iter().any(|it| it["Name"] == name && it["Value"] == value), "{name}");
        }
        cluster.cli(&format!("volume backup delete db {monday}")).success();
        assert_eq!(backups(cluster).len(), 1);
        await_volumes(cluster, 3);
    });
}

#[test]
fn a_block_device_is_backed_up_restored_and_moved() {
    let client = "options {\n\"user.denylist\" = \"daemon\"\n}";
    scenario(Plan { needs: NEEDS, client, ..plan(Storage::Local) }, |cluster| {
        submit(cluster, sized(Volume::new("raw"), "8MiB").replace("file-system", "block-device")).success();
        let raw = Shell { attachment: "block-device", task: "user = \"root\"", ..Shell::new("raw") }.start(cluster);
        let write = |day| raw.sh(cluster, &format!("echo {day} | dd of=/data bs=1M seek=7 conv=fsync"));
        let read = || raw.sh(cluster, "dd if=/data bs=1M skip=7 status=none | head -c 4; wc -c < /data");
        write("mon");
        init_store(cluster);
        cluster.cli("volume backup create raw").success();
        write("tue");
        cluster.cli("volume restore -yes raw").success();
        assert_eq!(read(), "mon\n8388608");
        write("wed");
        cluster.cli("volume move -size 12MiB raw").success();
        assert_eq!(read(), "wed\n12582912");
        await_volumes(cluster, 3);
    });
}

/// Has a program on each node wait, with a sign of that, for as long as the returned file exists.
fn hold(cluster: &Cluster, program: &str) -> std::path::PathBuf {
    let gate = cluster.root.join("hold");
    for host in cluster.hosts().iter().filter(|host| host.name.starts_with('n')) {
        let wait = format!("while [ -e $ROOT/hold ]; do echo {} > $ROOT/hold.at; sleep 0.1; done", host.name);
        let script = cluster.file(format!("#!/bin/sh\n{wait}\nexec /usr/bin/{program} \"$@\""));
        host.sh(&format!("install -D {script} bin/{program}")).success();
    }
    fs::write(&gate, "").unwrap();
    gate
}

/// The host whose program waits.
fn await_held(gate: &std::path::Path) -> String {
    let sign = gate.with_extension("at");
    let _none_yet = fs::remove_file(&sign);
    until("a node is at work", || fs::read_to_string(&sign).ok().filter(|it| it.ends_with('\n'))).trim().into()
}

/// The audit checks that no disk had two writers, and that no write is lost.
#[test]
fn a_move_to_another_plugin_outlasts_the_leader_and_loses_no_write() {
    scenario(Plan { servers: 3, needs: NEEDS, ..Plan::with(Storage::Cloud).patient() }, |cluster| {
        let plugin = PluginJob::new(Storage::Local).to_string().replace("id = \"store\"", "id = \"local\"");
        cluster.run(plugin.replace("plugin-monolith", "plugin-local").replace("$ROOT/disks", "$ROOT/disks/local"));
        let first = cluster.deploy(Writer::new("db"), "");
        cluster.await_route("plugin/csi/local", "the second plugin runs", |it| it["NodesHealthy"] == 2);
        init_store(cluster);
        cluster.cli("volume backup create db").refused(&["kept changing", "allow_live"]);
        cluster.cli("volume move db").refused(&["needs a plugin"]);
        cluster.cli("volume move -plugin none db").refused(&["none"]);

        let gate = hold(cluster, "rsync");
        let begin = || word_after(&cluster.cli("volume move -detach -plugin local -size 24MiB db").success(), "ID: ");
        let cancelled = begin();
        await_held(&gate);
        cluster.cli("volume move -size 1GiB db").refused(&["is part of move"]);
        cluster.cli(&format!("volume transfer cancel {cancelled}")).success();
        await_transfer(cluster, &cancelled, |it| it["Status"] == "cancelled");
        await_volumes(cluster, 1);

        let id = begin();
        assert_eq!(await_held(&gate), first.host);
        cluster.await_wait("volume db", |wait| says(&wait["What"], "copying while the job runs"));
        cluster.leader().power_off();
        cluster.assert_undisturbed("db", &first);
        fs::remove_file(gate).unwrap();
        await_transfer(cluster, &id, |it| it["Status"] == "complete");
        cluster.await_write("db", |entry| entry.alloc != first.alloc);
        assert_eq!(
            (&detail(cluster, "db")["PluginID"], &detail(cluster, "db")["Capacity"]),
            (&"local".into(), &(24 << 20).into())
        );

        // With the earlier disk gone, the audit has to find every write on the new one.
        cluster.cli(&format!("volume delete db.before-{}", &id[..8])).success();
        await_volumes(cluster, 1);
    });
}

#[test]
fn a_backup_and_a_restore_outlast_the_node_that_does_the_work() {
    scenario(Plan { needs: NEEDS, lease_seconds: 5, ..Plan::with(Storage::Local) }, |cluster| {
        submit(cluster, sized(Volume::new("db"), "16MiB")).success();
        let db = Shell::new("db").start(cluster);
        db.sh(cluster, "echo monday > /data/rows; sync");
        init_store(cluster);
        for command in ["backup create", "restore -yes"] {
            let gate = hold(cluster, "restic");
            let id = word_after(&cluster.cli(&format!("volume {command} -detach db")).success(), "ID: ");
            let worker = cluster.host(&await_held(&gate));
            worker.power_off();
            assert_eq!(await_held(&gate), other(&worker.name));
            fs::remove_file(gate).unwrap();
            assert_eq!(await_transfer(cluster, &id, |it| it["Status"] != "running")["Error"], Value::Null);
            assert_eq!(db.sh(cluster, "cat /data/rows; echo tuesday >> /data/rows; sync"), "monday");
            worker.power_on();
            cluster.await_plugin(2, 2);
        }
        await_volumes(cluster, 2);
    });
}
