//! A job's allocations, sorted into those that need a look and those that plainly do not.

use std::collections::BTreeSet;

use pannier_model::*;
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
    /// The others of the groups that the job still wants.
    others: Vec<&'a Allocation>,
    pub surplus: Vec<&'a Allocation>,
}

/// One group's part of the roll.
pub(crate) struct Members<'a> {
    /// The posts that need nothing, in order.
    settled: Vec<Post>,
    /// All but the allocations that hold those.
    pub unsettled: Vec<&'a Allocation>,
}

impl<'a> Roll<'a> {
    pub fn call(state: &'a State, key: &JobKey, job: Option<&JobVersion>) -> Self {
        let steady = vec![Vec::new(); job.map_or(0, |job| job.spec.task_groups.len())];
        let mut roll = Self { steady, others: Vec::new(), surplus: Vec::new() };
        for seat in state.seats_of(key) {
            let group = job.and_then(|job| seat.steady_in(job)).filter(|_| state.is_in_reach(seat.node));
            match group.and_then(|at| roll.steady.get_mut(at)) {
                Some(steady) => steady.push(seat),
                None if job.is_some_and(|job| wants(job, seat.alloc())) => roll.others.push(seat.alloc()),
                None => roll.surplus.push(seat.alloc()),
            }
        }
        roll
    }

    pub fn weight(&self) -> usize {
        let passed: usize = self.steady.iter().map(Vec::len).sum();
        passed / PASSES_PER_WRITE + (self.others.len() + self.surplus.len()) / READS_PER_WRITE
    }

    /// The live ones that the job wants, each with its node and its group.
    pub fn live(&self, job: &'a JobVersion) -> impl Iterator<Item = (NodeId, &'a GroupName, &'a Allocation)> {
        let groups = self.steady.iter().zip(&job.spec.task_groups);
        let steady = groups.flat_map(|(seats, group)| seats.iter().map(|seat| (seat.node, &group.name, seat.alloc())));
        let others = self.others.iter().filter(|alloc| alloc.is_live());
        steady.chain(others.map(|&alloc| (alloc.node, &alloc.group, alloc)))
    }

    pub fn groups(&self, job: &'a JobVersion) -> impl Iterator<Item = (&'a TaskGroup, Members<'a>)> {
        let is_per_node = job.spec.job_type.runs_on_every_node();
        let post = move |node: NodeId, slot: u32| if is_per_node { node.into() } else { Post::from(slot) };
        job.spec.task_groups.iter().zip(&self.steady).map(move |(group, steady)| {
            let mut unsettled: Vec<_> = self.others.iter().copied().filter(|alloc| alloc.group == group.name).collect();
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
    pub fn has_settled(&self) -> bool {
        !self.settled.is_empty()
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

fn wants(job: &JobVersion, alloc: &Allocation) -> bool {
    job.create_index == alloc.job.create_index && job.spec.group(&alloc.group).is_some_and(|group| group.count > 0)
}
