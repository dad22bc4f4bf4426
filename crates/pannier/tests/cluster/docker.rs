//! Docker tasks, on hosts with daemons of their own.

use std::io::{Read, Write};
use std::net::TcpListener;

use pannier_testbed::*;

use crate::{await_cleanup, scenario};

fn plan() -> Plan {
    Plan { docker: true, runs_plugin: false, ..Plan::with(Storage::Local) }
}

fn run_plugin_in_container(cluster: &Cluster) {
    cluster.run(PluginJob { is_in_container: true, ..PluginJob::new(Storage::Local) });
    cluster.await_plugin(cluster.plan.nodes, cluster.plan.nodes);
}

fn writer() -> Writer<'static> {
    Writer { driver: Driver::Docker, ..Writer::new("db") }
}

#[test]
fn a_container_uses_a_volume_from_a_plugin_in_a_privileged_container() {
    scenario(Plan { nodes: 1, ..plan().patient() }, |cluster| {
        run_plugin_in_container(cluster);
        let first = cluster.deploy(writer(), "parameters {\nbacking = \"ext4\"\n}");
        let host = cluster.host("n1");
        let rights = host.sh("docker inspect -f '{{.HostConfig.Privileged}}' $(docker ps -q) | sort").success();
        assert_eq!(rights, "false\ntrue\n");
        assert_eq!(host.mounts().len(), 2, "the plugin's mounts reach the host");

        // The mounts are the kernel's, so they outlive the container that made them.
        cluster.run(PluginJob { is_in_container: true, version: 2, ..PluginJob::new(Storage::Local) });
        cluster.await_route("job/plugin-monolith/allocations", "the plugin is replaced", |allocs| {
            allocs
                .as_array()
                .unwrap()
                .iter()
                .any(|alloc| alloc["JobVersion"] == 1 && alloc["ClientStatus"] == "running")
        });
        cluster.await_plugin(1, 1);
        cluster.assert_undisturbed("db", &first);

        cluster.run(Writer { version: 2, ..writer() });
        cluster.await_write("db", |entry| entry.version == 2);
    });
}

#[test]
fn a_partitioned_container_on_a_loop_device_never_writes_again() {
    scenario(Plan { lease_seconds: 5, ..plan() }, |cluster| {
        run_plugin_in_container(cluster);
        let first = cluster.deploy(writer(), "parameters {\nbacking = \"ext4\"\n}");
        let old = cluster.host(&first.host);
        old.cut_link();
        let second = cluster.await_move("db", &first);
        assert_eq!(old.writers().len(), 1, "the old container is frozen, and still there");

        old.restore_link();
        await_cleanup(&old);
        cluster.await_node(&old.name, "ready");
        cluster.assert_undisturbed("db", &second);
    });
}

/// A registry that has nothing. It serves until the scenario ends.
fn empty_registry() -> String {
    let registry = TcpListener::bind((TEST_ADDRESS, 0)).unwrap();
    let address = registry.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut client in registry.incoming().flatten() {
            let mut request = [0; 4096];
            let _hung_up = client.read(&mut request);
            let status = if request.starts_with(b"GET /v2/ ") { "200 OK" } else { "404 Not Found" };
            let body = r#"{"errors":[{"code":"MANIFEST_UNKNOWN","message":"manifest unknown"}]}"#;
            let _hung_up = write!(client, "HTTP/1.0 {status}\r\nContent-Type: application/json\r\n\r\n{body}");
        }
    });
    address
}

#[test]
fn a_missing_image_is_named_and_its_volume_comes_free() {
    scenario(Plan { nodes: 1, docker: true, ..Plan::with(Storage::Cloud).patient() }, |cluster| {
        let image = format!("{}/absent:1", empty_registry());
        cluster.create(Volume::new("db"));
        let job = Writer { group: "reschedule {\nattempts = 0\nunlimited = false\n}", ..writer() };
        cluster.run(job.to_string().replace(IMAGE, &image));
        let alloc = until("the job is placed", || cluster.allocs("db").pop());
        let id = alloc["ID"].as_str().unwrap();
        cluster.await_alloc(id, "failed");
        let status = cluster.cli(&format!("alloc status {id}")).success();
        assert!(status.contains(&image), "{status}");
        cluster.await_free("db");
    });
}
