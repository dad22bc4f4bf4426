//! Clusters that `cluster init` and `cluster join` set up, and agents that are closed by default.

mod bad_input;
mod certificates;
mod closing;
mod recipes;

use std::sync::Arc;

use pannier_testbed::{Cluster, Host, Outcome, Plan, PluginJob, Storage, until};
use pannier_wire::Certificates;

/// Hosts have no systemd.
const PLACES: &str = "-no-unit -config-dir etc";

/// No host is set up, and no lease ends unless one is really missed.
fn bare() -> Plan {
    Plan { servers: 0, nodes: 0, lease_seconds: 15, ..Plan::with(Storage::Share) }
}

fn init(host: &Host, flags: &str) -> Outcome {
    host.sh(&format!("pannier cluster init {PLACES} {flags}"))
}

fn join(host: &Host, flags: &str, token: &str) -> Outcome {
    host.sh(&format!("pannier cluster join {PLACES} {flags} {token}"))
}

fn leave(host: &Host, flags: &str) -> Outcome {
    host.sh(&format!("pannier cluster leave {PLACES} {flags}"))
}

fn start(host: &Host) {
    host.start_agent();
    await_ready(host);
}

fn await_ready(host: &Host) {
    until(&format!("the agent of {} is ready", host.name), || host.sh("pannier check").result());
}

/// Returns the first machine, and the token that it has printed.
fn found(cluster: &Cluster, name: &str, flags: &str) -> (Arc<Host>, String) {
    let host = cluster.add_bare(name);
    let printed = init(&host, flags).success();
    let token = printed.split_whitespace().find(|word| word.starts_with("PJ1-")).unwrap().to_owned();
    start(&host);
    (host, token)
}

/// A host named `b2` becomes a server too, and `n1` only a node.
fn add(cluster: &Cluster, name: &str, token: &str) -> Arc<Host> {
    let host = cluster.add_bare(name);
    join(&host, if name.starts_with('b') { "-server" } else { "" }, token).success();
    start(&host);
    host
}

fn new_token(server: &Host, flags: &str) -> String {
    server.sh(&format!("pannier cluster token create {flags}")).success().trim().to_owned()
}

fn status(server: &Host) -> Certificates {
    let printed = until("the leader answers", || server.sh("pannier cluster status -json").result());
    serde_json::from_str(&printed).unwrap()
}

fn run_plugin(cluster: &Cluster, nodes: usize) {
    cluster.run(PluginJob::new(cluster.plan.storage));
    cluster.await_plugin(nodes, nodes);
}

/// All that `init`, `join` or an agent may have left on a host.
fn traces(host: &Host) -> String {
    host.sh("find etc data .config -type f ! -name own.hcl 2>/dev/null || true").success()
}
