//! `import`, from a real Nomad server and from replies that were recorded of a Nomad cluster with a volume.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use pannier_testbed::*;
use serde_json::{Value, json};

use crate::scenario;
use crate::tasks::*;

const SERVER: &str = r#"bind_addr = "127.0.0.1"
    disable_update_check = true
    ports { http = 5646, rpc = 5647, serf = 5648 }
    advertise { http = "127.0.0.1", rpc = "127.0.0.1", serf = "127.0.0.1" }
    server { enabled = true, bootstrap_expect = 1, raft_multiplier = 1 }
    consul { auto_advertise = false, server_auto_join = false, client_auto_join = false }
    acl { enabled = true }"#;

#[test]
fn a_nomad_server_is_read_without_a_change_and_its_jobs_then_run() {
    scenario(Plan { servers: 0, ..plan(0, &["nomad"]) }, |cluster| {
        let host = cluster.add("b1");
        let program = nomad().unwrap();
        host.reconfigure("log_level", "acl {\nenabled = true\n}\nlog_level");
        host.power_on();
        let start = format!(
            "CHECKPOINT_DISABLE=1 exec {} agent -data-dir $PWD/nomad -config {}",
            program.display(),
            cluster.file(SERVER)
        );
        host.spawn(host.script(&start), "nomad.log");
        let theirs = "11111111-1111-1111-1111-111111111111";
        let ours = "22222222-2222-2222-2222-222222222222";
        let variables = format!(
            "export CHECKPOINT_DISABLE=1 NOMAD_ADDR=http://127.0.0.1:5646 NOMAD_TOKEN={theirs} PANNIER_IMPORT_TOKEN={theirs} \
             PANNIER_ADDR={} PANNIER_TOKEN={ours}; nomad() {{ {} \"$@\"; }}",
            host.url(),
            program.display()
        );
        let sh = |script: &str| host.sh(&format!("{variables}; {script}"));
        until("Nomad is up", || sh(&format!("echo {theirs} | nomad acl bootstrap -")).result());
        until("Pannier is up", || sh(&format!("echo {ours} | pannier acl bootstrap -")).result());

        let signalled = "change_mode = \"signal\"\nchange_signal = \"SIGHUP\"";
        let reads = template("local/x", "{{ with nomadVar `nomad/jobs/web` }}{{ .word }}{{ end }}", signalled);
        let web =
            job("web", &task("t", IDLE, &reads)).replace("group \"main\"", "namespace = \"shop\"\ngroup \"main\"");
        let vm = job("vm", "task \"t\" {\ndriver = \"lxc\"\n}");
        let old = job("old", &task("t", IDLE, ""));
        let [web, vm, old, policy, pool] =
            [&*web, &vm, &old, "namespace \"shop\" {\npolicy = \"read\"\n}", "node_pool \"big\" {}"]
                .map(|it| cluster.file(it));
        until("Nomad's keyring is ready", || {
            sh("nomad namespace apply shop; nomad var put -force -namespace shop nomad/jobs/web word=hello").result()
        });
        sh(&format!(
            "nomad node pool apply {pool}; nomad acl policy apply reader {policy}; nomad acl role create -name readers -policy reader
            nomad acl auth-method create -name ci -type JWT -max-token-ttl 1h -token-locality local -config '{{\"JWKSURL\": \"http://127.0.0.1:1\"}}'
            nomad acl binding-rule create -auth-method ci -selector 'ops in list.teams' -bind-type role -bind-name readers
            for file in {web} {vm} {old}; do nomad job run -detach $file; done; nomad job stop -detach old"
        ))
        .success();
        let written = "for path in jobs vars namespaces node/pools acl/policies acl/roles; do
            nomad operator api \"/v1/$path?namespace=*\" | grep -o '\"\\(Job\\|\\)ModifyIndex\":[0-9]*' | grep -v \"$([ $path = jobs ] && echo '\"Mod' || echo none)\"; done";
        let before = sh(written).success();

        let report = sh("pannier import -from $NOMAD_ADDR out").success();
        for words in [
            "3 in jobs",
            "1 in node-pools",
            "1 in roles",
            "vm.json: Pannier would refuse it",
            "\"lxc\"",
            "old.json: it is stopped",
            "Tokens are not",
        ] {
            assert!(report.contains(words), "{words}: {report}");
        }
        assert!(!report.contains("nonexistent"), "the namespace is loaded before its job: {report}");
        assert_eq!(sh("stat -c %a out/variables/shop/*").success(), "600\n");
        sh("pannier import -from $NOMAD_ADDR out").refused(&["not empty"]);
        sh("unset PANNIER_ADDR; pannier import -apply -from $NOMAD_ADDR out").refused(&["not Pannier's"]);
        sh("pannier import -apply -from $NOMAD_ADDR out").refused(&[
            "web.json: loaded",
            "vm.json: not loaded",
            "1 of ",
        ]);
        until("the job reads its variable", || {
            sh("pannier alloc fs -namespace shop -job web t/local/x").stdout == "hello"
        });
        sh("pannier node pool info big; pannier acl policy info reader; pannier acl role info -by-name readers")
            .success();
        sh("pannier job status old").refused(&["old"]);
        assert!(sh("pannier import -apply -job old -from $NOMAD_ADDR out").success().contains("old.json: loaded"));
        assert_eq!(sh(written).success(), before);
        let rules =
            sh("pannier acl binding-rule list -t '{{range .}}{{.AuthMethod}}: {{.Selector}};{{end}}'").success();
        assert_eq!(rules.trim(), "ci: ops in list.teams;");

        // The audit has no token.
        host.stop_agent();
        host.reconfigure("acl {\nenabled = true\n}", "");
        host.start_agent();
    });
}

