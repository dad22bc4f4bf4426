//! The package's unit and example files, as `docs/production.md` describes them.

use pannier_testbed::machines::{Machine, Setup, Site, assert_kept, sh};
use pannier_testbed::{Entry, Writer, until};

use crate::storage::{LocalOnNfs, ON_LEASE, Storage, disk_of};
use crate::{await_plugin, on_machines, other};

/// Gives the server TLS, and each node the package's own `client.hcl`.
fn follow_the_manual(site: &Site) {
    let files = site.root.join("shared");
    let create =
        "bin/pannier tls ca create; for role in server client cli; do bin/pannier tls cert create -$role; done";
    sh(&files, create).success();
    let server = site.host("s1");
    let tls = format!(
        "tls {{\nhttp = true\nrpc = true\nverify_server_hostname = true\nca_file = \"{0}/nomad-agent-ca.pem\"
        cert_file = \"{0}/global-server-nomad.pem\"\nkey_file = \"{0}/global-server-nomad-key.pem\"\n}}\nlog_level",
        files.display()
    );
    server.stop_agent();
    server.reconfigure("log_level", &tls);
    server.expect_https(&files);
    server.start_agent();
    site.on_each_node(|node| {
        node.sh(&format!(
            r#"cd /shared
            install -D -m 600 -t /etc/pannier/tls nomad-agent-ca.pem global-client-nomad.pem global-client-nomad-key.pem
            cd /etc/pannier
            sed 's/\["192.0.2.1".*/["{}"]/' /usr/share/pannier/client.hcl > client.hcl
            printf 'client {{\nhost_volume "shared" {{\npath = "/shared"\n}}\n}}\n' > node.hcl
            pannier config validate /etc/pannier
            systemctl restart pannier
            sync"#,
            server.address
        ))
        .success();
        let id = site.node(&node.name)["ID"].as_str().unwrap().to_owned();
        site.await_route(&format!("node/{id}"), "the node has TLS", |node| node["TLSEnabled"] == true);
    });
}

fn agent_of(node: &Machine) -> String {
    node.read("systemctl show --property MainPID --value pannier")
}

fn guard_of(node: &Machine) -> String {
    node.read("cat /var/lib/pannier/client/guard/lock")
}

/// Does something to the agent, and asserts that a new one adopts the same task and guard, with no pause.
fn assert_harmless(site: &Site, writing: &Entry, command: &str) {
    let node = site.machine(&writing.host);
    let before = agent_of(node);
    let guard = guard_of(node);
    node.sh(command).success();
    until("a new agent runs", || ![before.as_str(), "0"].contains(&agent_of(node).as_str()));
    let check = "pannier check -address https://127.0.0.1:4646 -ca-cert /etc/pannier/tls/nomad-agent-ca.pem";
    until("it reaches the leader", || node.sh(check).result());
    site.assert_undisturbed("db", writing);
    assert_eq!(guard_of(node), guard);
    assert!(!node.agent_log().contains("the guard froze"), "after `{command}`");
    site.note(&format!("`{command}` was harmless"));
}

fn assert_reloads(node: &Machine) {
    let before = agent_of(node);
    assert!(!node.agent_log().contains("DEBUG"));
    node.sh("echo 'log_level = \"debug\"' > /etc/pannier/log.hcl; systemctl reload pannier").success();
    until("the agent has read its files", || {
        let log = node.agent_log();
        if log.contains("reloaded the `tls` block") { Ok(()) } else { Err(log) }
    });
    assert_eq!(agent_of(node), before);
}

#[test]
#[ignore = "takes minutes"]
fn each_row_of_the_manuals_table_holds() {
    // An emulated machine can take most of the default lease to start the agent again.
    on_machines(Setup { lease_seconds: 30, ..Setup::default() }, |site| {
        follow_the_manual(site);
        let storage = LocalOnNfs::start(site, "ext4");
        storage.submit(site, "db", 64, ON_LEASE);
        site.run(Writer::new("db"));
        let first = site.await_write("db", |_| true);
        let node = site.machine(&first.host);

        assert_harmless(site, &first, "systemctl restart pannier");
        assert_harmless(site, &first, "systemctl kill --kill-whom=main --signal=KILL pannier");
        assert_reloads(node);
        site.assert_undisturbed("db", &first);

        node.sh("systemctl stop pannier").success();
        let stopped = std::time::Instant::now();
        site.assert_undisturbed("db", &first);
        let second = site.await_move("db", &first);
        site.note(&format!("the work moved {:.0?} after the agent was stopped", stopped.elapsed()));
        assert!(stopped.elapsed().as_secs() >= 55, "the lease was raised to a minute");
        assert!(node.agent_log().contains("the guard froze"));
        node.sh("systemctl start pannier").success();
        until("the stale mount is gone", || node.sh("grep client/csi/ /proc/mounts").result().is_err());
        until("the new log level shows", || node.agent_log().contains("DEBUG"));
        await_plugin(site, "local", 2);

        let last = other(site, &first.host);
        let fences = site.fences("db");
        last.start("systemctl poweroff");
        let asked = std::time::Instant::now();
        site.await_move("db", &second);
        site.note(&format!("the work moved {:.1?} after a shutdown began", asked.elapsed()));
        assert_eq!(site.fences("db"), fences, "a shutdown releases the disk, which then needs no fence");
        assert!(site.writes("db").iter().any(|entry| entry.run == second.run && entry.is_farewell));
        until("the machine is off", || !last.has_power());

        site.stop("db");
        site.await_free("db");
        assert_kept(&site.writes("db"), &storage.open(site, &disk_of(site, "db")));
    });
}
