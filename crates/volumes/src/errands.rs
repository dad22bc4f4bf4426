//! The next step of a volume's errands, and those that its schedule begins.

use pannier_model::{
    Alarm, Attachment, CallError, CallErrorKind, CallId, Claim, ClaimState, Dice, Done, Errand, ErrandId, NodeId,
    Timestamp, Usage, Volume, VolumeKey, Work,
};
use pannier_state::{Command, Doubt, ErrandStep, State};

use crate::controller::controller_for;
use crate::replicas;

/// Why an errand's call is not being made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrandHold {
    BackingOff,
    /// It needs the disk off every node.
    InUse,
    /// The disk has another call in flight.
    TakingTurns,
    NoController,
    /// The disk is replicated, so there is no call to make: its copies' nodes do the work.
    Copies,
    /// Until then an unanswered delete may land. Many plugins would give the new disk the ID that it names.
    EarlierDelete(Timestamp),
    /// A backup was restored, and the disk that is to be destroyed may have a writer that it does not know of.
    Restored(Doubt),
}

/// The next step of a volume's errand, if one can be taken now.
pub fn errand_step(state: &State, volume: &VolumeKey, alarm: &mut Alarm, dice: &mut Dice) -> Option<Command> {
    if state.is_settling() {
        return None;
    }
    for errand in state.errands_for(volume).filter(|errand| errand.call.is_none()) {
        let step = outcome_without_call(state, errand, alarm).map(ErrandStep::End).or_else(|| {
            let runner = errand_hold(state, errand, alarm).ok()?;
            Some(ErrandStep::Call { id: CallId::from_bits(dice.id()), runner })
        });
        if let Some(step) = step {
            return Some(Command::StepErrand { errand: errand.id, step });
        }
        if errand.disk.plugin.is_replicated() {
            let may_fail_again = errand_hold(state, errand, alarm) != Err(ErrandHold::BackingOff);
            if let Some(command) = replicas::errand_command(state, errand, may_fail_again) {
                return Some(command);
            }
        }
    }
    let volume = state.volume(volume).filter(|volume| !volume.deleting)?;
    let work = scheduled_work(state, volume, alarm)?;
    Some(Command::BeginErrand(Errand::on(ErrandId::from_bits(dice.id()), volume, work).into()))
}

/// The node whose controller can make the errand's next call now.
pub fn errand_hold(state: &State, errand: &Errand, alarm: &mut Alarm) -> Result<NodeId, ErrandHold> {
    let is_attached = || state.attachments_of(&errand.disk).iter().any(Attachment::blocks);
    if matches!(errand.work, Work::Expand { is_offline: true, .. }) && is_attached() {
        return Err(ErrandHold::InUse);
    }
    if let Some(until) = earlier_delete(state, errand).filter(|until| !alarm.has_reached(*until)) {
        return Err(ErrandHold::EarlierDelete(until));
    }
    // A failure that seems to lie ahead was stamped by a clock that has since been set back.
    let failure = errand.failure.as_ref().filter(|failure| failure.at <= alarm.now());
    if failure.and(errand.retry_at()).is_some_and(|at| !alarm.has_reached(at)) {
        return Err(ErrandHold::BackingOff);
    }
    if errand.disk.plugin.is_replicated() {
        return Err(ErrandHold::Copies);
    }
    if let Some(doubt) = doubt_about_delete(state, errand) {
        return Err(ErrandHold::Restored(doubt));
    }
    if state.is_calling(&errand.disk) {
        return Err(ErrandHold::TakingTurns);
    }
    let was_unreachable = failure.is_some_and(|failure| failure.error.kind == CallErrorKind::NotSent);
    let last = errand.last_controller;
    let places = match &errand.work {
        Work::Create { volume, .. } => volume.genesis.places(),
        _ => state.places_of(&errand.disk),
    };
    controller_for(state, &errand.disk.plugin, places, last, last.filter(|_| was_unreachable))
        .ok_or(ErrandHold::NoController)
}

/// A delete waits for all that a sole writer would.
fn doubt_about_delete(state: &State, errand: &Errand) -> Option<Doubt> {
    let Work::Delete = errand.work else { return None };
    state.doubt_about(&Claim {
        name: String::new(),
        volume: errand.volume.clone(),
        disk: errand.disk.clone(),
        usage: Usage::default(),
        state: ClaimState::Waiting,
    })
}

