//! `alloc exec`, `fs`, `signal` and statistics, with both command lines and through every kind of agent.

use pannier_testbed::*;

use crate::scenario;
use crate::tasks::*;

#[test]
fn a_task_is_reached_through_any_agent_with_either_command_line() {
    scenario(Plan { servers: 3, ..plan(2, &["nomad", "script"]) }, |cluster| {
        let script =
            "echo hush > secrets/key; ln -s ../secrets/key local/key; ln -s /etc local/out; seq 20 > local/count
            trap 'echo got >> local/count' USR1; while :; do sleep 0.1; done";
        cluster.run(job("app", &task("t", script, "env {\nWHO = \"me\"\n}")));
        let id = alloc(cluster, "app", "running");
        let home = text(&cluster.get(&format!("allocation/{id}"))["NodeName"]);
        let follower =
            cluster.hosts().into_iter().find(|it| it.name.starts_with('s') && it.name != cluster.leader().name);
        let user = cluster.host(crate::other(&home));
        let nomad = nomad().unwrap();
        // Nomad's would go straight to the node, if it could.
        user.sh(&format!("ip route add unreachable {}/32", cluster.host(&home).address)).success();
        for (program, agent) in
            [("pannier".as_ref(), &follower.unwrap()), (&*nomad, &user), ("pannier".as_ref(), &user)]
        {
            let sh = |script: &str| {
                let script = script.replace("CLI", &program.to_string_lossy()).replace("ID", &id[..8]);
                user.sh(&format!("export CHECKPOINT_DISABLE=1 NOMAD_ADDR={}; {script}", agent.url()))
            };
            assert_eq!(sh("echo in | CLI alloc exec ID sh -c 'cat; echo $WHO'").success(), "in\nme\n");
            let failed = sh("CLI alloc exec -i=false -task t ID sh -c 'echo oh >&2; exit 7'");
            assert_eq!((failed.code, &*failed.stderr), (Some(7), "oh\n"));
            assert_eq!(sh("head -c 3000000 /dev/zero | CLI alloc exec ID cat | wc -c").success(), "3000000\n");
            let on_terminal = "stty rows 31 cols 97; CLI alloc exec ID sh -c 'sleep 1; tty; stty size'";
            let said = sh(&format!("sleep 3 | script -qec \"{on_terminal}\" /dev/null")).success();
            assert!(said.contains("/dev/pts/") && said.contains("31 97"), "{said:?}");
            sh("CLI alloc exec -task nope ID true").refused(&["nope"]);

            assert!(sh("CLI alloc fs ID t/local").success().contains("count"));
            assert!(sh("CLI alloc fs ID t/local/count").success().starts_with("1\n2\n"));
            assert_eq!(sh("CLI alloc fs -tail -n 2 ID t/local/count").success(), "19\n20\n");
            for hidden in ["t/secrets/key", "t/local/key", "t/local/out/passwd", "../../client/node.redb"] {
                let outcome = sh(&format!("CLI alloc fs ID {hidden}"));
                assert!(outcome.code != Some(0) && outcome.stdout.is_empty(), "{outcome:#?}");
            }
            assert!(sh("CLI alloc status -stats ID").success().contains("RSS"));
            assert!(
                sh(&format!("CLI node status -stats {}", text(&cluster.node(&home)["ID"]))).success().contains("cpu0")
            );
        }
        let stats = cluster.get(&format!("client/allocation/{id}/stats"));
        assert!(stats["Tasks"]["t"]["ResourceUsage"]["MemoryStats"]["RSS"].as_u64() > Some(0), "{stats:#}");

        let follow = format!("exec pannier alloc fs -address {} -f -tail -n 1 {id} t/local/count", user.url());
        user.spawn(user.script(&follow), "followed");
        let followed = |expected| {
            until("the file is followed", || std::fs::read_to_string(user.dir.join("followed")).unwrap() == expected)
        };
        followed("20\n");
        cluster.cli(&format!("alloc signal -s SIGUSR1 {id}")).success();
        followed("20\ngot\n");
        cluster.cli(&format!("alloc signal -s SIGNOPE {id}")).refused(&["SIGNOPE"]);

        let node = cluster.host(&home);
        node.stop_agent();
        node.reconfigure("network_interface", "disable_remote_exec = true\nnetwork_interface");
        node.start_agent();
        until("the node refuses", || {
            cluster.cli(&format!("alloc exec {id} true")).stderr.contains("disable_remote_exec")
        });
        assert_steady(cluster, &id, "t");
    });
}

#[test]
fn nothing_is_run_in_a_frozen_allocation() {
    scenario(Plan { nodes: 1, needs: &[BUSYBOX], ..Plan::with(Storage::Share) }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let node = cluster.host("n1");
        node.cut_link();
        cluster.await_silence("db");
        let request = format!("POST /v1/client/allocation/{}/signal HTTP/1.0\\r\\n\\r\\n", first.alloc);
        let said = node.sh(&format!("(printf '{request}'; sleep 1) | {BUSYBOX} nc {} 4646", node.address)).success();
        assert!(said.contains(" 409 ") && said.contains("frozen"), "{said}");
        node.restore_link();
        cluster.await_write("db", |_| true);
    });
}
