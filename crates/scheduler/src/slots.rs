//! Services and batch jobs: a group has `count` slots, and each should have one allocation.

use pannier_model::{Allocation, ClientStatus, JobVersion, Reconcile, StopReason, TaskGroup};

use crate::canaries;
use crate::draft::{Draft, Presence};
use crate::pass::Stage;
use crate::place::disks::must_all_stop;
use crate::place::{Placer, Request};
use crate::roll::Members;
use crate::rollout::Rollout;
use crate::system::rerun_at;
use crate::update::needs_new_tasks;
use crate::vacancies::Vacancies;

/// What a slot needs.
pub(crate) enum Need<'a> {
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
    members: &Members<'a>,
) {
    let mut seated = Vec::new();
    let mut canaries = Vec::new();
    for &alloc in &members.unsettled {
        if alloc.is_canary && rollout.canaries_for(group) > 0 && alloc.deployment == rollout.id_for(group) {
            canaries.push(alloc);
        } else if !alloc.is_canary && alloc.slot < group.count {
            seated.push(alloc);
        } else if alloc.is_live() {
            draft.stop(alloc, StopReason::NotNeeded);
        }
    }
    let is_held_back = rollout.holds_back(group);
    seated.sort_by_cached_key(|alloc| alloc.slot);
    let mut needs = Vec::new();
    let mut vacancies = Vacancies::of(members);
    for allocs in seated.chunk_by(|one, other| one.slot == other.slot) {
        let slot = allocs[0].slot;
        if !members.is_settled(slot) {
            vacancies.exclude(slot);
            needs.push((slot, need_of(draft, placer, job, group, allocs, is_held_back)));
        }
    }
    needs.retain(|(_, need)| !matches!(need, Need::Nothing));
    let vacant = vacancies.count(0..group.count);
    let (mut replacements, others): (Vec<_>, Vec<_>) =
        needs.into_iter().partition(|(_, need)| matches!(need, Need::Replace(_)));
    let is_update = !replacements.is_empty() || others.iter().any(|(_, need)| matches!(need, Need::UpdateInPlace(_)));
    let is_new_version = !members.has_settled() && members.unsettled.iter().all(|alloc| alloc.job_index != job.index);
    if is_update || (is_new_version && (vacant > 0 || !others.is_empty())) {
        let canaries = group.update.as_ref().filter(|_| !replacements.is_empty()).map_or(0, |update| update.canary);
        rollout.include(draft, job, group, canaries.min(group.count));
    }
    let request = Request { deployment: rollout.id_for(group), ..Request::new(group) };
    let free_slots = replacements.iter().map(|(slot, _)| *slot).chain(0..group.count).filter(|_| !rollout.is_paused());
    canaries::reconcile(draft, placer, job, request, rollout.canaries_for(group), &canaries, free_slots);
    let is_held_back = rollout.holds_back(group);
    let mut allowance = if replacements.is_empty() { 0 } else { rollout.allowance(draft, group) };

    // Empty slots come first, and count against the allowance: an update must not take down more on top of them.
    let may_add = !is_held_back && !rollout.is_paused();
    for (slot, need) in others {
        let request = Request { slot, ..request };
        match need {
            Need::UpdateInPlace(alloc) => draft.plan.update.push((alloc.id, request.deployment)),
            Need::Fill(None) if !may_add => {}
            Need::Fill(Some(old)) | Need::Reschedule(old) if is_held_back && old.job_index != job.index => {
                if draft.may_try(Stage::Refills, slot) {
                    let request = Request { slot, ..Request::new(old.task_group()) };
                    placer.as_of(&old.job, |placer| fill(draft, placer, request, &need));
                }
            }
            Need::Fill(_) | Need::Reschedule(_) => {
                allowance = allowance.saturating_sub(1);
                if draft.may_try(Stage::Refills, slot) {
                    fill(draft, placer, request, &need);
                }
            }
            Need::Replace(_) | Need::Nothing => {}
        }
    }
    if may_add {
        allowance = allowance.saturating_sub(vacant as usize);
        vacancies.fill(draft, placer, request);
    }

    // For the same reason, those that do not serve go before those that do.
    let stage = |old: &Allocation| match old.health() {
        Some(health) if health.healthy => Stage::Replacements,
        _ => Stage::UnhealthyReplacements,
    };
    replacements.sort_by_key(|(_, need)| matches!(need, Need::Replace(old) if stage(old) == Stage::Replacements));
    let is_in_the_way = |need: &Need| matches!(need, Need::Replace(old) if must_all_stop(draft.state, old, group));
    if allowance > 0 && replacements.iter().any(|(_, need)| is_in_the_way(need)) {
        allowance = replacements.len();
    }
    for (slot, need) in replacements.into_iter().take(allowance) {
        // The old allocation runs on unless its replacement fits.
        if let Need::Replace(old) = need
            && draft.may_try(stage(old), slot)
        {
            placer.place(draft, Request { slot, previous: Some(old), replaces: true, ..request });
        }
    }
}

