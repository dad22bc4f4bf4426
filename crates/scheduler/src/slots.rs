//! Services and batch jobs: a group has `count` slots, and each should have one allocation.

use std::collections::BTreeMap;

use pannier_model::*;

use crate::draft::{Draft, Presence};
use crate::place::{Placer, Request};
use crate::rollout::Rollout;
use crate::update::needs_new_tasks;

/// What a slot needs.
enum Need<'a> {
    Nothing,
    Fill(Option<&'a Allocation>),
    Reschedule(&'a Allocation),
    UpdateInPlace(&'a Allocation),
    Replace(&'a Allocation),
}

pub(crate) fn reconcile<'a>(
    draft: &mut Draft,
    placer: &mut Placer<'a>,
    rollout: &mut Rollout,
    job: &'a JobVersion,
    group: &'a TaskGroup,
    allocs: &[&'a Allocation],
) {
    let mut slots: BTreeMap<u32, Vec<&Allocation>> = BTreeMap::new();
    for &alloc in allocs {
        if alloc.slot < group.count {
            slots.entry(alloc.slot).or_default().push(alloc);
        } else if alloc.is_live() {
            draft.stop(alloc, StopReason::NotNeeded);
        }
    }
    let needs: Vec<_> = (0..group.count)
        .map(|slot| (slot, need_of(draft, placer, job, group, slots.get(&slot).map_or(&[], Vec::as_slice))))
        .filter(|(_, need)| !matches!(need, Need::Nothing))
        .collect();
    let is_update = needs.iter().any(|(_, need)| matches!(need, Need::UpdateInPlace(_) | Need::Replace(_)));
    let is_new_version = !allocs.iter().any(|alloc| alloc.job_index == job.index);
    if !needs.is_empty() && (is_update || is_new_version) {
        rollout.include(draft, job, group);
    }
    let deployment = rollout.id_for(group);
    let mut allowance = rollout.allowance(draft, group, allocs);

    // Empty slots come first, and count against the allowance: an update must not take down more on top of them.
    let (mut replacements, others): (Vec<_>, Vec<_>) =
        needs.into_iter().partition(|(_, need)| matches!(need, Need::Replace(_)));
    // For the same reason, those that do not serve go before those that do.
    replacements
        .sort_by_key(|(_, need)| matches!(need, Need::Replace(old) if old.health().is_some_and(|it| it.healthy)));
    for (slot, need) in others.into_iter().chain(replacements) {
        let request = Request { group, slot, deployment, previous: None, replaces: false };
        match need {
            Need::UpdateInPlace(alloc) => draft.plan.update.push((alloc.id, deployment)),
            _ if draft.is_full() => {}
            Need::Fill(previous) => {
                placer.place(draft, Request { previous, ..request });
                allowance = allowance.saturating_sub(1);
            }
            Need::Reschedule(failed) => {
                if placer.place(draft, Request { previous: Some(failed), ..request }) {
                    draft.stop(failed, StopReason::Rescheduled);
                }
                allowance = allowance.saturating_sub(1);
            }
            // The old allocation runs on unless its replacement fits.
            Need::Replace(old) if allowance > 0 => {
                placer.place(draft, Request { previous: Some(old), replaces: true, ..request });
                allowance -= 1;
            }
            Need::Replace(_) | Need::Nothing => {}
        }
    }
}

fn need_of<'a>(
    draft: &mut Draft,
    placer: &mut Placer<'a>,
    job: &JobVersion,
    group: &'a TaskGroup,
    slot: &[&'a Allocation],
) -> Need<'a> {
    match occupant(draft, slot) {
        Some(alloc) if alloc.evict.is_some() => {
            draft.stop(alloc, StopReason::Migrated);
            Need::Fill(Some(alloc))
        }
        Some(alloc) if alloc.job_index == job.index => Need::Nothing,
        Some(alloc) if needs_new_tasks(alloc, &job.spec, group) || !placer.still_suits(group, alloc.node) => {
            Need::Replace(alloc)
        }
        Some(alloc) => Need::UpdateInPlace(alloc),
        None => {
            let last = slot
                .iter()
                .copied()
                .max_by_key(|alloc| (alloc.next.is_none(), alloc.stop.is_none(), alloc.create_index));
            last.map_or(Need::Fill(None), |last| need_after(draft, job, last))
        }
    }
}

/// The allocation that runs in the slot. One that is back from a disconnection wins over a stand-in of no newer version.
fn occupant<'a>(draft: &mut Draft, slot: &[&'a Allocation]) -> Option<&'a Allocation> {
    let live = slot.iter().filter(|alloc| alloc.is_live()).map(|&alloc| (alloc, draft.check_presence(alloc)));
    let mut present: Vec<_> =
        live.filter(|(_, presence)| matches!(presence, Presence::Here | Presence::Back)).collect();
    present.sort_by_key(|(alloc, _)| (alloc.job_index, std::cmp::Reverse(alloc.create_index)));
    let (kept, presence) = present.pop()?;
    if presence == Presence::Back {
        draft.reconnect(kept);
    }
    for (other, _) in present {
        draft.stop(other, StopReason::Reconnected);
    }
    Some(kept)
}

fn need_after<'a>(draft: &mut Draft, job: &JobVersion, last: &'a Allocation) -> Need<'a> {
    let loss = draft.state.node(last.node).and_then(|node| node.loss);
    if let (Some(loss), Some(wait)) = (loss, last.task_group().stop_after_client_disconnect)
        && !last.report.status.is_terminal()
        && !draft.alarm.has_reached(loss.at + wait)
    {
        return Need::Nothing;
    }
    if last.stop == Some(StopReason::NotNeeded) {
        return Need::Fill(None);
    }
    if last.stop.is_some() || last.evict.is_some() || last.job_index != job.index {
        return Need::Fill(Some(last));
    }
    match last.report.status {
        ClientStatus::Complete if job.spec.job_type.runs_to_completion() => Need::Nothing,
        ClientStatus::Failed => match last.reschedule_at() {
            Some(due) if draft.alarm.has_reached(due) => Need::Reschedule(last),
            _ => Need::Nothing,
        },
        _ => Need::Fill(Some(last)),
    }
}
