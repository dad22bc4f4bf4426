//! Changing a job that runs.

use pannier_testbed::*;

use crate::script::*;
use crate::{says, scenario};

/// Two allocations, whose tasks fail at once in version 0.
fn web(version: u32, update: &str) -> String {
    let group = format!("count = 2\nrestart {{\nattempts = 0\n}}\nupdate {{\nmin_healthy_time = \"1s\"\n{update}\n}}");
    let run = format!("[ {version} != 0 ] && echo {version} && exec sleep 600");
    Script { group: &group, run: &run, ..Script::new("web") }.to_string()
}

/// Returns its ID.
#[track_caller]
fn await_deployment(cluster: &Cluster, version: u64, status: &str) -> String {
    let what = format!("the deployment of version {version} is {status}");
    let found =
        cluster.await_route("job/web/deployment", &what, |it| it["JobVersion"] == version && it["Status"] == status);
    found["ID"].as_str().unwrap().to_owned()
}

fn deploy(cluster: &Cluster, update: &str) {
    cluster.run(web(1, update));
    await_deployment(cluster, 0, "successful");
}

#[test]
fn a_canary_waits_for_its_promotion_and_says_so() {
    scenario(plan(1), |cluster| {
        deploy(cluster, "canary = 1");
        cluster.run(web(2, "canary = 1"));
        cluster.await_wait("job web", |wait| says(&wait["EndsWhen"], "deployment promote"));
        assert_eq!(said(cluster, "web"), ["1", "1", "2"]);
        await_running_on(cluster, "web", &["n1"; 3]);

        let id = await_deployment(cluster, 1, "running");
        cluster.cli(&format!("deployment pause {id}")).success();
        cluster.cli(&format!("deployment promote -detach {id}")).success();
        await_running_on(cluster, "web", &["n1"; 2]);
        for_a_while(1, "a paused deployment replaces nothing", || said(cluster, "web").len() == 3);
        cluster.cli(&format!("deployment resume -detach {id}")).success();
        await_deployment(cluster, 1, "successful");

        cluster.cli(&format!("job run {}", cluster.file(web(3, "canary = 2\nauto_promote = true")))).success();
        assert_eq!(said(cluster, "web"), ["1", "1", "2", "2", "3", "3"]);
        await_running_on(cluster, "web", &["n1"; 2]);
    });
}

#[test]
fn a_version_that_makes_no_progress_or_is_failed_by_hand_is_reverted() {
    scenario(plan(1), |cluster| {
        deploy(cluster, "");
        cluster.run(web(0, "auto_revert = true\nhealthy_deadline = \"2s\"\nprogress_deadline = \"6s\""));
        await_deployment(cluster, 2, "successful");
        assert_eq!(said(cluster, "web"), ["1"; 3]);
        assert!(cluster.cli("deployment list").success().contains("progress deadline - rolling back to job version 0"));

        cluster.run(web(2, "auto_revert = true\ncanary = 1"));
        await_said(cluster, "web", &["1", "1", "1", "2"]);
        cluster.cli(&format!("deployment fail -detach {}", await_deployment(cluster, 3, "running"))).success();
        await_deployment(cluster, 4, "successful");
        await_running_on(cluster, "web", &["n1"; 2]);
        assert_eq!(said(cluster, "web").len(), 4, "the old version was never stopped");
    });
}

#[test]
fn a_plan_changes_nothing_and_its_index_guards_the_run() {
    scenario(plan(1), |cluster| {
        deploy(cluster, "");
        let plan = |file: &str| cluster.cli(&format!("job plan {file}"));
        let same = cluster.file(web(1, ""));
        let in_place = cluster.file(web(1, "max_parallel = 2"));
        let anew = cluster.file(web(2, ""));
        assert_eq!([&same, &in_place, &anew, "absent.hcl"].map(|file| plan(file).code), [0, 0, 1, 255].map(Some));
        assert!(plan(&in_place).stdout.contains("2 in-place update"));
        let shown = plan(&anew).stdout;
        assert!(shown.contains("forces create/destroy update"), "{shown}");

        let index = &cluster.get("job/web")["JobModifyIndex"];
        assert!(shown.contains(&format!("-check-index {index}")), "{shown}");
        cluster.cli(&format!("job run -check-index {index} {in_place}")).success();
        cluster.cli(&format!("job run -check-index {index} {anew}")).refused(&["modify index"]);
        assert_eq!((said(cluster, "web").len(), cluster.allocs("web").len()), (2, 2));
    });
}

#[test]
fn a_job_is_reverted_scaled_restarted_and_evaluated() {
    scenario(plan(1), |cluster| {
        deploy(cluster, "");
        cluster.cli(&format!("job run {}", cluster.file(web(2, "")))).success();
        assert!(cluster.cli("job history -p web").success().contains("echo 2"));
        cluster.cli("job revert -detach web 0").success();
        await_deployment(cluster, 2, "successful");
        cluster.cli("job scale -detach web 3").success();
        await_deployment(cluster, 3, "successful");
        assert_eq!(said(cluster, "web"), ["1", "1", "2", "2", "1", "1", "1"]);

        let allocs = cluster.allocs("web").len();
        cluster.cli("job restart -yes -on-error=fail web").success();
        until("each has started again", || said(cluster, "web").len() == 10);
        cluster.cli("job eval -detach web").success();
        assert_eq!(cluster.allocs("web").len(), allocs);
    });
}

#[test]
fn a_restart_keeps_its_disk_and_a_second_writer_is_refused_by_any_road() {
    scenario(Plan { nodes: 1, ..Plan::with(Storage::Cloud).patient() }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let calls = cluster.provider.calls().len();
        cluster.cli(&format!("alloc restart {}", first.alloc)).success();
        assert_eq!(cluster.await_write("db", |entry| entry.run != first.run).alloc, first.alloc);
        assert_eq!(cluster.provider.calls().len(), calls);

        cluster.await_route("job/db/deployment", "it is deployed", |it| it["Status"] == "successful");
        cluster.cli("job scale -detach db 2").refused(&["per_alloc"]);
        let with_canary = Writer { group: "update {\ncanary = 1\n}", ..Writer::new("db") };
        cluster.cli(&format!("job run {}", cluster.file(with_canary))).refused(&["canar"]);
    });
}
