//! What may cost a volume its data, or keep it from moving.

use std::collections::BTreeMap;

use pannier_model::{CallKind, DiskId, Measurement, Span, Timestamp, Volume, VolumeKey};
use pannier_state::State;
use pannier_wire::{Cause, Check, Finding, Waiting};

use super::Severity::{Critical, Notice, Warning};
use super::{Examination, fencing_limit};
use crate::{Explainer, Fleet, alloc_name};

const NEARLY_FULL_PERCENT: u8 = 85;
const FULL_PERCENT: u8 = 95;
/// A wait that has lasted this long is no ordinary handover.
const LONG_WAIT: Span = Span::minutes(5);

fn subject(volume: &VolumeKey) -> String {
    format!("volume {volume}")
}

pub(super) fn check(examination: &Examination) -> Vec<Finding> {
    let state = examination.state;
    let mut findings = Vec::new();
    let explainer = Explainer::new(state, examination.now);
    let mut fleets = BTreeMap::new();
    for volume in state.volumes() {
        let fleet = fleets.entry(&volume.disk.plugin).or_insert_with_key(|plugin| Fleet::of(state, plugin));
        findings.extend(fencing_limit(state, volume, fleet));
        if state.volumes_of(&volume.disk).next().is_some_and(|first| first.key == volume.key) {
            findings.extend(shared_disk(state, &volume.disk).into_iter().chain(strangers(state, volume)));
            findings.extend(examination.measurements.get(&volume.disk).into_iter().flat_map(|it| health(volume, it)));
        }
        findings.extend(shared_stage(state, volume));
        let waits = explainer.disk_waits(volume);
        findings.extend(waits.iter().find_map(|wait| stuck(&volume.key, wait, examination.now)));
    }
    let creations = state.open_errands().filter(|errand| errand.work.kind() == CallKind::Create);
    findings.extend(creations.filter_map(|it| stuck(&it.volume, &explainer.errand_wait(it), examination.now)));
    findings
}

fn shared_disk(state: &State, disk: &DiskId) -> Option<Finding> {
    let subjects: Vec<_> = state.volumes_of(disk).map(|volume| subject(&volume.key)).collect();
    let problem = format!("These are one disk, {disk}. They hold the same data, and their users shut each other out.");
    let remedy = "Keep one ID, and remove the others with `pannier volume deregister`, which keeps the data.";
    (subjects.len() > 1)
        .then(|| Finding { subjects, ..Check::SharedDisk.finds(Warning, String::new(), problem, remedy) })
}

fn shared_stage(state: &State, volume: &Volume) -> Option<Finding> {
    let disk = state.disk(&volume.disk)?;
    let mut holders = state.holders_of(&volume.disk).filter(|(it, claim)| it.is_live() && claim.volume == volume.key);
    let (holder, stage) = holders.find_map(|(holder, claim)| {
        let stage = disk.attachment_on(holder.node)?;
        (!stage.is_staged_for(&claim.usage, volume)).then_some((holder, stage))
    })?;
    let holder = alloc_name(holder);
    let node = &stage.node;
    Some(Check::SharedStage.finds(
        Warning,
        subject(&volume.key),
        format!("On node {node} it is staged with other mount options or another context than {holder} asks for."),
        "A plugin may apply them only when it stages. That happens again once all its users on that node have stopped.",
    ))
}

fn strangers(state: &State, volume: &Volume) -> Option<Finding> {
    let machines = &state.disk(&volume.disk).filter(|disk| !disk.strangers.is_empty())?.strangers;
    let machines = machines.iter().map(|machine| format!("{machine:?}")).collect::<Vec<_>>().join(", ");
    Some(Check::ForeignAttachment.finds(
        if state.claims_on(&volume.disk).next().is_some() { Critical } else { Warning },
        subject(&volume.key),
        format!("Someone else has attached its disk to {machines}. That may block an attach, or be a second writer."),
        "Make sure that nothing uses it there, and detach it at the provider. Pannier leaves it alone.",
    ))
}

fn health(volume: &Volume, measured: &Result<Measurement, String>) -> Vec<Finding> {
    let look = format!("See `pannier volume status {}` and the plugin's logs.", volume.key.id);
    let measurement = match measured {
        Ok(measurement) => measurement,
        Err(why) => {
            return vec![Check::Condition.finds(
                Warning,
                subject(&volume.key),
                format!("It cannot be measured: {why}."),
                look,
            )];
        }
    };
    let space =
        [(measurement.bytes, "space"), (measurement.inodes, "inodes")].into_iter().filter_map(|(fill, what)| {
            let percent = fill?.percent().filter(|percent| *percent >= NEARLY_FULL_PERCENT)?;
            Some(Check::Space.finds(
                if percent >= FULL_PERCENT { Critical } else { Warning },
                subject(&volume.key),
                format!("It has used {percent}% of its {what}."),
                "Delete files, or raise `capacity_min` in its file and submit that again.",
            ))
        });
    let condition = measurement.condition.iter().filter(|condition| condition.is_abnormal).map(|condition| {
        let problem = format!("Its plugin reports it as abnormal: {}.", condition.message.trim_end_matches('.'));
        Check::Condition.finds(Critical, subject(&volume.key), problem, &look)
    });
    space.chain(condition).collect()
}

fn stuck(volume: &VolumeKey, wait: &Waiting, now: Timestamp) -> Option<Finding> {
    let severity = match wait.cause {
        // The check of the copies tells of them.
        Cause::Copies | Cause::NewestCopy => return None,
        Cause::OperatorFence | Cause::PowerFence => Critical,
        // Each is as its user wants it.
        Cause::Holder | Cause::OlderWaiter | Cause::Expansion if wait.last_error.is_none() => Notice,
        _ => Warning,
    };
    let error = wait.last_error.iter().map(|error| format!(" Last error: {}.", error.trim_end_matches('.')));
    let problem = format!("It waits for {}.{}", wait.what, error.collect::<String>());
    let remedy = format!("The wait ends when {}.", wait.ends_when);
    let may_need_operator = matches!(wait.cause, Cause::OperatorFence | Cause::Restore);
    let is_telling = may_need_operator || wait.last_error.is_some() || now - wait.since >= LONG_WAIT;
    is_telling.then(|| Check::Stuck.finds(severity, subject(volume), problem, remedy))
}