fn recording() -> Value {
    let recorded = include_str!("../fixtures/nomad-replies.json").replace("\"disk\"", &format!("{PLUGIN:?}"));
    serde_json::from_str(&recorded.replace("\"ExternalID\":\"db\"", "\"ExternalID\":\"disk-db\"")).unwrap()
}

/// Answers with the replies of the moment that is set. It serves until the scenario ends.
fn replay(recorded: Value, moment: Arc<Mutex<&'static str>>) -> String {
    let listener = TcpListener::bind((TEST_ADDRESS, 0)).unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let path = head[0].strip_prefix("GET ").expect("Nomad is only read").split([' ', '?']).next().unwrap();
            let moment = *moment.lock().unwrap();
            let _hung_up = match &recorded[moment][path] {
                _ if moment == "failing" => {
                    write!(client, "HTTP/1.0 500 Error\r\n\r\nNo cluster leader")
                }
                Value::Null => write!(client, "HTTP/1.0 404 Not Found\r\n\r\nnot found"),
                reply => write!(client, "HTTP/1.0 200 OK\r\n\r\n{reply}"),
            };
        }
    });
    address
}

#[test]
fn a_job_whose_volume_nomad_has_claimed_is_not_started() {
    scenario(Plan { nodes: 1, ..Plan::with(Storage::Cloud).patient() }, |cluster| {
        cluster.create(Volume::new("db"));
        cluster.cli("volume deregister db").success();
        let moment = Arc::new(Mutex::new("running"));
        let arguments = format!("-from {} {}/out", replay(recording(), moment.clone()), cluster.root.display());
        let report = cluster.cli(&format!("import {arguments}")).success();
        assert!(
            report.contains("db.hcl: Nomad has it claimed") && report.contains("does not reveal secrets"),
            "{report}"
        );
        // In `stuck`, the job is purged and its node dead, and the claim has no allocation.
        for (name, words) in
            [("running", "still has a claim"), ("stuck", "still has a claim"), ("failing", "cannot say")]
        {
            *moment.lock().unwrap() = name;
            cluster.cli(&format!("import -apply {arguments}")).refused(&["db.json: not loaded", words]);
            assert!(cluster.try_get("job/db").is_err());
        }
        *moment.lock().unwrap() = "released";
        cluster.cli(&format!("import -apply {arguments}")).success();
        until("the disk is attached", || cluster.provider.calls().iter().any(|call| call.rpc == Rpc::Attach));
    });
}

/// No open release of Nomad has these features, so its replies are written from its API's documentation.
fn newer_replies() -> Value {
    let show = json!({"Name": "show", "Command": "/bin/sh", "Args": ["-c", "echo $WORD"]});
    let task = json!({
        "Name": "t", "Driver": "raw_exec", "Config": {"command": "/bin/sleep", "args": ["600"]},
        "Secrets": [{"Name": "own", "Provider": "nomad", "Path": "nomad/jobs/app"}],
        "Env": {"WORD": "${secret.own.word}"},
        "Actions": [show],
    });
    let app = json!({
        "ID": "app", "Name": "app", "Namespace": "default", "Type": "batch", "Status": "running", "Version": 4,
        "VersionTag": {"Name": "golden", "Description": "Works", "TaggedTime": 1_700_000_000_000_000_000_u64},
        "TaskGroups": [{"Name": "main", "Count": 1, "MaxRunDuration": 3_600_000_000_000_u64, "Tasks": [task]}],
    });
    let earlier = json!({"ID": "app", "Version": 1, "VersionTag": {"Name": "first"}});
    let lock = json!({"ID": "8d2ac2f4-5d5e-4a3c-9c39-0d5d3c1f7a11", "TTL": "15s", "LockDelay": "15s"});
    let variable = json!({"Namespace": "default", "Path": "nomad/jobs/app", "Items": {"word": "hello"}, "Lock": lock});
    json!({"newer": {
        "/v1/jobs": [{"ID": "app", "Namespace": "default"}],
        "/v1/job/app": app,
        "/v1/job/app/versions": {"Versions": [app, earlier]},
        "/v1/vars": [{"Namespace": "default", "Path": "nomad/jobs/app"}],
        "/v1/var/nomad/jobs/app": variable,
    }})
}

#[test]
fn what_a_newer_nomad_has_is_carried_over() {
    scenario(plan(1, &[]), |cluster| {
        let source = replay(newer_replies(), Arc::new(Mutex::new("newer")));
        let arguments = format!("-from {source} {}/out", cluster.root.display());
        let report = cluster.cli(&format!("import {arguments}")).success();
        assert!(report.contains("version with the tag \"first\" is not imported"), "{report}");
        cluster.cli(&format!("import -apply {arguments}")).success();
        await_output(cluster, "job action -job app show", "hello\n");
        assert_eq!(cluster.get("job/app")["TaskGroups"][0]["MaxRunDuration"], 3_600_000_000_000_u64);
        assert!(cluster.get("var/nomad/jobs/app")["Lock"].is_null(), "its holder is a client of the other cluster");

        // As if the first run had ended before the tag.
        for _ in 0..2 {
            let tag = cluster.get("job/app")["VersionTag"].take();
            assert_eq!([&tag["Name"], &tag["Description"]], ["golden", "Works"]);
            cluster.cli("job tag unset -name golden app").success();
            cluster.cli(&format!("import -apply {arguments}")).success();
        }
    });
}
