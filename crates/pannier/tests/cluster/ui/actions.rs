//! Each action asks first, and then does what it said.

use pannier_testbed::*;

use super::{browse, confirm, go_to, plan, visit};
use crate::{idle_job, other, running_on};

fn web(version: u32) -> String {
    let update = "update {\ncanary = 1\nmin_healthy_time = \"100ms\"\n}";
    idle_job("web", "service", update).replace("600", &format!("60{version}"))
}

#[test]
fn each_action_says_what_it_will_do_and_does_it() {
    browse(plan(Storage::Local), |cluster, browser| {
        let is_deployed = |version: u32| {
            let is_done = |it: &serde_json::Value| it["Status"] == "successful" && it["JobVersion"] == version;
            cluster.await_route("job/web/deployment", "the version is deployed", is_done);
        };
        cluster.run(web(0));
        let first = cluster.deploy(Writer::new("db"), "fencing = \"manual\"");
        is_deployed(0);
        cluster.run(web(1));
        visit(cluster, browser, "");
        browser.sees("h1", "needs you");
        browser.click(".concern h2 a", "web");
        browser.click("main button", "Promote");
        confirm(browser, "earlier versions will be replaced");
        is_deployed(1);

        browser.click("main button", "Scale");
        browser.fill("dialog input", "2");
        confirm(browser, "1 allocation will start");
        is_deployed(2);
        browser.click("main button", "Restart");
        confirm(browser, "one at a time");
        let restarts = |alloc: &serde_json::Value| alloc["TaskStates"]["sleep"]["Restarts"].as_u64().unwrap();
        assert_eq!(cluster.allocs("web").iter().map(restarts).sum::<u64>(), 2);

        browser.click(".tabs a", "Versions");
        browser.sees(".diff", "Count: \"1\" → \"2\"");
        browser.click("main button", "Revert");
        confirm(browser, "Version 1 will be submitted again, as version 3");
        assert_eq!(cluster.get("job/web")["TaskGroups"][0]["Count"], 1);

        browser.click("main button", "Stop");
        // One Enter too many destroys nothing.
        browser.sees("dialog[open]", "Stop job web?");
        browser.press("\n");
        browser.sees_no("dialog[open]");
        assert_eq!(cluster.get("job/web")["Stop"], false);
        browser.click("main button", "Stop");
        confirm(browser, "keep their data");
        until("the job has stopped", || running_on(cluster, "web").is_empty());

        go_to(browser, "Volumes", "db");
        browser.sees(".legend", "Space: ");
        browser.click("main button", "Snapshot");
        browser.fill("dialog input", "before-the-move");
        confirm(browser, "will copy the disk");
        browser.sees("tbody", "before-the-move");
        assert!(cluster.cli(&format!("volume snapshot list -plugin {PLUGIN}")).success().contains("before-the-move"));

        // The page may still shift under the pointer, as the snapshot and the usage arrive.
        until("the node's page is open", || {
            if !browser.texts(".lane a").is_empty() {
                browser.click(".lane a", &first.host);
            }
            browser.texts("main button").iter().any(|text| text.contains("Drain"))
        });
        browser.click("main button", "Drain");
        confirm(browser, "with its 1 disk");
        let second = cluster.await_move("db", &first);
        browser.click("main button", "Take work");
        confirm(browser, "may be placed on it again");
        cluster.await_plugin(2, 2);
        go_to(browser, "Volumes", "db");
        browser.sees(".step.running.done", &second.host);
        let names = browser.texts(".step-name");
        assert_eq!(names, ["Stopped", "Unmounted", "Detached", "Attached", "Mounted", "Running"]);

        cluster.host(&second.host).power_off();
        browser.sees(".concern", "an operator to fence node");
        browser.click("main button", "Fence");
        browser.click("dialog button[type=submit]", "");
        assert_eq!(cluster.fences("db"), [""; 0], "it was fenced without the operator's word");
        browser.click("dialog input[type=checkbox]", "");
        confirm(browser, "two writers");
        browser.sees(".step.running.done", other(&second.host));
        assert_eq!(cluster.fences("db"), ["fenced: an operator fenced the node (proof: manual)"]);
    });
}
