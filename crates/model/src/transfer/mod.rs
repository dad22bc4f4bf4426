//! Transfers: backups, restores and moves of a volume's data.

mod backup;
mod chore;

use serde::{Deserialize, Serialize};

pub use self::backup::{
    BackupHistory, BackupPolicy, BackupRetention, BackupSettings, BackupStore, BucketKeys, StoreProblem,
};
pub use self::chore::{
    BorrowedMount, ByteProgress, Chore, ChoreId, ChoreNews, ChoreOrder, ChoreResult, ChoreWork, CopyProgram, Reading,
};
use crate::{
    AllocId, DiskSnapshot, ErrandId, Index, JobKey, SnapshotId, Timestamp, TransferId, Volume, VolumeId, VolumeKey,
};

/// It is part of the state from its first step, so it outlasts the user's command, any node and the leader.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Transfer {
    pub id: TransferId,
    pub volume: VolumeKey,
    /// The volume's `create_index`, which tells it from a later one of the same ID.
    pub volume_index: Index,
    pub goal: Goal,
    /// A volume that exists, and takes the place of one that the transfer would make.
    pub onto: Option<VolumeId>,
    /// Empty until it is its turn.
    pub stages: Vec<TransferStage>,
    pub stages_done: usize,
    /// How often it has begun again, with a new disk, because the node that had the last one was lost.
    pub restarts: u32,
    /// Of the present stage.
    pub errand: Option<ErrandId>,
    pub helper: Option<JobKey>,
    pub chore: Option<Chore>,
    /// Numbers its chores and helpers.
    pub serial: u32,
    /// The failures of the present stage, and the last of them.
    pub failures: u32,
    pub last_failure: Option<(Timestamp, String)>,
    pub snapshot: Option<DiskSnapshot>,
    /// The holders that are owed the `after` action.
    pub prepared: Vec<AllocId>,
    /// Of its latest chore that copied something.
    pub result: Option<ChoreResult>,
    /// Set once it is known not to succeed. It may still have to run an `after` action.
    pub setback: Option<TransferSetback>,
    pub ended_at: Option<Timestamp>,
    /// What it has made for itself, and has yet to remove.
    pub leftovers: Vec<Leftover>,
    pub create_index: Index,
    pub began_at: Timestamp,
    pub stage_since: Timestamp,
}

/// What a transfer is for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Goal {
    #[default]
    Backup,
    ScheduledBackup,
    /// The backup may be another volume's of the namespace. Without an ID it is the latest.
    RestoreBackup {
        of: VolumeId,
        backup: Option<String>,
    },
    RestoreSnapshot(SnapshotId),
    /// Takes the disk of `onto` as it is.
    RestoreKept,
    /// To a disk that is made like this one, unless there is an `onto`.
    Move(Box<Volume>),
}

/// One step of a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TransferStage {
    Before,
    Snapshot,
    After,
    /// Waits until a disk can be made from the snapshot.
    Ripen,
    /// Makes the target.
    Make,
    RequireEmpty,
    Backup,
    Restore,
    FirstCopy,
    /// Stops the volume's users. From here on no other can have it.
    Close,
    LastCopy,
    /// Gives the volume the target's disk.
    Switch,
}

/// Why a transfer ends without its goal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TransferSetback {
    Failed(String),
    Cancelled,
}

/// Something to remove.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Leftover {
    Helper(JobKey),
    Volume(VolumeId),
    /// One that an errand may yet bring.
    SnapshotOf(ErrandId),
    Snapshot(SnapshotId),
}

impl Goal {
    /// `backup`, `restore` or `move`.
    pub fn noun(&self) -> &'static str {
        match self {
            Self::Backup | Self::ScheduledBackup => "backup",
            Self::RestoreBackup { .. } | Self::RestoreSnapshot(_) | Self::RestoreKept => "restore",
            Self::Move(_) => "move",
        }
    }

    pub fn is_backup(&self) -> bool {
        matches!(self, Self::Backup | Self::ScheduledBackup)
    }
}

impl TransferStage {
    /// Completes "it is …".
    pub fn description(self) -> &'static str {
        match self {
            Self::Before => "running the `before` action",
            Self::Snapshot => "taking a snapshot",
            Self::After => "running the `after` action",
            Self::Ripen => "waiting for the snapshot to be ready",
            Self::Make => "making a disk",
            Self::RequireEmpty => "checking that the new disk is empty",
            Self::Backup => "sending the data to the store",
            Self::Restore => "fetching the data from the store",
            Self::FirstCopy => "copying while the job runs",
            Self::Close => "stopping the job",
            Self::LastCopy => "copying the rest",
            Self::Switch => "switching the disks",
        }
    }
}

impl Transfer {
    /// It has neither succeeded nor failed.
    pub fn is_open(&self) -> bool {
        self.ended_at.is_none()
    }

    /// The leader has more to do for it.
    pub fn is_active(&self) -> bool {
        self.is_open() || !self.leftovers.is_empty()
    }

    /// `None` before its first, and after its last.
    pub fn stage(&self) -> Option<TransferStage> {
        self.stages.get(self.stages_done).copied().filter(|_| self.is_open())
    }

    /// The present one, and those that are still to be purged.
    pub fn helpers(&self) -> impl Iterator<Item = &JobKey> {
        let earlier =
            self.leftovers.iter().filter_map(|it| if let Leftover::Helper(job) = it { Some(job) } else { None });
        self.helper.iter().chain(earlier)
    }

    fn sibling(&self, id: impl Into<VolumeId>) -> VolumeKey {
        VolumeKey { namespace: self.volume.namespace.clone(), id: id.into() }
    }

    /// The volume that it fills, or for a backup reads.
    pub fn target(&self) -> VolumeKey {
        let again = if self.restarts == 0 { String::new() } else { format!("-{}", self.restarts) };
        let made = || format!("{}.{}-{}{again}", self.volume.id, self.goal.noun(), self.id.short()).into();
        self.sibling(self.onto.clone().unwrap_or_else(made))
    }

    /// The volume that has the earlier disk after the switch.
    pub fn kept(&self) -> VolumeKey {
        self.sibling(format!("{}.before-{}", self.volume.id, self.id.short()))
    }

    /// Whether only its own helper may be placed on this volume.
    pub fn reserves(&self, volume: &VolumeKey) -> bool {
        if !self.is_open() || self.setback.is_some() {
            return false;
        }
        let has_closed = self.stages.iter().take(self.stages_done + 1).any(|stage| *stage == TransferStage::Close);
        if *volume == self.volume { has_closed } else { *volume == self.target() }
    }
}