fn earlier_delete(state: &State, errand: &Errand) -> Option<Timestamp> {
    let Work::Create { .. } = errand.work else { return None };
    let name = errand.disk.external_id.to_lowercase();
    let is_namesake = |other: &Errand| {
        let names = [other.disk_name.as_str(), &other.disk.external_id];
        other.disk.plugin == errand.disk.plugin && names.iter().any(|each| each.to_lowercase() == name)
    };
    let deletes = state.errands().filter(|other| other.work == Work::Delete);
    let deletes = deletes.filter(|other| other.volume == errand.volume || is_namesake(other));
    // One that is in flight belongs to a volume that was deregistered by force.
    deletes.map(|it| it.call.map_or(it.in_doubt_until, |call| call.started_at + Attachment::LATE_LANDING)).max()
}

/// How the errand ends, if another call would be in vain or is no longer wanted.
fn outcome_without_call(state: &State, errand: &Errand, alarm: &mut Alarm) -> Option<Result<Done, CallError>> {
    let moot = |why: &str| Some(Err(CallError::new(CallErrorKind::Refused, why)));
    let refusal = errand.refusal().cloned().map(Err);
    if let Work::Create { customer, .. } = &errand.work {
        let Some(customer) = customer else { return refusal };
        // A job's create is repeated as it is: in another zone it could make a second disk.
        let job = state.job(&customer.job).filter(|job| job.current.index == customer.job_index);
        let is_wanted = job.is_some_and(|job| !job.current.stopped);
        return if is_wanted || !alarm.has_reached(errand.in_doubt_until) { None } else { moot("the job has changed") };
    }
    let Some(volume) = state.volume_of(errand) else { return moot("the volume was deregistered") };
    let last_error = errand.failure.as_ref().map(|failure| failure.error.clone());
    let given_up = last_error.filter(|_| errand.failures() >= Errand::PATIENCE);
    match (&errand.work, &volume.snapshot_schedule) {
        // The volume opens again only if its disk is known to be there.
        (Work::Delete, _) => refusal.filter(|_| !errand.may_be_done()),
        _ if volume.deleting => moot("the volume is being deleted"),
        (&Work::Expand { capacity_min, .. }, _) => {
            let controller = state.plugin(&errand.disk.plugin).and_then(|plugin| plugin.controller);
            let by_controller =
                controller.map_or_else(|| state.expects_controller(&errand.disk.plugin), |it| it.expands);
            if by_controller { refusal } else { Some(Ok(Done::Expanded { capacity: capacity_min, needs_node: true })) }
        }
        // Much later, it would not be the snapshot that the user asked for.
        (Work::Snapshot { is_scheduled: false, .. }, _) => refusal.or(given_up.map(Err)),
        (Work::Snapshot { .. }, Some(_)) => {
            let error = given_up.filter(|error| !error.kind.may_pass())?;
            alarm.has_reached(next_snapshot(volume)?).then_some(Err(error))
        }
        (Work::Prune(id), _) if state.is_left_over(id) => refusal,
        (Work::Prune(id), Some(schedule)) => {
            let is_surplus = volume.scheduled_snapshots.surplus(schedule.keep).iter().any(|each| each.id == *id);
            if is_surplus { None } else { moot("the snapshot is no longer to be pruned") }
        }
        _ => moot("the volume has no schedule any more"),
    }
}

/// However many were missed, one is due.
pub fn next_snapshot(volume: &Volume) -> Option<Timestamp> {
    volume.snapshot_schedule.as_ref()?.next_after(volume.scheduled_snapshots.taken_until)
}

fn scheduled_work(state: &State, volume: &Volume, alarm: &mut Alarm) -> Option<Work> {
    let schedule = volume.snapshot_schedule.as_ref()?;
    let open = || state.errands_for(&volume.key);
    let mut prunes = volume.scheduled_snapshots.surplus(schedule.keep).iter().map(|each| Work::Prune(each.id.clone()));
    if let Some(prune) = prunes.find(|prune| open().all(|errand| errand.work != *prune)) {
        return Some(prune);
    }
    let is_taking = open().any(|errand| matches!(errand.work, Work::Snapshot { is_scheduled: true, .. }));
    let due = next_snapshot(volume).filter(|due| !is_taking && alarm.has_reached(*due))?;
    let name = state.name_seed()?.snapshot_name(volume, due);
    Some(Work::Snapshot { name, parameters: schedule.parameters.clone(), is_scheduled: true })
}
