//! A transfer's work on a node: a command in a task, or reading and writing what allocations have mounted.

use serde::{Deserialize, Serialize};

use crate::{AllocId, BackupRetention, BackupStore, NodeId, TaskName, Timestamp, TransferId, VolumeKey};

/// One run of one piece of work. A retry has a new number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChoreId {
    pub transfer: TransferId,
    pub number: u32,
}

/// What a node is asked to do, and what it has said of that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chore {
    pub id: ChoreId,
    pub node: NodeId,
    pub work: ChoreWork,
    pub news: ChoreNews,
}

/// A volume as one allocation has it mounted. A chore borrows that mount, and makes no claim of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BorrowedMount {
    pub alloc: AllocId,
    pub claim: String,
}

/// Each does no harm if it is begun again, as after the agent's restart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ChoreWork {
    Action {
        alloc: AllocId,
        task: TaskName,
        name: String,
    },
    Backup {
        from: BorrowedMount,
        /// Whose repository it goes to.
        volume: VolumeKey,
        reading: Reading,
        /// Set for a scheduled one.
        retention: Option<BackupRetention>,
    },
    Restore {
        into: BorrowedMount,
        volume: VolumeKey,
        /// The start of an ID. `None` is the latest.
        backup: Option<String>,
    },
    RequireEmpty(BorrowedMount),
    /// While the source is in use.
    FirstCopy {
        from: BorrowedMount,
        into: BorrowedMount,
    },
    /// Once nothing else has it. What has changed since `doubted_from` may differ, whatever its size and time say.
    LastCopy {
        from: BorrowedMount,
        into: BorrowedMount,
        doubted_from: Option<Timestamp>,
    },
}

/// Why what a backup reads is the volume as of one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reading {
    Snapshot,
    /// It is not, unless no file changes meanwhile.
    Unchanged,
    /// The user has vouched for it.
    Live,
}

/// How far a chore has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ChoreNews {
    Running(ByteProgress),
    Done(ChoreResult),
    Failed(String),
    /// Another try would fail too.
    Refused(String),
    /// An allocation that it used has stopped, or lost its mount.
    Interrupted,
}

/// `total` is zero while it is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ByteProgress {
    pub done: i64,
    pub total: i64,
}

/// What a chore has to say of its success.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChoreResult {
    /// The one that was made or restored.
    pub backup: Option<String>,
    pub pruning_error: Option<String>,
    /// On the node's clock.
    pub began_at: Timestamp,
}

/// What a node is told about one chore.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChoreOrder {
    pub id: ChoreId,
    pub work: ChoreWork,
    /// Only for work that needs it.
    pub store: Option<BackupStore>,
}

impl ChoreWork {
    /// The source comes first.
    pub fn mounts(&self) -> Vec<&BorrowedMount> {
        match self {
            Self::Action { .. } => Vec::new(),
            Self::Backup { from: only, .. } | Self::Restore { into: only, .. } | Self::RequireEmpty(only) => vec![only],
            Self::FirstCopy { from, into } | Self::LastCopy { from, into, .. } => vec![from, into],
        }
    }

    /// It cannot go on without any one of these.
    pub fn allocs(&self) -> Vec<AllocId> {
        match self {
            Self::Action { alloc, .. } => vec![*alloc],
            _ => self.mounts().into_iter().map(|mount| mount.alloc).collect(),
        }
    }

    pub fn needs_store(&self) -> bool {
        matches!(self, Self::Backup { .. } | Self::Restore { .. })
    }
}

/// A program that chores run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyProgram {
    Restic,
    Rsync,
}

impl CopyProgram {
    pub const ALL: [Self; 2] = [Self::Restic, Self::Rsync];

    pub fn name(self) -> &'static str {
        match self {
            Self::Restic => "restic",
            Self::Rsync => "rsync",
        }
    }

    /// The attribute of a node that has it.
    pub fn attribute(self) -> String {
        format!("pannier.program.{}", self.name())
    }
}
