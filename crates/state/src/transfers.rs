//! Reading backups, restores and moves.

use std::sync::Arc;

use imbl::OrdMap;
use pannier_model::{
    BackupPolicy, BackupSettings, BackupStore, ChoreNews, ChoreOrder, Index, JobKey, Leftover, NodeId, SnapshotId,
    Timestamp, Transfer, TransferId, VolumeKey,
};
use serde::{Deserialize, Serialize};

use crate::State;
use crate::index::Links;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Transfers {
    pub settings: Option<Arc<BackupSettings>>,
    pub all: OrdMap<TransferId, Arc<Transfer>>,
    /// These two are oldest first.
    by_volume: Links<VolumeKey, (Index, TransferId)>,
    active: Links<(), (Index, TransferId)>,
}

/// What can be done to transfers, and to the store of backups.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TransferChange {
    /// With the policy for the servers' own backups.
    SetStore(BackupStore, BackupPolicy),
    /// A backup of the servers has ended. A success may bring the reason why old ones were not removed.
    NoteOwnBackup {
        began_at: Timestamp,
        outcome: Result<Option<String>, String>,
    },
    Begin(Transfer),
    Cancel(TransferId),
    /// What the leader has made of one.
    Advance(Transfer),
    /// Gives the volume its target's disk, keeps the earlier disk as a volume, and ends the transfer.
    Switch(TransferId),
}

/// Why a transfer cannot begin, or a volume cannot be changed under one.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum TransferRefusal {
    #[error("the cluster has no store for backups; `pannier backup init` sets one")]
    NoStore,
    #[error("volume {volume} is part of {noun} {}; wait for that, or run `pannier volume transfer cancel {}`", id.short(), id.short())]
    UnderWay { volume: VolumeKey, noun: &'static str, id: TransferId },
    #[error("that {0} has ended already")]
    Ended(&'static str),
    #[error(
        "volume {other} is the same disk as {volume}, and would keep the earlier data; deregister one of them first"
    )]
    SharedDisk { volume: VolumeKey, other: VolumeKey },
    #[error("volume {0} cannot take its own place")]
    OntoItself(VolumeKey),
    #[error("volume {0} has no capability that writes")]
    ReadOnly(VolumeKey),
    #[error("one of volumes {0} and {1} is a block device, and the other a file system")]
    OtherKind(VolumeKey, VolumeKey),
}

impl Transfers {
    /// Stores a record, or removes it if given `None`.
    pub fn set(&mut self, id: TransferId, new: Option<Arc<Transfer>>) -> Option<Arc<Transfer>> {
        let before = match &new {
            Some(new) => self.all.insert(id, new.clone()),
            None => self.all.remove(&id),
        };
        let [old, new] = [before.as_deref(), new.as_deref()];
        self.by_volume.relink(old, new, |each| [(each.volume.clone(), (each.create_index, id))]);
        self.active.relink(old, new, |each| each.is_active().then_some(((), (each.create_index, id))));
        before
    }
}

impl State {
    /// `None` until an operator has set a store.
    pub fn backup_settings(&self) -> Option<&BackupSettings> {
        self.transfers.settings.as_deref()
    }

    pub fn transfer(&self, id: TransferId) -> Option<&Transfer> {
        self.transfers.all.get(&id).map(Arc::as_ref)
    }

    /// Also those that are over.
    pub fn transfers(&self) -> impl Iterator<Item = &Transfer> {
        self.transfers.all.values().map(Arc::as_ref)
    }

    /// Oldest first, also those that are over.
    pub fn transfers_of(&self, volume: &VolumeKey) -> impl Iterator<Item = &Transfer> + use<'_> {
        self.transfers.by_volume.of(volume).filter_map(|&(_, id)| self.transfer(id))
    }

    /// Those that are open or have something left to remove, oldest first. They are few.
    pub fn active_transfers(&self) -> impl Iterator<Item = &Transfer> {
        self.transfers.active.of(&()).filter_map(|&(_, id)| self.transfer(id))
    }

    /// The transfer that keeps all jobs but its helper from this volume.
    pub fn transfer_reserving(&self, volume: &VolumeKey) -> Option<&Transfer> {
        self.active_transfers().find(|transfer| transfer.reserves(volume))
    }

    /// The transfer for which this job mounts volumes.
    pub fn transfer_helped_by(&self, job: &JobKey) -> Option<&Transfer> {
        self.active_transfers().find(|transfer| transfer.helper.as_ref() == Some(job))
    }

    /// Whether a transfer has taken this snapshot for itself, and is done with it.
    pub fn is_left_over(&self, snapshot: &SnapshotId) -> bool {
        self.active_transfers().any(|transfer| transfer.leftovers.contains(&Leftover::Snapshot(snapshot.clone())))
    }

    pub(crate) fn chore_orders(&self, node: NodeId) -> Vec<ChoreOrder> {
        let chores = self.active_transfers().filter_map(|transfer| transfer.chore.as_ref());
        let running = chores.filter(|chore| chore.node == node && matches!(chore.news, ChoreNews::Running(_)));
        let orders = running.map(|chore| {
            let settings = self.backup_settings().filter(|_| chore.work.needs_store());
            ChoreOrder { id: chore.id, work: chore.work.clone(), store: settings.map(|it| it.store.clone()) }
        });
        orders.collect()
    }
}
