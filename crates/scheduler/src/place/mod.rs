//! Finding a node for one allocation.

mod compare;
mod copies;
mod devices;
pub(crate) mod disks;
mod host_volumes;
mod misfit;
mod ports;
mod provision;
mod rebalance;
mod room;
mod score;
mod siblings;
mod suit;
mod tour;
pub(crate) mod volume_site;

use std::collections::{BTreeMap, BTreeSet};

use pannier_model::{
    AllocId, Allocation, Capacity, Claim, ClientStatus, Constraint, DeploymentId, DiskRoom, GroupName, Job, JobVersion,
    Node, NodeId, PortBinding, Reschedule, StopReason, TaskCores, TaskGroup, Trigger, Unplaced, push_bounded,
};
use pannier_state::State;

use self::compare::Comparer;
use self::misfit::{Misfit, Objection, Shortage};
use self::siblings::{Sibling, Siblings};
use self::tour::Tour;
use crate::draft::Draft;

/// A sample grows with the cluster only up to this.
const SAMPLE_MAX: usize = 10;
/// How many of its nodes a sample does not hand on to the next.
const SAMPLE_STRIDE: usize = 5;
/// With affinities or spreads, the best node is rarely among the first few.
const SAMPLE_WITH_PREFERENCES: usize = 100;
const RESCHEDULES_KEPT: usize = 5;

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub group: &'a TaskGroup,
    pub slot: u32,
    pub deployment: Option<DeploymentId>,
    pub previous: Option<&'a Allocation>,
    /// `previous` still runs, and is stopped if this is placed.
    pub replaces: bool,
    pub is_canary: bool,
}

impl<'a> Request<'a> {
    /// For a first allocation, which replaces nothing.
    pub fn new(group: &'a TaskGroup) -> Self {
        Self { group, slot: 0, deployment: None, previous: None, replaces: false, is_canary: false }
    }

    fn replaced(&self) -> Option<&'a Allocation> {
        self.previous.filter(|_| self.replaces)
    }
}

struct Fit<'a> {
    node: &'a Node,
    ports: Vec<PortBinding>,
    cores: TaskCores,
    cores_mhz: u64,
    devices: pannier_model::TaskDevices,
    need: Capacity,
    /// What would be reserved on the node.
    load: Capacity,
    /// They have to stop to make room.
    victims: Vec<&'a Allocation>,
}

/// Places the allocations of one job.
pub(crate) struct Placer<'a> {
    state: &'a State,
    job: &'a JobVersion,
    siblings: Siblings<'a>,
    /// Nodes that take work, in the job's pool and datacenters. Listed when first needed.
    candidates: Option<Vec<&'a Node>>,
    objections: BTreeMap<(&'a GroupName, NodeId), Option<Box<Objection>>>,
    comparer: Comparer,
    fit_nowhere: BTreeSet<&'a GroupName>,
    tours: BTreeMap<&'a GroupName, Tour<'a>>,
}

impl<'a> Placer<'a> {
    /// `live` are the job's allocations, which spread and distinctness count.
    pub fn new(state: &'a State, job: &'a JobVersion, live: impl IntoIterator<Item = Sibling<'a>>) -> Self {
        let (objections, comparer, fit_nowhere, tours) = Default::default();
        Self { state, job, siblings: Siblings::of(live), candidates: None, objections, comparer, fit_nowhere, tours }
    }

    /// Places as an earlier version of the job would.
    pub fn as_of(&mut self, job: &'a JobVersion, work: impl FnOnce(&mut Self)) {
        let mut earlier = Self { siblings: std::mem::take(&mut self.siblings), ..Self::new(self.state, job, []) };
        work(&mut earlier);
        self.siblings = earlier.siblings;
    }

    fn candidates(&mut self) -> &[&'a Node] {
        let state = self.state;
        let job = self.job;
        self.candidates.get_or_insert_with(|| state.nodes(..).filter(|node| is_candidate(&job.spec, node)).collect())
    }

    /// What rules the node out for the group, whatever else runs there.
    fn objection(&mut self, group: &'a TaskGroup, node: &Node) -> Option<&Objection> {
        let entry = self.objections.entry((&group.name, node.id()));
        let look = || suit::objection(&self.job.spec, group, &node.facts, &mut self.comparer).map(Box::new);
        entry.or_insert_with(look).as_deref()
    }

    /// An allocation of this group may stay on the node.
    pub fn still_suits(&mut self, group: &'a TaskGroup, node: NodeId) -> bool {
        let node = self.state.node(node).filter(|node| suit::is_in_scope(&self.job.spec, &node.facts));
        node.is_some_and(|node| self.objection(group, node).is_none())
    }

