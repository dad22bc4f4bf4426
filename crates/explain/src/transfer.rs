//! Backups, restores and moves: how far each has come, and how a volume's backups stand.

use pannier_model::{
    Alarm, BackupHistory, BackupPolicy, ByteProgress, ChoreNews, Dice, Goal, Timestamp, Transfer, TransferSetback,
    Volume,
};
use pannier_volumes::{TransferHold, transfer_step};
use pannier_wire::{self as wire, BackupStanding, Cause, TransferStatus, Waiting};

use crate::{Explainer, alloc_name};

fn transfer_name(transfer: &Transfer) -> String {
    format!("{} {}", transfer.goal.noun(), transfer.id.short())
}

impl Explainer<'_> {
    /// A transfer as the API shows it.
    pub fn transfer(&self, transfer: &Transfer) -> wire::Transfer {
        let (status, error) = match &transfer.setback {
            Some(TransferSetback::Failed(why)) => (TransferStatus::Failed, Some(why.clone())),
            Some(TransferSetback::Cancelled) => (TransferStatus::Cancelled, None),
            None => (TransferStatus::Complete, None),
        };
        let bytes = match transfer.chore.as_ref().map(|chore| &chore.news) {
            Some(ChoreNews::Running(bytes)) => *bytes,
            _ => ByteProgress::default(),
        };
        let stage = match transfer.stage() {
            _ if !transfer.is_open() => "",
            _ if transfer.setback.is_some() => "winding down",
            Some(stage) => stage.description(),
            None if transfer.stages.is_empty() => "waiting for its turn",
            None => "ending",
        };
        let mut wait = self.transfer_wait(transfer);
        wait.iter_mut().for_each(|wait| wait.put_in_words(self.now));
        wire::Transfer {
            id: transfer.id,
            volume: transfer.volume.id.clone(),
            namespace: transfer.volume.namespace.clone(),
            kind: transfer.goal.noun().into(),
            is_scheduled: transfer.goal == Goal::ScheduledBackup,
            status: if transfer.is_open() { TransferStatus::Running } else { status },
            stage: stage.into(),
            stages_done: transfer.stages_done,
            stages_total: transfer.stages.len(),
            bytes_done: bytes.done,
            bytes_total: bytes.total,
            backup: transfer.result.as_ref().and_then(|result| result.backup.clone()),
            kept_volume: self.state.volume(&transfer.kept()).map(|kept| kept.key.id.clone()),
            error,
            wait,
            began_at: transfer.began_at.into(),
            ended_at: transfer.ended_at.into(),
            create_index: transfer.create_index,
        }
    }

    /// `None` once it has ended.
    pub(crate) fn transfer_wait(&self, transfer: &Transfer) -> Option<Waiting> {
        if !transfer.is_open() {
            return None;
        }
        let cancel = format!("`pannier volume transfer cancel {}` is run", transfer.id.short());
        let waiting = |what: String| {
            Waiting::new(Cause::Transfer, transfer.stage_since, what, format!("that has happened, or {cancel}"))
        };
        let work = transfer.stage().map_or("its work", |stage| stage.description());
        let wait = match transfer_step(self.state, transfer, &mut Alarm::new(self.now), &mut Dice::new(0)) {
            Err(TransferHold::Turn(earlier)) => waiting(format!("{} to end", transfer_name(earlier))),
            Err(TransferHold::Errand(errand)) => self.errand_wait(errand),
            Err(TransferHold::Helper) => {
                let helper = transfer.helper.as_ref().and_then(|job| self.state.job(job));
                let own = helper.and_then(|job| self.job_waits(job).into_iter().next());
                own.unwrap_or_else(|| waiting("a node to mount its disk".into()))
            }
            Err(TransferHold::Chore) => {
                waiting(format!("{} to finish {work}", self.node_name(transfer.chore.as_ref()?.node)))
            }
            Err(TransferHold::Retry(at)) => waiting(format!("another try at {work}")).retrying(at),
            Err(TransferHold::User(user)) => {
                let change = if user.is_live() && user.evict.is_none() { "run" } else { "let go of the volume" };
                waiting(format!("{} to {change}", alloc_name(user)))
            }
            Ok(_) | Err(TransferHold::Leftover(_) | TransferHold::Over) => waiting("its next step".into()),
        };
        let last_error = wait.last_error.clone().or_else(|| transfer.last_failure.clone().map(|(_, why)| why));
        Some(wait.after(last_error).by(transfer_name(transfer)))
    }

    /// Of a volume, or of the servers.
    pub fn backup_standing(&self, policy: Option<&BackupPolicy>, history: &BackupHistory) -> BackupStanding {
        BackupStanding {
            last_success: history.succeeded_at.into(),
            next_due: policy.and_then(|policy| policy.next_due(history)).into(),
            is_overdue: self.overdue_since(policy, history).is_some(),
            last_error: history.failure.as_ref().map(|(_, why)| why.clone()),
            pruning_error: history.pruning_error.clone(),
        }
    }

    fn overdue_since(&self, policy: Option<&BackupPolicy>, history: &BackupHistory) -> Option<Timestamp> {
        policy?.overdue_at(history).filter(|at| *at <= self.now)
    }

    /// Set while its latest backup has failed, or the next is overdue.
    pub(crate) fn backup_wait(&self, volume: &Volume) -> Option<Waiting> {
        let policy = volume.backup.as_deref();
        let failure = volume.backups.failure.as_ref();
        let since = failure.map(|(at, _)| *at).or_else(|| self.overdue_since(policy, &volume.backups))?;
        let what = format!("a backup of {} that succeeds", volume.key);
        let ends_when = format!("one does; `pannier volume backup create {}` makes one now", volume.key.id);
        let wait = Waiting::new(Cause::Backup, since, what, ends_when).after(failure.map(|(_, why)| why.clone()));
        let retry_at = policy.and_then(|policy| policy.next_due(&volume.backups));
        Some(Waiting { retry_at, ..wait.by(format!("volume {}", volume.key)) })
    }

    /// Those of its transfers and its backups, none of which keeps a job from the volume by itself.
    pub(crate) fn data_waits(&self, volume: &Volume) -> Vec<Waiting> {
        let of_transfers = self.state.transfers_of(&volume.key).filter_map(|transfer| self.transfer_wait(transfer));
        of_transfers.chain(self.backup_wait(volume)).collect()
    }

    pub(crate) fn backup_facts(&self, volume: &Volume) -> Vec<String> {
        let latest = volume.backups.succeeded_at.map(|at| format!("Its latest backup is {} old.", self.age(at)));
        let due = volume.backup.as_ref().and_then(|policy| policy.next_due(&volume.backups));
        let next = due.map(|at| format!("Its next backup is in {}.", self.time_until(at)));
        let kept = self.state.transfers_of(&volume.key).filter_map(|transfer| {
            let kept = &self.state.volume(&transfer.kept())?.key;
            Some(format!("The disk that it had before {} is kept as volume {kept}.", transfer_name(transfer)))
        });
        latest.into_iter().chain(next).chain(kept).collect()
    }
}
