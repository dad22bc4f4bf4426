//! Settings and commands that Nomad gained after 1.6.

use std::fs;

use pannier_testbed::*;

use crate::security::converse;
use crate::tasks::*;
use crate::{idle_job, outline, scenario};

#[test]
fn a_job_has_actions_binary_files_a_first_script_and_starts_again() {
    scenario(plan(1, &[]), |cluster| {
        let script = "change_mode = \"script\"\nchange_script {\ncommand = \"/bin/cp\"\n\
                      args = [\"local/key\", \"local/copy\"]\nrun_on_first_render = true\n}";
        let action = "action \"dump\" {\ncommand = \"/usr/bin/od\"\nargs = [\"-An\", \"-tx1\"]\n}";
        let key = template("local/key", r#"{{ "/wDDKA==" | base64Decode }}"#, script);
        let greeting = "action \"greet\" {\ncommand = \"/bin/echo\"\nargs = [\"inside\"]\n}";
        cluster.run(job("app", &task("t", IDLE, &format!("{key}{action}\n{greeting}"))));
        await_output(cluster, "job action -job app dump local/copy", " ff 00 c3 28\n");
        cluster.cli("job action -job app flush").refused(&["has the action \"flush\""]);

        // Nomad's clients use the job's own route.
        let id = alloc(cluster, "app", "running");
        let greet = |job| converse(&cluster.host("s1"), &format!("job/{job}/action?action=greet&allocID={id}"), "");
        assert!(greet("app").contains("aW5zaWRlCg=="));
        assert!(greet("other").contains("not of job"));

        assert!(cluster.cli("job start app").success().contains("is not stopped"));
        cluster.cli("job stop app").success();
        cluster.cli("job start app").success();
        await_output(cluster, "job action -job app dump local/copy", " ff 00 c3 28\n");
    });
}

#[test]
fn a_batch_job_ends_at_its_max_run_duration() {
    scenario(plan(1, &[]), |cluster| {
        cluster.run(idle_job("slow", "batch", "max_run_duration = \"5s\""));
        await_event(cluster, &alloc(cluster, "slow", "complete"), "sleep", "max_run_duration");
        assert_eq!(cluster.allocs("slow").len(), 1);
        let service = cluster.file(idle_job("web", "service", "max_run_duration = \"5s\""));
        cluster.cli(&format!("job run {service}")).refused(&["only for batch and sysbatch"]);
    });
}

#[test]
fn an_agents_restrictions_on_jobs_hold() {
    scenario(Plan { server: "job_max_count = 3", ..plan(1, &[]) }, |cluster| {
        cluster
            .cli(&format!("job run {}", cluster.file(idle_job("big", "service", "count = 4"))))
            .refused(&["job_max_count"]);

        let restrictions = "client {\nnode_max_allocs = 2\n}\nplugin \"raw_exec\" {\nconfig {\nenabled = true\n\
                            denied_host_uids = \"0,10-15\"\ndenied_envvars = [\"*_PASS\"]\n}\n}";
        let node = cluster.host("n1");
        node.stop_agent();
        let agent_file = node.dir.join("agent.hcl");
        fs::write(&agent_file, format!("{}\n{restrictions}", fs::read_to_string(&agent_file).unwrap())).unwrap();
        node.start_agent();

        let batch = |name, group: &str| cluster.run(outline::job(name, "type = \"batch\"", group));
        batch("root", &format!("reschedule {{\nattempts = 0\n}}\n{}", task("t", "true", "")));
        await_event(cluster, &alloc(cluster, "root", "failed"), "t", "denied_host_uids");

        let more = "user = \"nobody\"\nenv {\nDB_PASS = \"a\"\nDB_USER = \"b\"\n}";
        batch("three", &format!("count = 3\n{}", task("t", "echo $DB_PASS$DB_USER; exec sleep 600", more)));
        cluster.await_wait("job three", |wait| wait.to_string().contains("node_max_allocs"));
        await_output(cluster, "alloc logs -job three", "b\n");
        assert_eq!(cluster.allocs("three").len(), 2);
    });
}