    /// Whether it breaks no rule of `group` where it is, also by its neighbours.
    pub fn may_stay(&mut self, draft: &Draft, group: &'a TaskGroup, alloc: &'a Allocation) -> bool {
        let request = Request { previous: Some(alloc), replaces: true, ..Request::new(group) };
        let is_apart =
            self.state.node(alloc.node).is_some_and(|node| self.check_distinct(draft, &request, node).is_ok());
        is_apart && self.still_suits(group, alloc.node)
    }

    /// The node suits the group and takes work. Its free room is not looked at.
    pub fn could_take(&mut self, group: &'a TaskGroup, node: NodeId) -> bool {
        self.state.node(node).is_some_and(Node::takes_work) && self.still_suits(group, node)
    }

    /// Whether it would fail as an earlier one of its group has.
    pub fn fits_nowhere(&self, request: &Request) -> bool {
        let mut volumes = request.group.volumes.values();
        let differs_by_slot = request.replaces || volumes.any(|volume| volume.per_alloc || volume.sticky);
        !differs_by_slot && self.fit_nowhere.contains(&request.group.name)
    }

    /// Adds the allocation to the plan, or else the reasons against it.
    pub fn place(&mut self, draft: &mut Draft, request: Request<'a>) -> bool {
        if self.fits_nowhere(&request) {
            draft.fail(&request.group.name, Unplaced::default());
            return false;
        }
        if self.awaits_service(draft, request.group) {
            self.fit_nowhere.insert(&request.group.name);
            return false;
        }
        let mut why = Unplaced::default();
        let at_home = host_volumes::check_home(self.state, &self.job.spec, &request);
        let claims = at_home.and_then(|()| disks::claims(self.state, &self.job.spec, &request));
        let fit = match &claims {
            Ok(claims) => {
                let fit = self.preferred(draft, &request, claims).or_else(|| self.best(draft, &request, claims));
                let fit = fit.or_else(|| self.least_harmful(draft, &request, claims));
                fit.or_else(|| self.first_fit(draft, &request, claims, &mut why))
            }
            // Only a group's first reasons are kept.
            Err(_) if draft.unplaced.contains_key(&request.group.name) => None,
            Err(problem) => {
                draft.effort += self.state.node_count();
                Misfit::Filtered(problem.clone()).count_in(&mut why, self.candidates().iter().copied());
                None
            }
        };
        match (fit, claims) {
            (Some(fit), Ok(claims)) => self.commit(draft, &request, fit, claims),
            _ => {
                self.fit_nowhere.insert(&request.group.name);
                draft.fail(&request.group.name, why);
                false
            }
        }
    }

    /// Counts the allocation as unplaced if a service in its group's `wait_for` is not healthy.
    fn awaits_service(&self, draft: &mut Draft, group: &TaskGroup) -> bool {
        let Some(name) = self.state.awaited_service(&self.job.spec.namespace, group) else { return false };
        let filtered = [(format!("service {name} has no healthy instance"), 0)].into();
        draft.fail(&group.name, Unplaced { filtered, ..Unplaced::default() });
        true
    }

    /// Places the allocation on this node or nowhere, and says which.
    pub fn place_on(&mut self, draft: &mut Draft, request: Request<'a>, node: NodeId) -> bool {
        let Some(node) = self.state.node(node).filter(|_| !self.awaits_service(draft, request.group)) else {
            return false;
        };
        let claims = disks::claims(self.state, &self.job.spec, &request).map_err(Misfit::Filtered);
        let fit = |claims: Vec<Claim>| match self.fit(draft, &request, &claims, node) {
            Ok(fit) => Ok((fit, claims)),
            Err(misfit) => Ok((self.fit_by_force(draft, &request, &claims, node).ok_or(misfit)?, claims)),
        };
        match claims.and_then(fit) {
            Ok((fit, claims)) => self.commit(draft, &request, fit, claims),
            Err(misfit) => {
                let why = draft.unplaced.entry(request.group.name.clone()).or_default();
                why.count += 1;
                misfit.count_in(why, [node]);
                false
            }
        }
    }

