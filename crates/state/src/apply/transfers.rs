//! Beginning and ending transfers, and the switch that gives a volume another disk.

use std::sync::Arc;

use pannier_model::{
    Ability, BackupHistory, BackupPolicy, BackupSettings, BackupStore, CallError, CallErrorKind, ChoreId, ChoreNews,
    Genesis, Goal, NodeId, ScheduledSnapshots, Timestamp, Transfer, TransferId, TransferSetback, TransferStage, Volume,
    VolumeKey,
};

use super::Writer;
use crate::refusal::require;
use crate::{Refusal, TransferChange, TransferRefusal};

impl Writer<'_> {
    pub fn change_transfers(&mut self, change: &TransferChange) -> Result<(), Refusal> {
        match change {
            TransferChange::SetStore(store, policy) => self.set_store(store, policy),
            TransferChange::NoteOwnBackup { began_at, outcome } => self.edit_backup_settings(|settings, now| {
                settings.history.tried_at = *began_at;
                note_backup(&mut settings.history, *began_at, now, outcome.clone());
            }),
            TransferChange::Begin(transfer) => self.begin_transfer(transfer)?,
            TransferChange::Cancel(id) => {
                let transfer = self.open_transfer(*id)?;
                self.cancel_transfer(transfer);
            }
            TransferChange::Advance(transfer) => {
                require(self.state.transfer(transfer.id).is_some(), "a step of a transfer that does not exist")?;
                self.put_transfer(transfer.clone());
            }
            TransferChange::Switch(id) => self.switch(*id)?,
        }
        Ok(())
    }

    fn set_store(&mut self, store: &BackupStore, policy: &BackupPolicy) {
        let earlier = self.state.backup_settings().filter(|earlier| earlier.store.url == store.url);
        let history = earlier.map(|earlier| earlier.history.clone()).unwrap_or_default();
        let history = BackupHistory { scheduled_at: self.at, ..history };
        let settings = BackupSettings { store: store.clone(), policy: policy.clone(), history, outdated_at: self.at };
        self.state.transfers.settings = Some(settings.into());
        self.changes.assignments.extend(self.state.active_transfers().filter_map(|it| Some(it.chore.as_ref()?.node)));
    }

    fn edit_backup_settings(&mut self, edit: impl FnOnce(&mut BackupSettings, Timestamp)) {
        if let Some(settings) = &mut self.state.transfers.settings {
            edit(Arc::make_mut(settings), self.at);
        }
    }

    fn open_transfer(&self, id: TransferId) -> Result<Transfer, Refusal> {
        let transfer = self.state.transfer(id).ok_or(Refusal::Unknown { noun: "transfer", name: id.to_string() })?;
        if transfer.is_open() { Ok(transfer.clone()) } else { Err(TransferRefusal::Ended(transfer.goal.noun()).into()) }
    }

    fn cancel_transfer(&mut self, transfer: Transfer) {
        self.put_transfer(Transfer { setback: transfer.setback.or(Some(TransferSetback::Cancelled)), ..transfer });
    }

    fn begin_transfer(&mut self, asked: &Transfer) -> Result<(), Refusal> {
        let mut volume = self.volume(&asked.volume)?;
        let transfer = Transfer {
            volume_index: volume.create_index,
            create_index: self.index,
            began_at: self.at,
            stage_since: self.at,
            ..asked.clone()
        };
        if transfer.goal == Goal::ScheduledBackup {
            // It begins whatever is wrong, so that its failure is on record.
            volume.backups.tried_at = self.at;
            self.store_volume(volume);
        } else {
            self.check_transfer(&transfer, &volume)?;
        }
        // Whoever restores should not wait for a backup of what is to be replaced.
        let open = self.state.transfers_of(&asked.volume).filter(|other| other.is_open());
        for backup in open.filter(|_| asked.goal.noun() == "restore").cloned().collect::<Vec<_>>() {
            self.cancel_transfer(backup);
        }
        self.put_transfer(transfer);
        Ok(())
    }

    fn check_transfer(&self, transfer: &Transfer, volume: &Volume) -> Result<(), Refusal> {
        let state = &*self.state;
        if volume.deleting {
            return Err(Refusal::VolumeDeleting(volume.key.clone()));
        }
        self.check_unreserved(&volume.key)?;
        let needs_store = matches!(transfer.goal, Goal::Backup | Goal::RestoreBackup { .. });
        if needs_store && state.backup_settings().is_none() {
            return Err(TransferRefusal::NoStore.into());
        }
        let is_rival = |other: &&Transfer| other.is_open() && (transfer.goal.is_backup() || !other.goal.is_backup());
        if let Some(other) = state.transfers_of(&volume.key).find(is_rival) {
            return Err(under_way(&volume.key, other));
        }
        if transfer.goal.is_backup() {
            return Ok(());
        }
        self.check_sole_name(volume)?;
        let target = match (&transfer.onto, &transfer.goal) {
            (Some(_), _) => &self.checked_target(transfer, volume)?,
            (None, Goal::Move(recipe)) => recipe,
            (None, _) => volume,
        };
        let plugin = &target.disk.plugin;
        if transfer.onto.is_none() {
            state.check_ability(plugin, Ability::Create)?;
        }
        if volume.snapshot_schedule.is_some() || matches!(transfer.goal, Goal::RestoreSnapshot(_)) {
            state.check_ability(plugin, Ability::Snapshot)?;
        }
        match (volume.writing_capability(), target.writing_capability()) {
            (_, None) => Err(TransferRefusal::ReadOnly(target.key.clone()).into()),
            (Some(old), Some(new)) if old.attachment != new.attachment => {
                Err(TransferRefusal::OtherKind(volume.key.clone(), target.key.clone()).into())
            }
            _ => Ok(()),
        }
    }

    fn checked_target(&self, transfer: &Transfer, volume: &Volume) -> Result<Volume, Refusal> {
        let target = self.volume(&transfer.target())?;
        if target.key == volume.key {
            return Err(TransferRefusal::OntoItself(target.key).into());
        }
        if target.deleting {
            return Err(Refusal::VolumeDeleting(target.key));
        }
        self.check_sole_name(&target)?;
        self.check_unreserved(&target.key)?;
        if let Some(other) = self.state.transfers_of(&target.key).find(|other| other.is_open()) {
            return Err(under_way(&target.key, other));
        }
        let user = self.state.users_of(&target).find(|(alloc, _)| alloc.is_live());
        match user.map(|(alloc, _)| (alloc.id, alloc.name())) {
            Some((alloc, name)) => Err(Refusal::VolumeInUse { volume: target.key, alloc, name }),
            None => Ok(target),
        }
    }

    fn check_sole_name(&self, volume: &Volume) -> Result<(), Refusal> {
        let other = self.state.volumes_of(&volume.disk).find(|other| other.key != volume.key);
        let shared =
            |other: &Volume| TransferRefusal::SharedDisk { volume: volume.key.clone(), other: other.key.clone() };
        other.map_or(Ok(()), |other| Err(shared(other).into()))
    }

    /// Refuses a volume that a transfer is filling, or is about to give another disk.
    pub fn check_unreserved(&self, volume: &VolumeKey) -> Result<(), Refusal> {
        self.state.transfer_reserving(volume).map_or(Ok(()), |transfer| Err(under_way(volume, transfer)))
    }

    /// Takes in what a node says of a chore. News of one that no transfer awaits is dropped.
    pub fn observe_chore(&mut self, node: NodeId, id: ChoreId, news: &ChoreNews) {
        let Some(mut transfer) = self.state.transfer(id.transfer).cloned() else { return };
        let awaited = transfer.chore.as_mut().filter(|chore| (chore.id, chore.node) == (id, node));
        if let Some(chore) = awaited.filter(|chore| matches!(chore.news, ChoreNews::Running(_))) {
            chore.news = news.clone();
            self.put_transfer(transfer);
        }
    }

    fn put_transfer(&mut self, transfer: Transfer) {
        let new = Arc::new(transfer);
        let old = self.state.transfers.set(new.id, Some(new.clone()));
        let running = |transfer: &Transfer| {
            let chore = transfer.chore.as_ref().filter(|chore| matches!(chore.news, ChoreNews::Running(_)));
            chore.map(|chore| (chore.node, chore.id))
        };
        let chores = [old.as_deref().and_then(running), running(&new)];
        if chores[0] != chores[1] {
            self.changes.assignments.extend(chores.into_iter().flatten().map(|(node, _)| node));
        }
        self.changes.room |= old.as_ref().is_some_and(|old| old.reserves(&old.volume)) && !new.reserves(&new.volume);
        if old.is_some_and(|old| old.is_open()) && !new.is_open() {
            self.note_end(&new);
        }
    }

    fn note_end(&mut self, transfer: &Transfer) {
        self.changes.volumes.insert(transfer.volume.clone());
        let volume = self.state.volume(&transfer.volume).filter(|it| it.create_index == transfer.volume_index);
        let Some(mut volume) = volume.filter(|_| transfer.goal.is_backup()).cloned() else { return };
        let outcome = match &transfer.setback {
            None => Ok(transfer.result.as_ref().and_then(|result| result.pruning_error.clone())),
            Some(TransferSetback::Failed(why)) => Err(why.clone()),
            Some(TransferSetback::Cancelled) => return,
        };
        // A cluster that is rebuilt has to know of each volume that has a backup.
        if outcome.is_ok() && volume.backups.succeeded_at.is_none() {
            self.edit_backup_settings(|settings, now| settings.outdated_at = now);
        }
        note_backup(&mut volume.backups, transfer.began_at, self.at, outcome);
        self.store_volume(volume);
    }

    fn switch(&mut self, id: TransferId) -> Result<(), Refusal> {
        let transfer = self.open_transfer(id)?;
        let is_due = transfer.stage() == Some(TransferStage::Switch) && transfer.setback.is_none();
        require(is_due, "a switch before the copy is whole")?;
        let old = self.volume(&transfer.volume)?;
        let target = self.volume(&transfer.target())?;
        let is_used = |volume: &Volume| self.state.claims_on(&volume.disk).any(|(alloc, _)| alloc.is_live());
        require(!is_used(&old) && !is_used(&target), "a switch under an allocation")?;
        if self.state.volume(&transfer.kept()).is_some() {
            return Err(Refusal::VolumeExists(transfer.kept()));
        }

        let errands = [&old, &target].map(|volume| self.state.errands_for(&volume.key).cloned().collect::<Vec<_>>());
        for errand in errands.concat() {
            require(errand.call.is_none(), "a switch under a call")?;
            self.end_errand(errand, Err(CallError::new(CallErrorKind::Refused, "the volume got another disk")));
        }
        self.state.set_volume(&target.key, None);
        let (new, kept) = switched(old, target, transfer.kept());
        for volume in [new, Volume { create_index: self.index, ..kept }] {
            let mut disk = self.disk(&volume.disk);
            disk.attachments.iter_mut().for_each(|attachment| attachment.volume = volume.key.clone());
            self.put_disk(disk);
            self.store_volume(volume);
        }
        self.edit_backup_settings(|settings, now| settings.outdated_at = now);
        self.put_transfer(Transfer { stages_done: transfer.stages.len(), ended_at: Some(self.at), ..transfer });
        Ok(())
    }

    /// After a restore. One that the backup shows as under way may have switched since, so that what it would remove
    /// is the volume's present disk.
    pub fn drop_transfers(&mut self) {
        for transfer in self.state.active_transfers().cloned().collect::<Vec<_>>() {
            for job in transfer.helpers() {
                self.state.set_job(job, None);
            }
            let why = || TransferSetback::Failed("the servers were restored from a backup".into());
            let dropped = Transfer {
                setback: transfer.setback.clone().or_else(|| transfer.is_open().then(why)),
                ended_at: transfer.ended_at.or(Some(self.at)),
                helper: None,
                chore: None,
                leftovers: Vec::new(),
                ..transfer
            };
            self.state.transfers.set(dropped.id, Some(dropped.into()));
        }
    }
}

