//! No agent is open unless its files say so.

use pannier_testbed::{Plan, Storage, TOKEN, Writer, until};

use super::bare;
use crate::scenario;

#[test]
fn an_agent_that_others_could_reach_starts_only_if_its_files_say_how_it_is_protected() {
    scenario(bare(), |cluster| {
        let host = cluster.add_bare("b1");
        let file =
            |more: &str| cluster.file(format!("data_dir = \"$ROOT/b1/data\"\nserver {{\nenabled = true\n}}\n{more}"));
        let acl = "acl {\nenabled = false\n}\n";
        let tls = "tls {\nhttp = false\nrpc = false\n}\n";
        for (more, unstated) in [
            ("", "acl.enabled, tls.http, tls.rpc."),
            (acl, "set tls.http, tls.rpc."),
            (tls, "set acl.enabled."),
            ("acl {\nenabled = true\n}\ntls {\nhttp = false\n}", "set tls.rpc."),
            ("bind_addr = \"127.0.0.1\"\naddresses {\nserf = \"10.77.0.31\"\n}", "listen on 10.77.0.31"),
        ] {
            for command in ["agent -config", "config validate"] {
                let words = [unstated, "pannier cluster init", "enabled = false", "http = false", "rpc  = false"];
                host.sh(&format!("pannier {command} {}", file(more))).refused(&words);
            }
        }
        host.sh("pannier agent -dev -bind 0.0.0.0").refused(&["would listen on 0.0.0.0"]);
        assert!(!host.dir.join("data").exists());
        for more in [format!("{acl}{tls}"), "bind_addr = \"127.0.0.1\"".into()] {
            host.sh(&format!("pannier config validate {}", file(&more))).success();
        }
    });
}

/// `security.rs` has the other half, which is TLS.
#[test]
fn an_open_cluster_takes_up_acls_under_a_writer() {
    scenario(Plan { servers: 3, nodes: 1, lease_seconds: 15, ..Plan::with(Storage::Share) }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        for server in cluster.hosts().iter().filter(|host| host.name.starts_with('s')) {
            server.reconfigure("enabled = false", "enabled = true");
            server.stop_agent();
            server.start_agent();
            until("the server is back", || server.get("agent/health"));
        }
        cluster.cli(&format!("acl bootstrap {}", cluster.file(TOKEN))).success();
        let n1 = cluster.host("n1");
        for host in [cluster.host("s1"), n1.clone()] {
            host.sh(&format!("pannier node status -address {}", host.url())).refused(&["Permission denied"]);
        }
        cluster.assert_undisturbed("db", &first);
        assert!(!n1.log().contains("the guard froze"));
    });
}
