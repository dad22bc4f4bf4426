//! Spreading a job again. An allocation moves if another node would be better by the job's own preferences, or as good
//! and with fewer of its group. How full the nodes are does not count, or the job would be packed together again.

use pannier_model::{Allocation, Claim, Index, JobVersion, Node, NodeId, TaskGroup, VolumeType};

use super::{Placer, Request, disks};
use crate::draft::Draft;

/// How many of the best nodes are tried for each allocation.
const DESTINATIONS: usize = 16;
/// Scores that differ by less than its inverse are equal.
const SCORE_STEPS: f64 = 1e6;

/// The greater, the better.
type Merit = (i64, std::cmp::Reverse<usize>);

/// Its data stays on its node, or would have to be copied.
fn is_tied_down(group: &TaskGroup) -> bool {
    let keeps_data =
        |it: &pannier_model::VolumeRequest| it.volume_type == VolumeType::Host && (!it.read_only || it.sticky);
    group.ephemeral_disk.is_kept() || group.volumes.values().any(keeps_data)
}

impl<'a> Placer<'a> {
    /// Adds the next move to the plan, or the end of the rebalancing. Only allocations from before `asked` move.
    pub fn rebalance(&mut self, draft: &mut Draft, job: &'a JobVersion, asked: Index) {
        let state = self.state;
        let key = job.spec.key();
        if state.deployments_of(&key).any(|deployment| deployment.status.is_active()) {
            return;
        }
        let mut is_done = true;
        for group in job.spec.task_groups.iter().filter(|group| !is_tied_down(group)) {
            let live: Vec<_> = state.allocs_of(&key).filter(|it| it.group == group.name && it.is_live()).collect();
            let serves = |alloc: &&&Allocation| {
                alloc.is_steady()
                    && alloc.report.health.as_ref().is_some_and(|it| it.healthy || alloc.create_index < asked)
            };
            let down = (group.count as usize).saturating_sub(live.iter().filter(serves).count());
            let is_moving = live.iter().any(|it| it.evict.is_some() || (it.create_index > asked && !serves(&it)));
            let movable = live.iter().copied().filter(|alloc| alloc.is_steady() && alloc.create_index < asked);
            let next = self.best_move(draft, group, movable.collect());
            is_done &= next.is_none() && !is_moving;
            // Until the last move has its replacement, the next would be chosen as if its destination were empty.
            let is_unplaced = live.iter().any(|alloc| alloc.evict.is_some() && alloc.next.is_none());
            let max_parallel = group.migrate.as_ref().map_or(1, |migrate| migrate.max_parallel) as usize;
            if let Some((alloc, node)) = next.filter(|_| down < max_parallel && !is_unplaced) {
                return draft.plan.moves.push((alloc.id, node));
            }
        }
        draft.plan.ends_rebalancing = is_done;
    }

    fn merit(&mut self, draft: &Draft, request: &Request<'a>, node: &Node) -> Merit {
        let preference =
            self.affinity(request.group, node).unwrap_or(0.0) + self.spread(draft, request, node).unwrap_or(0.0);
        let neighbours = self.siblings.on(draft, request, node.id(), Some(&request.group.name));
        ((preference * SCORE_STEPS).round() as i64, std::cmp::Reverse(neighbours))
    }

    fn best_move(
        &mut self,
        draft: &mut Draft,
        group: &'a TaskGroup,
        movable: Vec<&'a Allocation>,
    ) -> Option<(&'a Allocation, NodeId)> {
        let newcomer = Request::new(group);
        let mut nodes = self.candidates().to_vec();
        draft.effort += nodes.len() + movable.len();
        nodes.retain(|node| self.fit(draft, &newcomer, &[], node).is_ok());
        nodes.sort_by_cached_key(|node| std::cmp::Reverse(self.merit(draft, &newcomer, node)));
        nodes.truncate(DESTINATIONS);

        let mut standings = Vec::new();
        for alloc in movable {
            let request = Request { slot: alloc.slot, previous: Some(alloc), replaces: true, ..newcomer };
            standings
                .extend(self.state.node(alloc.node).map(|node| (self.merit(draft, &request, node), request, alloc)));
        }
        standings.sort_by_key(|(merit, _, alloc)| (*merit, alloc.slot));
        standings.into_iter().find_map(|(present, request, alloc)| {
            let claims = disks::claims(self.state, &self.job.spec, &request).ok()?;
            let better = nodes.iter().find(|node| {
                self.merit(draft, &request, node) > present
                    && self.has_data(&claims, node.id())
                    && self.fit(draft, &request, &claims, node).is_ok()
            });
            Some((alloc, better?.id()))
        })
    }

    /// Elsewhere, a job with a replicated volume would be down until a copy was made there.
    fn has_data(&self, claims: &[Claim], node: NodeId) -> bool {
        let mut sets = claims.iter().filter_map(|claim| self.state.replicas(&claim.disk));
        sets.all(|set| set.layout.copy_on(node).is_some_and(|copy| copy.is_current()))
    }
}
