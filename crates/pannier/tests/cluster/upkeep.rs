//! Commands that need a real node, a terminal or a shell.

use pannier_testbed::*;
use serde_json::json;

use crate::scenario;
use crate::tasks::*;

#[test]
fn a_node_is_relabelled_hurried_and_tidied_with_either_command_line() {
    scenario(plan(1, &["nomad", "script", "bash"]), |cluster| {
        let user = cluster.host("s1");
        let node = cluster.host("n1");
        let id = text(&cluster.node("n1")["ID"]);
        let nomad = nomad().unwrap().display().to_string();
        let sh = |script: &str| user.sh(&format!("export CHECKPOINT_DISABLE=1 NOMAD_ADDR={}; {script}", user.url()));
        for (program, rack) in [("pannier", "a"), (&*nomad, "b")] {
            let cli = |line: &str| sh(&format!("{program} {line}"));
            let rules =
                format!("constraint {{\nattribute = \"${{meta.rack}}\"\nvalue = {rack:?}\n}}\nshutdown_delay = \"1h\"");
            let file = cluster.file(job("app", &format!("{rules}\n{}", task("t", "echo up; exec sleep 600", ""))));
            cli(&format!("job run -detach {file}")).success();
            cli(&format!("node meta apply -node-id {} -unset connect.log_level rack={rack}", &id[..8])).success();
            let first = alloc(cluster, "app", "running");
            let said = cli(&format!("node meta read -node-id {id}")).success();
            assert!(said.contains("<unset>") && said.contains(&format!("= {rack}\n")), "{said}");
            assert!(sh(&format!("timeout 2 {program} alloc logs -f -stdout {first}")).stdout.contains("up"));
            cli(&format!("node meta apply -node-id {id} a..b=c")).refused(&["a..b"]);

            let collect = format!("operator api -X PUT /v1/client/allocation/{first}/gc </dev/null");
            assert!(cli(&collect).success().contains("not eligible"));
            // Nomad 1.6.3 does not send this flag of its own.
            sh(&format!("pannier alloc stop -detach -no-shutdown-delay {first}")).success();
            cluster.await_alloc(&first, "complete");
            let second = alloc(cluster, "app", "running");
            cli("job stop -detach -no-shutdown-delay app").success();
            cluster.await_alloc(&second, "complete");
            let is_kept = |alloc: &str| cli(&format!("alloc fs {alloc}")).code == Some(0);
            until("the first is collected", || cli(&collect).code == Some(0) && !is_kept(&first));
            assert!(is_kept(&second));
            until("all are collected", || {
                cluster.try_get(&format!("client/gc?node_id={id}")).is_ok() && !is_kept(&second)
            });

            let at_node = |line: &str| cli(&format!("node config -address {} {line}", node.url())).success();
            at_node(&format!("-update-servers {rack}.invalid:4647"));
            let servers = at_node("-servers");
            assert!(
                servers.contains(&user.address.to_string()) && servers.contains(&format!("{rack}.invalid")),
                "{servers}"
            );
        }
        sh(&format!("pannier check -address {}", node.url())).success();
        assert_eq!(sh(&format!("pannier check -address {} -min-servers 5", node.url())).code, Some(2));
        node.stop_agent();
        node.start_agent();
        let meta = until("the agent is back", || node.get("client/metadata"));
        assert_eq!(meta["Dynamic"], json!({"rack": "b", "connect.log_level": null}));

        let slow =
            |name| cluster.file(job(name, &task("t", IDLE, "")).replace("200ms\"\n}\nrestart", "2s\"\n}\nrestart"));
        let drawn = sh(&format!("TERM=xterm script -qec 'pannier run {}' /dev/null </dev/null", slow("a;b"))).success();
        assert!(drawn.contains("in progress (1s)") && drawn.contains("A\x1b[J"), "{drawn:?}");
        let piped = sh(&format!("TERM=xterm pannier run {}", slow("piped"))).success();
        assert!(piped.contains("successful") && !piped.contains(['\x1b', '\r']) && !piped.contains("in progress"));

        let home = format!("export HOME={}; cd", user.dir.display());
        sh(&format!("{home}; printf 'PS1=' > .bashrc; pannier -autocomplete-install; pannier -autocomplete-install"))
            .success();
        let keys = r"pannier jo\tstat\t-sho\tpi\t\nexit\n";
        let typed = sh(&format!("{home}; (sleep 1; printf '{keys}') | script -qec 'bash -i' /dev/null")).success();
        assert!(typed.contains("job status -short piped") && typed.contains("= piped"), "{typed:?}");
        assert_eq!(sh("COMP_LINE='pannier stop a' pannier").success(), "a\\;b\napp\n");
        assert_eq!(sh(&format!("{home}; pannier -autocomplete-uninstall >/dev/null; cat .bashrc")).success(), "PS1=\n");

        let server = "data_dir = \"/d\"\nserver { enabled = true }";
        let check = |text: &str| sh(&format!("pannier config validate {}", cluster.file(text)));
        assert!(check(&format!("bind_addr = \"127.0.0.1\"\n{server}")).success().contains("is valid"));
        check(server).refused(&["cluster init"]);
        check("data_dri = \"/d\"").refused(&["data_dri"]);
    });
}
