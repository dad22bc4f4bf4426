//! Templates over the cluster's own variables and services, and workload identities.

use pannier_testbed::*;

use crate::tasks::*;
use crate::{says, scenario};

const VALUE: &str = r#"{{ with nomadVar "nomad/jobs/app" }}{{ .value }}{{ end }}"#;

fn put(cluster: &Cluster, value: &str) {
    cluster.cli(&format!("var put -force nomad/jobs/app value={value}")).success();
}

#[test]
fn each_change_mode_follows_a_variable() {
    scenario(plan(1, &[]), |cluster| {
        let script = "change_mode = \"script\"\nchange_script {\ncommand = \"/bin/cp\"\nargs = [\"local/value\", \"local/copy\"]\n}";
        let tasks = [
            task("restart", "echo $VALUE >> local/seen; exec sleep 600", &template("secrets/env", &format!("VALUE={VALUE}"), "env = true")),
            task(
                "signal",
                "trap 'cat local/value >> local/seen' HUP; while :; do sleep 0.1; done",
                &template("local/value", VALUE, "change_mode = \"signal\"\nchange_signal = \"SIGHUP\""),
            ),
            task("script", IDLE, &template("local/value", VALUE, script)),
            task(
                "noop",
                IDLE,
                &[
                    template("${NOMAD_ALLOC_DIR}/data/value", &VALUE.replace("{{", "[[").replace("}}", "]]"),
                        "change_mode = \"noop\"\nleft_delimiter = \"[[\"\nright_delimiter = \"]]\"\nperms = \"640\"\nuid = 7"),
                    template("local/slow", VALUE, "change_mode = \"noop\"\nwait {\nmin = \"1h\"\n}"),
                ]
                .concat(),
            ),
        ];
        cluster.run(job("app", &tasks.concat()).replace("$${", "${"));
        let id = alloc(cluster, "app", "pending");
        await_event(cluster, &id, "noop", "the variable \"nomad/jobs/app\"");
        cluster.await_wait("job app", |wait| says(&wait["What"], "the variable \"nomad/jobs/app\""));

        put(cluster, "hunter1");
        await_deployment(cluster, "app", "successful");
        cluster.cli("var put -check-index 1 nomad/jobs/app value=x").refused(&[]);
        assert_eq!(cluster.cli("var get -item value nomad/jobs/app").success().trim(), "hunter1");
        assert!(cluster.cli("var list").success().contains("nomad/jobs/app"));
        assert_eq!(
            cluster.cli(&format!("alloc exec -task noop {id} stat -c %a-%u ../alloc/data/value")).success(),
            "640-7\n"
        );

        // A change that comes while the agent is away is found afterwards.
        let node = cluster.host("n1");
        node.stop_agent();
        put(cluster, "hunter2");
        node.start_agent();
        await_file(cluster, &id, "restart/local/seen", "hunter1\nhunter2\n");
        await_file(cluster, &id, "signal/local/seen", "hunter2");
        await_file(cluster, &id, "script/local/copy", "hunter2");
        put(cluster, "hunter3");
        await_file(cluster, &id, "restart/local/seen", "hunter1\nhunter2\nhunter3\n");
        await_file(cluster, &id, "alloc/data/value", "hunter3");
        await_file(cluster, &id, "noop/local/slow", "hunter1");

        cluster.cli("var purge nomad/jobs/app").success();
        await_event(cluster, &id, "noop", "Missing the variable");
        ["signal", "script", "noop"].into_iter().for_each(|task| assert_steady(cluster, &id, task));
        for host in cluster.hosts() {
            let found = host
                .sh("find agent.log data/server data/client -xdev -type f | xargs grep -l hunter || true")
                .success();
            assert_eq!(found, "", "a secret is on {}'s disk", host.name);
        }
    });
}

#[test]
fn a_signal_that_is_owed_outlives_the_agent() {
    scenario(plan(1, &[]), |cluster| {
        put(cluster, "one");
        let signal = template("local/value", VALUE, "change_mode = \"signal\"\nchange_signal = \"SIGHUP\"");
        // The wait before the signal is drawn from this, so the agent dies within it.
        let signal = signal.replace("splay = \"0s\"", "splay = \"1000h\"");
        cluster.run(job(
            "app",
            &task("t", "trap 'cat local/value >> local/seen' HUP; while :; do sleep 0.1; done", &signal),
        ));
        let id = alloc(cluster, "app", "running");
        put(cluster, "two");
        await_file(cluster, &id, "t/local/value", "two");
        let node = cluster.host("n1");
        node.kill_agent();
        node.start_agent();
        await_file(cluster, &id, "t/local/seen", "two");
    });
}

#[test]
fn a_template_that_cannot_be_rendered_fails_its_task_by_name() {
    scenario(plan(1, &[]), |cluster| {
        let outside = cluster.root.join("outside");
        std::fs::create_dir(&outside).unwrap();
        let link = task("link", "ln -s $ROOT/outside ../alloc/data/out", "lifecycle {\nhook = \"prestart\"\n}");
        for (name, block, words) in [
            ("syntax", template("local/x", "\n{{ nope }}", ""), "line 2: there is no function \"nope\""),
            ("value", template("local/x", "{{ \"a\" | parseInt }}", ""), "line 1: parseInt"),
            ("env", template("local/x", "no sign", "env = true"), "expected NAME=VALUE"),
            ("link", template("../alloc/data/out/x", "x", ""), "cannot write data/out/x"),
            ("source", template("local/x", "", "source = \"/etc/passwd\""), "cannot read \"/etc/passwd\""),
        ] {
            let said = cluster.cli(&format!(
                "job run -detach {}",
                cluster.file(job(name, &(link.clone() + &task("t", IDLE, &block))))
            ));
            assert_eq!(said.success().contains("cannot be rendered"), name == "syntax");
            await_event(cluster, &alloc(cluster, name, "failed"), "t", words);
            cluster.await_wait(&format!("job {name}"), |wait| says(&wait["LastError"], words));
        }
        assert_eq!(std::fs::read_dir(outside).unwrap().count(), 0);

        let script = "change_mode = \"script\"\nchange_script {\ncommand = \"/bin/false\"\nfail_on_error = true\n}";
        put(cluster, "a");
        cluster.run(job("app", &task("t", IDLE, &template("local/x", VALUE, script))));
        let id = alloc(cluster, "app", "running");
        put(cluster, "b");
        cluster.await_alloc(&id, "failed");
        await_event(cluster, &id, "t", "/bin/false ended with exit code 1");
    });
}
