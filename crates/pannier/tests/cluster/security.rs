//! A cluster with ACLs, which takes up TLS under a running database.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use pannier_testbed::*;
use serde_json::Value;

use crate::tasks::*;
use crate::{other, says, scenario};

const DEVELOPER: &str = r#"namespace "default" { policy = "write" }"#;

/// Runs a script on a server's host, as the operator of `agent`. `CLI` in it stands for `program`.
fn typed(cluster: &Cluster, agent: &Host, program: &str, script: &str) -> Outcome {
    let exports = Vec::from_iter(agent.environment().iter().map(|(name, value)| format!("{name}={value}"))).join(" ");
    let script = script.replace("CLI ", &format!("{program} "));
    cluster.host("s1").sh(&format!("export CHECKPOINT_DISABLE=1 {exports}; cd ../files; {script}"))
}

fn token_for(cluster: &Cluster, name: &str, rules: &str) -> Value {
    cluster.cli(&format!("acl policy apply {name} {}", cluster.file(rules))).success();
    serde_json::from_str(&cluster.cli(&format!("acl token create -json -policy {name}")).success()).unwrap()
}

/// All that comes back when a browser runs `echo` in the task.
fn exec_by_handshake(agent: &Host, alloc: &str, token: &str) -> String {
    converse(agent, &format!("client/allocation/{alloc}/exec?command=%5B%22echo%22%2C%22inside%22%5D"), token)
}

/// All that comes back from a route that runs a command in the task `t`.
pub fn converse(agent: &Host, route: &str, token: &str) -> String {
    let mut stream = TcpStream::connect((agent.address, 4646)).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    let upgrade = "Connection: upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: a2V5";
    write!(stream, "GET /v1/{route}&task=t&ws_handshake=true HTTP/1.1\r\nHost: localhost\r\n{upgrade}\r\n\r\n")
        .unwrap();
    let mut heard = Vec::new();
    let mut hear = |stream: &TcpStream, is_enough: &dyn Fn(&[u8]) -> bool| {
        while !is_enough(&heard) {
            let mut byte = [0];
            let mut stream = stream;
            stream.read_exact(&mut byte).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&heard)));
            heard.push(byte[0]);
        }
    };
    hear(&stream, &|heard| heard.ends_with(b"\r\n\r\n"));
    let frame = format!(r#"{{"version": 1, "auth_token": "{token}"}}"#);
    stream.write_all(&[&[0x81, 0x80 | frame.len() as u8, 0, 0, 0, 0], frame.as_bytes()].concat()).unwrap();
    hear(&stream, &|heard| {
        ["exited", "in the namespace", "not of job"].iter().any(|end| heard.ends_with(end.as_bytes()))
    });
    String::from_utf8_lossy(&heard).into()
}

/// Each command, with both command lines, at the task's own node, which has no state. It ends with the task moved.
fn work_with_the_task(cluster: &Cluster, file: &str, developer: &str) {
    let id = alloc(cluster, "app", "running");
    let nomad = nomad().unwrap().display().to_string();
    let home = text(&cluster.get(&format!("allocation/{id}"))["NodeName"]);
    for program in ["pannier", &nomad] {
        let sh = |script: &str| typed(cluster, &cluster.host(&home), program, &script.replace("ID", &id));
        assert_eq!(sh("echo in | CLI alloc exec ID cat local/own -").success(), "sesame\nin\n");
        sh(&format!("NOMAD_TOKEN={developer} CLI alloc exec ID true")).refused(&[]);
        sh("NOMAD_TOKEN= CLI alloc fs ID t/local/own").refused(&["Permission denied"]);
        assert_eq!(sh(&format!("CLI alloc fs -token {developer} ID t/local/own")).success(), "sesame\n");
        let follow = format!(
            "CLI alloc logs -token {developer} -f -stdout ID > out & until grep -q 'line 2' out; do sleep 0.1; done; kill $!"
        );
        sh(&format!(": > out; {follow}")).success();
        assert!(sh(&format!("CLI job plan -token {developer} {file}")).success().contains("Job Modify Index"));
        sh(&format!("NOMAD_TOKEN= CLI job plan {file}")).refused(&["Permission denied"]);
        sh(&format!("CLI node drain -token {developer} -enable -yes -self")).refused(&["Permission denied"]);
    }
    let before = cluster.cli(&format!("alloc fs {id} t/local/hosts")).success();
    typed(cluster, &cluster.host(&home), &nomad, "CLI node drain -enable -yes -ignore-system -self").success();
    let moved = alloc(cluster, "app", "running");
    await_file(cluster, &moved, "t/local/hosts", &format!("{before}{}\n", other(&home)));
    cluster.cli(&format!("node eligibility -enable {home}")).success();
}

