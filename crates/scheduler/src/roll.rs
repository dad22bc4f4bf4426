//! A job's allocations, sorted into those that need a look and those that plainly do not.

use std::collections::{BTreeMap, BTreeSet};

use pannier_model::{Allocation, GroupName, JobKey, JobVersion, NodeId, TaskGroup};
use pannier_state::{Seat, State};

/// What a group has one allocation in: a slot, or for a system job a node.
type Post = u128;

/// Reading this many allocations takes about as long as writing one.
const READS_PER_WRITE: usize = 32;
/// So does passing over this many steady ones.
const PASSES_PER_WRITE: usize = 64;

pub(crate) struct Roll<'a> {
    /// For each group, those that are steady in the present version, on a node that is ready.
    steady: Vec<Vec<&'a Seat>>,
    /// The others of each group that the job still wants.
    others: Vec<Vec<&'a Allocation>>,
    pub surplus: Vec<&'a Allocation>,
}

/// One group's part of the roll.
pub(crate) struct Members<'a> {
    /// The posts that need nothing, in order.
    pub settled: Vec<Post>,
    /// All but the allocations that hold those.
    pub unsettled: Vec<&'a Allocation>,
}

impl<'a> Roll<'a> {
    /// Sorts a job's allocations by group, and by whether they need a look.
    pub fn call(state: &'a State, key: &JobKey, job: Option<&JobVersion>) -> Self {
        let groups = job.map_or(&[][..], |job| &job.spec.task_groups);
        let wanted = groups.iter().enumerate().filter(|(_, group)| group.count > 0);
        let positions: BTreeMap<_, _> = wanted.map(|(at, group)| (&group.name, at)).collect();
        let position_of = |alloc: &Allocation| {
            let is_own = job.is_some_and(|job| job.create_index == alloc.job.create_index);
            positions.get(&alloc.group).copied().filter(|_| is_own)
        };
        let mut roll = Self {
            steady: vec![Vec::new(); groups.len()],
            others: vec![Vec::new(); groups.len()],
            surplus: Vec::new(),
        };
        for seat in state.seats_of(key) {
            let group = job.and_then(|job| seat.steady_in(job)).filter(|_| state.is_in_reach(seat.node));
            match group.and_then(|at| roll.steady.get_mut(at)) {
                Some(steady) => steady.push(seat),
                None if let Some(at) = position_of(seat.alloc()) => roll.others[at].push(seat.alloc()),
                None => roll.surplus.push(seat.alloc()),
            }
        }
        roll
    }

    /// What taking this roll cost, against the budget of a batch.
    pub fn weight(&self) -> usize {
        let passed: usize = self.steady.iter().map(Vec::len).sum();
        let others: usize = self.others.iter().map(Vec::len).sum();
        passed / PASSES_PER_WRITE + (others + self.surplus.len() + self.steady.len()) / READS_PER_WRITE
    }

    /// The live ones that the job wants, each with its node and its group.
    pub fn live(&self, job: &'a JobVersion) -> impl Iterator<Item = (NodeId, &'a GroupName, &'a Allocation)> {
        let groups = self.steady.iter().zip(&job.spec.task_groups);
        let steady = groups.flat_map(|(seats, group)| seats.iter().map(|seat| (seat.node, &group.name, seat.alloc())));
        let others = self.others.iter().flatten().filter(|alloc| alloc.is_live());
        steady.chain(others.map(|&alloc| (alloc.node, &alloc.group, alloc)))
    }

    /// Each group that wants allocations, with those that it has.
    pub fn groups(&self, job: &'a JobVersion) -> impl Iterator<Item = (&'a TaskGroup, Members<'a>)> {
        let is_per_node = job.spec.job_type.runs_on_every_node();
        let post = move |node: NodeId, slot: u32| if is_per_node { node.into() } else { Post::from(slot) };
        job.spec.task_groups.iter().zip(&self.steady).zip(&self.others).map(move |((group, steady), others)| {
            let mut unsettled = others.clone();
            let rivals = unsettled.iter().filter(|alloc| alloc.is_live());
            let contested: BTreeSet<_> = rivals.map(|alloc| post(alloc.node, alloc.slot)).collect();
            let mut settled = Vec::with_capacity(steady.len());
            for seat in steady {
                let post = post(seat.node, seat.slot);
                if contested.contains(&post) { unsettled.push(seat.alloc()) } else { settled.push(post) }
            }
            settled.sort_unstable();
            debug_assert!(settled.is_sorted_by(|a, b| a < b), "the state lets no two steady allocations share a post");
            (group, Members { settled, unsettled })
        })
    }
}

impl Members<'_> {
    /// Some of its allocations need no change.
    pub fn has_settled(&self) -> bool {
        !self.settled.is_empty()
    }

    /// The allocation in this slot, or on this node, needs no change.
    pub fn is_settled(&self, post: impl Into<Post>) -> bool {
        self.settled.binary_search(&post.into()).is_ok()
    }

    /// Those of the `posts` that are not settled. They have to come in order.
    pub fn open<P: Copy + Into<Post>>(&self, posts: impl Iterator<Item = P>) -> impl Iterator<Item = P> {
        let mut settled = self.settled.iter().peekable();
        posts.filter(move |&post| {
            while settled.next_if(|settled| **settled < post.into()).is_some() {}
            settled.peek() != Some(&&post.into())
        })
    }
}
