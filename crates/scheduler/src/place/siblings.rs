//! Where the other allocations of a job are, by node and by the value of an attribute.

use std::collections::{BTreeMap, BTreeSet};

use pannier_model::{AllocId, Allocation, GroupName, NodeId};
use pannier_state::State;

use super::{Request, compare};
use crate::draft::Draft;

/// An attribute, and the group whose allocations are counted by it. Without one, all are.
pub(super) type Subject<'a> = (&'a str, Option<&'a GroupName>);

/// A live allocation, with its node and its group.
pub(super) type Sibling<'a> = (NodeId, &'a GroupName, &'a Allocation);

#[derive(Default)]
pub(super) struct Siblings<'a> {
    /// The live ones, and then those of the plan as `None`.
    all: Vec<(NodeId, &'a GroupName, Option<&'a Allocation>)>,
    /// Positions in `all`. It is made when first needed, since most looks at a job place nothing.
    by_node: BTreeSet<(u128, usize)>,
    censuses: BTreeMap<Subject<'a>, Census>,
}

/// How many there are on ready nodes, for each value of an attribute.
#[derive(Default)]
pub(super) struct Census {
    counts: BTreeMap<String, usize>,
    pub most: usize,
    /// How far it has followed the siblings and the plan's stops, and whom it leaves out as being replaced.
    as_of: (usize, usize, Option<AllocId>),
}

impl Census {
    /// How many of the job's allocations are on nodes with this value.
    pub fn count(&self, value: &str) -> usize {
        self.counts.get(value).copied().unwrap_or(0)
    }

    fn add(&mut self, state: &State, attribute: &str, node: NodeId, change: isize) {
        let node = state.node(node).filter(|node| node.is_ready());
        if let Some(value) = node.and_then(|node| compare::resolve(attribute, &node.facts)) {
            let count = self.counts.entry(value.into()).or_default();
            *count = count.saturating_add_signed(change);
        }
    }
}

fn positions(by_node: &BTreeSet<(u128, usize)>, node: NodeId) -> impl Iterator<Item = usize> {
    by_node.range((node.bits(), 0)..).take_while(move |(on, _)| *on == node.bits()).map(|(_, at)| *at)
}

impl<'a> Siblings<'a> {
    /// From the allocations that exist.
    pub fn of(live: impl IntoIterator<Item = Sibling<'a>>) -> Self {
        Self {
            all: live.into_iter().map(|(node, group, alloc)| (node, group, Some(alloc))).collect(),
            ..Self::default()
        }
    }

    /// Counts one that is only planned.
    pub fn add(&mut self, node: NodeId, group: &'a GroupName) {
        self.all.push((node, group, None));
    }

    fn file(&mut self) {
        let unfiled = (self.by_node.len()..self.all.len()).map(|at| (self.all[at].0.bits(), at));
        if self.by_node.is_empty() { self.by_node = unfiled.collect() } else { self.by_node.extend(unfiled) }
    }

    /// How many would share the node with the requested one: those of `group`, or all.
    pub fn on(&mut self, draft: &Draft, request: &Request, node: NodeId, group: Option<&GroupName>) -> usize {
        self.file();
        let replaced = request.replaced().map(|old| old.id);
        let stays = |alloc: &Allocation| draft.stays(alloc) && Some(alloc.id) != replaced;
        let here = positions(&self.by_node, node).map(|at| self.all[at]);
        here.filter(|(_, of, alloc)| group.is_none_or(|group| group == *of) && alloc.is_none_or(stays)).count()
    }

    /// The same by an attribute. It follows the plan, so that a placement does not cost a count of all before it.
    pub fn census(&mut self, draft: &Draft, request: &Request, subject @ (attribute, group): Subject<'a>) -> &Census {
        self.file();
        let census = self.censuses.entry(subject).or_default();
        let replaced = request.replaced().filter(|old| draft.stays(old)).map(|old| old.id);
        let now = (self.all.len(), draft.plan.stop.len(), replaced);
        let (siblings_seen, stops_seen, left_out) = std::mem::replace(&mut census.as_of, now);
        if (siblings_seen, stops_seen, left_out) == now {
            return census;
        }
        let is_counted = |of: &GroupName| group.is_none_or(|group| group == of);
        for (node, ..) in self.all[siblings_seen..].iter().filter(|(_, of, _)| is_counted(of)) {
            census.add(draft.state, attribute, *node, 1);
        }
        let gone = draft.plan.stop[stops_seen..].iter().map(|(id, _)| *id).chain(replaced).map(|id| (id, -1));
        for (id, change) in left_out.map(|id| (id, 1)).into_iter().chain(gone) {
            let Some(alloc) = draft.state.alloc(id).filter(|alloc| is_counted(&alloc.group)) else { continue };
            let mut here = positions(&self.by_node, alloc.node).filter_map(|at| self.all[at].2);
            if here.any(|sibling| sibling.id == id) {
                census.add(draft.state, attribute, alloc.node, change);
            }
        }
        census.most = census.counts.values().copied().max().unwrap_or(0);
        census
    }
}
