//! How a node is set up.

use std::path::PathBuf;

use pannier_model::{NodeFacts, Span};

#[derive(Clone, Debug)]
pub struct Config {
    pub state_dir: PathBuf,
    pub alloc_dir: PathBuf,
    pub region: String,
    /// The servers' addresses, as written.
    pub servers: Vec<String>,
    /// What the operator says of the machine. A total of zero is measured, and the node adds the rest.
    pub facts: NodeFacts,
    /// Its `state_dir` is set by the node.
    pub drivers: pannier_drivers::Config,
    pub artifacts: pannier_artifact::Limits,
    pub max_kill_timeout: Span,
    /// How many finished allocations keep their directories and logs.
    pub finished_kept: usize,
    pub reboots_when_flush_is_late: bool,
}
