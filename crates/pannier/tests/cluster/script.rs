//! Jobs whose one task is a shell script, for tests of the scheduler.

use std::fmt::{self, Display};
use std::fs;

use pannier_testbed::*;

use crate::outline;

/// `job`, `group` and `task` are more HCL for those blocks.
#[derive(Clone, Copy)]
pub struct Script<'a> {
    pub name: &'a str,
    pub job: &'a str,
    pub group: &'a str,
    pub task: &'a str,
    /// What it prints is appended to [`said`].
    pub run: &'a str,
}

impl<'a> Script<'a> {
    pub fn new(name: &'a str) -> Self {
        Self { name, job: "", group: "", task: "", run: "exec sleep 600" }
    }

    /// The job file, with `run` just as it is.
    pub fn write(&self, f: &mut fmt::Formatter<'_>, task_name: &str, driver: &str) -> fmt::Result {
        let Self { name, job, group, task, run } = self;
        let task = outline::task(task_name, driver, "/bin/sh", &["-c", run], task);
        f.write_str(&outline::job(name, job, &format!("{group}\n{task}")))
    }
}

impl Display for Script<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run = &format!("exec >> $ROOT/files/{}.said; {}", self.name, self.run);
        Script { run, ..*self }.write(f, "script", "raw_exec")
    }
}

pub fn plan(nodes: usize) -> Plan {
    Plan { nodes, runs_plugin: false, ..Plan::with(Storage::Share).patient() }
}

pub fn said(cluster: &Cluster, name: &str) -> Vec<String> {
    let text = fs::read_to_string(cluster.root.join(format!("files/{name}.said"))).unwrap_or_default();
    text.lines().map(String::from).collect()
}

#[track_caller]
pub fn await_said(cluster: &Cluster, name: &str, lines: &[&str]) {
    until(&format!("{name} has said {lines:?}"), || {
        let said = said(cluster, name);
        if said == lines { Ok(()) } else { Err(format!("It said {said:?}")) }
    });
}

#[track_caller]
pub fn await_running_on(cluster: &Cluster, job: &str, nodes: &[&str]) {
    until(&format!("{job} runs on {nodes:?}"), || {
        let running = crate::running_on(cluster, job);
        if running == nodes { Ok(()) } else { Err(format!("It runs on {running:?}")) }
    });
}
