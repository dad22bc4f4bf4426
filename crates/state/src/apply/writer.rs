//! Stores records, stamps them, and notes what that touches.

use std::num::NonZero;
use std::sync::Arc;

use pannier_model::{
    AllocId, Allocation, Attachment, ClaimState, Disk, DiskId, FeatureLevel, Index, JobKey, Node, NodeEvent, NodeId,
    Phase, PluginReport, ReplicaSet, Subsystem, Timestamp, push_bounded,
};

use crate::assignment::alloc_order;
use crate::{Changes, Refusal, State};

/// One command's access to the state.
pub(super) struct Writer<'a> {
    pub state: &'a mut State,
    pub at: Timestamp,
    pub index: Index,
    pub changes: Changes,
}

impl Writer<'_> {
    /// A copy to edit, or a refusal.
    pub fn alloc(&self, id: AllocId) -> Result<Allocation, Refusal> {
        self.state.alloc(id).cloned().ok_or(Refusal::UnknownAlloc(id))
    }

    /// A copy to edit, or a refusal.
    pub fn node(&self, id: NodeId) -> Result<Node, Refusal> {
        self.state.node(id).cloned().ok_or(Refusal::UnknownNode(id))
    }

    /// A copy to edit. A disk that has no record gets an empty one.
    pub fn disk(&self, id: &DiskId) -> Disk {
        self.state.disk(id).cloned().unwrap_or_else(|| Disk { id: id.clone(), ..Disk::default() })
    }

    /// Raises the job's index, which wakes the blocking queries on it.
    pub fn touch_job(&mut self, key: &JobKey) {
        if self.state.job(key).is_some_and(|job| job.modify_index != self.index)
            && let Some(job) = self.state.jobs.get_mut(key)
        {
            Arc::make_mut(job).modify_index = self.index;
        }
    }

    /// Stores it. One that is no longer live stops waiting for its disks.
    pub fn put_alloc(&mut self, mut alloc: Allocation) {
        if !alloc.is_live() {
            for claim in alloc.claims.iter_mut().filter(|claim| claim.state == ClaimState::Waiting) {
                claim.state = ClaimState::Released;
            }
        }
        (alloc.modify_index, alloc.modified_at) = (self.index, self.at);
        let is_new_order = self.state.alloc(alloc.id).is_none_or(|old| alloc_order(old) != alloc_order(&alloc));
        if is_new_order && self.state.level() >= FeatureLevel::PROOFS {
            alloc.order_index = NonZero::new(self.index);
        }
        let new = Arc::new(alloc);
        let old = self.state.set_alloc(new.id, Some(new.clone()));
        let old = old.as_deref();
        let job = new.job_key();
        self.touch_job(&job);
        // These are paced by what nodes report.
        let group = new.task_group();
        let is_rebalanced = self.state.job(&job).is_some_and(|job| job.rebalancing.is_some());
        if is_rebalanced || group.starts_first() || group.restarts_in_turn() {
            self.changes.jobs.insert(job.clone());
        }

        let scheduling = |alloc: &Allocation| {
            let health = alloc.health().map(|health| health.healthy);
            (
                alloc.stop,
                alloc.evict,
                alloc.client_status(),
                // A lost one keeps its status, but its replacement need no longer be put off.
                alloc.report.status.is_terminal(),
                alloc.is_finished(),
                alloc.job_index,
                health,
                alloc.is_canary,
            )
        };
        let is_rescheduled = old.map(scheduling) != Some(scheduling(&new));
        if is_rescheduled {
            // A parent's list of children shows their status.
            if let Some(origin) = &new.job.origin {
                self.touch_job(&JobKey::new(job.namespace.clone(), origin.parent.clone()));
            }
            // Outside a deployment, a start or a verdict on health leaves the scheduler nothing to do.
            let standing = |it: &Allocation| (it.is_steady() && it.deployment.is_none()).then_some(it.job_index);
            if old.and_then(standing).is_none_or(|version| standing(&new) != Some(version)) {
                self.changes.jobs.insert(job);
            }
        }
        if is_new_order || old.is_some_and(|old| old.is_finished() != new.is_finished()) {
            self.changes.assignments.insert(new.node);
        }
        if is_rescheduled || old.is_some_and(|old| old.claims != new.claims) {
            self.changes.disks.extend(new.claims.iter().map(|claim| claim.disk.clone()));
        }
        let has_ended = old.is_some_and(Allocation::is_live) && !new.is_live();
        let plugins = |alloc: &Allocation| -> Vec<PluginReport> {
            alloc.report.tasks.values().filter_map(|task| task.plugin.as_deref().cloned()).collect()
        };
        let plugins_differ = old.is_some_and(|old| plugins(old) != plugins(&new));
        self.changes.plugins |= plugins_differ || (has_ended && new.plugin_tasks().next().is_some());
        // Another job may wait for such a service.
        let healthy = |alloc: &Allocation| alloc.served().filter(|service| !service.is_failing).count();
        self.changes.room |= has_ended || plugins_differ || healthy(&new) > old.map_or(0, healthy);
    }

    /// Stores it, and has its assignment sent again.
    pub fn put_node(&mut self, mut node: Node) {
        node.modify_index = self.index;
        let id = node.id();
        let new = Arc::new(node);
        let old = self.state.set_node(id, Some(new.clone()));
        self.changes.nodes.insert(id);
        self.changes.assignments.insert(id);

        let standing = |node: &Node| (node.loss, node.is_silent, node.purged, node.eligible, node.drain.is_some());
        let stands_as_before =
            old.as_deref().is_some_and(|old| standing(old) == standing(&new) && old.facts == new.facts);
        if !stands_as_before {
            self.changes.jobs.extend(self.state.unfinished_on(id).map(Allocation::job_key));
        }
        // Each disk that is fenced adds a stale mount, which is nothing to the jobs without a volume.
        if !stands_as_before || old.is_some_and(|old| old.stale_mounts != new.stale_mounts) {
            self.note_storage_on(id);
        }
    }

    /// Notes the disks that a change to this node concerns, the jobs that use them, and whatever waits.
    fn note_storage_on(&mut self, node: NodeId) {
        for alloc in self.state.claimants_on(node) {
            self.changes.jobs.insert(alloc.job_key());
            self.changes.disks.extend(alloc.claims.iter().map(|claim| claim.disk.clone()));
        }
        for (disk, _) in self.state.attachments_on(node) {
            self.changes.jobs.extend(self.state.waiters_for(disk).map(|(waiter, _)| waiter.job_key()));
            self.changes.disks.insert(disk.clone());
        }
        for set in self.state.replica_sets_on(node) {
            self.changes.disks.insert(set.layout.id.disk());
            // Its peers are told where to find it.
            self.changes.assignments.extend(set.nodes());
        }
        self.changes.jobs.extend(self.state.system_jobs().cloned());
        self.changes.room = true;
        self.changes.plugins = true;
    }

    /// Adds to the node's events.
    pub fn note(&self, node: &mut Node, subsystem: Subsystem, message: impl Into<String>) {
        const EVENTS_KEPT: usize = 10;
        let event = NodeEvent { at: self.at, subsystem, message: message.into(), index: self.index };
        push_bounded(&mut node.events, event, EVENTS_KEPT);
    }

    /// Stores it, and notes whom the change concerns.
    pub fn put_disk(&mut self, mut disk: Disk) {
        disk.modify_index = self.index;
        let new = Arc::new(disk);
        let old = self.state.set_disk(&new.id, Some(new.clone()));
        self.note_copies(old.as_deref().and_then(|old| old.replicas.as_deref()), &new);
        let before = old.as_deref().map_or(&[][..], |old| &old.attachments);
        if before == new.attachments && old.as_deref().is_none_or(|old| old.reservation == new.reservation) {
            return;
        }
        for attachment in before.iter().chain(&new.attachments) {
            self.changes.assignments.insert(attachment.node.id);
            self.changes.assignments.extend(attachment.call.map(|call| call.runner));
        }
        self.changes.disks.insert(new.id.clone());
        // A waiter is granted all of its disks or none, so each of them depends on this one.
        for (waiter, _) in self.state.waiters_for(&new.id) {
            self.changes.disks.extend(waiter.claims.iter().map(|claim| claim.disk.clone()));
        }
        self.changes.plugins |= old.as_deref().and_then(Disk::call).is_some();
        self.changes.room |= new.attachments.len() < before.len();
    }

    /// Notes whom a change to a replicated disk's copies concerns.
    fn note_copies(&mut self, old: Option<&ReplicaSet>, disk: &Disk) {
        let new = disk.replicas.as_deref();
        if old == new {
            return;
        }
        self.changes.disks.insert(disk.id.clone());
        let errands = new.into_iter().flat_map(|set| set.snapshots.iter().map(|each| each.id).chain(set.creation));
        self.changes.volumes.extend(errands.filter_map(|id| self.state.errand(id)).map(|errand| errand.volume.clone()));
        let ordered = |set: &'_ ReplicaSet| {
            (set.layout.epoch, set.doubt.is_some(), set.is_choice_untried, set.retired.clone(), set.snapshots.clone())
        };
        if old.map(ordered) != new.map(ordered) {
            self.changes.assignments.extend(old.into_iter().chain(new).flat_map(ReplicaSet::nodes));
            self.changes.room = true;
        }
    }

    /// Starts a phase, with no failure counted yet.
    pub fn enter(&self, attachment: &mut Attachment, phase: Phase) {
        (attachment.phase, attachment.phase_index, attachment.phase_since) = (phase, self.index, self.at);
        attachment.failure = None;
    }
}
