//! Who may have a disk, and that nothing stays claimed.

use pannier_testbed::*;

use crate::{other, says, scenario};

fn plan() -> Plan {
    Plan::with(Storage::Cloud).patient()
}

#[test]
fn a_mode_that_the_volume_does_not_list_is_warned_about_and_runs() {
    scenario(Plan { nodes: 1, ..Plan::with(Storage::Share).patient() }, |cluster| {
        cluster.create(Volume { access: "multi-node-multi-writer", ..Volume::new("db") });
        let run = cluster.cli(&format!("job run -detach {}", cluster.file(Writer::new("db"))));
        assert!(format!("{}{}", run.stdout, run.stderr).contains("does not list \"single-node-writer\""), "{run:?}");
        cluster.await_write("db", |_| true);
    });
}

#[test]
fn an_update_on_one_node_keeps_the_attachment_and_the_stage() {
    scenario(plan(), |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let earlier = cluster.provider.calls().len();
        cluster.run(Writer { version: 2, ..Writer::new("db") });
        let second = cluster.await_write("db", |entry| entry.version == 2);
        let host = &first.host;
        assert_eq!(second.host, *host);
        assert_eq!(cluster.provider.steps_after(earlier), [format!("Unpublish {host}"), format!("Publish {host}")]);
    });
}

#[test]
fn a_move_makes_each_call_once_and_in_order() {
    scenario(plan(), |cluster| {
        cluster.deploy(Writer { on: "n1", ..Writer::new("db") }, "");
        let earlier = cluster.provider.calls().len();
        cluster.run(Writer { on: "n2", ..Writer::new("db") });
        cluster.await_write("db", |entry| entry.host == "n2");
        let expected = ["Unpublish n1", "Unstage n1", "Detach n1", "Attach n2", "Stage n2", "Publish n2"];
        assert_eq!(cluster.provider.steps_after(earlier), expected);
    });
}

#[test]
fn a_claim_ends_with_its_allocation_even_if_the_job_is_purged() {
    scenario(plan(), |cluster| {
        let group = "restart {\nattempts = 0\nmode = \"fail\"\n}\nreschedule {\nattempts = 0\nunlimited = false\n}";
        let first = cluster.deploy(Writer { group, ..Writer::new("db") }, "");
        cluster.crash("db");
        cluster.await_alloc(&first.alloc, "failed");
        cluster.await_free("db");

        // The job's records go while its disk is still on the way out.
        cluster.run(Writer { version: 2, linger: 2, ..Writer::new("db") });
        cluster.await_write("db", |entry| entry.version == 2);
        cluster.cli("job stop -purge -detach db").success();
        cluster.cli("system gc").success();
        cluster.run(Writer { volume: "db", ..Writer::new("heir") });
        let heir = cluster.await_write("heir", |_| true);
        let volume = cluster.get("volume/csi/db");
        assert_eq!(volume["WriteAllocs"].as_object().unwrap().keys().collect::<Vec<_>>(), [&heir.alloc]);
        assert_eq!(volume["CurrentWriters"], 1);
    });
}

#[test]
fn a_slow_stop_keeps_its_disk_to_the_last_write() {
    scenario(Plan { lease_seconds: 5, ..plan() }, |cluster| {
        // Longer than the lease and its margin: no timer overrides a node that answers.
        let writer = Writer { linger: 9, ..Writer::new("db") };
        let first = cluster.deploy(Writer { on: "n1", ..writer }, "");
        cluster.run(Writer { on: "n2", linger: 0, ..writer });
        let wait = cluster.await_wait("job db", |wait| wait["Cause"] == "holder");
        assert!(says(&wait["What"], &first.alloc[..8]), "{wait}");
        cluster.await_move("db", &first);
        let old: Vec<_> = cluster.writes("db").into_iter().filter(|entry| entry.run == first.run).collect();
        let last = old.last().unwrap();
        assert!(last.is_farewell && last.number + 1 == old.len() as u64, "writes failed before {last:?}");
        assert_eq!(cluster.fences("db"), [""; 0]);
    });
}

#[test]
fn two_names_for_one_disk_exclude_each_other() {
    scenario(Plan::with(Storage::Share).patient(), |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let twin = Volume { extra: "external_id = \"disk-db\"", ..Volume::new("twin") };
        cluster.cli(&format!("volume register {}", cluster.file(twin))).success();
        cluster.run(Writer::new("twin"));
        cluster.await_wait("job twin", |wait| says(&wait["What"], &first.alloc[..8]));
        cluster.assert_silent("twin", 1);

        cluster.stop("db");
        cluster.await_write("twin", |_| true);
        cluster.cli("volume delete db").refused(&["twin", "same disk"]);
        assert!(cluster.provider.has_disk("disk-db"));
    });
}

#[test]
fn one_id_in_two_namespaces_is_two_disks_and_a_prefix_deletes_neither() {
    scenario(Plan { nodes: 1, ..plan() }, |cluster| {
        cluster.create(Volume::new("ledger"));
        cluster.cli("namespace apply other").success();
        let named = Volume { extra: "namespace = \"other\"", ..Volume::new("ledger") }.to_string();
        cluster.cli(&format!("volume create {}", cluster.file(&named))).refused(&["a disk named \"ledger\" already"]);
        let nameless = named.replace("name = \"ledger\"", "");
        cluster.cli(&format!("volume create {}", cluster.file(nameless))).success();
        let disk = |namespace: &str| {
            cluster.get(&format!("volume/csi/ledger?namespace={namespace}"))["ExternalID"].as_str().unwrap().to_owned()
        };
        let ours = disk("default");
        let theirs = disk("other");
        assert_ne!(ours, theirs);

        cluster.cli("volume delete led").refused(&["led", "not found"]);
        cluster.cli("volume delete ledger").success();
        assert!(!cluster.provider.has_disk(&ours) && cluster.provider.has_disk(&theirs));
    });
}