fn under_way(volume: &VolumeKey, transfer: &Transfer) -> Refusal {
    TransferRefusal::UnderWay { volume: volume.clone(), noun: transfer.goal.noun(), id: transfer.id }.into()
}

fn note_backup(
    history: &mut BackupHistory,
    began_at: Timestamp,
    now: Timestamp,
    outcome: Result<Option<String>, String>,
) {
    match outcome {
        Ok(pruning_error) => {
            history.succeeded_at = Some(began_at);
            history.failure = None;
            history.pruning_error = pruning_error;
        }
        Err(why) => history.failure = Some((now, why)),
    }
}

/// The volume with the target's disk and all that belongs to that, and the one that keeps its earlier disk.
fn switched(old: Volume, target: Volume, kept: VolumeKey) -> (Volume, Volume) {
    let (own_snapshots, left_snapshots) = match old.disk.plugin == target.disk.plugin {
        true => (old.scheduled_snapshots.clone(), ScheduledSnapshots::default()),
        false => (ScheduledSnapshots { kept: Vec::new(), ..old.scheduled_snapshots }, old.scheduled_snapshots.clone()),
    };
    let new = Volume {
        key: old.key.clone(),
        // A registered disk may have been made under its volume's name.
        name: if target.genesis.name.is_some() { old.name.clone() } else { target.name.clone() },
        // The volume's file is to match as it did.
        genesis: Genesis { snapshot: old.genesis.snapshot.clone(), clone: old.genesis.clone.clone(), ..target.genesis },
        ownership: old.ownership,
        snapshot_schedule: old.snapshot_schedule.clone(),
        scheduled_snapshots: own_snapshots,
        backup: old.backup.clone(),
        backups: old.backups.clone(),
        create_index: old.create_index,
        ..target
    };
    let kept = Volume {
        key: kept,
        genesis: Genesis { name: Some(old.disk_name()), ..old.genesis.clone() },
        snapshot_schedule: None,
        scheduled_snapshots: left_snapshots,
        backup: None,
        backups: BackupHistory::default(),
        ..old
    };
    (new, kept)
}
