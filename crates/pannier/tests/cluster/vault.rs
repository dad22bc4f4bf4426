//! Tokens and secrets from a real Vault.

use pannier_testbed::*;

use crate::tasks::*;
use crate::{says, scenario};

const SECRETS: &str = r#"{{ with secret "secret/db" }}{{ .Data.data.pass }}{{ end }} {{ with secret "old/db" }}{{ .Data.pass }}{{ end }}"#;

pub fn fill(cluster: &Cluster) {
    let policy = cluster.file(
        "path \"secret/data/db\" {\ncapabilities = [\"read\"]\n}\npath \"old/*\" {\ncapabilities = [\"read\"]\n}",
    );
    let commands =
        ["secrets enable -path=old -version=1 kv", "kv put secret/db pass=two", "kv put old/db pass=one ttl=1s"];
    for command in commands.into_iter().chain([&*format!("policy write db {policy}")]) {
        cluster.vault.cli(command).success();
    }
}

fn app(block: &str) -> String {
    let script = "echo $VAULT_TOKEN >> local/tokens; exec sleep 600";
    job(
        "app",
        &task("t", script, &format!("{block}\n{}", template("local/secrets", SECRETS, "change_mode = \"noop\""))),
    )
}

fn token(cluster: &Cluster, id: &str) -> String {
    let from_file =
        until("it has a token", || cluster.cli(&format!("alloc exec {id} cat secrets/vault_token")).result());
    until("it is in the environment", || {
        cluster.cli(&format!("alloc fs {id} t/local/tokens")).stdout.ends_with(&format!("{from_file}\n"))
    });
    from_file
}

#[test]
fn a_token_from_a_role_is_renewed_replaced_and_revoked() {
    const BY_ROLE: &str = "vault {\ntoken = \"root\"\ncreate_from_role = \"tasks\"\nallow_unauthenticated = false\n}";
    scenario(Plan { agent: BY_ROLE, ..plan(1, &["vault"]) }, |cluster| {
        fill(cluster);
        let file = cluster.file(app("vault {\npolicies = [\"db\"]\n}"));
        cluster.cli(&format!("job run -detach {file}")).refused(&["VAULT_TOKEN"]);
        cluster.cli(&format!("job run -detach -vault-token root {file}")).success();
        let id = alloc(cluster, "app", "pending");
        cluster.await_wait("job app", |wait| says(&wait["What"], "a Vault token") && says(&wait["LastError"], "tasks"));

        cluster.vault.cli("write auth/token/roles/tasks allowed_policies=db period=8s orphan=true").success();
        await_file(cluster, &id, "t/local/secrets", "two one");
        let first = token(cluster, &id);
        let node = cluster.host("n1");
        node.stop_agent();
        node.start_agent();
        cluster.vault.cli("kv put old/db pass=three ttl=1s").success();
        await_file(cluster, &id, "t/local/secrets", "two three");
        for_a_while(10, "the token outlasts its period", || {
            cluster.vault.cli(&format!("token lookup {first}")).result().is_ok()
        });
        assert_steady(cluster, &id, "t");

        cluster.vault.cli("write auth/token/roles/tasks period=1h").success();
        cluster.vault.cli(&format!("token revoke {first}")).success();
        await_event(cluster, &id, "t", "Vault token replaced");
        let second = token(cluster, &id);
        assert_ne!(second, first);
        assert!(cluster.hosts().iter().all(|host| !host.log().contains(&second) && !host.log().contains(&first)));
        cluster.stop("app");
        until("the token is revoked", || cluster.vault.cli(&format!("token lookup {second}")).result().is_err());
    });
}

#[test]
fn a_task_signs_in_with_its_identity_and_outlasts_vault() {
    const BY_IDENTITY: &str = "vault {\ndefault_identity {\naud = [\"vault.io\"]\nttl = \"1h\"\n}\n}";
    scenario(
        Plan { agent: BY_IDENTITY, server: "oidc_issuer = \"http://10.77.0.11:4646\"", ..plan(1, &["vault"]) },
        |cluster| {
            fill(cluster);
            let role = r#"{"role_type": "jwt", "bound_audiences": ["vault.io"], "bound_claims": {"nomad_job_id": "app"},
            "user_claim": "nomad_job_id", "policies": ["db"], "period": "4s"}"#;
            for command in [
                "auth enable -path=jwt-nomad jwt".into(),
                format!("write auth/jwt-nomad/config oidc_discovery_url={}", cluster.leader().url()),
                format!("write auth/jwt-nomad/role/app @{}", cluster.file(role)),
            ] {
                cluster.vault.cli(&command).success();
            }
            let own = app("vault {\nrole = \"app\"\n}");
            cluster.run(&own);
            cluster.run(own.replace("job \"app\"", "job \"other\""));
            let id = alloc(cluster, "app", "running");
            await_file(cluster, &id, "t/local/secrets", "two one");
            cluster.await_wait("job other", |wait| says(&wait["LastError"], "claim"));

            cluster.vault.kill();
            await_event(cluster, &id, "t", "does not answer");
            for_a_while(5, "the task runs", || state(cluster, &id, "t")["Restarts"] == 0);
            await_file(cluster, &id, "t/local/secrets", "two one");
        },
    );
}
