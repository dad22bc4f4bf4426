//! The backups that a volume's schedule begins.

use pannier_model::{Alarm, Dice, Goal, Span, Transfer, TransferId, VolumeKey};
use pannier_state::{Command, State, TransferChange};

/// So many run at once, by the number of nodes, so that a common hour does not have every disk read together.
const AT_ONCE_MIN: usize = 2;
const AT_ONCE_MAX: usize = 32;
const TURN_INTERVAL: Span = Span::secs(5);

/// `None` unless one is due, and may begin.
pub fn due_backup(state: &State, key: &VolumeKey, alarm: &mut Alarm, dice: &mut Dice) -> Option<Command> {
    let volume = state.volume(key).filter(|volume| !volume.deleting)?;
    let due = volume.backup.as_ref()?.next_due(&volume.backups)?;
    // After a restore of the servers, no disk can be mounted for a while.
    let is_in_doubt = state.is_settling();
    if !alarm.has_reached(due) || state.transfers_of(key).any(Transfer::is_open) {
        return None;
    }
    let running = state.active_transfers().filter(|it| it.is_open() && it.goal == Goal::ScheduledBackup).count();
    if is_in_doubt || running >= (state.node_count() / 2).clamp(AT_ONCE_MIN, AT_ONCE_MAX) {
        alarm.has_waited(TURN_INTERVAL);
        return None;
    }
    let id = TransferId::from_bits(dice.id());
    let transfer = Transfer { id, volume: key.clone(), goal: Goal::ScheduledBackup, ..Transfer::default() };
    Some(Command::Transfer(TransferChange::Begin(transfer).into()))
}
