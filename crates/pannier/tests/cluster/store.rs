//! What agents keep on disk: through kills, a full disk, damage, and from one release to the next.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;
use std::{env, fs};

use pannier_model::Dice;
use pannier_testbed::*;
use serde_json::{Value, json};

use crate::scenario;
use crate::servers::submit;

/// One for each format that was released, oldest first. None is ever changed.
const FIXTURES: [&[u8]; 1] = [include_bytes!("../fixtures/format-1.tar.gz")];

fn lone_server() -> Plan {
    Plan { nodes: 0, server: "raft_snapshot_threshold = 8\nraft_trailing_logs = 4", ..Plan::with(Storage::Share) }
}

fn job_ids(cluster: &Cluster) -> BTreeSet<String> {
    cluster.list("jobs").iter().map(|job| job["ID"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn kills_at_random_moments_under_load_lose_nothing_that_was_acknowledged() {
    scenario(lone_server(), |cluster| {
        let server = &*cluster.host("s1");
        let is_over = &AtomicBool::new(false);
        let acknowledged: BTreeSet<_> = scope(|scope| {
            let user = |user| {
                let jobs =
                    (0..300).take_while(|_| !is_over.load(Ordering::Relaxed)).map(move |n| format!("job-{user}-{n}"));
                jobs.filter(|job| {
                    submit(cluster, server, job).result().inspect_err(|_| sleep(Duration::from_millis(50))).is_ok()
                })
                .collect::<Vec<_>>()
            };
            let users = [1, 2, 3].map(|number| scope.spawn(move || user(number)));
            let mut dice = Dice::new(1);
            for _ in 0..12 {
                // Some kills fall in the middle of a start.
                if dice.below(3) > 0 {
                    cluster.leader();
                }
                sleep(Duration::from_millis(dice.below(400)));
                server.kill_agent();
                server.start_agent();
            }
            is_over.store(true, Ordering::Relaxed);
            users.into_iter().flat_map(|user| user.join().unwrap()).collect()
        });
        until("the server takes writes again", || submit(cluster, server, "last").result());
        let kept = job_ids(cluster);
        assert!(
            !acknowledged.is_empty() && acknowledged.is_subset(&kept),
            "lost: {:?}",
            acknowledged.difference(&kept)
        );
        assert!(server.dir.join("data/server/snapshot").exists());
    });
}

#[test]
fn a_full_disk_refuses_new_work_still_fails_over_and_recovers() {
    scenario(Plan { lease_seconds: 5, ..Plan::with(Storage::Cloud) }, |cluster| {
        let server = cluster.host("s1");
        server.stop_agent();
        server.sh("mv data old; mkdir data; mount -t tmpfs -o size=32m small data; cp -a old/. data").success();
        server.start_agent();
        // A node that stopped hearing in between still has the long lease.
        until("the server takes writes", || submit(cluster, &server, "before").result());
        let first = cluster.deploy(Writer::new("db"), "");

        server.sh("cat /dev/zero > data/filler").refused(&["No space left"]);
        submit(cluster, &server, "refused").refused(&["disk is full"]);
        cluster.host(&first.host).power_off();
        cluster.await_move("db", &first);

        server.sh("rm data/filler").success();
        submit(cluster, &server, "after").success();
        server.kill_agent();
        server.start_agent();
        assert_eq!(job_ids(cluster), ["after", "before", "db", "plugin-monolith"].map(String::from).into());
    });
}

#[test]
fn a_damaged_or_newer_data_directory_is_refused_by_name_and_left_untouched() {
    scenario(Plan { nodes: 1, ..Plan::with(Storage::Share).patient() }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        for (name, dir, file) in [("n1", "data/client", "node.redb"), ("s1", "data/server", "raft.redb")] {
            let host = cluster.host(name);
            host.stop_agent();
            let sums = || host.sh(&format!("find {dir} -maxdepth 1 -type f | sort | xargs cksum")).success();
            for (target, damage, cause) in [
                ("format", "echo 99 > $0", "its format is 99"),
                (file, "LC_ALL=C sed -i s/witness/wetness/g $0", "is damaged"),
                (file, "truncate -s 10000 $0", "is damaged"),
            ] {
                host.sh(&format!("cp {dir}/{target} whole; sh -c '{damage}' {dir}/{target}")).success();
                let before = sums();
                host.sh("pannier agent -config agent.hcl").refused(&[dir, cause]);
                assert_eq!(sums(), before);
                host.sh(&format!("cp whole {dir}/{target}")).success();
            }
            host.start_agent();
            until("the agent is back", || host.get("agent/health"));
        }
        cluster.assert_undisturbed("db", &first);
    });
}

/// What the servers say, less what is worked out from the time or from which nodes are up.
fn records(cluster: &Cluster) -> Value {
    let pick = |path: &str, fields: &[&str]| -> Vec<Value> {
        let mut all = cluster.list(path);
        all.sort_by_key(|record| (std::cmp::Reverse(record["CreateIndex"].as_u64()), record["ID"].to_string()));
        all.iter().map(|record| fields.iter().map(|field| record[field].clone()).collect()).collect()
    };
    let volume = cluster.get("volume/csi/db");
    let fences = cluster.fences("db");
    json!({
        "job": cluster.get("job/db")["TaskGroups"],
        "versions": cluster.get("job/db/versions")["Versions"].as_array().unwrap().len(),
        "nodes": pick("nodes", &["ID", "Name"]),
        "allocations": pick("allocations", &["ID", "Name", "NodeID", "JobVersion", "DesiredStatus", "CreateTime"]),
        "evaluations": pick("evaluations", &["ID", "JobID", "Status"]),
        "deployments": pick("deployments", &["ID", "JobVersion"]),
        "volume": [volume["ExternalID"], volume["Secrets"], volume["Parameters"], volume["CurrentWriters"]],
        "fences": fences.iter().map(|text| text.split(" (proof:").next()).collect::<Vec<_>>(),
    })
}

/// A field that the API has gained since does not count.
fn is_within(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), _) => old.iter().all(|(key, value)| is_within(value, &new[key])),
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| is_within(old, new))
        }
        _ => old == new,
    }
}

