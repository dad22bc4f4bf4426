//! Whether a node has room for a group, and whom to push out if it has not.

use std::cmp::Reverse;

use pannier_model::{Allocation, Capacity, Job, Node, NodeFacts, TaskCores, TaskGroup};

use super::misfit::{Misfit, Shortage};
use super::{Fit, Request, ports};
use crate::draft::Draft;

/// Work is pushed out only by work whose priority is at least this much higher.
const PRIORITY_GAP: u32 = 10;

/// Counts on the room of the allocation that is replaced, if it is on this node.
pub(super) fn for_request<'a>(draft: &mut Draft, request: &Request, node: &'a Node) -> Result<Fit<'a>, Misfit> {
    find(draft, request.group, node, request.replaced().filter(|old| old.node == node.id()).as_slice())
}

/// Counts on the room of those that are `leaving` this node.
pub(super) fn find<'a>(
    draft: &mut Draft,
    group: &TaskGroup,
    node: &'a Node,
    leaving: &[&Allocation],
) -> Result<Fit<'a>, Misfit> {
    if node.facts.max_allocs.is_some_and(|most| neighbours(draft, node, leaving) >= most as usize) {
        return Err(Shortage::Of("node_max_allocs").into());
    }
    let cores = cores(draft, group, &node.facts, leaving).ok_or(Shortage::Of("cores"))?;
    let cores_mhz = node.facts.core_mhz.saturating_mul(cores.values().flatten().count() as u64);
    let need = Capacity::needed_by(group).plus(Capacity { cpu_mhz: cores_mhz, ..Capacity::default() });
    let load = leaving.iter().fold(draft.used_on(node.id()), |used, old| used.minus(old.capacity())).plus(need);
    if let Some(dimension) = load.exceeds(node.facts.usable()) {
        return Err(Shortage::Of(dimension).into());
    }
    let ports = ports::assign(draft, group, &node.facts, leaving)?;
    let devices = super::devices::assign(draft, group, &node.facts, leaving)?;
    Ok(Fit { node, ports, cores, cores_mhz, devices, need, load, victims: Vec::new() })
}

/// How many allocations a new one would share the node with.
fn neighbours(draft: &Draft, node: &Node, leaving: &[&Allocation]) -> usize {
    let stays = |alloc: &&Allocation| draft.stays(alloc) && leaving.iter().all(|old| old.id != alloc.id);
    let planned = draft.plan.place.iter().filter(|alloc| alloc.node == node.id());
    draft.state.unfinished_on(node.id()).filter(stays).count() + planned.count()
}

fn cores(draft: &Draft, group: &TaskGroup, node: &NodeFacts, leaving: &[&Allocation]) -> Option<TaskCores> {
    let mut asking = group.tasks.iter().filter(|task| task.resources.cores > 0).peekable();
    let taken = asking.peek().map(|_| draft.cores_taken(node.id, leaving)).unwrap_or_default();
    let mut free = node.cores.difference(&taken).copied();
    asking
        .map(|task| Some((task.name.clone(), (0..task.resources.cores).map(|_| free.next()).collect::<Option<_>>()?)))
        .collect()
}

/// Pushes out the least important first, and nobody without need. Plugins are spared, since volumes depend on them.
pub(super) fn make<'a>(
    draft: &mut Draft,
    job: &Job,
    group: &TaskGroup,
    node: &'a Node,
    lesser: impl Iterator<Item = &'a Allocation>,
    replaced: Option<&'a Allocation>,
) -> Option<Fit<'a>> {
    let may_go = |alloc: &&Allocation| {
        let is_lesser = alloc.job.spec.priority + PRIORITY_GAP <= job.priority && alloc.job_key() != job.key();
        is_lesser && draft.stays(alloc) && alloc.plugin_tasks().next().is_none()
    };
    let mut victims: Vec<_> = lesser.filter(may_go).collect();
    victims.sort_by_key(|alloc| Reverse((alloc.job.spec.priority, alloc.capacity().memory_mb)));
    let mut without =
        |victims: &[&'a Allocation]| find(draft, group, node, &[victims, replaced.as_slice()].concat()).ok();
    let mut fit = without(&victims).filter(|_| !victims.is_empty())?;
    // Each is spared if the rest make enough room, beginning with the most important.
    let mut at = 0;
    while at < victims.len() {
        let spared = victims.remove(at);
        match without(&victims) {
            Some(tighter) => fit = tighter,
            None => {
                victims.insert(at, spared);
                at += 1;
            }
        }
    }
    Some(Fit { victims, ..fit })
}
