//! The life of jobs, typed to Pannier's command line and to Nomad's.

use std::fs;

use serde_json::Value;

use crate::shell::{Shell, nomad};

const WEB: &str = r#"
variable "v" { default = "1" }
job "web" {
  update {
    canary      = 1
    auto_revert = true
  }
  group "web" {
    count = 2
    task "main" {
      driver = "exec"
      config { command = "/bin/web-${var.v}" }
    }
  }
}"#;

fn batch(id: &str, block: &str) -> String {
    let task = "task \"t\" {\n driver = \"exec\"\n config { command = \"true\" }\n}";
    format!("job \"{id}\" {{\n type = \"batch\"\n {block}\n group \"g\" {{\n {task}\n}}\n}}")
}

impl Shell {
    async fn latest_deployment(&self) -> String {
        self.first_id("/job/web/deployments").await
    }

    async fn await_canary(&self, version: u64) {
        let is_ready = |it: &Value| it["JobVersion"] == version && it["TaskGroups"]["web"]["HealthyAllocs"] == 1;
        self.cluster.api.until("/job/web/deployment", is_ready).await;
    }

    async fn roll_out(&self) {
        self.write("web.hcl", WEB);
        self.run("job plan web.hcl", 1, &["+ Task Group: \"web\" (2 create)", "-check-index 0 web.hcl"]).await;
        self.run("job run web.hcl", 0, &["successful"]).await;
        self.run("plan web.hcl", 0, &["(2 ignore)", "All tasks successfully allocated"]).await;
        self.run("job plan -var v=2 web.hcl", 1, &["(1 canary, 2 ignore)", "\"/bin/web-1\" => \"/bin/web-2\""]).await;
        self.run("job plan missing.hcl", 255, &["missing.hcl"]).await;
        self.run("job plan -bogus web.hcl", 255, &["-bogus"]).await;
        self.run("job promote web", 1, &["it is over"]).await;

        self.run("job run -detach -var v=2 web.hcl", 0, &[]).await;
        self.await_canary(1).await;
        let deployment = self.latest_deployment().await;
        let canary = self.first_id("/job/web/allocations").await;
        self.run("job deployments -latest web", 0, &["requires manual promotion", "Promoted  Desired  Canaries"]).await;
        self.run(&format!("alloc status {canary}"), 0, &["Canary"]).await;
        self.run("job scale web 3", 1, &["active deployment"]).await;
        self.run("job restart -yes web", 1, &["is \"running\""]).await;
        self.run(&format!("deployment pause {deployment}"), 0, &["paused"]).await;
        self.run(&format!("deployment resume -detach {deployment}"), 0, &["resumed", "Evaluation ID"]).await;
        self.run(&format!("deployment promote -group web {deployment}"), 0, &["finished with status"]).await;
        self.cluster.api.until("/job/web", |job| job["Stable"] == true).await;

        self.run("job run -detach -var v=3 web.hcl", 0, &[]).await;
        let fail = format!("deployment fail -detach {}", self.latest_deployment().await);
        self.run(&fail, 0, &["Auto-reverted to job version 1."]).await;
        self.cluster.api.until("/job/web", |job| job["Stable"] == true).await;
        self.run("job history -p web", 0, &["Version     = 3", "\"/bin/web-3\" => \"/bin/web-2\""]).await;
        self.run("job inspect -version 2 web", 0, &["/bin/web-3"]).await;
        self.run("job revert -detach web 0", 0, &["Evaluation ID"]).await;
        self.await_canary(4).await;
        self.run("job promote -detach web", 0, &["Evaluation ID"]).await;
        self.cluster.api.until("/job/web", |job| job["Stable"] == true).await;
        self.run("job deployments web", 0, &["successful", "rolling back to job version 1"]).await;
    }

