//! A night's work: signing in, running a job, and watching it survive its node.

use pannier_testbed::*;
use serde_json::json;

use super::{browse, go_to, plan, sign_in, visit};
use crate::other;

/// It prints a second line only once it is told to, so that line cannot have been there when the page opened.
const TALKER: &str = r#"task "talker" {
  driver = "raw_exec"
  config {
    command = "/bin/sh"
    args = ["-c", "echo first; until [ -e $ROOT/shared/go ]; do sleep 0.1; done; echo second; exec sleep 600"]
  }
}"#;

#[test]
fn an_operator_signs_in_runs_a_job_and_watches_its_volume_fail_over() {
    browse(Plan { acls: true, ..plan(Storage::Cloud) }, |cluster, browser| {
        cluster.create(Volume::new("db"));
        visit(cluster, browser, "jobs");
        sign_in(browser, "a-guess");
        browser.sees("[role=alert]", "ACL token not found");
        sign_in(browser, TOKEN);
        browser.sees("h1", "Jobs");
        assert!(!browser.run("return location.href + document.cookie").as_str().unwrap().contains(TOKEN));

        browser.click("button", "Run a job");
        browser.fill("textarea[name=text]", "job \"db\" {\n  grop \"main\" {}\n}");
        browser.click("main button", "Plan");
        browser.sees("[role=alert]", "did you mean `group`?");
        let job = Writer { group: TALKER, ..Writer::new("db") }.to_string();
        browser.fill("textarea[name=text]", &job.replace("$ROOT", cluster.root.to_str().unwrap()));
        browser.click("main button", "Plan");
        browser.sees(".effects", "1 allocation will start");
        assert!(cluster.try_get("job/db").is_err(), "a plan registered the job");
        browser.click("main button", "Run");
        browser.sees("tbody .badge", "running");
        let first = cluster.await_write("db", |_| true);

        browser.click("tbody a", "db.main[0]");
        browser.sees(".plot .figure", "MHz");
        browser.click(".tabs a", "Logs");
        browser.click(".chip", "talker");
        browser.sees(".log", "first");
        std::fs::write(cluster.root.join("shared/go"), "").unwrap();
        browser.sees(".log", "second");
        browser.click(".tabs a", "Files");
        for step in ["alloc", "logs", "talker.stdout.0"] {
            browser.click("a.entry", step);
        }
        browser.sees("pre", "first\nsecond");

        browser.press("go");
        browser.sees(".verdict", "Nothing is waiting");
        go_to(browser, "Volumes", "db");
        browser.sees(".step.running.done", &first.host);
        browser.run("window.held = document.querySelector('summary'); held.focus()");
        cluster.provider.spoil(Rpc::Detach, "", Fault::Fail(Code::Internal));
        cluster.host(&first.host).power_off();
        browser.sees(".concern .error-text", "detach failed");
        browser.sees(".step.now", "Detaching");
        assert_eq!(browser.texts(".step.ahead .step-name"), ["Attach", "Mount", "Start"]);
        cluster.provider.lift();
        browser.sees(".step.running.done", other(&first.host));

        let names = browser.texts(".step.done .step-name");
        assert_eq!(names, ["Lease ended", "Fenced", "Detached", "Attached", "Mounted", "Running"]);
        let times = browser.texts(".step-time");
        assert!(times[0].contains("6.0") && times.iter().all(|time| time.ends_with('s')), "{times:?}");
        assert_eq!(browser.texts(".lane a"), [&first.host, other(&first.host)]);
        browser.sees(".step.detached .step-failures", "failure");
        // A reload would have lost the variable, and a page drawn anew the element.
        let kept = "return [document.activeElement === window.held, scrollY > 0]";
        assert_eq!(browser.run(kept), json!([true, true]));

        browser.press("go");
        browser.sees("tbody .outcome", "after the lease ended");
        let server = cluster.host("s1");
        server.kill_agent();
        browser.sees(".outage", "Lost the server");
        browser.sees("tbody .outcome", "after the lease ended");
        server.start_agent();
        browser.sees_no(".outage");
    });
}
