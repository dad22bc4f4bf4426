//! Nomad's own command line, against Pannier.

use std::process::Command;

use pannier_testbed::*;

use crate::scenario;

#[test]
fn nomads_command_line_runs_a_job_on_a_volume() {
    scenario(Plan { needs: &["nomad"], ..Plan::with(Storage::Cloud).patient() }, |cluster| {
        let nomad = |arguments: &str| {
            let mut command = Command::new(nomad().unwrap());
            command.env_clear().env("CHECKPOINT_DISABLE", "1").env("NOMAD_ADDR", cluster.host("n1").url());
            Outcome::of(command.args(arguments.split(' '))).success()
        };
        let shows = |arguments: &str, words: &str| {
            let said = nomad(arguments);
            assert!(said.contains(words), "{arguments}: {said}");
        };
        shows("plugin status store", "csi.hetzner.cloud");
        shows(&format!("volume create {}", cluster.file(Volume::new("db"))), "disk-db");
        shows(&format!("job run {}", cluster.file(Writer::new("db"))), "successful");
        let first = cluster.await_write("db", |_| true);
        let alloc = &first.alloc[..8];
        shows("job status db", alloc);
        shows("volume status db", alloc);
        shows(&format!("alloc status {alloc}"), "running");
        shows(&format!("alloc logs {alloc}"), "writing on");
        shows("node status", "n2");

        nomad(&format!("node drain -enable -yes {}", cluster.node(&first.host)["ID"].as_str().unwrap()));
        cluster.await_move("db", &first);
        nomad("job stop db");
        nomad("volume delete db");
        assert!(!cluster.provider.has_disk("disk-db"));
    });
}
