//! Emptying a node: services and batch work first, then system jobs, and plugins last.

use std::collections::BTreeMap;

use pannier_model::{Alarm, AllocId, Allocation, Eviction, JobType, NodeId, Phase};
use pannier_state::State;

/// What a drain needs next.
#[derive(Clone, Debug, PartialEq)]
pub enum DrainStep {
    Evict(Vec<AllocId>, Eviction),
    /// Completes "waiting for …".
    Wait(String),
    Finish,
}

/// `None` if the node is not draining.
pub fn drain_step(state: &State, id: NodeId, alarm: &mut Alarm) -> Option<DrainStep> {
    let node = state.node(id)?;
    let drain = node.drain.as_ref()?;
    let is_forced = drain.force_at.is_some_and(|deadline| alarm.has_reached(deadline));
    let is_system = |alloc: &Allocation| alloc.job.spec.job_type.runs_on_every_node();
    let is_exempt = |alloc: &Allocation| drain.ignore_system_jobs && is_system(alloc) && alloc.is_live();
    // A lost node reports nothing more, so nothing there is waited for.
    let leaving = state.unfinished_on(id).filter(|alloc| !is_exempt(alloc) && (node.is_ready() || alloc.is_live()));
    let (plugins, others): (Vec<_>, Vec<_>) = leaving.partition(|alloc| alloc.plugin_tasks().next().is_some());
    let (system, work): (Vec<_>, Vec<_>) = others.into_iter().partition(|alloc| is_system(alloc));

    let lingering: Vec<_> = work.iter().filter(|alloc| alloc.lingers()).map(|alloc| alloc.id).collect();
    if is_forced && !lingering.is_empty() {
        return Some(DrainStep::Evict(lingering, Eviction::Deadline));
    }
    if is_forced && let Some(step) = evict_or_wait(&[&work[..], &system[..]].concat()) {
        return Some(step);
    }
    let due = within_migrate_limits(state, &work);
    if !due.is_empty() {
        return Some(DrainStep::Evict(due, Eviction::Drain));
    }
    if let Some(alloc) = work.iter().min_by_key(|alloc| is_staying(alloc)) {
        let what = match alloc.job.spec.job_type {
            _ if alloc.lingers() => "to have a healthy replacement",
            _ if !is_staying(alloc) => "to stop",
            JobType::Batch => "to finish, or the drain's deadline",
            _ => "to migrate, which it does once the rest of its group is healthy",
        };
        return Some(waiting_for(alloc, what));
    }
    let copies = || copy_work(state, id, is_forced).filter(|_| !drain.until_restart);
    let disks = || disk_work(state, id).or_else(copies).filter(|_| node.is_ready()).map(DrainStep::Wait);
    Some(evict_or_wait(&system).or_else(disks).or_else(|| evict_or_wait(&plugins)).unwrap_or(DrainStep::Finish))
}

fn is_staying(alloc: &Allocation) -> bool {
    alloc.is_live() && alloc.evict.is_none()
}

fn waiting_for(alloc: &Allocation, what: &str) -> DrainStep {
    DrainStep::Wait(format!("allocation {} ({}) {what}", alloc.id.short(), alloc.name()))
}

fn evict_or_wait(allocs: &[&Allocation]) -> Option<DrainStep> {
    let staying: Vec<_> = allocs.iter().filter(|alloc| is_staying(alloc)).map(|alloc| alloc.id).collect();
    let first = allocs.first()?;
    Some(if staying.is_empty() { waiting_for(first, "to stop") } else { DrainStep::Evict(staying, Eviction::Drain) })
}

/// The services that can go without more than `max_parallel` of a group being down.
fn within_migrate_limits(state: &State, work: &[&Allocation]) -> Vec<AllocId> {
    let mut groups: BTreeMap<_, Vec<&Allocation>> = BTreeMap::new();
    for &alloc in work.iter().filter(|alloc| is_staying(alloc) && alloc.job.spec.job_type == JobType::Service) {
        groups.entry((alloc.job_key(), &alloc.group)).or_default().push(alloc);
    }
    let mut due = Vec::new();
    for ((job, name), here) in groups {
        let Some(group) = state.job(&job).and_then(|job| job.current.spec.group(name)) else { continue };
        let is_draining = |alloc: &Allocation| state.node(alloc.node).is_some_and(|node| node.drain.is_some());
        let serves = |alloc: &&Allocation| {
            let is_judged = alloc.report.health.is_some() || is_draining(alloc);
            alloc.group == *name && is_staying(alloc) && state.is_node_ready(alloc.node) && is_judged
        };
        let down = (group.count as usize).saturating_sub(state.allocs_of(&job).filter(serves).count());
        let max_parallel = group.migrate.as_ref().map_or(1, |migrate| migrate.max_parallel) as usize;
        due.extend(here.iter().take(max_parallel.saturating_sub(down)).map(|alloc| alloc.id));
    }
    due
}

/// A copy of a replicated disk that still has to move. Past the deadline, one that has nowhere to go stays.
fn copy_work(state: &State, node: NodeId, is_forced: bool) -> Option<String> {
    state.replica_sets_on(node).find_map(|set| {
        let layout = &set.layout;
        let disk = layout.id.disk();
        let name = state.volumes_of(&disk).next().map_or(format!("disk {disk}"), |it| format!("volume {}", it.key));
        let are_all_up = layout.copies.iter().all(|copy| state.is_node_ready(copy.node.id));
        let gets_on = are_all_up && set.failing.is_empty() && set.doubt.is_none();
        if layout.copy_on(node).is_none() {
            let is_retired = set.retired.iter().any(|copy| copy.node.id == node) && !set.is_deleted();
            let is_awaited = is_retired && !layout.is_complete() && (gets_on || !is_forced);
            return is_awaited.then(|| format!("the new copy of {name} to be up to date"));
        }
        // Only a system job that the drain ignores can still hold one.
        if state.holders_of(&disk).any(|(alloc, _)| alloc.node == node) {
            return None;
        }
        let has_spare = layout.copies.len() > layout.wanted;
        if has_spare || state.host_for_copy(layout.size, Some(node), Some(set)).is_some() {
            return (gets_on || !is_forced).then(|| format!("its copy of {name} to move"));
        }
        (!is_forced).then(|| format!("another node with room for its copy of {name}, or the drain's deadline"))
    })
}

/// What the node's plugins still have to do.
fn disk_work(state: &State, node: NodeId) -> Option<String> {
    let of_errands = state.errands_run_by(node).map(|errand| &errand.disk);
    if let Some(disk) = state.calls_run_by(node).map(|(disk, _)| disk).chain(of_errands).next() {
        return Some(format!("its controller to finish a call for disk {disk}"));
    }
    state.attachments_on(node).find_map(|(disk, attachment)| {
        // Only a system job that the drain ignores can still hold one.
        let is_kept = state.holders_of(disk).any(|(alloc, _)| alloc.node == node);
        let is_ours_to_detach = state.controllers_with(disk).eq([node]);
        match attachment.phase {
            Phase::InUse | Phase::Releasing if !is_kept => Some(format!("disk {disk} to be unmounted")),
            Phase::Detaching(_) if is_ours_to_detach => {
                Some(format!("disk {disk} to be detached by its only controller"))
            }
            _ => None,
        }
    })
}
