//! `secret` blocks, from variables and a real Vault.

use pannier_testbed::*;

use crate::tasks::*;
use crate::{says, scenario};

const BLOCKS: &str = r#"
    vault {
      policies = ["db"]
    }
    secret "own" {
      provider = "nomad"
      path     = "nomad/jobs/${NOMAD_JOB_ID}"
    }
    secret "new" {
      provider = "vault"
      path     = "secret/db"
      config {
        engine = "kv_v2"
      }
    }
    secret "old" {
      provider = "vault"
      path     = "old/db"
    }
    env {
      ALL = "${secret.own.pass} ${secret.new.pass} ${secret.old.pass}"
    }"#;

#[test]
fn a_task_waits_for_its_secrets_and_never_gets_a_reference_as_text() {
    scenario(Plan { agent: "vault {\ntoken = \"root\"\n}", ..plan(1, &["vault"]) }, |cluster| {
        crate::vault::fill(cluster);
        cluster.run(job(
            "app",
            &task("t", "echo $ALL >> local/seen; env | grep -c hunter > local/count; exec sleep 600", BLOCKS),
        ));
        let id = alloc(cluster, "app", "pending");
        cluster.await_wait("job app", |wait| says(&wait["What"], "secret \"own\", at \"nomad/jobs/app\""));
        cluster.cli("var put nomad/jobs/app pass=hunter1 other=hunter0").success();
        await_file(cluster, &id, "t/local/seen", "hunter1 two one\n");
        await_file(cluster, &id, "t/local/count", "1\n");

        cluster.cli("var put -force nomad/jobs/app pass=hunter2").success();
        cluster.vault.kill();
        cluster.cli(&format!("alloc restart {id}")).success();
        await_file(cluster, &id, "t/local/seen", "hunter1 two one\nhunter2 two one\n");
        let leaks = |text: String| text.contains("hunter1") || text.contains("hunter2");
        assert!(!leaks(cluster.get(&format!("allocation/{id}")).to_string()));
        assert!(!cluster.hosts().iter().any(|host| leaks(host.log())));

        let misspelt =
            "secret \"own\" {\nprovider = \"nomad\"\npath = \"nomad/jobs/app\"\n}\nenv {\nA = \"${secret.own.pas}\"\n}";
        cluster.run(job("other", &task("t", IDLE, misspelt)));
        await_event(cluster, &alloc(cluster, "other", "failed"), "t", "secret \"own\" has no item \"pas\"");
    });
}
