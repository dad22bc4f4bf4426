//! One session of commands, typed to Pannier's command line and to Nomad's.

use serde_json::Value;

use crate::node::{LOG, NODE};
use crate::shell::{Shell, nomad};

const JOB: &str = r#"
variable "image" { default = "1" }
job "db" {
  group "db" {
    network {
      port "sql" {}
    }
    volume "data" {
      type            = "csi"
      source          = "data"
      per_alloc       = true
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }
    task "main" {
      driver = "exec"
      config { command = "/bin/db-${var.image}" }
      volume_mount {
        volume      = "data"
        destination = "/data"
      }
      template {
        data        = file("volume.hcl")
        destination = "local/x"
      }
      resources {
        memory_max = 400
      }
    }
  }
}"#;

const VOLUME: &str = r#"
id        = "data[0]"
name      = "data"
type      = "csi"
plugin_id = "disk"
capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}"#;

const BATCH: &str = r#"{"Job": {"ID": "big", "Type": "batch", "TaskGroups": [{"Name": "g", "Tasks": [
  {"Name": "t", "Driver": "exec", "Config": {"command": "true"}, "Resources": {"MemoryMB": 99999}}]}]}}"#;

impl Shell {
    fn write_files(&self) {
        for (name, text) in [("db.hcl", JOB), ("volume.hcl", VOLUME), ("big.json", BATCH)] {
            self.write(name, text);
        }
    }

    async fn bring_up(&self) {
        self.run("server members", 0, &["server.eu", "alive", "true"]).await;
        self.run("operator raft list-peers", 0, &["server.eu", "leader"]).await;
        self.run("server force-leave nobody", 1, &["no server"]).await;
        self.run("plugin status -verbose disk", 0, &["Nodes Healthy        = 1"]).await;
        self.run("volume create volume.hcl", 0, &["Created external volume ext-data with ID data[0]"]).await;
        self.run("volume register volume.hcl", 0, &["Volume \"data[0]\" registered"]).await;
        self.run("job validate db.hcl", 0, &["`memory_max`", "Job validation successful"]).await;
        self.run("job run -check-index 0 db.hcl", 0, &["Job Warnings", "created: node \"abcdef01\"", "successful"])
            .await;
        self.run("job run -check-index 0 db.hcl", 1, &["Enforcing job modify index 0"]).await;
        self.run("job run -detach -var image=2 db.hcl", 0, &["Job registration successful"]).await;
        self.cluster.api.until("/job/db", |job| job["Stable"] == true).await;
        self.run("job run -json big.json", 2, &["Dimension \"memory\" exhausted on 1 nodes"]).await;
    }

    async fn look_around(&self) {
        let alloc = self.first_id("/job/db/allocations").await;
        self.run("job status", 0, &["big", "pending", "db", "running"]).await;
        self.run("job status -verbose db", 0, &["Latest Deployment", &alloc]).await;
        self.run("job status big", 0, &["Placement Failure"]).await;
        self.run("job inspect db", 0, &["/bin/db-2"]).await;
        self.run(&format!("alloc status -verbose {alloc}"), 0, &["db.db[0]", "sql", "CSI Volumes", "Started"]).await;
        assert_eq!(self.run(&format!("alloc logs {alloc}"), 0, &[]).await, LOG);
        assert_eq!(self.run(&format!("alloc logs -tail -n 2 {alloc} main"), 0, &[]).await, &LOG[4..]);
        self.run("node status", 0, &["abcdef01", "eligible", "ready"]).await;
        self.run("node status -verbose -self", 0, &["Allocated Resources", "Node registered", &alloc]).await;
        self.run("volume status", 0, &["data[0]", "single-node-writer"]).await;
        self.run("volume status dat", 0, &["ext-data", &alloc]).await;
        self.run("status data[0]", 0, &["ext-data"]).await;
        self.run("deployment list", 0, &["successful"]).await;
        self.run(&format!("deployment status {}", self.first_id("/deployments").await), 0, &["Deployed"]).await;
        self.run("eval list", 0, &["job-register", "blocked"]).await;
        self.run(&format!("eval status {}", self.first_id("/evaluations?job=big").await), 0, &["Failed Placements"])
            .await;
        self.run("job eval -detach db", 0, &["Created eval ID"]).await;
        self.run(&format!("alloc stop {alloc}"), 0, &["created: node"]).await;
    }

