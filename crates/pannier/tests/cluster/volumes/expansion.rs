//! Raising `capacity_min`.

use pannier_testbed::*;

use super::shell::Shell;
use super::{assert_has, detail, events, plan, sized, submit};
use crate::{says, scenario};

fn expanding(expands_only_offline: bool) -> Plan {
    Plan { traits: Traits { expands: true, expands_only_offline, ..Traits::default() }, ..plan(Storage::Cloud) }
}

fn resize(cluster: &Cluster, size: &str) -> Outcome {
    submit(cluster, sized(Volume::new("db"), size))
}

fn await_settled(cluster: &Cluster, volume: &str) {
    until("nothing waits", || cluster.explain(&format!("volume {volume}"))["Waits"].as_array().unwrap().is_empty());
}

#[test]
fn a_disk_grows_under_its_task_and_never_shrinks() {
    scenario(expanding(false), |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let before = detail(cluster, "db");
        let earlier = cluster.provider.calls().len();
        assert_has(&resize(cluster, "160MiB").success(), &["registered again"]);
        for size in ["10G", "10 GB", "10GiB"] {
            resize(cluster, size).success();
            await_settled(cluster, "db");
        }
        let calls = cluster.provider.calls().split_off(earlier);
        let calls: Vec<_> = calls.iter().map(|call| format!("{:?} {}", call.rpc, call.detail)).collect();
        assert_eq!(calls, ["Expand 10000000000", "Grow 10000000000", "Expand 10737418240", "Grow 10737418240"]);

        resize(cluster, "5GiB").refused(&["db", "cannot shrink", "10 GiB"]);
        let after = detail(cluster, "db");
        assert_eq!((&after["Capacity"], &after["Context"]["made-for"]), (&(10_i64 << 30).into(), &"db".into()));
        assert_eq!(after["ExternalID"], before["ExternalID"]);
        cluster.assert_undisturbed("db", &first);
    });
}

#[test]
fn an_offline_expansion_says_why_it_waits_and_comes_before_the_replacement() {
    scenario(expanding(true), |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let earlier = cluster.provider.calls().len();
        assert_has(&resize(cluster, "2GiB").success(), &["only while no node has the disk"]);
        cluster.await_wait("volume db", |wait| wait["Cause"] == "expansion" && says(&wait["EndsWhen"], "alloc stop"));
        cluster.assert_undisturbed("db", &first);

        cluster.cli(&format!("alloc stop -detach {}", first.alloc)).success();
        cluster.await_write("db", |entry| entry.alloc != first.alloc);
        await_settled(cluster, "db");
        let down = ["Unpublish n1", "Unstage n1", "Detach n1"];
        let up = ["Attach n1", "Stage n1", "Publish n1"];
        assert_eq!(cluster.provider.steps_after(earlier), [&down[..], &["Expand "], &up, &["Grow n1"]].concat());
    });
}

/// Without `CAP_SYS_RESOURCE` the plugin asks for the disk to be free, and that path is tested instead.
#[test]
fn a_local_file_system_that_was_full_has_room_after_an_expansion() {
    scenario(plan(Storage::Local), |cluster| {
        resize(cluster, "16MiB").success();
        let db = Shell::new("db").start(cluster);
        let fill = "head -c 30M /dev/zero > /data/big && cat /data/rows";
        assert_has(&db.sh(cluster, &format!("echo kept > /data/rows; {fill}")), &["No space left"]);
        assert_has(&cluster.cli("volume status db").success(), &["Usage", "Inodes", "Condition", "OK"]);

        if resize(cluster, "64MiB").success().contains("only while no node has the disk") {
            let alloc = cluster.allocs("db")[0]["ID"].as_str().unwrap().to_owned();
            cluster.cli(&format!("alloc stop -detach {alloc}")).success();
            cluster.await_alloc(&alloc, "complete");
        }
        await_settled(cluster, "db");
        assert_eq!(db.sh(cluster, fill), "kept");
        assert!(cluster.get("volumes/usage?id=db")["Bytes"]["Total"].as_i64().unwrap() > 48 << 20);
    });
}

#[test]
fn a_block_device_grows_under_its_task_and_takes_its_data_to_another_node() {
    let client = "options {\n\"user.denylist\" = \"daemon\"\n}";
    scenario(Plan { nodes: 2, client, ..plan(Storage::Local) }, |cluster| {
        let file = |size| sized(Volume::new("raw"), size).replace("file-system", "block-device");
        submit(cluster, file("8MiB")).success();
        let shell = Shell { attachment: "block-device", on: "n1", task: "user = \"root\"", ..Shell::new("raw") };
        let size = "test -b /data && wc -c < /data";
        assert_eq!(shell.start(cluster).sh(cluster, size), (8 << 20).to_string());

        assert_has(&submit(cluster, file("12MiB")).success(), &["expanded to 12 MiB"]);
        await_settled(cluster, "raw");
        assert_eq!((shell.sh(cluster, size), events(cluster, "raw", "grant")), ((12 << 20).to_string(), 1));
        shell.sh(cluster, "echo far | dd of=/data bs=1M seek=11");

        Shell { on: "n2", volume: "read_only = true", ..shell }.start(cluster);
        crate::script::await_running_on(cluster, "raw", &["n2"]);
        assert_eq!(shell.sh(cluster, "echo $HOST; dd if=/data bs=1M skip=11 status=none | head -c 4"), "n2\nfar");
        assert_eq!(shell.sh(cluster, "{ echo no > /data; } 2> /dev/null || echo read-only"), "read-only");
    });
}