    /// The node that has the disks already, or the sticky data, if it fits.
    fn preferred(&mut self, draft: &mut Draft, request: &Request<'a>, claims: &[Claim]) -> Option<Fit<'a>> {
        let state = self.state;
        let tied = claims.iter().filter(|claim| claim.usage.excludes(&claim.usage, false));
        let attached = tied.flat_map(|claim| state.attachments_of(&claim.disk)).filter(|each| each.is_on_node());
        let stays_put = request.group.ephemeral_disk.is_kept() || (request.replaces && !claims.is_empty());
        let previous = request.previous.filter(|_| stays_put).map(|previous| previous.node);
        let failed_on =
            request.previous.filter(|each| each.report.status == ClientStatus::Failed).map(|each| each.node);
        let is_worth_keeping = |node: &NodeId| Some(*node) != failed_on && !copies::is_behind(state, claims, *node);
        let attached = attached.map(|each| each.node.id).filter(is_worth_keeping);
        let job = &self.job.spec;
        let for_new_disks = provision::preferred_nodes(draft, request, claims);
        let mut with_copies = copies::nodes(state, claims);
        with_copies.sort_by_key(|node| Some(*node) == failed_on);
        let home = host_volumes::home(state, job, request);
        let destination = request.previous.and_then(|previous| previous.bound_for);
        let nodes =
            home.into_iter().chain(destination).chain(attached).chain(with_copies).chain(previous).chain(for_new_disks);
        let mut nodes = nodes.filter_map(|node| state.node(node)).filter(|node| is_candidate(job, node));
        nodes.find_map(|node| self.fit(draft, request, claims, node).ok())
    }

    /// The best of a sample. Only when little fits is every node looked at.
    fn best(&mut self, draft: &mut Draft, request: &Request<'a>, claims: &[Claim]) -> Option<Fit<'a>> {
        let state = self.state;
        let job = &*self.job.spec;
        let group = request.group;
        let wanted = match score::has_preferences(job, group) {
            true => SAMPLE_WITH_PREFERENCES,
            false => (state.node_count().next_power_of_two().ilog2() as usize).clamp(2, SAMPLE_MAX),
        };
        let start = || Tour::new(state, draft.dice.below(state.node_count() as u64) as usize);
        let mut tour = self.tours.remove(&group.name).unwrap_or_else(start);
        tour.begin_sample();
        let mut sieve = suit::Sieve::new(job, group);
        let mut best: Option<(f64, Fit)> = None;
        let mut found = 0;
        while found < wanted
            && let Some(node) = tour.next(|node| node.takes_work() && sieve.passes(&node.facts, &mut self.comparer))
        {
            // Room comes first, since packing leaves most nodes full, and a node's plugin is dear to look at.
            if let Ok(fit) = room::for_request(draft, request, node)
                && self.admit(draft, request, claims, node).is_ok()
            {
                let score = self.score(draft, request, &fit);
                if best.as_ref().is_none_or(|(best, _)| score > *best) {
                    best = Some((score, fit));
                }
                found += 1;
                if found <= SAMPLE_STRIDE {
                    tour.move_on();
                }
            }
        }
        self.tours.insert(&group.name, tour);
        best.map(|(_, fit)| fit)
    }

    /// Notes what is against each node, once a sample has found none.
    fn first_fit(
        &mut self,
        draft: &mut Draft,
        request: &Request<'a>,
        claims: &[Claim],
        why: &mut Unplaced,
    ) -> Option<Fit<'a>> {
        let nodes = self.candidates().to_vec();
        // The sample has looked at each too.
        draft.effort += 2 * self.state.node_count();
        nodes
            .into_iter()
            .find_map(|node| self.fit(draft, request, claims, node).map_err(|it| it.count_in(why, [node])).ok())
    }

    fn may_preempt(&self) -> bool {
        self.state.scheduler_config().preemption.allows(self.job.spec.job_type)
    }

    /// The node where the least important work, and the least of it, has to go.
    fn least_harmful(&mut self, draft: &mut Draft, request: &Request<'a>, claims: &[Claim]) -> Option<Fit<'a>> {
        if !self.may_preempt() {
            return None;
        }
        let nodes = self.candidates().to_vec();
        let fits = nodes.into_iter().filter_map(|node| self.fit_by_force(draft, request, claims, node));
        let harm = |fit: &Fit| (fit.victims.iter().map(|victim| victim.job.spec.priority).max(), fit.victims.len());
        fits.take(SAMPLE_WITH_PREFERENCES).min_by_key(harm)
    }

    /// The rules that depend on what else runs, apart from room.
    fn admit(&mut self, draft: &Draft, request: &Request<'a>, claims: &[Claim], node: &Node) -> Result<(), Misfit> {
        self.check_distinct(draft, request, node)?;
        // Its agent could not write down a start.
        if node.facts.disk_room == DiskRoom::Full {
            return Err(Shortage::Of("disk").into());
        }
        host_volumes::check(draft, &self.job.spec, request, node.id())?;
        disks::check(draft, request, claims, node.id())
    }

    fn fit(
        &mut self,
        draft: &mut Draft,
        request: &Request<'a>,
        claims: &[Claim],
        node: &'a Node,
    ) -> Result<Fit<'a>, Misfit> {
        if let Some(objection) = self.objection(request.group, node) {
            return Err(Misfit::Filtered(objection.clone()));
        }
        self.admit(draft, request, claims, node)?;
        room::for_request(draft, request, node)
    }

    fn fit_by_force(
        &mut self,
        draft: &mut Draft,
        request: &Request<'a>,
        claims: &[Claim],
        node: &'a Node,
    ) -> Option<Fit<'a>> {
        if !self.may_preempt() || self.objection(request.group, node).is_some() {
            return None;
        }
        self.admit(draft, request, claims, node).ok()?;
        let replaced = request.replaced().filter(|old| old.node == node.id());
        room::make(draft, &self.job.spec, request.group, node, self.state.unfinished_on(node.id()), replaced)
    }