    async fn scale_and_restart(&self) {
        self.run("job scaling-events web", 0, &["No events found"]).await;
        self.run("job scale web 3", 0, &["successful"]).await;
        self.run("job scaling-events -verbose web", 0, &["web         3      2          false"]).await;
        self.run("job run -preserve-counts web.hcl", 0, &[]).await;
        let alloc = self.first_id("/job/web/allocations").await;
        self.run("job allocs web", 0, &[&alloc, "running"]).await;
        self.run(&format!("alloc restart {alloc} main"), 0, &[]).await;
        self.run("job restart -yes -batch-size 50% web", 0, &["Restarting 3 allocations", "restarted successfully"])
            .await;
        let running = async || {
            let all = self.cluster.api.get("/job/web/allocations").await;
            let running = all.as_array().unwrap().iter().filter(|alloc| alloc["DesiredStatus"] == "run");
            Vec::from_iter(running.map(|alloc| alloc["TaskStates"]["main"]["Restarts"].clone()))
        };
        assert_eq!(running().await, [2, 1, 1]);
        self.run("job restart -yes -reschedule web", 0, &["replaced by", "restarted successfully"]).await;
        assert_eq!(running().await, [0, 0, 0]);
    }

    async fn launch(&self) {
        self.write("cron.hcl", &batch("cron", "periodic { cron = \"0 0 1 1 * 2099\" }"));
        self.run("job plan cron.hcl", 0, &["next periodic launch would be at 2099-01-01"]).await;
        self.run("job run cron.hcl", 0, &["registration successful\nApproximate next launch time: 2099-01-01"]).await;
        self.run("job periodic force cr", 0, &["triggered by job \"cron/periodic-", "created: node"]).await;
        self.run("job status cron", 0, &["Next Periodic Launch = 2099", "Previously Launched Jobs", "cron/periodic-"])
            .await;

        self.write("p.hcl", &batch("param", "parameterized { meta_required = [\"k\"] }"));
        assert_eq!(self.run("job run p.hcl", 0, &[]).await, "Job registration successful\n");
        self.run("job dispatch param", 1, &["requires the meta keys"]).await;
        let dispatch = "job dispatch -meta k=a=b -idempotency-token t par p.hcl";
        let first = self.run(dispatch, 0, &["created: node"]).await;
        assert_eq!(self.run(dispatch, 0, &[]).await.lines().collect::<Vec<_>>(), [first.lines().next().unwrap()]);
        let child = first.split_whitespace().nth(4).unwrap();
        self.run(&format!("job status {child}"), 0, &["Idempotency Token = t", "Allocations"]).await;
        self.run("job status param", 0, &["Required Metadata = k", "Dispatched Jobs", child]).await;
        self.run("job status", 0, &["batch/periodic", "batch/parameterized"]).await;
        self.run("job stop param", 0, &[]).await;
    }

    async fn configure(&self) {
        let set = "operator scheduler set-config";
        self.run(&format!("{set} -scheduler-algorithm spread -memory-oversubscription=true"), 0, &["updated!"]).await;
        self.run(&format!("{set} -preempt-system-scheduler=false"), 0, &["updated!"]).await;
        self.run(&format!("{set} -check-index 9999 -scheduler-algorithm binpack"), 1, &["9999"]).await;
        let shown = ["= spread", "Memory Oversubscription       = true", "Preemption System Scheduler   = false"];
        self.run("operator scheduler get-config", 0, &shown).await;

        for (flag, is_rejecting) in [
            ("-reject-job-registration=true", true),
            ("-scheduler-algorithm binpack", true),
            ("-reject-job-registration=false", false),
        ] {
            self.run(&format!("{set} {flag}"), 0, &["updated!"]).await;
            let shown = format!("Reject Job Registration       = {is_rejecting}");
            self.run("operator scheduler get-config", 0, &[&shown]).await;
        }
    }

    async fn session(&self) {
        self.roll_out().await;
        self.scale_and_restart().await;
        self.launch().await;
        self.configure().await;
    }

    /// `plan.txt` is what Nomad's command line prints against a Nomad 1.6.3 server without nodes.
    async fn plan_as_nomad_does(&self) {
        self.write("before.hcl", include_str!("../fixtures/before.nomad.hcl"));
        self.write("after.hcl", include_str!("../fixtures/after.nomad.hcl"));
        self.run("job run -detach before.hcl", 0, &[]).await;
        let plan = self.run("job plan -verbose -no-color after.hcl", 1, &["Failed to place all allocations"]).await;
        assert_eq!(plan.split("Scheduler dry-run").next(), Some(include_str!("../fixtures/plan.txt")));
    }
}

