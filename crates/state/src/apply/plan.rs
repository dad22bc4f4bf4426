//! The scheduler's plans.

use std::collections::BTreeSet;
use std::sync::Arc;

use pannier_model::{Allocation, ClaimState, Eviction, JobVersion, NodeId, PortBinding};

use super::Writer;
use crate::refusal::require;
use crate::{Plan, Refusal, Seat};

impl Writer<'_> {
    /// Carries out what the scheduler decided for one job.
    pub fn plan(&mut self, plan: &Plan) -> Result<(), Refusal> {
        for &(id, reason) in &plan.stop {
            let alloc = self.alloc(id)?;
            self.put_alloc(Allocation { stop: alloc.stop.or(Some(reason)), ..alloc });
        }
        for &(id, disconnected_at) in &plan.disconnected {
            let alloc = self.alloc(id)?;
            // One that comes back is its slot's last allocation again.
            let next = alloc.next.filter(|_| disconnected_at.is_some());
            self.put_alloc(Allocation { disconnected_at, next, ..alloc });
        }
        if !plan.update.is_empty() || !plan.place.is_empty() {
            let job = self.state.job(&plan.job).ok_or_else(|| Refusal::UnknownJob(plan.job.clone()))?.current.clone();
            for &(id, deployment) in &plan.update {
                let alloc = self.alloc(id)?;
                require(job.spec.group(&alloc.group).is_some(), "an update to a version without the group")?;
                self.put_alloc(Allocation { job: job.clone(), job_index: job.index, deployment, ..alloc });
            }
            for alloc in &plan.place {
                self.place(alloc, &job)?;
            }
            self.check_slots(plan, &job)?;
        }
        for &(id, node) in &plan.moves {
            self.put_alloc(Allocation { evict: Some(Eviction::Rebalance), bound_for: Some(node), ..self.alloc(id)? });
        }
        if plan.ends_rebalancing {
            self.edit_job(&plan.job)?.rebalancing = None;
        }
        for &id in &plan.turns {
            let alloc = self.alloc(id)?;
            self.put_alloc(Allocation { restart_turn: alloc.report.restart_turn, ..alloc });
        }
        for deployment in &plan.deployments {
            self.put_deployment(deployment.clone())?;
        }
        plan.promote.map_or(Ok(()), |deployment| self.promote(deployment))?;
        for eval in &plan.evals {
            self.put_eval(eval.clone());
        }
        plan.errands.iter().try_for_each(|errand| self.begin_errand(errand))?;
        Ok(())
    }

    fn place(&mut self, alloc: &Allocation, job: &Arc<JobVersion>) -> Result<(), Refusal> {
        let node = self.state.node(alloc.node).ok_or(Refusal::UnknownNode(alloc.node))?;
        let earlier = alloc.previous.and_then(|id| self.state.alloc(id)).map(|previous| &previous.job);
        let job = earlier.filter(|earlier| earlier.index == alloc.job_index).unwrap_or(job);
        let job_index = job.index;
        let create_index = self.index;
        let created_at = self.at;
        let alloc = Allocation { job: job.clone(), job_index, create_index, created_at, ..alloc.clone() };
        require(self.state.alloc(alloc.id).is_none(), "an allocation ID used twice")?;
        require(job.spec.group(&alloc.group).is_some(), "a placement of an unknown group")?;
        require(alloc.claims.iter().all(|claim| claim.state == ClaimState::Waiting), "a claim held without a grant")?;
        let load = self.state.used_on(alloc.node).plus(alloc.capacity());
        require(load.exceeds(node.facts.usable()).is_none(), "a placement beyond the node's capacity")?;
        let is_taken = |port: &PortBinding| self.state.is_port_taken(alloc.node, port.on_host());
        require(!alloc.ports.iter().any(is_taken), "a port given twice")?;
        let mut cores = alloc.cores.values().flatten();
        require(
            !cores.any(|core| self.state.cores_taken(alloc.node).any(|taken| taken == *core)),
            "a core given twice",
        )?;
        let is_held = |device| {
            let mut live = self.state.unfinished_on(alloc.node).filter(|other| other.is_live());
            live.any(|other| other.devices.values().flatten().any(|held| held == device))
        };
        require(!alloc.devices.values().flatten().any(is_held), "a device given twice")?;
        self.claim_host_volumes(&alloc)?;
        for &victim in alloc.preempted.iter() {
            let victim = self.alloc(victim)?;
            self.put_alloc(Allocation { preempted_by: Some(alloc.id), ..victim });
        }
        if let Some(previous) = alloc.previous.and_then(|id| self.alloc(id).ok()) {
            self.put_alloc(Allocation { next: Some(alloc.id), ..previous });
        }
        self.put_alloc(alloc);
        Ok(())
    }

    /// With `per_alloc`, two allocations in one slot would be two users of one disk.
    fn check_slots(&self, plan: &Plan, job: &JobVersion) -> Result<(), Refusal> {
        let per_node = job.spec.job_type.runs_on_every_node();
        let post = |node: NodeId, slot: u32| (slot, per_node.then_some(node));
        let returned = plan.disconnected.iter().filter_map(|(id, _)| self.state.alloc(*id));
        let entered: BTreeSet<_> = plan.place.iter().chain(returned).map(|each| post(each.node, each.slot)).collect();
        let there = self.state.seats_of(&plan.job).filter(|seat| entered.contains(&post(seat.node, seat.slot)));
        let running = there.map(Seat::alloc).filter(|each| each.is_live() && each.disconnected_at.is_none());
        // One that lingers shares whatever it has.
        let running = running.filter(|each| !each.lingers());
        let mut seats: Vec<_> = running.map(|each| (post(each.node, each.slot), each.is_canary, &each.group)).collect();
        seats.sort_unstable();
        require(seats.windows(2).all(|pair| pair[0] != pair[1]), "two allocations in one slot")
    }
}
