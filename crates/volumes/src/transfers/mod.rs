//! The next step of a backup, a restore or a move.
//!
//! A transfer has no way of its own to reach a disk. It has errands make and remove disks, and a *helper*, which is a
//! job without tasks, mount them. So every rule about writers holds for it as for any job. The volume's own disk is
//! never written: its place is taken, in one commit, by a disk that is already whole.

mod chores;
mod disks;
mod helper;
mod leftovers;
mod schedule;

use pannier_model::{
    Ability, Alarm, AllocId, Allocation, Dice, Errand, Eviction, Goal, Leftover, Span, Timestamp, Transfer,
    TransferSetback, TransferStage, Volume,
};
use pannier_state::{Command, State, TransferChange, TransferRefusal};

pub use self::schedule::due_backup;

/// How often a transfer begins again with a new disk.
const RESTARTS_MAX: u32 = 3;
/// Its snapshots are archives, which fail on a file that grows and lose the files' owners.
const DRIVER_WITH_UNFAITHFUL_SNAPSHOTS: &str = "nfs.csi.k8s.io";

/// Why a transfer has no step to take now.
#[derive(Clone, Copy, Debug)]
pub enum TransferHold<'a> {
    /// An earlier one of the volume.
    Turn(&'a Transfer),
    Errand(&'a Errand),
    /// Its helper has yet to be placed, or to have its volumes mounted.
    Helper,
    Chore,
    Retry(Timestamp),
    /// One of the volume's users has yet to start or to stop.
    User(&'a Allocation),
    /// It has ended, and something that it made cannot be removed yet.
    Leftover(&'a Leftover),
    Over,
}

type Next<'a> = Result<Command, TransferHold<'a>>;

/// One step at a time: apply it, and ask again.
pub fn transfer_step<'a>(state: &'a State, transfer: &'a Transfer, alarm: &mut Alarm, dice: &mut Dice) -> Next<'a> {
    let mut stepper = Stepper { state, transfer, alarm, dice };
    let tidying = stepper.remove_leftovers();
    if tidying.is_ok() || !transfer.is_open() {
        return tidying;
    }
    let command = stepper.go_on()?;
    // Its plugin may have changed since the transfer was accepted.
    match state.clone().apply(stepper.alarm.now(), &command) {
        Ok(_) => Ok(command),
        Err(refusal) => stepper.fail(refusal),
    }
}

struct Stepper<'a, 'turn> {
    state: &'a State,
    transfer: &'a Transfer,
    alarm: &'turn mut Alarm,
    dice: &'turn mut Dice,
}

/// Ends whatever the present stage has under way.
fn leave_stage(transfer: &mut Transfer, now: Timestamp) {
    if transfer.stage() == Some(TransferStage::Snapshot) && transfer.snapshot.is_none() {
        transfer.leftovers.extend(transfer.errand.map(Leftover::SnapshotOf));
    }
    transfer.leftovers.extend(transfer.helper.take().map(Leftover::Helper));
    transfer.errand = None;
    transfer.chore = None;
    transfer.failures = 0;
    transfer.last_failure = None;
    transfer.stage_since = now;
}

/// Gives up the disk and the snapshot that it has made.
fn abandon_disks(transfer: &mut Transfer) {
    let has_made = transfer.stages.iter().take(transfer.stages_done + 1).any(|stage| *stage == TransferStage::Make);
    let target = has_made.then(|| Leftover::Volume(transfer.target().id));
    let snapshot = transfer.snapshot.take().map(|snapshot| Leftover::Snapshot(snapshot.id));
    transfer.leftovers.extend(target.into_iter().chain(snapshot));
}

impl<'a> Stepper<'a, '_> {
    fn change(&self, edit: impl FnOnce(&mut Transfer)) -> Next<'a> {
        let mut transfer = self.transfer.clone();
        edit(&mut transfer);
        Ok(Command::Transfer(TransferChange::Advance(transfer).into()))
    }

    fn finish_stage(&self, edit: impl FnOnce(&mut Transfer)) -> Next<'a> {
        self.change(|transfer| {
            edit(transfer);
            leave_stage(transfer, self.alarm.now());
            transfer.stages_done += 1;
        })
    }

    fn fail(&self, why: impl ToString) -> Next<'a> {
        self.change(|transfer| _ = transfer.setback.get_or_insert(TransferSetback::Failed(why.to_string())))
    }

    fn end(&self) -> Next<'a> {
        self.change(|transfer| {
            leave_stage(transfer, self.alarm.now());
            abandon_disks(transfer);
            transfer.ended_at = Some(self.alarm.now());
        })
    }

    /// A lost node may still write to the target, and a new disk needs no proof that it has stopped.
    fn start_over(&self, why: String) -> Next<'a> {
        if self.transfer.onto.is_some() || self.transfer.restarts >= RESTARTS_MAX {
            return self.fail(why);
        }
        self.change(|transfer| {
            leave_stage(transfer, self.alarm.now());
            abandon_disks(transfer);
            transfer.stages.clear();
            transfer.stages_done = 0;
            transfer.restarts += 1;
            transfer.result = None;
        })
    }

    fn has_waited_in_stage(&mut self, patience: Span) -> bool {
        self.alarm.has_reached(self.transfer.stage_since + patience)
    }

    fn go_on(&mut self) -> Next<'a> {
        let Self { state, transfer, .. } = *self;
        let volume =
            state.volume(&transfer.volume).filter(|it| it.create_index == transfer.volume_index && !it.deleting);
        let Some(volume) = volume else {
            return if transfer.setback.is_some() { self.end() } else { self.fail("the volume was deleted") };
        };
        if transfer.setback.is_some() {
            return self.wind_down(volume);
        }
        let Some(stage) = transfer.stage() else {
            return if transfer.stages.is_empty() { self.set_out(volume) } else { self.end() };
        };
        match stage {
            TransferStage::Before => self.run_before(volume),
            TransferStage::After if transfer.prepared.is_empty() => self.finish_stage(|_| ()),
            TransferStage::After => self.run_after(volume),
            TransferStage::Snapshot | TransferStage::Ripen => self.take_snapshot(volume, stage),
            TransferStage::Make => self.make_target(volume),
            TransferStage::Backup => self.back_up(volume),
            TransferStage::RequireEmpty | TransferStage::Restore => self.work_on_target(stage),
            TransferStage::FirstCopy => self.copy_first(volume),
            TransferStage::Close => self.close(volume),
            TransferStage::LastCopy => self.copy_last(volume),
            TransferStage::Switch => self.switch(volume),
        }
    }

    /// A holder that was told to prepare is always told that it is over.
    fn wind_down(&mut self, volume: &'a Volume) -> Next<'a> {
        let transfer = self.transfer;
        let after = transfer.stages.iter().position(|stage| *stage == TransferStage::After);
        match after.filter(|_| !transfer.prepared.is_empty()) {
            Some(after) if after == transfer.stages_done => self.run_after(volume),
            Some(after) => self.change(|transfer| {
                leave_stage(transfer, self.alarm.now());
                transfer.stages_done = after;
            }),
            None => self.end(),
        }
    }

    fn set_out(&self, volume: &Volume) -> Next<'a> {
        use TransferStage::*;
        let Self { state, transfer, .. } = *self;
        if let Some(earlier) = state.transfers_of(&volume.key).find(|it| it.is_open()).filter(|it| it.id != transfer.id)
        {
            return Err(TransferHold::Turn(earlier));
        }
        if transfer.goal.is_backup() && state.backup_settings().is_none() {
            return self.fail(TransferRefusal::NoStore);
        }
        let plugin = &volume.disk.plugin;
        let has_snapshots =
            [Ability::Snapshot, Ability::Create].into_iter().all(|it| state.check_ability(plugin, it).is_ok())
                && state.plugin(plugin).is_some_and(|plugin| plugin.provider != DRIVER_WITH_UNFAITHFUL_SNAPSHOTS);
        let provide = if transfer.onto.is_some() { RequireEmpty } else { Make };
        let stages = match transfer.goal {
            Goal::Backup | Goal::ScheduledBackup if has_snapshots => vec![Before, Snapshot, After, Ripen, Make, Backup],
            Goal::Backup | Goal::ScheduledBackup => vec![Before, Backup, After],
            Goal::RestoreBackup { .. } => vec![provide, Restore, Close, Switch],
            Goal::RestoreSnapshot(_) => vec![Make, Close, Switch],
            Goal::RestoreKept => vec![Close, Switch],
            Goal::Move(_) => vec![provide, FirstCopy, Close, LastCopy, Switch],
        };
        self.change(|transfer| {
            transfer.stages = stages;
            transfer.stage_since = self.alarm.now();
        })
    }

    /// Those that wait for the volume or hold it, apart from the transfer's own.
    fn users(&self, volume: &'a Volume) -> Vec<(&'a Allocation, &'a pannier_model::Claim)> {
        let is_own = |alloc: &Allocation| self.transfer.helpers().any(|job| *job == alloc.job_key());
        self.state.claims_on(&volume.disk).filter(|(alloc, _)| !is_own(alloc)).collect()
    }

    /// One on a lost node is not waited for. It keeps the earlier disk, and a move's last copy waits for its fence.
    fn close(&self, volume: &'a Volume) -> Next<'a> {
        let users = self.users(volume).into_iter().map(|(alloc, _)| alloc);
        let users: Vec<_> = users.filter(|alloc| alloc.is_live() || self.state.is_node_ready(alloc.node)).collect();
        let is_staying = |alloc: &&&Allocation| alloc.is_live() && alloc.evict != Some(Eviction::Operator);
        let staying: Vec<AllocId> = users.iter().filter(is_staying).map(|alloc| alloc.id).collect();
        match users.first() {
            _ if !staying.is_empty() => Ok(Command::Evict { allocs: staying, why: Eviction::Operator }),
            Some(user) => Err(TransferHold::User(user)),
            None => self.finish_stage(|_| ()),
        }
    }

    fn switch(&self, volume: &'a Volume) -> Next<'a> {
        let state = self.state;
        let target = state.volume(&self.transfer.target());
        for each in [volume].into_iter().chain(target) {
            if let Some((user, _)) = state.claims_on(&each.disk).find(|(alloc, _)| alloc.is_live()) {
                return Err(TransferHold::User(user));
            }
            // Its outcome would go to the wrong disk. One that is only tried again ends with the switch.
            if let Some(errand) = state.errands_on(&each.disk).find(|errand| errand.call.is_some()) {
                return Err(TransferHold::Errand(errand));
            }
        }
        Ok(Command::Transfer(TransferChange::Switch(self.transfer.id).into()))
    }
}