    fn check_distinct(&mut self, draft: &Draft, request: &Request<'a>, node: &Node) -> Result<(), Objection> {
        let of_job = self.job.spec.constraints.iter().map(|constraint| (constraint, None));
        let of_group = request.group.constraints.iter().map(|constraint| (constraint, Some(&request.group.name)));
        for (Constraint { l_target: attribute, operand, r_target: limit }, group) in of_job.chain(of_group) {
            if operand == "distinct_hosts" && limit != "false" && self.siblings.on(draft, request, node.id(), group) > 0
            {
                return Err(Objection::DistinctHosts);
            }
            if operand == "distinct_property" {
                let value = compare::resolve(attribute, &node.facts)
                    .ok_or_else(|| Objection::MissingProperty(attribute.clone()))?;
                let used = self.siblings.census(draft, request, (attribute, group)).count(&value);
                if used >= limit.parse().unwrap_or(1) {
                    return Err(Objection::DistinctProperty {
                        attribute: attribute.clone(),
                        value: value.into(),
                        used,
                    });
                }
            }
        }
        Ok(())
    }

    /// Returns false if volumes have to be made first. The allocation's place is then kept while the others get theirs.
    fn commit(&mut self, draft: &mut Draft, request: &Request<'a>, fit: Fit, claims: Vec<Claim>) -> bool {
        let node = fit.node.id();
        self.siblings.add(node, &request.group.name);
        if provision::unmade(self.state, &claims).next().is_some() {
            let why = provision::order(draft, self.job, request, &claims, node);
            draft.reserve(node, fit.need, &fit.ports, &claims);
            draft.fail(&request.group.name, why);
            return false;
        }
        let mut reschedules = Vec::new();
        if let Some(failed) = request.previous.filter(|previous| previous.job_index == self.job.index)
            && let Some(delay) = failed.reschedule_delay()
        {
            let attempts = request.group.reschedule_policy.as_ref().map_or(0, |policy| policy.attempts as usize);
            let entry = Reschedule { at: draft.alarm.now(), alloc: failed.id, node: failed.node, delay };
            reschedules.clone_from(&failed.reschedules);
            push_bounded(&mut reschedules, entry, attempts.max(RESCHEDULES_KEPT));
        }
        // The old one's room and ports are freed first, since the new one may take them.
        if let Some(old) = request.replaced() {
            draft.stop(old, StopReason::Updated);
        }
        if request.previous.is_some_and(|previous| previous.stop == Some(StopReason::Preempted)) {
            draft.because(Trigger::Preemption);
        }
        fit.victims.iter().for_each(|victim| draft.stop(victim, StopReason::Preempted));
        let alloc = Allocation {
            id: AllocId::from_bits(draft.dice.id()),
            group: request.group.name.clone(),
            job_index: self.job.index,
            slot: request.slot,
            is_canary: request.is_canary,
            cores: fit.cores.into(),
            cores_mhz: fit.cores_mhz,
            devices: fit.devices.into(),
            oversubscribes_memory: self.state.scheduler_config().oversubscribes_memory,
            preempted: fit.victims.iter().map(|victim| victim.id).collect(),
            node,
            deployment: request.deployment,
            previous: request.previous.map(|previous| previous.id),
            ports: fit.ports,
            claims,
            host_volumes: host_volumes::bound(self.state, &self.job.spec, request, node).into(),
            follows: host_volumes::forerunners(self.state, request, node).into(),
            reschedules: reschedules.into(),
            ..Allocation::blank()
        };
        draft.place(alloc, fit.need);
        true
    }
}

fn is_candidate(job: &Job, node: &Node) -> bool {
    node.takes_work() && suit::is_in_scope(job, &node.facts)
}
