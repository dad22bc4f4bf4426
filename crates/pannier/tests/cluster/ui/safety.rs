//! What a job's author, a weak token and another site cannot do.

use pannier_testbed::*;
use serde_json::{Value, json};

use super::{browse, go_to, plan};
use crate::{idle_job, running_on};

const MARKUP: &str = "<img/src=x/onerror=alert(1)>";
const LABEL: &str = r#"ui {
  label {
    text = "<b>Staging</b>"
    background_color = "gold"
  }
}"#;

fn hostile_job() -> String {
    format!(
        r#"job "{MARKUP}" {{
          meta {{ note = "{MARKUP}" }}
          ui {{
            description = "{MARKUP}"
            link {{
              label = "Runbook"
              url = "https://wiki.example/runbook"
            }}
            link {{
              label = "Trap"
              url = "javascript:alert(1)"
            }}
          }}
          group "main" {{
            network {{
              port "http" {{}}
            }}
            service {{
              name = "shop"
              provider = "nomad"
              port = "http"
              tags = ["{MARKUP}"]
            }}
            task "talk" {{
              driver = "raw_exec"
              config {{
                command = "/bin/sh"
                args = ["-c", "echo '{MARKUP}'; exec sleep 600"]
              }}
            }}
          }}
        }}"#
    )
}

#[test]
fn markup_stays_text_on_every_page_and_no_other_site_can_act() {
    browse(Plan { nodes: 1, agent: LABEL, ..plan(Storage::Cloud).patient() }, |cluster, browser| {
        cluster.run(hostile_job());
        cluster.create(Volume::new("db"));
        cluster.cli(&format!("var put shop/key {MARKUP}={MARKUP}")).success();
        let check = |selector: &str, words: &str| {
            browser.sees(selector, words);
            let faults = "const page = document.documentElement;
                          return [document.querySelectorAll('img, b').length, page.scrollWidth > page.clientWidth]";
            assert_eq!(browser.run(faults), json!([0, false]), "markup or overflow beside {words:?}");
        };
        // At a phone's width, where a long name is most likely to break the page.
        browser.resize(375, 700);
        let printed = cluster.cli(&format!("ui -show-url {MARKUP}")).success();
        browser.open(printed.trim().strip_prefix("URL for web UI: ").unwrap(), "main");
        check("h1", MARKUP);
        check(".cluster-label", "<b>Staging</b>");
        check(".description", MARKUP);
        check("dd .mono", MARKUP);
        assert_eq!(browser.texts(".links a"), ["Runbook"]);
        for (tab, words) in [("Versions", "Version 0"), ("Deployments", "of version 0"), ("Definition", "Job file")] {
            browser.click(".tabs a", tab);
            check("h2", words);
        }
        go_to(browser, "Allocations", MARKUP);
        check("h2", "Task talk");
        browser.click(".tabs a", "Logs");
        check(".log", MARKUP);
        go_to(browser, "Services", "shop");
        check(".tag", MARKUP);
        go_to(browser, "Variables", "shop/key");
        check(".secret", "•••");
        browser.click("main button", "Show");
        check(".secret", MARKUP);
        for (section, name, words) in
            [("Nodes", "n1", MARKUP), ("Plugins", PLUGIN, "healthy"), ("Volumes", "db", "Fence")]
        {
            go_to(browser, section, name);
            check("main", words);
        }
        browser.press("gr");
        check("tbody", "leader");
        browser.press("/onerr");
        check("h2", "Allocations");
        assert_eq!(browser.run("return [location.search, document.activeElement.value]"), json!(["?q=onerr", "onerr"]));
        browser.press("\n\n");
        check("h1", MARKUP);
        assert_eq!(browser.errors(), [""; 0]);

        // Were the UI to slip, the policy would still make no markup of a string, and send nothing elsewhere.
        let slip = "try { document.body.innerHTML = '<i>'; } catch (error) { return error.message; }";
        assert!(browser.run(slip).as_str().is_some_and(|why| why.contains("TrustedHTML")));
        let node = cluster.host("n1").url();
        let leak = format!("return fetch('{node}/v1/regions', {{mode: 'no-cors'}}).then(() => 'sent', () => 'held')");
        assert_eq!(browser.run(&leak), "held");

        // This cluster has no ACLs, so only the agent's look at the origin is in the way.
        let server = cluster.host("s1").url();
        let alloc = cluster.list("allocations?reverse=true").remove(0);
        let stop = format!("{server}/v1/allocation/{}/stop", alloc["ID"].as_str().unwrap());
        browser.open(&format!("data:text/html,<form method=post action='{stop}'><button>Win</button></form>"), "form");
        browser.click("button", "Win");
        browser.sees("body", "a page from another origin may not use this API");
        assert_eq!(cluster.get(&format!("allocation/{}", alloc["ID"].as_str().unwrap()))["DesiredStatus"], "run");
        assert!(browser.errors().iter().any(|error| error.contains("Content Security Policy")));
    });
}

