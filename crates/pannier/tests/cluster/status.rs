//! What is shown of a job or a cluster in trouble.

use pannier_testbed::*;

use crate::tasks::*;
use crate::{outline, says, scenario};

const NO_SECOND_TRY: &str =
    "restart {\nattempts = 0\nmode = \"fail\"\n}\nreschedule {\nattempts = 0\nunlimited = false\n}\n";

#[track_caller]
fn await_listed(cluster: &Cluster, job: &str, status: &str) {
    until(&format!("{job} is listed as {status}"), || {
        let list = cluster.cli("job status").success();
        let is_listed = list.lines().any(|line| line.starts_with(&format!("{job} ")) && line.contains(status));
        if is_listed { Ok(()) } else { Err(list) }
    });
}

#[test]
fn a_crash_loop_and_the_runs_of_a_periodic_job_show_in_the_list_of_jobs() {
    scenario(plan(1, &[]), |cluster| {
        let crashes_twice = "echo >> local/runs; [ $(wc -l < local/runs) -ge 3 ] || exit 3; exec sleep 600";
        cluster.run(job("shaky", &task("t", crashes_twice, "")));
        let nightly = "type = \"batch\"\nperiodic {\ncron = \"0 0 1 1 *\"\n}";
        cluster.run(outline::job("failing", nightly, &(task("t", "exit 7", "") + NO_SECOND_TRY)));
        cluster.run(outline::job("vast", nightly, &task("t", "true", "resources {\nmemory = 9000000\n}")));
        for parent in ["failing", "vast"] {
            cluster.cli(&format!("job periodic force -detach {parent}")).success();
        }
        cluster.await_wait("job shaky", |wait| says(&wait["What"], "keeps ending"));
        cluster.await_wait("job failing", |wait| says(&wait["What"], "has failed"));
        cluster.await_wait("job vast", |wait| says(&wait["Who"], "vast/periodic-"));
        for (job, status) in [("shaky", "running (failing)"), ("failing", "running (failing)"), ("vast", "(blocked)")] {
            await_listed(cluster, job, status);
        }
    });
}

#[test]
fn a_run_that_is_reverted_ends_with_what_failed_and_what_runs() {
    scenario(plan(1, &[]), |cluster| {
        let version = |script| {
            let update = "update {\nauto_revert = true\nprogress_deadline = \"0s\"\nmin_healthy_time = \"2s\"\n}\n";
            cluster.file(outline::job("web", "", &(task("t", script, "") + update + NO_SECOND_TRY)))
        };
        cluster.cli(&format!("job run {}", version(IDLE))).success();
        let failed = cluster.cli(&format!("job run {}", version("exit 7")));
        assert_ne!(failed.code, Some(0));
        let last_words = failed.stdout.trim_end().rsplit("\n\n").next().unwrap();
        for words in ["version 1 of job \"web\" failed", "Task \"t\"", "7", "version 2, a copy of version 0, now runs"]
        {
            assert!(last_words.contains(words), "{words}: {}", failed.stdout);
        }
    });
}

#[test]
fn doctor_names_a_lone_server_and_a_node_that_is_down() {
    scenario(Plan { nodes: 1, runs_plugin: false, ..Plan::with(Storage::Cloud) }, |cluster| {
        let before = cluster.cli("doctor").stdout;
        assert!(before.contains("fewer than three servers") && !before.contains("It is down"), "{before}");
        cluster.host("n1").power_off();
        cluster.await_node("n1", "down");
        assert!(cluster.cli("doctor").stdout.contains("It is down"));
    });
}