pub(crate) fn fill<'a>(draft: &mut Draft, placer: &mut Placer<'a>, request: Request<'a>, need: &Need<'a>) {
    match *need {
        Need::Fill(previous) => _ = placer.place(draft, Request { previous, ..request }),
        Need::Reschedule(failed) if placer.place(draft, Request { previous: Some(failed), ..request }) => {
            draft.stop(failed, StopReason::Rescheduled);
        }
        _ => {}
    }
}

/// A slot that `is_held_back` stays on the version that it has until the canaries are promoted.
pub(crate) fn need_of<'a>(
    draft: &mut Draft,
    placer: &mut Placer<'a>,
    job: &JobVersion,
    group: &'a TaskGroup,
    slot: &[&'a Allocation],
    is_held_back: bool,
) -> Need<'a> {
    let lingers = |alloc: &&Allocation| alloc.lingers() && draft.state.is_node_ready(alloc.node);
    let (leaving, mut heirs): (Vec<_>, Vec<_>) = slot.iter().copied().partition(lingers);
    if let Some(&last) = leaving.iter().max_by_key(|alloc| alloc.create_index) {
        heirs.retain(|alloc| alloc.is_live() || alloc.create_index > last.create_index);
        let is_healthy = |alloc: &&Allocation| {
            alloc.is_steady()
                && draft.state.is_node_ready(alloc.node)
                && alloc.report.health.as_ref().is_some_and(|it| it.healthy)
        };
        if heirs.iter().any(is_healthy) {
            leaving.iter().for_each(|alloc| draft.stop(alloc, StopReason::Migrated));
        }
        return match heirs.is_empty() {
            true => Need::Fill(Some(last)),
            false => need_of(draft, placer, job, group, &heirs, is_held_back),
        };
    }
    match occupant(draft, group, slot) {
        Some(alloc) if alloc.evict.is_some() => {
            draft.stop(alloc, StopReason::Migrated);
            Need::Fill(Some(alloc))
        }
        Some(alloc) if alloc.job_index == job.index => Need::Nothing,
        Some(alloc) if needs_new_tasks(alloc, &job.spec, group) || !placer.may_stay(draft, group, alloc) => {
            Need::Replace(alloc)
        }
        Some(alloc) => Need::UpdateInPlace(alloc),
        None if slot.iter().any(|alloc| draft.stays(alloc) && alloc.is_irreplaceable()) => Need::Nothing,
        None => {
            let last = slot
                .iter()
                .copied()
                .max_by_key(|alloc| (alloc.next.is_none(), alloc.stop.is_none(), alloc.create_index));
            last.map_or(Need::Fill(None), |last| need_after(draft, if is_held_back { &last.job } else { job }, last))
        }
    }
}

/// The allocation that runs in the slot. If one is back from a disconnection and has a stand-in, the newer version wins,
/// and then the group's `reconcile` decides.
fn occupant<'a>(draft: &mut Draft, group: &TaskGroup, slot: &[&'a Allocation]) -> Option<&'a Allocation> {
    let live = slot.iter().filter(|alloc| alloc.is_live()).map(|&alloc| (alloc, draft.check_presence(alloc)));
    let mut present: Vec<_> =
        live.filter(|(_, presence)| matches!(presence, Presence::Here | Presence::Back)).collect();
    let merit = |alloc: &Allocation| match group.disconnect.as_ref().map(|disconnect| disconnect.reconcile) {
        // One that still waits for the other's disk has nothing to keep.
        Some(Reconcile::KeepReplacement) if !alloc.awaits_grant() => alloc.created_at.0,
        Some(Reconcile::LongestRunning) => {
            alloc.report.tasks.values().filter_map(|task| task.started_at).max().map_or(i64::MIN, |at| -at.0)
        }
        _ => 0,
    };
    present.sort_by_key(|(alloc, _)| (alloc.job_index, merit(alloc), std::cmp::Reverse(alloc.create_index)));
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
        && last.next.is_none()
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
        ClientStatus::Complete
            if job.spec.job_type.runs_to_completion() || !draft.alarm.has_reached(rerun_at(last)) =>
        {
            Need::Nothing
        }
        ClientStatus::Failed => match last.reschedule_at() {
            Some(due) if draft.alarm.has_reached(due) => Need::Reschedule(last),
            _ => Need::Nothing,
        },
        _ => Need::Fill(Some(last)),
    }
}
