//! `acl`, `namespace` and `node pool`, typed to Pannier's command line and to Nomad's.

use serde_json::Value;

use crate::shell::{Shell, nomad};

const JOB: &str = r#"
job "web" {
  namespace = "apps"
  node_pool = "fast"
  group "web" {
    task "main" {
      driver = "exec"
      config { command = "/bin/true" }
    }
  }
}"#;

async fn tenancy(shell: &Shell) {
    shell.write("web.hcl", JOB);
    shell
        .run("job run -detach web.hcl", 1, &["nonexistent namespace \"apps\"", "nonexistent node pool \"fast\""])
        .await;
    shell.run("var put -namespace apps a k=v", 1, &["nonexistent namespace"]).await;
    shell.write(
        "apps.hcl",
        "name = \"apps\"\ncapabilities {\n disabled_task_drivers = [\"exec\"]\n}\nmeta {\n owner = \"sre\"\n}",
    );
    shell.run("namespace apply apps.hcl", 0, &["Successfully applied namespace \"apps\"!"]).await;
    shell.run("namespace apply -description Ours apps", 0, &[]).await;
    shell.run("namespace status ap", 0, &["= Ours", "DisabledDrivers = exec", "owner = sre"]).await;
    shell.run("namespace list", 0, &["apps     Ours", "default"]).await;
    shell.run("namespace inspect apps", 0, &["\"DisabledTaskDrivers\""]).await;
    shell.run("namespace apply -quota big apps", 1, &["Nomad Enterprise"]).await;
    shell.run("node pool init", 0, &["pool.nomad.hcl"]).await;
    shell.write("fast.hcl", "node_pool \"fast\" {\n description = \"NVMe\"\n meta {\n rack = \"a\"\n }\n}");
    shell.run("node pool apply fast.hcl", 0, &["Successfully applied node pool \"fast\"!"]).await;
    shell.run("node pool info fa", 0, &["= NVMe", "rack = a"]).await;
    shell.run("node pool list", 0, &["all ", "default ", "fast "]).await;
    shell.run("node pool nodes default", 0, &["n1"]).await;
    shell.run("job run -detach web.hcl", 1, &["does not allow the driver \"exec\""]).await;
    shell.write("apps.json", r#"{"Name": "apps"}"#);
    shell.run("namespace apply -json apps.json", 0, &[]).await;
    shell.run("job run -detach web.hcl", 0, &[]).await;
    shell.run("node pool jobs -namespace apps fast", 0, &["web"]).await;
    shell.run("namespace delete apps", 1, &["non-terminal jobs, such as \"web\""]).await;
    shell.run("node pool delete fast", 1, &["still has jobs"]).await;
    shell.run("namespace delete default", 1, &["built in"]).await;
    shell.run("node pool delete all", 1, &["built in"]).await;
    shell.run("job stop -detach -namespace apps web", 0, &[]).await;
    shell.run("namespace delete apps", 0, &["Successfully deleted namespace \"apps\"!"]).await;
    shell.run("node pool delete fast", 0, &["Successfully deleted node pool \"fast\"!"]).await;
}

async fn manage_access(shell: &Shell) {
    let json = async |line: &str| serde_json::from_str::<Value>(&shell.run(line, 0, &[]).await).unwrap();
    shell.run("acl bootstrap", 1, &["ACL bootstrap already done"]).await;
    shell.run("acl token self", 0, &["= Bootstrap Token", "= management"]).await;
    shell.write("bad.hcl", "namespace \"default\" {\n  capabilities = [\"read-jobs\"]\n}");
    shell.run("acl policy apply bad bad.hcl", 1, &[":2:", "read-job"]).await;
    shell.write("read.hcl", "namespace \"default\" {\n  policy = \"read\"\n}");
    shell.write("nodes.json", r#"{"node": {"policy": "read"}}"#);
    shell
        .run("acl policy apply -description Looks read read.hcl", 0, &["Successfully wrote \"read\" ACL policy!"])
        .await;
    shell.run("acl policy apply -namespace default -job web -group g nodes nodes.json", 0, &[]).await;
    shell.run("acl policy list", 0, &["read   Looks"]).await;
    shell.run("acl policy info nodes", 0, &["JobID     = web", "{\"node\""]).await;

    shell.run("acl role create -name ops -policy none", 1, &["cannot find policy"]).await;
    let role = json("acl role create -json -name ops -policy read").await["ID"].as_str().unwrap().to_owned();
    shell.run("acl role create -name ops -policy read", 1, &["already exists"]).await;
    shell.run("acl token create -ttl 25h -policy read", 1, &["24h0m0s"]).await;
    let token = json("acl token create -json -name ci -ttl 1h -role-name ops").await;
    let [accessor, secret] = ["AccessorID", "SecretID"].map(|field| token[field].as_str().unwrap());
    shell.run(&format!("job status -token {secret} plugin"), 0, &["= system"]).await;
    shell.run(&format!("status -token {secret} plugin"), 0, &["= system"]).await;
    shell.run(&format!("job stop -token {secret} plugin"), 1, &["Permission denied", "submit-job"]).await;
    shell.run(&format!("node status -token {secret}"), 1, &["Permission denied"]).await;
    shell.run(&format!("acl role update -policy nodes {role}"), 0, &["nodes,read"]).await;
    shell.run(&format!("node status -token {secret} -short abcd"), 0, &["= n1"]).await;
    shell.run("acl role info -by-name ops", 0, &[&role]).await;
    shell.run("acl role list", 0, &["nodes,read"]).await;
    shell
        .run(&format!("acl token update -name deploy -policy read {accessor}"), 0, &["= deploy", "= [read]", &role])
        .await;
    shell.run(&format!("acl token info {accessor}"), 0, &[secret]).await;
    shell.run("acl token list", 0, &[&format!("{accessor}  false")]).await;
    shell.run(&format!("acl role delete {role}"), 0, &["successfully deleted"]).await;
    shell.run(&format!("node status -token {secret}"), 1, &["Permission denied"]).await;
    shell.run("acl policy delete read", 0, &["Successfully deleted read policy!"]).await;
    shell.run(&format!("job status -token {secret}"), 1, &["Permission denied"]).await;
    shell.run(&format!("acl token delete {accessor}"), 0, &["successfully deleted"]).await;
    shell.run(&format!("acl token self -token {secret}"), 1, &["ACL token not found"]).await;
}

async fn session(shell: &Shell) {
    if shell.has_acls() {
        manage_access(shell).await;
    } else {
        shell.run("acl bootstrap", 1, &["ACL support disabled"]).await;
    }
    tenancy(shell).await;
}

#[tokio::test]
async fn pannier_manages_access_and_tenants() {
    Shell::under_each_protection(None, session).await;
    let shell = Shell::without_node(None).await;
    shell.write("empty.hcl", "");
    shell.run("acl policy apply empty empty.hcl", 1, &["empty.hcl has no rules"]).await;
}

#[tokio::test]
async fn nomad_manages_access_and_tenants() {
    if let Some(nomad) = nomad().await {
        Shell::under_each_protection(Some(nomad), session).await;
    }
}
