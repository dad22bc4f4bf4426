//! System jobs: a group has one allocation on every node that suits it.

use std::collections::BTreeMap;

use pannier_model::{
    Allocation, ClientStatus, JobStatus, JobUpdate, JobVersion, NodeId, Span, StopReason, TaskGroup, Timestamp,
};

use crate::draft::{Draft, Presence};
use crate::pass::Stage;
use crate::place::{Placer, Request};
use crate::roll::Members;
use crate::update::needs_new_tasks;

/// A failed system allocation is tried again after this long. It may be the plugin that every volume there needs.
pub const SYSTEM_RETRY: Span = Span::secs(30);

/// When work that is meant to stay, and has ended without failing, is run again. It may end at once every time.
pub fn rerun_at(ended: &Allocation) -> Timestamp {
    ended.created_at + SYSTEM_RETRY
}

pub(crate) fn reconcile<'a>(
    draft: &mut Draft,
    placer: &mut Placer<'a>,
    job: &'a JobVersion,
    group: &'a TaskGroup,
    members: &Members<'a>,
) {
    if group.count == 0 {
        return;
    }
    let allocs = &members.unsettled;
    let mut oldest_first = allocs.to_vec();
    oldest_first.sort_by_cached_key(|alloc| (alloc.node.bits(), alloc.is_live(), alloc.create_index));
    let latest: BTreeMap<NodeId, &Allocation> = oldest_first.into_iter().map(|alloc| (alloc.node, alloc)).collect();
    let request = Request::new(group);
    let mut allowance = allowance(draft, job, allocs);
    for &alloc in latest.values().filter(|alloc| alloc.is_live()) {
        match draft.check_presence(alloc) {
            Presence::Away | Presence::Lost => {}
            Presence::Back => draft.reconnect(alloc),
            Presence::Here if alloc.evict.is_some() => draft.stop(alloc, StopReason::Migrated),
            Presence::Here if alloc.job_index == job.index => {}
            Presence::Here if !placer.still_suits(group, alloc.node) => draft.stop(alloc, StopReason::NotNeeded),
            Presence::Here if !needs_new_tasks(alloc, &job.spec, group) => draft.plan.update.push((alloc.id, None)),
            // What runs on a draining node is left to the drain, which stops plugins last.
            Presence::Here if draft.state.node(alloc.node).is_some_and(|node| node.drain.is_some()) => {}
            Presence::Here if allowance > 0 && draft.may_try(Stage::Replacements, alloc.node) => {
                if placer.place_on(draft, Request { previous: Some(alloc), replaces: true, ..request }, alloc.node) {
                    allowance -= 1;
                }
            }
            Presence::Here => {}
        }
    }

    let is_nowhere = !members.has_settled() && !allocs.iter().any(|alloc| draft.stays(alloc) || is_done(job, alloc));
    if is_nowhere
        && draft.may_try(Stage::AnyNode, 0_u32)
        && !draft.state.node_ids().iter().any(|node| placer.could_take(group, *node))
    {
        placer.place(draft, request);
    }
    let Some(first) = draft.first_post(Stage::Nodes) else { return };
    let nodes = draft.state.node_ids();
    let nodes = &nodes[nodes.partition_point(|node| node.bits() < first)..];
    // A sysbatch job that has run its course is not run again for each node that joins.
    let is_over = draft.state.job(&draft.plan.job).is_some_and(|job| draft.state.job_status(job) == JobStatus::Dead);
    for node in members.open(nodes.iter().copied()) {
        if !draft.may_try(Stage::Nodes, node) {
            return;
        }
        draft.effort += 1;
        let previous = latest.get(&node).copied();
        let is_open = !previous.is_some_and(Allocation::is_live) && placer.could_take(group, node);
        if is_open && previous.map_or(!is_over, |last| is_vacated(draft, job, last)) {
            placer.place_on(draft, Request { previous, ..request }, node);
        }
    }
}

/// It ran the present version, and nobody has asked for it to be stopped or replaced.
fn has_ended_by_itself(job: &JobVersion, alloc: &Allocation) -> bool {
    let is_left_alone = alloc.stop.is_none() && alloc.evict.is_none();
    is_left_alone && alloc.report.status.is_terminal() && alloc.job_index == job.index
}

fn is_done(job: &JobVersion, alloc: &Allocation) -> bool {
    job.spec.job_type.runs_to_completion() && has_ended_by_itself(job, alloc)
}

fn is_vacated(draft: &mut Draft, job: &JobVersion, last: &Allocation) -> bool {
    let due = match last.report.status {
        _ if last.is_live() || is_done(job, last) => return false,
        ClientStatus::Failed if has_ended_by_itself(job, last) => last.ended_at() + SYSTEM_RETRY,
        ClientStatus::Complete if has_ended_by_itself(job, last) => rerun_at(last),
        _ => return true,
    };
    draft.alarm.has_reached(due)
}

/// How many may be replaced now: `max_parallel` in each `stagger`.
fn allowance(draft: &mut Draft, job: &JobVersion, allocs: &[&Allocation]) -> usize {
    let JobUpdate { stagger, max_parallel } = job.spec.update;
    if stagger <= Span::ZERO || max_parallel == 0 {
        return usize::MAX;
    }
    let replaced = allocs.iter().filter(|old| old.stop == Some(StopReason::Updated));
    let updates = replaced.filter_map(|old| draft.state.alloc(old.next?)).filter(|new| new.job_index == job.index);
    let recent = updates.filter(|new| !draft.alarm.has_reached(new.created_at + stagger)).count();
    (max_parallel as usize).saturating_sub(recent)
}
