//! What the agent and a helper say to each other. A helper may be of an older release, so these only ever grow.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::User;
use crate::docker::Endpoint;
use crate::state::StateDir;
use crate::{Cgroup, DriverError, Exit, Logs, Mount};

/// One line of JSON. It holds secrets, and so is never written to disk.
#[derive(Serialize, Deserialize)]
pub(crate) enum Plan {
    Process(Box<ProcessPlan>),
    Pump(Box<PumpPlan>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ProcessPlan {
    pub dir: StateDir,
    pub cgroup: Option<Cgroup>,
    pub logs: LogPlan,
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub user: Option<User>,
    pub task_dir: PathBuf,
    pub isolation: Option<Isolation>,
    #[serde(default)]
    pub cores: Vec<u16>,
    pub network_namespace: Option<PathBuf>,
    pub work_dir: Option<PathBuf>,
    pub oom_score_adj: u16,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Isolation {
    pub own_pids: bool,
    pub own_ipc: bool,
    pub hostname: Option<String>,
    /// The most that the task can ever have.
    pub capabilities: u64,
    /// What it has when it is not root.
    pub ambient: u64,
    pub binds: Vec<Bind>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Bind {
    pub mount: Mount,
    /// Whether mounts below the host path come along.
    pub recursive: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PumpPlan {
    pub dir: StateDir,
    pub logs: LogPlan,
    pub daemon: Endpoint,
    pub container: String,
    /// A terminal's output is one stream, without frames.
    pub has_terminal: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LogPlan {
    pub dir: PathBuf,
    pub task: String,
    pub settings: Logs,
}

impl LogPlan {
    pub fn of(spec: &crate::TaskSpec) -> Self {
        Self { dir: spec.alloc_dir.join("alloc/logs"), task: spec.name.clone(), settings: spec.logs }
    }
}

/// From a helper, one line of JSON each. A line that is a number is the helper's PID.
///
/// The agent answers with single bytes: a signal's number, or [`KILL_ALL`].
#[derive(Serialize, Deserialize)]
pub(crate) enum Event {
    Running,
    Failed(DriverError),
    Exited(Exit),
}

pub(crate) const KILL_ALL: u8 = 0;

impl Event {
    /// An agent that has gone away will ask again.
    pub(super) fn tell(&self, mut agent: &UnixStream) {
        let mut line = serde_json::to_vec(self).unwrap_or_default();
        line.push(b'\n');
        let _ = agent.write_all(&line);
    }
}
