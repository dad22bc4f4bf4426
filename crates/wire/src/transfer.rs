//! Backups, restores and moves of volumes, and the store that backups go to.

use pannier_model::{BackupPolicy, Index, Namespace, Properties, TransferId, VolumeId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::answer::Waiting;
use crate::record::records;
use crate::spelling::Time;

records! {
    /// A backup, a restore or a move.
    Transfer {
        id as "ID": TransferId,
        volume as "VolumeID": VolumeId,
        namespace: Namespace,
        /// `backup`, `restore` or `move`.
        kind: String,
        is_scheduled: bool,
        status: TransferStatus,
        /// Completes "it is …". Empty once it has ended.
        stage: String,
        stages_done: usize,
        stages_total: usize,
        /// Of the present stage. The total is zero while it is not known.
        bytes_done: i64,
        bytes_total: i64,
        /// The one that was made or restored.
        backup as "BackupID": Option<String>,
        /// The volume that has the earlier disk, until someone deletes it.
        kept_volume as "KeptVolumeID": Option<VolumeId>,
        error: Option<String>,
        wait: Option<Waiting>,
        began_at: Time,
        ended_at: Time,
        create_index: Index,
    }

    /// One that is in the store.
    Backup {
        id as "ID": String,
        taken_at: Time,
        size_bytes: i64,
        is_scheduled: bool,
        /// Its files were read while they may have been changing.
        is_live: bool,
    }

    /// How the backups of a volume, or of the servers, stand.
    BackupStanding {
        /// When the latest that has succeeded began.
        last_success: Time,
        next_due: Time,
        is_overdue: bool,
        /// Set if the latest has failed.
        last_error: Option<String>,
        /// Why old ones were not removed.
        pruning_error: Option<String>,
    }

    /// Sets the store.
    BackupStoreRequest {
        /// A directory that every machine has, or `s3:` and the address of a bucket.
        url as "URL": String,
        password: String,
        access_key: String,
        secret_key: String,
        region: String,
        /// For the servers' own backups.
        policy: BackupPolicy,
    }

    /// The store, without its secrets.
    BackupStore {
        url as "URL": String,
        policy: BackupPolicy,
        servers: BackupStanding,
    }

    /// Names at most one of a backup, a snapshot and a kept volume. With none, it is the latest backup.
    RestoreRequest {
        backup as "BackupID": Option<String>,
        /// Another volume of the namespace, whose backup it is. That need not exist any more.
        backup_of: Option<VolumeId>,
        snapshot as "SnapshotID": Option<String>,
        kept_volume as "KeptVolumeID": Option<VolumeId>,
        /// An empty volume that takes the data, for a plugin that cannot make one.
        onto: Option<VolumeId>,
    }

    /// What is to differ about the new disk, or else an empty volume that has it.
    MoveRequest {
        plugin as "PluginID": Option<String>,
        capacity_min: Option<i64>,
        parameters: Properties,
        onto: Option<VolumeId>,
    }
}

/// Where a transfer stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TransferStatus {
    #[default]
    Running,
    Complete,
    Failed,
    Cancelled,
}

impl TransferStatus {
    /// As JSON spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Complete => "complete",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}