/// With `FIXTURE=FILE`, it also packs the data directories for `FIXTURES`.
#[test]
fn the_present_format_has_a_fixture() {
    scenario(Plan { server: lone_server().server, ..Plan::with(Storage::Cloud) }, |cluster| {
        let settings = "secrets {\ntoken = \"t\"\n}\nparameters {\ntier = \"fast\"\n}\nfencing = \"lease\"";
        let first = cluster.deploy(Writer::new("db"), settings);
        cluster.host(&first.host).power_off();
        let second = cluster.await_move("db", &first);
        cluster.run(Writer { version: 7, ..Writer::new("db") });
        let third = cluster.await_write("db", |entry| entry.alloc != second.alloc);
        cluster.await_alloc(&third.alloc, "running");
        let expected = json!({ "records": records(cluster), "node": third.host, "alloc": third.alloc });
        fs::write(cluster.root.join("expected.json"), expected.to_string()).unwrap();

        let [server, node] = ["s1", &third.host].map(|name| cluster.host(name));
        [&node, &server].iter().for_each(|host| host.kill_agent());
        for format in [server.dir.join("data/server/format"), node.dir.join("data/client/format")] {
            assert_eq!(fs::read_to_string(format).unwrap().trim(), FIXTURES.len().to_string());
        }
        if let Ok(fixture) = env::var("FIXTURE") {
            let of_node =
                ["format", "node.redb", "tasks"].map(|file| format!("{}/data/client/{file}", node.name)).join(" ");
            server
                .sh(&format!(
                    "cd ..; tar czf {fixture} expected.json s1/data/server/[fs]* s1/data/server/raft.redb {of_node}"
                ))
                .success();
        }
    });
}

fn opens_whole(fixture: &[u8]) {
    scenario(Plan { servers: 0, nodes: 0, lease_seconds: 60, ..Plan::with(Storage::Cloud) }, |cluster| {
        fs::write(cluster.root.join("fixture.tar.gz"), fixture).unwrap();
        let [server, ..] = ["s1", "n1", "n2"].map(|name| cluster.add(name));
        server.boot();
        server.sh("cd ..; tar xzf fixture.tar.gz").success();
        let expected: Value = serde_json::from_slice(&fs::read(cluster.root.join("expected.json")).unwrap()).unwrap();
        let node = cluster.host(expected["node"].as_str().unwrap());
        node.reconfigure("servers = []", &format!("servers = [\"{}\"]", server.address));
        server.start_agent();
        let found = records(cluster);
        assert!(is_within(&expected["records"], &found), "expected {expected:#}, found {found:#}");

        // Only the node's own record has the start of the task, which it now reports along with its end.
        let path = format!("allocation/{}", expected["alloc"].as_str().unwrap());
        let events = |alloc: &Value| {
            alloc["TaskStates"].as_object().unwrap().values().next().unwrap()["Events"].as_array().unwrap().clone()
        };
        let before = events(&cluster.get(&path));
        node.power_on();
        let after =
            events(&cluster.await_route(&path, "the node has reported", |alloc| events(alloc).len() > before.len()));
        assert!(after.starts_with(&before), "{after:#?}");
        // The plugin and the disk of that cluster are gone.
        node.power_off();
        server.power_off();
    });
}

#[test]
fn format_1_opens_whole() {
    opens_whole(FIXTURES[0]);
}
