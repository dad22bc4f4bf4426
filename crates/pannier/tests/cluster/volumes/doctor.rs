//! `pannier doctor`.

use pannier_testbed::*;
use serde_json::Value;

use super::shell::Shell;
use super::{assert_has, plan, sized, submit};
use crate::scenario;

/// The exit code, and each finding's severity, check and subjects.
fn examine(cluster: &Cluster, flags: &str) -> (Option<i32>, Vec<String>) {
    let outcome = cluster.cli(&format!("doctor -json{flags}"));
    let reply: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let line = |finding: &Value| {
        assert_ne!(finding["Remedy"].as_str().unwrap(), "");
        let subjects = finding["Subjects"].as_array().unwrap().iter();
        let words = [&finding["Severity"], &finding["Check"]].into_iter().chain(subjects);
        words.map(|word| word.as_str().unwrap().replace('"', "")).collect::<Vec<_>>().join(" ")
    };
    (outcome.code, reply["Findings"].as_array().unwrap().iter().map(line).collect())
}

#[test]
fn the_doctor_names_each_finding_and_exits_by_the_gravest() {
    scenario(Plan { nodes: 2, runs_plugin: false, ..plan(Storage::Local) }, |cluster| {
        let open = ["warning tls the cluster", "warning acls the cluster", "notice servers the cluster"]
            .map(String::from)
            .into();
        assert_eq!(examine(cluster, ""), (Some(1), open));
        assert_eq!(examine(cluster, " -ignore tls,acls"), (Some(0), vec!["notice servers the cluster".into()]));
        assert_eq!(cluster.cli("doctor -ignore nonsense").code, Some(3));

        cluster.run(PluginJob { on: "n1", ..PluginJob::new(Storage::Local) });
        cluster.await_plugin(1, 1);
        submit(cluster, sized(Volume::new("db"), "8MiB")).success();
        submit(cluster, sized(Volume { extra: "fencing = \"storage\"", ..Volume::new("rash") }, "8MiB")).success();
        let twin = sized(Volume { extra: "external_id = \"db\"", ..Volume::new("twin") }, "8MiB");
        cluster.cli(&format!("volume register {}", cluster.file(twin))).success();
        Shell::new("db").start(cluster).sh(cluster, "cat /dev/zero > /data/big");
        crate::script::await_running_on(cluster, "db", &["n1"]);

        let (code, findings) = examine(cluster, " -ignore tls,acls,servers");
        let wanted = [
            "critical space volume db",
            "warning fencing volume rash",
            "warning controllers plugin store",
            "warning node-plugins node n2",
            "warning shared-disk volume db volume twin",
            "notice fencing volume db volume twin",
        ];
        let is_as_wanted =
            findings.len() == wanted.len() && findings.iter().zip(wanted).all(|(it, start)| it.starts_with(start));
        assert!(is_as_wanted && code == Some(2), "{code:?} {findings:#?}");
        assert_has(&cluster.cli("doctor").stdout, &["CRITICAL [space]", "Remedy: Delete files", "Critical: 1"]);

        std::fs::rename(cluster.root.join("disks/rash/disk.img"), cluster.root.join("disks/rash/mislaid")).unwrap();
        assert_has(&cluster.cli("volume status rash").success(), &["Abnormal", "disk.img"]);
    });
}
