//! The built-in catalogue, its checks, and what deployments make of them.

use pannier_testbed::*;
use serde_json::json;

use crate::tasks::*;
use crate::{says, scenario};

fn web(script: &str, group: &str, check: &str) -> String {
    let service = format!(
        r#"network {{
          port "web" {{}}
        }}
        service {{
          provider = "nomad"
          name = "web"
          port = "web"
          tags = ["on-${{node.unique.name}}"]
          canary_tags = ["canary"]
          check {{
            name = "up"
            type = "http"
            path = "/up"
            interval = "1s"
            timeout = "5s"
            {check}
          }}
          check {{
            name = "open"
            type = "tcp"
            interval = "1s"
            timeout = "5s"
          }}
        }}"#
    );
    job("web", &format!("{service}\n{}", task("t", script, ""))).replace("update {", &format!("update {{\n{group}"))
}

#[test]
fn a_deployment_waits_for_checks_and_a_canary_has_its_own_tags() {
    scenario(plan(1, &[BUSYBOX, "nomad"]), |cluster| {
        cluster.run(web(SERVE, "", ""));
        await_deployment(cluster, "web", "successful");
        let first = alloc(cluster, "web", "running");
        let listed = &cluster.get("service/web")[0];
        assert_eq!((&listed["Tags"], &listed["Address"]), (&json!(["on-n1"]), &json!(cluster.host("n1").address)));
        assert!(cluster.cli("service list").success().contains("on-n1"));
        assert!(cluster.cli("service info web").success().contains(&format!(":{}", listed["Port"])));
        let said = cluster.host("n1").sh(&format!(
            "{} alloc checks -address {} {first}",
            nomad().unwrap().display(),
            cluster.leader().url()
        ));
        assert_eq!(said.success().matches("success").count(), 2);

        cluster.run(web(&SERVE.replace("touch local/up;", ""), "canary = 1", ""));
        let wait = cluster
            .await_wait("job web", |wait| says(&wait["What"], "the check \"up\"") && says(&wait["LastError"], "404"));
        let canary = alloc(cluster, "web", "running");
        assert_ne!(canary, first, "{wait}");
        assert_eq!(cluster.list("service/web?tag=canary").len(), 1);
        assert!(cluster.cli(&format!("alloc checks {canary}")).success().contains("failure"));
        assert_eq!(cluster.get("job/web/deployment")["TaskGroups"]["main"]["HealthyAllocs"], 0);

        cluster.cli(&format!("alloc exec {canary} touch local/up")).success();
        until("the canary is promoted", || cluster.cli("job promote -detach web").result());
        let only = cluster
            .await_route("service/web", "one is left", |all| all[1].is_null() && all[0]["Tags"] == json!(["on-n1"]));
        assert_eq!(only[0]["AllocID"], canary);
        cluster.cli(&format!("service delete web {}", text(&only[0]["ID"]))).success();
        assert_eq!(cluster.get("service/web"), json!([]));
    });
}

#[test]
fn a_failing_check_restarts_its_task_and_a_lost_node_serves_nothing() {
    scenario(Plan { lease_seconds: 3, ..plan(2, &[BUSYBOX]) }, |cluster| {
        cluster.run(web(SERVE, "", "check_restart {\nlimit = 2\ngrace = \"3s\"\n}"));
        await_deployment(cluster, "web", "successful");
        let id = alloc(cluster, "web", "running");
        let home = cluster.host(&text(&cluster.get(&format!("allocation/{id}"))["NodeName"]));
        home.stop_agent();
        home.start_agent();
        until("the node is back", || cluster.cli(&format!("alloc exec {id} true")).result());
        assert_eq!(cluster.list("service/web").len(), 1);
        assert_steady(cluster, &id, "t");

        cluster.cli(&format!("alloc exec {id} rm local/up")).success();
        await_event(cluster, &id, "t", "check \"up\" unhealthy");
        until("it runs again", || {
            state(cluster, &id, "t")["Restarts"] == 1 && state(cluster, &id, "t")["State"] == "running"
        });

        home.power_off();
        let other = json!(cluster.host(crate::other(&home.name)).address);
        cluster.await_route("service/web", "only the replacement is listed", |all| {
            all[0]["Address"] == other && all[1].is_null()
        });
        home.power_on();
    });
}