fn reload(host: &Host, words: &str) {
    let before = host.log().matches(words).count();
    host.agent().signal(Signal::HUP);
    until(&format!("{} says {words:?}", host.name), || host.log().matches(words).count() > before);
}

/// As `docs/security.md` says. The authority and the nodes' certificate are Nomad's work.
fn take_up_tls(cluster: &Cluster) {
    let files = cluster.root.join("files");
    let nomad = nomad().unwrap().display().to_string();
    let script =
        "CLI tls ca create; CLI tls cert create -client; pannier tls cert create -server; pannier tls cert create -cli";
    typed(cluster, &cluster.host("s1"), &nomad, script).success();
    for host in cluster.hosts() {
        let own = files.join(if host.name.starts_with('s') { "global-server-nomad" } else { "global-client-nomad" });
        let files = files.display();
        let own = own.display();
        let block = format!(
            "tls {{\nrpc = true\nrpc_upgrade_mode = true\nverify_server_hostname = true\nhttp = false\n\
             ca_file = \"{files}/nomad-agent-ca.pem\"\ncert_file = \"{own}.pem\"\nkey_file = \"{own}-key.pem\"\n}}\nlog_level"
        );
        host.reconfigure("log_level", &block);
        reload(&host, "reloaded the `tls` block");
        assert_eq!(host.log().contains("until `rpc_upgrade_mode` is turned off"), host.name.starts_with('s'));
        cluster.await_voters(3);
    }
    let node = format!("node/{}", text(&cluster.get("nodes")[0]["ID"]));
    assert_eq!(cluster.get(&node)["TLSEnabled"], false);
    for host in cluster.hosts() {
        host.reconfigure("rpc_upgrade_mode = true", "");
        host.reconfigure("http = false", &format!("http = true\nverify_https_client = {}", host.name != "n2"));
        until("the agent reaches the leader", || host.get("agent/health"));
        host.stop_agent();
        host.expect_https(&files);
        host.start_agent();
        until("the agent is back", || host.get("agent/health"));
    }
    until("the node says that it serves HTTPS", || cluster.get(&node)["TLSEnabled"] == true);
}