#[test]
fn a_job_that_asks_for_two_writers_is_refused() {
    scenario(Plan { nodes: 1, ..plan() }, |cluster| {
        cluster.create(Volume::new("db"));
        let two = Writer { count: 2, ..Writer::new("db") }.to_string().replace("per_alloc = true", "");
        let canary = Writer { group: "update {\ncanary = 1\n}", ..Writer::new("db") }.to_string();
        for (job, why) in [(two, "count is 2"), (canary, "canary")] {
            cluster.cli(&format!("job run {}", cluster.file(job))).refused(&["one writer", why]);
        }
        assert_eq!(cluster.list("jobs").len(), 1, "only the plugin's job is there");

        // The limit is per allocation, so sharing a node is no way round it.
        cluster.run(Writer::new("db"));
        cluster.await_write("db", |_| true);
        cluster.run(Writer { volume: "db", ..Writer::new("rival") });
        cluster.await_wait("job rival", |wait| says(&wait["What"], "in use by"));
        cluster.assert_silent("rival", 1);
    });
}

#[test]
fn each_index_keeps_its_own_disk_through_an_update() {
    scenario(plan(), |cluster| {
        let names = ["db[0]", "db[1]", "db[2]"];
        names.iter().for_each(|name| cluster.create(Volume::new(name)));
        for version in 1..=2 {
            cluster.run(Writer { count: 3, version, ..Writer::new("db") });
            for name in names {
                let entry = cluster.await_write(name, |entry| entry.version == version);
                assert!(cluster.provider.attached().contains(&(format!("disk-{name}"), entry.host)));
            }
        }
        assert_eq!(cluster.provider.count(Rpc::Attach), 3);
    });
}

#[test]
fn a_job_wakes_when_its_volume_appears() {
    scenario(plan(), |cluster| {
        cluster.run(Writer::new("db"));
        cluster.await_wait("job db", |wait| says(&wait["What"], "missing CSI Volume db"));
        cluster.create(Volume::new("db"));
        cluster.await_write("db", |_| true);
        assert_eq!(cluster.allocs("db").len(), 1);
    });
}

#[test]
fn volume_detach_takes_no_disk_from_a_running_task() {
    scenario(plan(), |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        cluster.cli(&format!("volume detach db {}", first.host)).refused(&["stays on node"]);
        cluster.cli(&format!("volume detach db {}", other(&first.host))).success();
        cluster.assert_undisturbed("db", &first);
        assert_eq!(cluster.provider.count(Rpc::Detach), 0);

        cluster.stop("db");
        until("the detach is accepted", || cluster.cli(&format!("volume detach db {}", first.host)).result());
        cluster.await_free("db");
        assert_eq!(cluster.provider.count(Rpc::Detach), 1);
    });
}

#[test]
fn a_forced_deregistration_still_detaches_safely_and_with_the_secrets() {
    scenario(plan(), |cluster| {
        let first = cluster.deploy(Writer::new("db"), "secrets {\ntoken = \"open-sesame\"\n}");
        cluster.cli("volume deregister -force db").refused(&["in use", &first.alloc[..8]]);

        cluster.provider.spoil(Rpc::Unpublish, "", Fault::Hang);
        cluster.stop("db");
        cluster.provider.await_in_flight(Rpc::Unpublish);
        cluster.cli("volume deregister db").refused(&["in use"]);
        cluster.cli("volume deregister -force db").success();
        cluster.cli("system gc").success();
        for_a_while(1, "the mounted disk stays attached", || cluster.provider.count(Rpc::Detach) == 0);

        cluster.provider.lift();
        until("the disk is detached", || cluster.provider.attached().is_empty());
        let detach = cluster.provider.calls().into_iter().find(|call| call.rpc == Rpc::Detach).unwrap();
        assert_eq!(detach.secrets["token"], "open-sesame");
    });
}

#[test]
fn collection_drops_what_is_over_and_keeps_what_a_detach_needs() {
    scenario(Plan::with(Storage::Cloud), |cluster| {
        let first = cluster.deploy(Writer { on: "n2", ..Writer::new("db") }, "");
        cluster.provider.spoil(Rpc::Detach, "", Fault::Fail(Code::Internal));
        cluster.host("n2").power_off();
        cluster.await_node("n2", "down");
        cluster.stop("db");
        until("a detach has failed", || cluster.provider.count(Rpc::Detach) > 0);
        cluster.cli("system gc").success();
        assert_eq!(cluster.get("volume/csi/db")["Attachments"][0]["ExternalNodeID"], "machine-n2");

        cluster.provider.lift();
        cluster.await_free("db");
        until("the job, its allocation and the dead node are collected", || {
            cluster.cli("system gc").success();
            let is_gone = |path: &str| cluster.try_get(path).is_err_and(|error| error.contains("404"));
            is_gone("job/db") && is_gone(&format!("allocation/{}", first.alloc)) && cluster.list("nodes").len() == 1
        });
        assert_eq!(cluster.list("jobs").len(), 1, "the plugin's job stays");
    });
}
