//! Learning of a failure, and of its cause.

use std::fs;
use std::net::TcpListener;

use pannier_testbed::*;
use serde_json::Value;

use crate::outline;
use crate::scenario;
use crate::tasks::{self, alloc, task, text};

const FAIL: &str = "seq 100 >&2; printf 'no such %s \\033[2J\\n' table >&2; exit 3";
const NO_RETRY: &str = "restart {\nattempts = 0\n}\nreschedule {\nattempts = 0\nunlimited = false\n}\n";

fn nightly(script: &str) -> String {
    outline::job(
        "nightly",
        "type = \"batch\"\nperiodic {\ncron = \"@yearly\"\n}",
        &(NO_RETRY.to_owned() + &task("t", script, "")),
    )
}

#[test]
fn the_end_of_stderr_outlives_its_node_and_is_only_for_readers_of_logs() {
    scenario(Plan { acls: true, ..tasks::plan(1, &[]) }, |cluster| {
        assert_eq!(cluster.cli("explain").success(), "Nothing waits or fails.\n");
        let job = outline::job(
            "web",
            "update {\nprogress_deadline = \"0s\"\n}",
            &(NO_RETRY.to_owned() + &task("t", FAIL, "")),
        );
        let run = cluster.cli(&format!("job run {}", cluster.file(job)));
        assert!(run.code == Some(1) && run.stdout.contains("  | no such table"), "{}", run.stdout);
        let id = alloc(cluster, "web", "failed");
        cluster.host("n1").power_off();
        for command in ["explain web".into(), format!("explain {id}"), format!("alloc status {id}")] {
            let said = cluster.cli(&command).success();
            assert!(said.contains("  | 100\n  | no such table") && !said.contains("| 1\n"), "{said}");
            assert!(!said.contains('\u{1b}'), "{said}");
        }
        assert!(cluster.cli("explain").success().contains("Job \"web\""));
        assert!(cluster.cli("job status -force-color web").success().contains("\u{1b}[31mfailed"));

        let rules = "namespace \"default\" { capabilities = [\"list-jobs\", \"read-job\"] }";
        cluster.cli(&format!("acl policy apply reader {}", cluster.file(rules))).success();
        let made: Value =
            serde_json::from_str(&cluster.cli("acl token create -json -policy reader").success()).unwrap();
        for command in [
            "explain -json web".into(),
            "explain -json".into(),
            format!("alloc status -json {id}"),
            format!("explain {id}"),
        ] {
            let said = cluster.cli(&format!("-token {} {command}", text(&made["SecretID"]))).success();
            assert!(said.contains("web") && !said.contains("no such table"), "{said}");
        }
    });
}

#[test]
fn the_logs_of_a_job_are_followed_across_runs_restarts_and_moves() {
    scenario(tasks::plan(2, &[]), |cluster| {
        cluster.run(nightly("echo $NOMAD_JOB_ID"));
        cluster.cli("alloc logs -job nightly").refused(&["no allocations"]);
        for runs in 1..=2 {
            until("it is launched", || cluster.cli("job periodic force -detach nightly").result());
            until("each run has spoken", || cluster.cli("alloc logs -job -all nightly").stdout.lines().count() == runs);
        }
        let latest = cluster.cli("alloc logs -job nightly").success();
        assert!(cluster.cli("alloc logs -job -all nightly").success().ends_with(&format!(" t] {latest}")));

        cluster.run(tasks::job("web", &task("t", "echo up; exec sleep 600", "")));
        let first = alloc(cluster, "web", "running");
        let server = cluster.host("s1");
        let follow = format!("exec pannier alloc logs -address {} -job -all -f -stdout web", server.url());
        server.spawn(server.script(&follow), "followed");
        let await_lines = |count| {
            until("the lines have come", || {
                let said = fs::read_to_string(server.dir.join("followed")).unwrap();
                if said.lines().count() == count && said.matches("t] up").count() == count {
                    Ok(said)
                } else {
                    Err(said)
                }
            })
        };
        await_lines(1);
        cluster.cli(&format!("alloc restart {first}")).success();
        await_lines(2);
        let home = text(&cluster.allocs("web")[0]["NodeName"]);
        cluster.cli(&format!("node drain -enable -yes -detach {home}")).success();
        assert!(await_lines(3).ends_with(&format!(" {} t] up\n", crate::other(&home))));
    });
}

#[test]
fn a_webhook_hears_of_each_kind_of_trouble_once_although_it_was_down() {
    let server = "webhook \"ops\" {\nurl = \"http://10.77.0.1:8099/hunter2\"\nheaders = { X-Key = \"k\" }\n}";
    scenario(Plan { server, ..Plan::with(Storage::Share) }, |cluster| {
        let mut refusals = 1..=1;
        let listener = TcpListener::bind((TEST_ADDRESS, 8099)).unwrap();
        let receiver = StandIn::serve(listener, move |_| (refusals.next().map_or(200, |_| 503), String::new()));
        let moving = cluster.deploy(Writer::new("db"), "");
        cluster.deploy(Writer { on: &moving.host, ..Writer::new("stuck") }, "fencing = \"manual\"");
        cluster.run(nightly(FAIL));
        cluster.cli("job periodic force -detach nightly").success();
        cluster.run(outline::job(
            "<web>",
            "update {\nprogress_deadline = \"0s\"\n}",
            &(NO_RETRY.to_owned() + &task("t", FAIL, "")),
        ));
        let heard = || Vec::from_iter(receiver.asked("/hunter2").iter().skip(1).map(Asked::json));
        until("both failures are told", || heard().len() == 2);
        cluster.host(&moving.host).power_off();

        until_within(90, "the wait is told", || heard().iter().any(|notice| notice["event"] == "volume-waiting"));
        let mut told =
            Vec::from_iter(heard().iter().map(|it| format!("{} {}", text(&it["event"]), text(&it["subject"]))));
        told.sort();
        let lost = format!("node-lost {}", moving.host);
        assert_eq!(
            told,
            ["deployment-failed <web>", &lost, "run-failed nightly", "volume-moved db", "volume-waiting stuck"]
        );
        assert!(
            heard()
                .iter()
                .all(|notice| !text(&notice["text"]).contains('<') && !notice.to_string().contains("no such"))
        );
        assert_eq!(receiver.asked("/hunter2")[0].header("x-key"), "k");
        let log = cluster.host("s1").log();
        assert!(log.contains("503") && !log.contains("hunter2"), "{log}");
        cluster.cli(&format!("node fence -yes {}", moving.host)).success();
    });
}
