//! Jobs whose tasks are shell scripts, and what tests read of them.

use pannier_testbed::*;
use serde_json::Value;

use crate::outline;

pub const BUSYBOX: &str = "/bin/busybox";
pub const IDLE: &str = "exec sleep 600";
/// Serves `local/`, in which the file `up` decides a check.
pub const SERVE: &str = "touch local/up; exec busybox httpd -f -p $NOMAD_PORT_web -h local";

/// A cluster without volumes.
pub fn plan(nodes: usize, needs: &'static [&'static str]) -> Plan {
    Plan { nodes, runs_plugin: false, needs, ..Plan::with(Storage::Cloud).patient() }
}

/// A `raw_exec` task, which runs in its own directory.
pub fn task(name: &str, script: &str, more: &str) -> String {
    outline::task(name, "raw_exec", "/bin/sh", &["-c", &script.replace("${", "$${")], more)
}

/// A job that is quick to become healthy and to restart.
pub fn job(name: &str, group: &str) -> String {
    let haste = "update {\nmin_healthy_time = \"200ms\"\n}\nrestart {\ndelay = \"200ms\"\n}";
    outline::job(name, "", &format!("{haste}\n{group}"))
}

pub fn template(destination: &str, text: &str, more: &str) -> String {
    format!("template {{\ndestination = {destination:?}\nsplay = \"0s\"\ndata = {text:?}\n{more}\n}}\n")
}

/// The newest allocation of a job, once it has this status.
#[track_caller]
pub fn alloc(cluster: &Cluster, job: &str, status: &str) -> String {
    let is_so = |allocs: &Value| allocs[0]["ClientStatus"] == status;
    text(&cluster.await_route(&format!("job/{job}/allocations"), &format!("{job} is {status}"), is_so)[0]["ID"])
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).into()
}

#[track_caller]
pub fn state(cluster: &Cluster, alloc: &str, task: &str) -> Value {
    cluster.get(&format!("allocation/{alloc}"))["TaskStates"][task].take()
}

#[track_caller]
pub fn await_event(cluster: &Cluster, alloc: &str, task: &str, words: &str) {
    until(&format!("an event of {task} says {words:?}"), || {
        let events = state(cluster, alloc, task)["Events"].take();
        let mut all = events.as_array().into_iter().flatten();
        if all.any(|event| crate::says(&event["DisplayMessage"], words)) { Ok(()) } else { Err(format!("{events:#}")) }
    });
}

/// Waits until a command prints exactly this.
#[track_caller]
pub fn await_output(cluster: &Cluster, command: &str, expected: &str) {
    until(&format!("`{command}` prints {expected:?}"), || {
        cluster
            .cli(command)
            .result()
            .and_then(|found| if found == expected { Ok(()) } else { Err(format!("{found:?}")) })
    });
}

#[track_caller]
pub fn await_file(cluster: &Cluster, alloc: &str, path: &str, expected: &str) {
    await_output(cluster, &format!("alloc fs {alloc} {path}"), expected);
}

#[track_caller]
pub fn await_deployment(cluster: &Cluster, job: &str, status: &str) -> Value {
    cluster.await_route(&format!("job/{job}/deployment"), &format!("the deployment is {status}"), |it| {
        it["Status"] == status
    })
}

/// Asserts that the task has run once, and still does.
#[track_caller]
pub fn assert_steady(cluster: &Cluster, alloc: &str, task: &str) {
    let state = state(cluster, alloc, task);
    assert!(state["State"] == "running" && state["Restarts"] == 0, "{state:#}");
}