    async fn take_down(&self) {
        self.run("volume deregister data[0]", 1, &["in use by allocation"]).await;
        self.run("volume detach data[0] abcd", 1, &["is held by allocation"]).await;
        self.run("job stop -purge db", 0, &["finished with status \"complete\""]).await;
        self.run("volume delete data[0]", 0, &["Successfully deleted"]).await;
        self.run("volume register volume.hcl", 0, &[]).await;
        self.run("volume detach data[0] abcd", 0, &[]).await;
        self.run("volume deregister data[0]", 0, &["Successfully deregistered"]).await;
        self.run("node eligibility -disable abcd", 0, &["ineligible for scheduling"]).await;
        self.run(&format!("node drain -enable -deadline 5m {NODE}"), 0, &["Drain complete"]).await;
        self.run("node drain -disable -yes abcd", 0, &["drain strategy unset"]).await;
        self.run("system gc", 0, &[]).await;
    }
}

async fn session(shell: &Shell) {
    shell.write_files();
    shell.bring_up().await;
    shell.look_around().await;
    shell.take_down().await;
}

#[tokio::test]
async fn nomad_s_command_line_works_unchanged() {
    let Some(nomad) = nomad().await else { return };
    Shell::under_each_protection(Some(nomad), session).await;
}

#[tokio::test]
async fn pannier_s_command_line_does_the_same() {
    session(&Shell::open(None).await).await;
}

#[tokio::test]
async fn pannier_s_command_line_also_explains() {
    let shell = Shell::open(None).await;
    shell.write_files();
    shell.run("-help", 0, &["agent", "demo", "plugin local", " -address"]).await;
    shell.run("job run -bogus db.hcl", 1, &["'-bogus'"]).await;
    shell.run("run missing.hcl", 1, &["cannot read missing.hcl"]).await;
    shell.run("run -output -address=https://unused db.hcl", 0, &["\"Job\": {"]).await;
    shell.run("run -detach db.hcl", 0, &[]).await;
    shell.run("status db", 0, &["Reason", "missing CSI Volume data[0]"]).await;
    shell.run("volume create volume.hcl", 0, &[]).await;
    shell.cluster.api.until("/job/db", |job| job["Stable"] == true).await;
    shell.run("explain db", 0, &["It waits for nothing", "holds disk"]).await;
    shell.run("volume status data[0]", 0, &["= lease", "Attachments", "attach took"]).await;
    let json: Value = serde_json::from_str(&shell.run("explain -json node n1", 0, &[]).await).unwrap();
    assert_eq!(json["ID"], NODE.to_string());
    let status = shell.run(&format!("status {}", shell.first_id("/job/db/allocations").await), 0, &["up\\u001b"]).await;
    assert!(!status.contains('\u{1b}'));
    assert_eq!(shell.run("logs -f -stdout -job db", 0, &[]).await, LOG);
    shell.run("status d", 1, &["matched multiple", "data[0]", "disk"]).await;
    shell.run("stop d", 1, &["Not confirmed"]).await;
    shell.run("node fence -yes n1", 1, &["still holds its lease"]).await;

    shell.cluster.server.submit(pannier_state::Command::LoseNode(NODE)).await.unwrap();
    shell.run("explain volume data", 0, &["The wait ends when", "lease ended"]).await;
    shell.run("node purge n1", 0, &["purged"]).await;
    shell.run("node fence abcd", 1, &["is down", "Not confirmed"]).await;
    shell.run("node fence -yes abcd", 0, &["fenced"]).await;
}
