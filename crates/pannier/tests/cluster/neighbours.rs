//! One job, or one tenant, does not harm another.

use pannier_testbed::*;
use serde_json::Value;

use crate::monitoring::follow;
use crate::tasks::*;
use crate::{outline, scenario};

fn token(cluster: &Cluster, namespace: &str) -> Value {
    let rules = format!(
        "namespace {namespace:?} {{\npolicy = \"write\"\ncapabilities = [\"alloc-node-exec\"]\n}}\nplugin {{ policy = \"read\" }}"
    );
    cluster.cli(&format!("acl policy apply {namespace} {}", cluster.file(rules))).success();
    serde_json::from_str(&cluster.cli(&format!("acl token create -json -policy {namespace}")).success()).unwrap()
}

#[test]
fn an_environment_that_doubles_fails_only_its_task() {
    scenario(plan(1, &[]), |cluster| {
        cluster.run(job("calm", &task("t", IDLE, "")));
        let calm = alloc(cluster, "calm", "running");
        let doubling =
            (1..40).map(|at| format!("k{at:02} = \"${{NOMAD_META_k{0:02}}}${{NOMAD_META_k{0:02}}}\"\n", at - 1));
        let meta = format!("meta {{\nk00 = \"x\"\n{}}}", doubling.collect::<String>());
        cluster.run(job("greedy", &task("t", IDLE, &meta)));
        await_event(cluster, &alloc(cluster, "greedy", "failed"), "t", "MiB");
        assert_steady(cluster, &calm, "t");
    });
}

#[test]
fn streams_end_when_their_token_is_deleted() {
    scenario(Plan { acls: true, ..plan(1, &[]) }, |cluster| {
        cluster.run(job("app", &task("t", "echo said; exec sleep 600", "")));
        let id = alloc(cluster, "app", "running");
        let token = token(cluster, "default");
        let host = cluster.host("s1");
        let commands =
            ["logs -f -stdout ID", "fs -f ID alloc/logs/t.stdout.0", "exec -i=false ID sh -c 'echo said; sleep 600'"];
        let streams = commands.map(|command| {
            let (verb, rest) = command.split_once(' ').unwrap();
            let line = format!("pannier alloc {verb} -token {} {}", text(&token["SecretID"]), rest.replace("ID", &id));
            let (stream, output) = follow(&host, verb, &line);
            until("the stream flows", || if output() == "said\n" { Ok(()) } else { Err(output()) });
            stream
        });
        assert!(streams.iter().all(|stream| stream.status().is_none()));
        cluster.cli(&format!("acl token delete {}", text(&token["AccessorID"]))).success();
        until("each stream has ended", || streams.iter().all(|stream| stream.status().is_some()));
    });
}

#[test]
fn disks_and_snapshots_stay_in_their_namespace_even_after_their_volume() {
    scenario(Plan { acls: true, nodes: 1, ..Plan::with(Storage::Local).patient() }, |cluster| {
        cluster.cli("namespace apply other").success();
        cluster.create(Volume::new("ledger"));
        cluster.cli("volume snapshot create ledger monday").success();
        let [owner, stranger] = ["default", "other"].map(|namespace| {
            let secret = text(&token(cluster, namespace)["SecretID"]);
            move |command: &str, rest: &str| {
                cluster.cli(&format!("{command} -namespace={namespace} -token={secret} {rest}"))
            }
        });
        let disks = format!("/v1/volumes/external?plugin_id={PLUGIN}");
        assert!(owner("operator api", &disks).success().contains("ledger"));
        assert!(!stranger("operator api", &disks).success().contains("ledger"));

        cluster.cli("volume deregister ledger").success();
        let plugin = format!("-plugin {PLUGIN}");
        assert!(owner("volume snapshot list", &plugin).success().contains("monday"));
        assert!(!stranger("volume snapshot list", &plugin).success().contains("monday"));
        let copy = cluster.file(Volume { extra: "snapshot_id = \"monday\"", ..Volume::new("copy") });
        stranger("volume create", &copy).refused(&["this snapshot's namespace"]);
        stranger("volume snapshot delete", &format!("{PLUGIN} monday")).refused(&["this snapshot's namespace"]);
        owner("volume create", &copy).success();
    });
}

#[test]
fn each_mount_gets_its_own_job_s_flags() {
    scenario(Plan { nodes: 1, ..Plan::with(Storage::Local).patient() }, |cluster| {
        let access = "single-node-multi-writer";
        cluster.create(Volume { access, extra: "parameters {\nbacking = \"ext4\"\n}", ..Volume::new("data") });
        let mounted_with = |name: &str, flags: &str| {
            let volume = format!(
                "volume \"v\" {{\ntype = \"csi\"\nsource = \"data\"\nattachment_mode = \"file-system\"\n\
                 access_mode = {access:?}\nmount_options {{\nmount_flags = [{flags:?}]\n}}\n}}\n"
            );
            let mount = "volume_mount {\nvolume = \"v\"\ndestination = \"/v\"\n}";
            cluster.run(job(name, &(volume + &outline::task("t", "exec", "/bin/sleep", &["600"], mount))));
            await_deployment(cluster, name, "successful");
            let id = alloc(cluster, name, "running");
            cluster.cli(&format!("alloc exec {id} grep -w /v /proc/mounts")).success()
        };
        assert!(mounted_with("web", "commit=7").contains("commit=7"));
        assert!(mounted_with("web", "commit=9").contains("commit=9"), "the update kept the old stage");
        assert!(mounted_with("mail", "noexec").contains("noexec"));
        assert!(cluster.cli("doctor").stdout.contains("staged with other mount options"));
    });
}
