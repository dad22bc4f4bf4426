//! System jobs: a group has one allocation on every node that suits it.

use std::collections::{BTreeMap, BTreeSet};

use pannier_model::{
    Allocation, ClientStatus, JobStatus, JobUpdate, JobVersion, Node, NodeId, Span, StopReason, TaskGroup, Timestamp,
};

use crate::draft::{Draft, Presence};
use crate::pass::Stage;
use crate::place::{Placer, Request};
use crate::roll::Members;
use crate::rollout::Rollout;
use crate::update::needs_new_tasks;

/// A failed system allocation is tried again after this long. It may be the plugin that every volume there needs.
pub const SYSTEM_RETRY: Span = Span::secs(30);

/// When work that is meant to stay, and has ended without failing, is run again. It may end at once every time.
pub fn rerun_at(ended: &Allocation) -> Timestamp {
    ended.created_at + SYSTEM_RETRY
}

/// The latest allocation of a group on each node, but for those that are settled.
type Latest<'a> = BTreeMap<NodeId, &'a Allocation>;

/// The live allocations that stay where they are, by what the present version asks of them.
#[derive(Default)]
struct Residents<'a> {
    current: Vec<&'a Allocation>,
    to_update_in_place: Vec<&'a Allocation>,
    to_replace: Vec<&'a Allocation>,
}

pub(crate) fn reconcile<'a>(
    draft: &mut Draft,
    placer: &mut Placer<'a>,
    rollout: &mut Rollout,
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
    let latest: Latest = oldest_first.into_iter().map(|alloc| (alloc.node, alloc)).collect();
    let residents = sort_residents(draft, placer, job, group, &latest);
    let is_update = !residents.to_replace.is_empty() || !residents.to_update_in_place.is_empty();
    let is_new_version = !members.has_settled() && allocs.iter().all(|alloc| alloc.job_index != job.index);
    if is_update || is_new_version {
        rollout.include(draft, job, group, canaries_wanted(group, &residents));
    }
    let request = Request { deployment: rollout.id_for(group), ..Request::new(group) };
    draft.plan.update.extend(residents.to_update_in_place.iter().map(|alloc| (alloc.id, request.deployment)));
    if !residents.to_replace.is_empty() {
        replace(draft, placer, rollout, job, request, members, &residents);
    }
    fill(draft, placer, rollout, job, request, members, &latest);
    if request.deployment.is_some() {
        rollout.expect(group, nodes_expected(draft, job, group, members, &latest, &residents));
    }
}

/// Stops those that cannot stay.
fn sort_residents<'a>(
    draft: &mut Draft,
    placer: &mut Placer<'a>,
    job: &JobVersion,
    group: &'a TaskGroup,
    latest: &Latest<'a>,
) -> Residents<'a> {
    let mut residents = Residents::default();
    for &alloc in latest.values().filter(|alloc| alloc.is_live()) {
        match draft.check_presence(alloc) {
            Presence::Away | Presence::Lost => {}
            Presence::Back => draft.reconnect(alloc),
            Presence::Here if alloc.evict.is_some() => draft.stop(alloc, StopReason::Migrated),
            Presence::Here if alloc.job_index == job.index => residents.current.push(alloc),
            Presence::Here if !placer.still_suits(group, alloc.node) => draft.stop(alloc, StopReason::NotNeeded),
            Presence::Here if !alloc.is_canary && !needs_new_tasks(alloc, &job.spec, group) => {
                residents.to_update_in_place.push(alloc);
            }
            // What runs on a draining node is left to the drain, which stops plugins last.
            Presence::Here if draft.state.node(alloc.node).is_some_and(|node| node.drain.is_some()) => {}
            Presence::Here => residents.to_replace.push(alloc),
        }
    }
    residents
}

/// `canary` is a percentage of the nodes. A revert that only replaces an earlier version's canaries has none.
fn canaries_wanted(group: &TaskGroup, residents: &Residents) -> u32 {
    let Some(update) = &group.update else { return 0 };
    let nodes = residents.to_replace.len() + residents.to_update_in_place.len();
    let replaceable = residents.to_replace.iter().filter(|alloc| !alloc.is_canary).count();
    let share = (nodes * update.canary as usize).div_ceil(100);
    (share.min(replaceable) as u32).min(update.max_parallel)
}

