//! What a supervisor is told to run. It holds secrets, and so is never written to disk.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pannier_driver::helper::LogPlan;
use pannier_driver::state::StateDir;
use pannier_driver::{Mount, User};
use pannier_linux::Cgroup;
use serde::{Deserialize, Serialize};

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
