//! The guard: a small process that freezes a node's tasks and file systems when its lease ends, even if the agent is
//! dead or hung. It also sets the gate, which holds if the guard is dead too. What to do when is
//! `pannier_node_core`'s to decide.
//!
//! The thread that freezes tasks waits for nothing but its timer. Files, the socket and each disk have their own.

pub mod backing;
mod device;
mod disk;
pub mod filesystem;
mod gates;
mod purge;
pub mod route;
mod scribe;
mod server;
mod watch;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use self::device::scan_for;
pub use self::server::run;
use pannier_linux::Cgroup;
use pannier_model::AttachmentId;
use pannier_node_core::GuardOrders;
use serde::{Deserialize, Serialize};

/// The first argument with which the binary is the guard. The second is its directory.
pub const COMMAND: &str = "guard";

/// One line of JSON from the agent. Directories in it are absolute.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Instruction {
    pub orders: GuardOrders<Cgroup>,
    /// A lease means nothing in another boot.
    pub boot: String,
    /// A cgroup for the guard alone, so that it is not stopped along with the agent.
    pub home: Option<Cgroup>,
    pub reboots_when_late: bool,
}

/// The answer to each instruction. It comes promptly whatever the storage does, so silence means a guard that hangs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    pub number: u64,
    pub abandoned: BTreeSet<AttachmentId>,
    /// A restarted guard would not know these orders yet, so nothing may rely on them.
    pub is_unsaved: bool,
    /// Disks that are no longer to be frozen, but still may be.
    pub lagging: BTreeSet<AttachmentId>,
    /// Disks whose stale mounts and queued writes are gone, as the orders asked.
    pub purged: BTreeSet<AttachmentId>,
    pub gate: GateState,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum GateState {
    /// The guard is of a release that has no gate.
    #[default]
    Unknown,
    AsOrdered,
    Failed(String),
}

pub fn socket_in(dir: &Path) -> PathBuf {
    dir.join("sock")
}

/// It exists from a guard's first orders until one exits with nothing left to guard.
pub fn memory_in(dir: &Path) -> PathBuf {
    dir.join("memory")
}
