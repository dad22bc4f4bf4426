//! Snapshots, restores, clones and a provider's lists.

use std::process::Command;

use pannier_testbed::*;
use serde_json::Value;

use super::shell::Shell;
use super::{assert_has, detail, plan, sized, submit};
use crate::scenario;

fn ids(snapshots: &Value) -> Vec<String> {
    snapshots.as_array().unwrap().iter().map(|each| each["ID"].as_str().unwrap().to_owned()).collect()
}

fn listed(cluster: &Cluster) -> Vec<String> {
    ids(&cluster.get("volumes/snapshot?plugin_id=store")["Snapshots"])
}

#[test]
fn a_disk_in_use_is_snapshotted_restored_larger_and_cloned() {
    scenario(plan(Storage::Local), |cluster| {
        submit(cluster, sized(Volume::new("db"), "16MiB")).success();
        let db = Shell::new("db").start(cluster);
        db.sh(cluster, "echo monday > /data/rows");
        cluster.cli("volume snapshot create db monday").success();
        db.sh(cluster, "echo tuesday >> /data/rows");
        submit(cluster, sized(Volume { extra: "clone_id = \"db\"", ..Volume::new("copy") }, "16MiB")).success();
        let restored = Volume { extra: "snapshot_id = \"monday\"", ..Volume::new("back") };
        submit(cluster, sized(restored, "8MiB") + "capacity_max = \"8MiB\"").refused(&["back", "at least"]);
        submit(cluster, sized(restored, "64MiB")).success();

        let copy = Shell::new("copy").start(cluster);
        let back = Shell::new("back").start(cluster);
        assert_eq!(copy.sh(cluster, "cat /data/rows; echo own > /data/rows"), "monday\ntuesday");
        assert_eq!(back.sh(cluster, "head -c 30M /dev/zero > /data/big && cat /data/rows"), "monday");
        assert_eq!(db.sh(cluster, "cat /data/rows"), "monday\ntuesday");

        cluster.cli("volume snapshot delete store mon").success();
        assert_eq!(listed(cluster), ["monday"], "a prefix deletes nothing");
        cluster.cli("volume snapshot delete sto monday").refused(&["no CSI plugin named \"sto\""]);
        cluster.cli("volume snapshot delete store monday").success();
        assert_has(&cluster.cli("volume snapshot list").success(), &["No snapshots"]);
    });
}

#[test]
fn a_providers_disks_and_snapshots_are_listed_in_pages_also_by_nomads_command_line() {
    scenario(Plan { needs: &["nomad"], ..plan(Storage::Local) }, |cluster| {
        let file = cluster.root.join("files/example.hcl");
        cluster.cli(&format!("volume init {}", file.display())).success();
        cluster.cli(&format!("volume init {}", file.display())).refused(&["already exists"]);
        let example = std::fs::read_to_string(file).unwrap().replace("\"local\"", "\"store\"").replace("1GiB", "8MiB");
        for name in ["one", "two", "three"] {
            submit(cluster, example.replace("\"data\"", &format!("{name:?}"))).success();
        }
        cluster.cli("volume deregister two").success();
        let page =
            |token: &str| cluster.get(&format!("volumes/external?plugin_id=store&per_page=2&next_token={token}"));
        let first = page("");
        let second = page(first["NextToken"].as_str().unwrap());
        let disks = [&first, &second].map(|page| page["Volumes"].as_array().unwrap().len());
        assert_eq!((disks, &second["NextToken"]), ([2, 1], &"".into()));
        assert_has(&cluster.cli("volume status -verbose").success(), &["Disks of plugin", "-two"]);

        let nomad = |arguments: &str| {
            let mut command = Command::new(nomad().unwrap());
            command.env_clear().env("CHECKPOINT_DISABLE", "1").env("NOMAD_ADDR", cluster.host("n1").url());
            Outcome::of(command.args(arguments.split(' '))).success()
        };
        assert_has(&nomad("volume status -verbose"), &["External ID", "two"]);
        assert_has(&nomad("volume snapshot create one early"), &["early", "true"]);
        cluster.cli("volume snapshot create one late").success();
        assert_has(&nomad("volume snapshot list -plugin store"), &["early", "late"]);
        let first = cluster.cli("volume snapshot list -per-page 1").success();
        let token = first.trim().rsplit(' ').next().unwrap();
        let second = cluster.cli(&format!("volume snapshot list -per-page 1 -page-token {token}")).success();
        assert!(first.contains("early") && second.contains("late") && !second.contains("early"), "{first}{second}");
        nomad("volume snapshot delete store early");
        assert_eq!(listed(cluster), ["late"]);
    });
}

/// The audit also checks each snapshot's file system, and the log in it.
#[test]
fn a_schedule_keeps_its_number_across_a_restart_and_prunes_only_its_own() {
    scenario(plan(Storage::Local), |cluster| {
        let file = |extra| sized(Volume { extra, ..Volume::new("db") }, "16MiB");
        submit(cluster, file("")).success();
        cluster.run(Writer::new("db"));
        let first = cluster.await_write("db", |_| true);
        cluster.cli("volume snapshot create db by-hand").success();
        submit(cluster, file("snapshot_schedule {\ncron = \"*/2 * * * * * *\"\nkeep = 2\n}")).success();

        let kept = || ids(&detail(cluster, "db")["ScheduledSnapshots"]);
        let early = until("two are kept", || Some(kept()).filter(|kept| kept.len() == 2));
        let server = cluster.host("s1");
        server.stop_agent();
        server.start_agent();
        until("those are pruned", || kept().iter().all(|each| !early.contains(each)));

        submit(cluster, file("snapshot_schedule {\ncron = \"@yearly\"\nkeep = 2\n}")).success();
        until("the provider has two of the schedule's, and the user's", || {
            let mut wanted = [vec!["by-hand".into()], kept()].concat();
            let listed = listed(cluster);
            wanted.sort();
            if wanted.len() == 3 && listed == wanted { Ok(()) } else { Err(format!("{listed:?} is not {wanted:?}")) }
        });
        assert_has(&cluster.cli("volume status db").success(), &["keeping 2", &kept()[1]]);
        cluster.assert_undisturbed("db", &first);
    });
}
