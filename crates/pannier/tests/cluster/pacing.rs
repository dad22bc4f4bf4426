//! Jobs that stay in service: through a drain, a change of a template and a rebalancing, and behind another's health.

use std::fs;

use pannier_testbed::*;
use serde_json::Value;

use crate::script::await_running_on;
use crate::tasks::*;
use crate::{running_on, says, scenario};

/// Its instances start healthy while the file `files/well` exists, and become so once it does.
fn web(count: u32, group: &str, more: &str) -> String {
    let service = r#"network {
          port "web" {}
        }
        service {
          provider = "nomad"
          name = "web"
          port = "web"
          tags = ["${node.unique.name}"]
          check {
            type = "http"
            path = "/up"
            interval = "1s"
            timeout = "5s"
          }
        }"#;
    let script = "rm -f local/up; (until [ -e $ROOT/files/well ]; do sleep 0.1; done; touch local/up) & \
                  exec busybox httpd -f -p $NOMAD_PORT_web -h local";
    job("web", &format!("count = {count}\n{service}\n{group}\n{}", task("t", script, more)))
}

fn set_well(cluster: &Cluster, is_well: bool) {
    let file = cluster.root.join("files/well");
    if is_well { fs::write(file, "") } else { fs::remove_file(file) }.unwrap();
}

#[test]
fn a_drain_starts_the_replacement_first_and_a_rebalancing_moves_it_back() {
    scenario(plan(2, &[BUSYBOX]), |cluster| {
        set_well(cluster, true);
        cluster.run(web(2, "migrate {\nstart_first = true\nmin_healthy_time = \"200ms\"\n}", ""));
        await_deployment(cluster, "web", "successful");
        assert_eq!(running_on(cluster, "web"), ["n1", "n2"]);
        assert!(cluster.cli("job rebalance web").success().contains(" 0 of its"));

        set_well(cluster, false);
        cluster.cli("node drain -enable -yes -detach n1").success();
        await_running_on(cluster, "web", &["n1", "n2", "n2"]);
        cluster.await_wait("node n1", |wait| says(&wait["What"], "healthy replacement"));
        for_a_while(2, "two serve", || cluster.list("service/web?passing").len() == 2);
        set_well(cluster, true);
        await_running_on(cluster, "web", &["n2", "n2"]);

        until("the drain is over", || cluster.cli("node eligibility -enable n1").result());
        let said = cluster.cli("job rebalance web").success();
        assert!(said.contains("moves to node n1") && said.contains(" 1 of its"), "{said}");
        await_running_on(cluster, "web", &["n1", "n2"]);
    });
}

#[test]
fn a_rolling_template_restarts_one_at_a_time_and_stops_at_one_that_stays_ill() {
    scenario(plan(1, &[BUSYBOX]), |cluster| {
        set_well(cluster, true);
        cluster.cli("var put nomad/jobs/web edition=1").success();
        let text = "{{ with nomadVar \"nomad/jobs/web\" }}{{ .edition }}{{ end }}";
        // The check still has its pass from before the restart when `min_healthy_time` is over.
        let slowly_checked = web(3, "", &template("local/edition", text, "rolling = true")).replace("\"1s\"", "\"3s\"");
        cluster.run(slowly_checked);
        await_deployment(cluster, "web", "successful");
        let restarts = || {
            let of = |alloc: &Value| alloc["TaskStates"]["t"]["Restarts"].as_u64().unwrap();
            cluster.allocs("web").iter().map(of).sum::<u64>()
        };

        set_well(cluster, false);
        cluster.cli("var put -force nomad/jobs/web edition=2").success();
        until("one has restarted", || restarts() == 1);
        cluster
            .await_wait("job web", |wait| wait["Cause"] == "restart-turn" && says(&wait["EndsWhen"], "healthy again"));
        cluster.host("n1").stop_agent();
        cluster.host("n1").start_agent();
        for_a_while(3, "the others wait", || restarts() == 1);
        set_well(cluster, true);
        until("all have restarted", || {
            assert!(cluster.list("service/web?passing").len() >= 2, "two were out of service");
            restarts() == 3 && cluster.explain("job web")["Health"] == "healthy"
        });
    });
}

#[test]
fn a_job_waits_for_a_service_and_dns_has_only_its_healthy_instances() {
    let agent = "dns {\nlisten = [\"127.0.0.1:8653\"]\n}";
    scenario(Plan { agent, ..plan(2, &[BUSYBOX, "dig"]) }, |cluster| {
        let dig = |question: &str| {
            let said = cluster.host("n2").sh(&format!("dig @127.0.0.1 -p 8653 {question}")).success();
            let mut lines = Vec::from_iter(said.lines().map(String::from));
            lines.sort();
            lines.join("\n")
        };
        let list = "{{ range healthyService \"web\" }}{{ .Address }}{{ end }}";
        cluster.run(job(
            "app",
            &format!(
                "wait_for = [\"web\"]\n{}",
                task("t", IDLE, &template("local/web", list, "change_mode = \"noop\""))
            ),
        ));
        cluster.await_wait("job app", |wait| {
            wait["Cause"] == "dependency" && says(&wait["What"], "no job that runs has it")
        });
        assert!(dig("web.service.pannier").contains("NXDOMAIN") && dig("example.com").contains("REFUSED"));

        cluster.run(web(2, "", ""));
        await_running_on(cluster, "web", &["n1", "n2"]);
        cluster.await_wait("job app", |wait| says(&wait["What"], "which is not healthy"));
        assert_eq!((dig("+short web.service.pannier"), cluster.allocs("app").len()), (String::new(), 0));
        set_well(cluster, true);
        let app = alloc(cluster, "app", "running");
        let [first, second] = ["n1", "n2"].map(|name| cluster.host(name).address.to_string());
        until("both are listed", || dig("+short +tcp WEB.service.default.pannier") == format!("{first}\n{second}"));
        assert_eq!(dig("+short n1.web.service.pannier"), first);

        let [ill, well] = ["n1", "n2"].map(|tag| cluster.list(&format!("service/web?tag={tag}")).remove(0));
        cluster.cli(&format!("alloc exec {} rm local/up", text(&ill["AllocID"]))).success();
        until("one is left", || dig("+short web.service.pannier") == second);
        let record = dig("+short _web._tcp.service.pannier SRV");
        let target = record.strip_prefix(&format!("1 1 {} ", well["Port"])).expect(&record);
        assert_eq!(dig(&format!("+short {target}")), second);
        await_file(cluster, &app, "t/local/web", &second);
        assert!(cluster.cli("service info web").success().contains("unhealthy"));
        assert!(!cluster.cli("service info -healthy web").success().contains(&first));
    });
}