/// A node has room for only one, so even a canary takes the place of what ran there.
fn replace<'a>(
    draft: &mut Draft,
    placer: &mut Placer<'a>,
    rollout: &Rollout,
    job: &JobVersion,
    request: Request<'a>,
    members: &Members,
    residents: &Residents<'a>,
) {
    let group = request.group;
    let is_canary = rollout.holds_back(group);
    let mut allowance = if is_canary {
        // One that has failed still counts, or a bad version would go from node to node.
        let is_own = |alloc: &&&Allocation| alloc.is_canary && alloc.job_index == job.index && alloc.next.is_none();
        let canaries = members.unsettled.iter().filter(is_own).filter(|alloc| alloc.stop.is_none());
        let wanted = if rollout.is_paused() { 0 } else { rollout.canaries_for(group) as usize };
        wanted.saturating_sub(canaries.count())
    } else {
        rollout.allowance(draft, group).min(allowance_by_stagger(draft, job, &members.unsettled))
    };
    // A version that has failed is on the nodes that are unhealthy, so those come first.
    let is_suspect = |alloc: &Allocation| alloc.is_canary || alloc.health().is_some_and(|health| !health.healthy);
    for (stage, wants_suspects) in [(Stage::UnhealthyReplacements, true), (Stage::Replacements, false)] {
        for &old in residents.to_replace.iter().filter(|alloc| is_suspect(alloc) == wants_suspects) {
            let request = Request { previous: Some(old), replaces: true, is_canary, ..request };
            if allowance > 0 && draft.may_try(stage, old.node) && placer.place_on(draft, request, old.node) {
                allowance -= 1;
            }
        }
    }
}

/// Places the group on each node that should have it and has not.
fn fill<'a>(
    draft: &mut Draft,
    placer: &mut Placer<'a>,
    rollout: &Rollout,
    job: &JobVersion,
    request: Request<'a>,
    members: &Members<'a>,
    latest: &Latest<'a>,
) {
    let group = request.group;
    let is_somewhere = |alloc: &&Allocation| draft.stays(alloc) || is_done(job, alloc);
    let is_nowhere = !members.has_settled() && !members.unsettled.iter().any(is_somewhere);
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
    let is_held_back = rollout.holds_back(group);
    let awaits_promotion = rollout.canaries_for(group) > 0;
    for node in members.open(nodes.iter().copied()) {
        if !draft.may_try(Stage::Nodes, node) {
            return;
        }
        draft.effort += 1;
        let previous = latest.get(&node).copied();
        let is_open = !previous.is_some_and(Allocation::is_live) && placer.could_take(group, node);
        if !is_open || !previous.map_or(!is_over, |last| is_vacated(draft, job, last)) {
            continue;
        }
        match previous {
            // Until the promotion, a node keeps the version that it had.
            Some(old) if is_held_back && old.job_index != job.index && !old.is_canary => {
                let request = Request { previous, ..Request::new(old.task_group()) };
                placer.as_of(&old.job, |placer| _ = placer.place_on(draft, request, node));
            }
            None if awaits_promotion => {}
            _ => _ = placer.place_on(draft, Request { previous, is_canary: awaits_promotion, ..request }, node),
        }
    }
}

/// How many healthy allocations a deployment needs. A node without room does not count, or it would fail every version.
fn nodes_expected(
    draft: &Draft,
    job: &JobVersion,
    group: &TaskGroup,
    members: &Members,
    latest: &Latest,
    residents: &Residents,
) -> u32 {
    let Residents { current, to_update_in_place, to_replace } = residents;
    let staying = [current, to_update_in_place, to_replace].into_iter().flatten().copied();
    let awaits_retry = |alloc: &&Allocation| {
        has_ended_by_itself(job, alloc) && draft.state.node(alloc.node).is_some_and(Node::takes_work)
    };
    let planned = draft.plan.place.iter().filter(|alloc| alloc.group == group.name);
    let all = staying.chain(latest.values().copied().filter(awaits_retry)).chain(planned);
    let nodes: BTreeSet<_> = all.map(|alloc| alloc.node).filter(|node| !members.is_settled(*node)).collect();
    // A version that has run nowhere must not become the stable one.
    (members.settled.len() + nodes.len()).max(1) as u32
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
fn allowance_by_stagger(draft: &mut Draft, job: &JobVersion, allocs: &[&Allocation]) -> usize {
    let JobUpdate { stagger, max_parallel } = job.spec.update;
    if stagger <= Span::ZERO || max_parallel == 0 {
        return usize::MAX;
    }
    let replaced = allocs.iter().filter(|old| old.stop == Some(StopReason::Updated));
    let updates = replaced.filter_map(|old| draft.state.alloc(old.next?)).filter(|new| new.job_index == job.index);
    let recent = updates.filter(|new| !draft.alarm.has_reached(new.created_at + stagger)).count();
    (max_parallel as usize).saturating_sub(recent)
}
