//! Removing what a transfer has made for itself. That holds up neither the transfer nor the next one.

use pannier_model::{CallKind, Done, Errand, ErrandId, EvalId, Leftover, SnapshotId, Span, VolumeKey, Work};
use pannier_state::Command;

use super::{Next, Stepper, TransferHold};

/// Before a delete that the plugin has refused is asked for again. Its errand is on record for about as long.
const RETRY_AFTER: Span = Span::secs(30);

/// What a leftover needs.
enum Removal {
    Do(Command),
    Wait,
    Replace(Option<Leftover>),
}

impl<'a> Stepper<'a, '_> {
    pub(super) fn remove_leftovers(&mut self) -> Next<'a> {
        let leftovers = &self.transfer.leftovers;
        for (at, leftover) in leftovers.iter().enumerate() {
            match self.removal(leftover) {
                Removal::Do(command) => return Ok(command),
                Removal::Replace(next) => return self.change(|transfer| _ = transfer.leftovers.splice(at..=at, next)),
                Removal::Wait => {}
            }
        }
        Err(leftovers.first().map_or(TransferHold::Over, TransferHold::Leftover))
    }

    fn removal(&mut self, leftover: &Leftover) -> Removal {
        let state = self.state;
        match leftover {
            Leftover::Helper(job) if state.job(job).is_some() => {
                Removal::Do(Command::StopJob { job: job.clone(), purge: true, eval: EvalId::from_bits(self.dice.id()) })
            }
            Leftover::Helper(job) => {
                let is_stopping = state.allocs_of(job).any(|it| !it.is_finished() && state.is_node_ready(it.node));
                if is_stopping { Removal::Wait } else { Removal::Replace(None) }
            }
            Leftover::Volume(id) => {
                self.remove_volume(&VolumeKey::new(self.transfer.volume.namespace.clone(), id.clone()))
            }
            Leftover::SnapshotOf(errand) => match state.errand(*errand).map(|errand| &errand.outcome) {
                Some(None) => Removal::Wait,
                Some(Some(Ok(Done::Snapshot(taken)))) => Removal::Replace(Some(Leftover::Snapshot(taken.id.clone()))),
                _ => Removal::Replace(None),
            },
            Leftover::Snapshot(id) => self.remove_snapshot(id),
        }
    }

    /// An errand that the state would refuse, as for a disk that is still attached, waits.
    fn begin(&mut self, errand: Errand) -> Removal {
        let ended = self.state.errands().filter(|it| it.volume == errand.volume && it.work == errand.work);
        let last_end = ended.map(|earlier| earlier.since).max();
        if last_end.is_some_and(|at| !self.alarm.has_reached(at + RETRY_AFTER)) {
            return Removal::Wait;
        }
        let command = Command::BeginErrand(errand.into());
        if self.state.clone().apply(self.alarm.now(), &command).is_ok() { Removal::Do(command) } else { Removal::Wait }
    }

    fn remove_volume(&mut self, key: &VolumeKey) -> Removal {
        let state = self.state;
        if [CallKind::Create, CallKind::Delete].into_iter().any(|kind| state.errand_to(kind, key).is_some()) {
            return Removal::Wait;
        }
        match state.volume(key) {
            Some(volume) if state.claims_on(&volume.disk).next().is_some() => Removal::Wait,
            Some(volume) => {
                let errand = Errand::on(ErrandId::from_bits(self.dice.id()), volume, Work::Delete);
                self.begin(errand)
            }
            None => Removal::Replace(None),
        }
    }

    /// Some storage cannot delete a snapshot while a disk that was made from it exists. It is asked again until it can.
    fn remove_snapshot(&mut self, id: &SnapshotId) -> Removal {
        let Self { state, transfer, .. } = *self;
        let volume = state.volume(&transfer.volume).filter(|volume| volume.create_index == transfer.volume_index);
        let is_known =
            |volume: &&pannier_model::Volume| state.recorded_snapshot_owner(&volume.disk.plugin, id).is_some();
        let Some(volume) = volume.filter(is_known) else { return Removal::Replace(None) };
        let work = Work::Prune(id.clone());
        let is_read = |leftover: &Leftover| match leftover {
            Leftover::Volume(made) => {
                let made = state.volume(&VolumeKey::new(volume.key.namespace.clone(), made.clone()));
                made.is_none_or(|made| made.genesis.snapshot.as_ref() == Some(id))
            }
            _ => false,
        };
        if transfer.leftovers.iter().any(is_read) || state.errands_for(&volume.key).any(|errand| errand.work == work) {
            return Removal::Wait;
        }
        let errand = Errand::on(ErrandId::from_bits(self.dice.id()), volume, work);
        self.begin(errand)
    }
}
