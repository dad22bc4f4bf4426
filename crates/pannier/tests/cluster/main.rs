//! Real clusters, broken in the ways that `docs/testing.md` lists. Each test also ends with the testbed's audit.

mod access_to_tasks;
mod agents;
mod audit;
mod backups;
mod calls;
mod chaos;
mod claims;
mod clouds;
mod consul;
mod consul_tokens;
mod cost;
mod crashes;
mod deployments;
mod devices;
mod docker;
mod drain;
mod fencing;
mod guard;
mod host_volumes;
mod identities;
mod import;
mod ipv6;
mod java;
mod joining;
mod launches;
mod locks;
mod lost_nodes;
mod monitoring;
mod mounts;
mod neighbours;
mod networks;
mod newer_keys;
mod nomad;
mod others_programs;
mod outline;
mod pacing;
mod package;
mod placement;
mod plugins;
mod podman;
mod postgres;
mod proofs;
mod provisions;
mod qemu;
mod reported;
mod restrictions;
mod script;
mod secret_blocks;
mod security;
mod servers;
mod services;
mod sign_in;
mod status;
mod store;
mod system_jobs;
mod task_api;
mod tasks;
mod templates;
mod ui;
mod upgrade;
mod upkeep;
mod vault;
mod volumes;

use pannier_testbed::{Cluster, Host, Plan, until};

fn scenario(plan: Plan, test: impl FnOnce(&Cluster)) {
    pannier_testbed::scenario(env!("CARGO_BIN_EXE_pannier"), plan, test);
}

/// The other one of two nodes.
fn other(node: &str) -> &'static str {
    if node == "n1" { "n2" } else { "n1" }
}

/// A job without volumes whose task sleeps.
fn idle_job(name: &str, job_type: &str, group: &str) -> String {
    let task = outline::task("sleep", "raw_exec", "/bin/sleep", &["600"], "");
    outline::job(name, &format!("datacenters = [\"dc1\"]\ntype = {job_type:?}"), &format!("{group}\n{task}"))
}

/// The nodes of the job's running allocations, sorted.
fn running_on(cluster: &Cluster, job: &str) -> Vec<String> {
    let running = cluster.allocs(job).into_iter().filter(|alloc| alloc["ClientStatus"] == "running");
    let mut nodes: Vec<_> = running.map(|alloc| alloc["NodeName"].as_str().unwrap().to_owned()).collect();
    nodes.sort();
    nodes
}

#[track_caller]
fn await_cleanup(old: &Host) {
    until("the old node has cleaned up", || old.writers().is_empty() && old.mounts().is_empty());
}

fn says(text: &serde_json::Value, words: &str) -> bool {
    text.as_str().is_some_and(|text| text.contains(words))
}