#[test]
fn a_read_only_token_sees_its_namespace_and_changes_nothing() {
    let plan = Plan { nodes: 1, acls: true, runs_plugin: false, ..plan(Storage::Share).patient() };
    browse(plan, |cluster, browser| {
        for namespace in ["apps", "vault"] {
            cluster.cli(&format!("namespace apply {namespace}")).success();
        }
        cluster.run(idle_job("web", "service", ""));
        for (namespace, job) in [("apps", "shop"), ("vault", "hidden")] {
            let file = cluster.file(idle_job(job, "service", "constraint {\nattribute = \"a\"\nvalue = \"b\"\n}"));
            cluster.cli(&format!("job run -detach -namespace {namespace} {file}")).success();
        }
        let rules = "namespace \"default\" { policy = \"read\" }\nnamespace \"apps\" { policy = \"read\" }";
        cluster.cli(&format!("acl policy apply reader {}", cluster.file(rules))).success();
        let token = cluster.cli("acl token create -json -policy reader").success();
        let token: Value = serde_json::from_str(&token).unwrap();

        let printed =
            cluster.cli(&format!("ui -authenticate -show-url -token {}", token["SecretID"].as_str().unwrap()));
        let address = printed.success().split_whitespace().last().unwrap().to_owned();
        assert!(!address.contains(token["SecretID"].as_str().unwrap()));
        browser.open(&address, "h1");
        browser.sees("h1", "1 job is blocked");
        assert_eq!(browser.run("return location.search"), "", "the one-time token is still in the address");
        browser.sees(".concern", "1 node ruled out by");
        assert!(!browser.texts("body")[0].contains("hidden"));
        assert_eq!(browser.texts("select option"), ["All namespaces", "apps", "default"]);
        browser.click(".concern h2 a", "shop");
        browser.sees("h2", "Placement failures");
        browser.click("nav.sections a", "Nodes");
        browser.sees(".notice", "this needs node:read");
        browser.click("nav.sections a", "Jobs");
        browser.sees("tbody a", "shop");
        browser.click("select option", "default");
        until("only that namespace is listed", || browser.texts("tbody a") == ["web"]);
        assert_eq!(browser.run("return location.search"), "?namespace=default");

        go_to(browser, "Jobs", "web");
        browser.sees("tbody .badge", "running");
        assert_eq!(browser.texts("main button[aria-disabled=false]"), [""; 0]);
        browser.click("main button[title='Your token needs submit-job']", "Stop");
        assert_eq!(browser.texts("dialog[open]"), [""; 0]);
        // The button only spares the user a refusal.
        let by_hand = "const headers = {'X-Nomad-Token': sessionStorage.getItem('pannier-token')};
                       return fetch('/v1/job/web', {method: 'DELETE', headers}).then((reply) => reply.text())";
        let refusal = "Permission denied: this needs submit-job or deregister-job or purge-job in the namespace";
        assert_eq!(browser.run(by_hand), refusal);
        assert_eq!(running_on(cluster, "web"), ["n1"]);

        cluster.cli(&format!("acl token delete {}", token["AccessorID"].as_str().unwrap())).success();
        browser.sees("h1", "Sign in");
        assert!(!browser.texts("body")[0].contains("web"));
    });
}