#[tokio::test]
async fn nomad_s_command_line_manages_jobs() {
    let Some(nomad) = nomad().await else { return };
    Shell::under_each_protection(Some(nomad.clone()), Shell::session).await;
    Shell::without_node(Some(nomad)).await.plan_as_nomad_does().await;
}

#[tokio::test]
async fn pannier_s_command_line_does_the_same() {
    Shell::open(None).await.session().await;
    Shell::without_node(None).await.plan_as_nomad_does().await;
}

#[tokio::test]
async fn a_run_awaits_promotion_and_follows_a_rollback() {
    let shell = Shell::open(None).await;
    shell.write("web.hcl", WEB);
    shell.run("run web.hcl", 0, &[]).await;
    for (line, action, status, words) in [
        ("run -var v=2 web.hcl", "promote", 0, "Deployment completed successfully"),
        ("run -var v=3 web.hcl", "fail", 1, "Job Version = 3\nStatus      = successful"),
    ] {
        let run = shell.start_until(line, "awaits promotion").await;
        shell.run(&format!("deployment {action} -detach {}", shell.latest_deployment().await), 0, &[]).await;
        shell.finish(line, run, status, &[words]).await;
    }
    shell.run("job restart -group nope web", 1, &["no group \"nope\""]).await;
    shell.run("job restart -task nope web", 1, &["no task \"nope\""]).await;
    shell.run("job restart -batch-size 0% web", 1, &["above zero"]).await;
    shell.run("job history -version 9 web", 1, &["no version 9"]).await;
    shell.run("job restart -reschedule plugin", 0, &["replaced by"]).await;
    shell.run("node eligibility -disable n1", 0, &[]).await;
    let said = shell.run("job restart -reschedule web", 1, &["no replacement was placed"]).await;
    assert_eq!(said.matches("Rescheduling").count(), 1);
}

#[tokio::test]
async fn files_are_written_formatted_and_checked() {
    let shell = Shell::without_node(None).await;
    let read = |name| fs::read_to_string(shell.cluster.dir.path().join(name)).unwrap();
    shell.run("init", 0, &["written to example.nomad.hcl"]).await;
    shell.run("job init -short", 1, &["already exists"]).await;
    shell.run("validate example.nomad.hcl", 0, &["successful"]).await;
    assert_eq!(shell.run("fmt -check", 0, &[]).await, "");

    fs::create_dir(shell.cluster.dir.path().join("sub")).unwrap();
    for (name, text) in [("a.hcl", "a=1\r\nbb=2\r\n"), ("0.hcl", "a = {"), ("sub/b.nomad", "b=1\n"), ("c.txt", "c=1")] {
        shell.write(name, text);
    }
    shell.run("fmt -check a.hcl", 1, &["a.hcl"]).await;
    assert_eq!(shell.run("fmt -list=false -write=false sub", 0, &[]).await, "b = 1\n");
    assert_eq!(shell.run("fmt", 1, &["0.hcl"]).await, "a.hcl\n");
    assert_eq!([read("a.hcl"), read("sub/b.nomad")], ["a  = 1\r\nbb = 2\r\n", "b=1\n"]);
    assert_eq!(shell.run("fmt -recursive", 1, &[]).await, "sub/b.nomad\n");
    shell.run("fmt c.txt", 1, &["not a .nomad or .hcl file"]).await;

    shell.write("old.hcl", &batch("old", "meta { \"a.b\" = \"${x y}\" }"));
    shell.run("job run -hcl1 -output old.hcl", 0, &["\"a.b\": \"${x y}\""]).await;
    shell.write("bad.hcl", &batch("bad", "priority = 1000000"));
    shell.run("job plan bad.hcl", 255, &["bad.hcl:", "priority"]).await;
}
