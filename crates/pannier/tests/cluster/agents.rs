//! Agents that start, stop and are killed.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use pannier_testbed::*;

use crate::{idle_job, running_on, scenario};

fn plan() -> Plan {
    Plan::with(Storage::Share)
}

/// The agent stays away for longer than a lease and its margin.
fn restart_cleanly(name: &'static str) {
    scenario(plan(), |cluster| {
        cluster.cli("node eligibility -disable n2").success();
        let first = cluster.deploy(Writer::new("db"), "");
        cluster.cli("node eligibility -enable n2").success();
        let host = cluster.host(name);
        let earlier = cluster.provider.calls().len();
        host.stop_agent();
        std::thread::sleep(Duration::from_secs(cluster.plan.failover_seconds()));
        // Nothing can thaw a task while that agent is away, so it was never frozen.
        cluster.assert_undisturbed("db", &first);

        host.start_agent();
        until("the agent is back", || host.get("agent/health"));
        cluster.assert_undisturbed("db", &first);
        assert_eq!(cluster.allocs("db").len(), 1);
        assert_eq!(cluster.provider.steps_after(earlier), [""; 0]);
    });
}

#[test]
fn a_clean_restart_of_a_node_is_neither_a_pause_nor_a_move() {
    restart_cleanly("n1");
}

#[test]
fn a_clean_restart_of_a_lone_server_is_neither_a_pause_nor_a_move() {
    restart_cleanly("s1");
}

#[test]
fn an_agent_that_is_server_and_node_survives_a_restart_a_kill_and_a_reboot() {
    scenario(Plan { servers: 0, nodes: 0, ..Plan::with(Storage::Local) }, |cluster| {
        let host = cluster.add("b1");
        host.power_on();
        cluster.await_node("b1", "ready");
        cluster.run(PluginJob::new(Storage::Local));
        cluster.await_plugin(1, 1);
        let first = cluster.deploy(Writer::new("db"), "");

        host.kill_agent();
        cluster.await_silence("db");
        host.start_agent();
        cluster.assert_undisturbed("db", &first);

        host.stop_agent();
        std::thread::sleep(Duration::from_secs(cluster.plan.failover_seconds()));
        cluster.assert_undisturbed("db", &first);
        host.start_agent();
        cluster.await_node("b1", "ready");

        host.reboot();
        assert_eq!(cluster.await_write("db", |entry| entry.run != first.run).alloc, first.alloc);
    });
}

#[test]
fn a_restarted_agent_adopts_its_tasks_without_a_server_or_a_plugin() {
    scenario(Plan { nodes: 1, storage: Storage::Cloud, ..plan().patient() }, |cluster| {
        let first = cluster.deploy(Writer { group: "restart {\ndelay = \"100ms\"\n}", ..Writer::new("db") }, "");
        let server = cluster.host("s1");
        let host = cluster.host("n1");
        server.power_off();
        host.kill_agent();
        cluster.provider.spoil(Rpc::Start, "", Fault::Hang);
        host.sh(&format!("kill -9 {}", host.processes(&["--testbed-role", "plugin"])[0])).success();
        host.start_agent();
        cluster.provider.await_in_flight(Rpc::Start);
        cluster.assert_undisturbed("db", &first);

        // Only an agent that tracks the task can see it end, and start it again.
        cluster.crash("db");
        let second = cluster.await_write("db", |entry| entry.run != first.run);
        assert_eq!(second.alloc, first.alloc);
        cluster.provider.lift();
        server.power_on();
        cluster.await_route(&format!("allocation/{}", first.alloc), "the exit is reported", |alloc| {
            alloc["TaskStates"]["writer"]["Events"].as_array().unwrap().iter().any(|event| event["ExitCode"] == 1)
        });
        cluster.assert_undisturbed("db", &second);
    });
}

#[test]
fn an_acknowledged_write_survives_a_killed_server() {
    scenario(Plan { nodes: 0, ..plan() }, |cluster| {
        let server = cluster.host("s1");
        for count in 1..=5 {
            cluster.run(idle_job(&format!("job{count}"), "service", ""));
            server.kill_agent();
            server.start_agent();
            assert_eq!(cluster.list("jobs").len(), count);
        }
    });
}

#[test]
fn a_copy_of_a_living_node_is_refused() {
    scenario(Plan { nodes: 1, ..plan().patient() }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let copy = cluster.add("n2");
        copy.boot();
        copy.sh("mkdir -p data/client; cp ../n1/data/client/format ../n1/data/client/node.redb data/client").success();
        copy.start_agent();
        assert!(!copy.agent().wait().success());
        assert!(copy.log().contains("was a data directory copied?"));
        assert_eq!(cluster.list("nodes").iter().map(|node| &node["Name"]).collect::<Vec<_>>(), ["n1"]);
        cluster.assert_undisturbed("db", &first);
        assert!(copy.writers().is_empty());
        copy.power_off();
    });
}