#[test]
fn a_cluster_with_acls_takes_up_tls_and_recovers_without_a_token() {
    let needs = &["nomad", "consul"];
    scenario(Plan { servers: 3, acls: true, lease_seconds: 10, needs, ..Plan::with(Storage::Cloud) }, |cluster| {
        let s1 = cluster.host("s1");
        let n1 = cluster.host("n1");
        assert!(s1.log().contains("4647 without TLS") && !s1.log().contains("without ACLs"));
        assert!(n1.log().contains("4646 without TLS") && n1.log().contains("without ACLs"));
        let developer = text(&token_for(cluster, "developer", DEVELOPER)["SecretID"]);
        cluster.cli("var put nomad/jobs/app/main value=sesame").success();
        cluster.cli("var put shared value=hush").success();
        let read = |path: &str| format!("{{{{ with nomadVar {path:?} }}}}{{{{ .value }}}}{{{{ end }}}}\n");
        let blocks =
            [template("local/own", &read("nomad/jobs/app/main"), ""), template("local/shared", &read("shared"), "")];
        let script = "hostname >> local/hosts; for n in $(seq 6000); do echo line $n; sleep 0.1; done";
        let task = task("t", script, &format!("identity {{\nenv = true\n}}\n{}", blocks.concat()));
        let file = cluster.file(job("app", &format!("ephemeral_disk {{\nmigrate = true\n}}\n{task}")));
        cluster.cli(&format!("job run -detach -token {developer} {file}")).success();

        // A task has its own variables, and others once a policy is attached to its job.
        cluster.await_wait("job app", |wait| wait.to_string().contains("Permission denied"));
        let shared = cluster.file(r#"namespace { variables { path "shared" { capabilities = ["read"] } } }"#);
        cluster.cli(&format!("acl policy apply -job app shared {shared}")).success();
        await_deployment(cluster, "app", "successful");
        let id = alloc(cluster, "app", "running");
        await_file(cluster, &id, "t/local/shared", "hush\n");
        let identity = cluster.cli(&format!("alloc exec -i=false {id} printenv NOMAD_TOKEN")).success();
        let as_task = |command: &str| n1.cli(&format!("{command} -token {}", identity.trim()));
        as_task("service list").success();
        as_task("job status").refused(&["Permission denied"]);
        assert_eq!(as_task("var list -out terse").success(), "nomad/jobs/app/main\nshared\n");

        let home = cluster.host(&text(&cluster.allocs("app")[0]["NodeName"]));
        for agent in [&home, &s1] {
            assert!(exec_by_handshake(agent, &id, TOKEN).contains("aW5zaWRlCg=="));
            assert!(exec_by_handshake(agent, &id, "").contains("Permission denied: this needs alloc-exec"));
            assert!(exec_by_handshake(agent, &id, &developer).contains("alloc-node-exec"));
        }
        let direct = format!("NOMAD_TOKEN= CLI operator api /v1/client/fs/ls/{id}");
        let said = typed(cluster, &home, &nomad().unwrap().display().to_string(), &direct).success();
        assert!(said.contains("Permission denied: this needs read-fs"), "{said}");
        work_with_the_task(cluster, &file, &developer);

        let owner = token_for(
            cluster,
            "owner",
            &format!("{DEVELOPER}\nplugin {{ policy = \"read\" }}\nhost_volume \"*\" {{ policy = \"write\" }}"),
        );
        cluster.create(Volume { extra: "secrets {\nkey = \"hunter2\"\n}", ..Volume::new("db") });
        cluster
            .cli(&format!("job run -detach -token {} {}", text(&owner["SecretID"]), cluster.file(Writer::new("db"))))
            .success();
        let first = cluster.await_write("db", |_| true);
        take_up_tls(cluster);
        cluster.assert_undisturbed("db", &first);
        assert_eq!(cluster.cli("doctor -json").stdout.matches("There is no TLS").count(), 0);

        let at_s1 = |script: &str| typed(cluster, &s1, "pannier", script);
        at_s1("NOMAD_CLIENT_CERT= NOMAD_CLIENT_KEY= CLI job status").refused(&["no answer"]);
        at_s1("NOMAD_CACERT= CLI job status").refused(&["no answer"]);
        at_s1("NOMAD_CACERT= CLI job status -tls-skip-verify").success();
        at_s1(&format!("CLI job status -address http://{}:4646", s1.address)).refused(&["serves HTTPS"]);
        at_s1("CLI job status -tls-server-name fresh.example").refused(&["-tls-server-name"]);
        at_s1("mv global-server-nomad.pem old.pem; mv global-server-nomad-key.pem old-key.pem").success();
        reload(&s1, "cannot reload, so nothing has changed");
        at_s1("CLI job status; CLI tls cert create -server -additional-dnsname fresh.example").success();
        reload(&s1, "reloaded the `tls` block");
        at_s1("CLI job status -tls-server-name fresh.example").success();
        work_with_the_task(cluster, &file, &developer);
        until("Consul's checks of the agents pass", || {
            let checks = cluster.consul.get("health/state/any")?;
            let own = Vec::from_iter(checks.as_array().unwrap().iter().filter(|it| says(&it["Name"], "HTTP Check")));
            let over_https = own.iter().filter(|it| says(&it["Output"], "https://")).count();
            let is_well = own.len() == 5 && own.iter().all(|it| it["Status"] == "passing") && over_https == 1;
            if is_well { Ok(()) } else { Err(format!("{own:#?}")) }
        });

        cluster.cli(&format!("acl token delete {}", text(&owner["AccessorID"]))).success();
        cluster.cli("acl policy delete owner").success();
        let last = cluster.await_write("db", |_| true);
        cluster.host(&last.host).power_off();
        cluster.await_move("db", &last);
        let mut sent =
            cluster.provider.calls().into_iter().filter_map(|call| call.secrets.get("key").cloned()).peekable();
        assert!(sent.peek().is_some() && sent.all(|secret| secret == "hunter2"));
        for host in cluster.hosts() {
            let log = fs::read_to_string(host.dir.join("agent.log")).unwrap();
            assert!(![TOKEN, &developer, "hunter2", "sesame"].iter().any(|secret| log.contains(secret)));
            let stored =
                Outcome::of(Command::new("grep").args(["-rlsD", "skip", "hunter2"]).arg(host.dir.join("data")));
            assert_eq!(stored.stdout, "");
        }
    });
}