#[test]
fn a_data_directory_takes_one_agent() {
    scenario(Plan { nodes: 1, ..plan().patient() }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        for host in cluster.hosts() {
            host.sh("pannier agent -config agent.hcl")
                .refused(&["in use by another agent", host.dir.to_str().unwrap()]);
            until("the first agent still serves", || host.get("agent/health"));
        }
        cluster.assert_undisturbed("db", &first);
    });
}

#[test]
fn a_malformed_file_is_located_and_changes_nothing() {
    scenario(Plan { nodes: 0, ..plan() }, |cluster| {
        let file = cluster.file("job \"db\" {\n  datacenter = [\"dc1\"]\n}\n");
        cluster.cli(&format!("job run {file}")).refused(&[&format!("{file}:2:3"), "datacenters"]);
        assert!(cluster.list("jobs").is_empty());

        let host = cluster.add("n1");
        host.reconfigure("network_interface", "network_intreface");
        host.boot();
        host.sh("pannier agent -config agent.hcl").refused(&["agent.hcl:", "network_intreface"]);
        assert!(!host.dir.join("data").exists());
    });
}

#[track_caller]
fn assert_closed_after(address: Ipv4Addr, port: u16, bytes: &[u8]) {
    let mut stream = TcpStream::connect((address, port)).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    stream.write_all(bytes).unwrap();
    let ending = stream.read_to_end(&mut Vec::new()).map(drop).map_err(|error| error.kind());
    assert!(matches!(ending, Ok(()) | Err(ErrorKind::ConnectionReset)), "{ending:?} after {bytes:?}");
}

#[test]
fn a_garbled_or_oversized_message_closes_only_its_connection() {
    scenario(Plan { nodes: 1, ..plan().patient() }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let server = cluster.host("s1");
        let mut bystander = TcpStream::connect((server.address, 4646)).unwrap();
        assert_closed_after(server.address, 4646, b"\x00\xff not a request\r\n\r\n");
        assert_closed_after(server.address, 4647, b"not a preamble");
        for purpose in 1..=3 {
            for message in [&b"\x00\x00\x00\x04\xc1\xc1\xc1\xc1"[..], b"\xff\xff\xff\xff"] {
                assert_closed_after(server.address, 4647, &[b"PANNIER\x01", &[purpose][..], message].concat());
            }
        }
        until("each is in the log", || server.log().matches("sent a bad message").count() == 7);

        let mut answer = String::new();
        bystander
            .write_all(b"GET /v1/jobs HTTP/1.0\r\n\r\n")
            .and_then(|()| bystander.read_to_string(&mut answer))
            .unwrap();
        assert!(answer.contains(" 200 "), "{answer}");
        cluster.run(idle_job("web", "service", ""));
        until("the node takes work", || running_on(cluster, "web") == ["n1"]);
        cluster.assert_undisturbed("db", &first);
    });
}

#[test]
fn a_dev_agent_runs_a_stateful_job_and_leaves_nothing_behind() {
    scenario(Plan { servers: 0, nodes: 0, ..Plan::with(Storage::Local) }, |cluster| {
        let host = cluster.add("n1");
        host.boot();
        let volume = "host_volume \"shared\" {\npath = \"$ROOT/shared\"\n}";
        let config = cluster.file(format!("client {{\ncgroup_parent = \"{}\"\n{volume}\n}}", host.cgroup()));
        // Where the audit looks for disks.
        host.sh("mkdir data; ln -s ../../disks data/volumes").success();
        let agent =
            host.spawn(host.script(&format!("exec pannier agent -dev -data-dir data -config {config}")), "agent.log");
        let volume = cluster.file(Volume::new("db").to_string().replace(PLUGIN, "local"));
        until("the plugin makes a volume", || host.sh(&format!("pannier volume create {volume}")).result());
        host.sh(&format!("pannier job run {}", cluster.file(Writer::new("db")))).success();
        let first = cluster.await_write("db", |_| true);
        until("its output can be read", || {
            host.sh(&format!("pannier alloc logs {} | grep 'writing on'", first.alloc)).result()
        });
        assert!(host.get("jobs").is_err(), "it listens on loopback only");

        agent.signal(Signal::INT);
        assert!(agent.wait().success());
        until("its processes are gone", || host.processes(&["pannier"]) == [1]);
        assert_eq!(host.mounts(), [""; 0]);
    });
}
