//! A node's share of the state.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use pannier_model::{
    AllocId, AllocOrder, Allocation, Amendment, Assignment, Attachment, CallKind, CallOrder, DiskId, DiskOrder,
    FenceTrial, Index, JobVersion, NodeId, Phase, Recollection,
};

use crate::State;

/// What a node has been told on one stream, so that telling it more costs what has changed and not all that it runs.
#[derive(Debug, Default)]
pub struct Briefing {
    allocs: OrdMap<AllocId, Arc<Allocation>>,
    /// How many of those run each job version. The node keeps a version for as long as any does.
    users: BTreeMap<Index, usize>,
    /// Until the first update.
    recalled: Option<Recollection>,
}

impl Briefing {
    /// For a node that may still have an assignment from an earlier stream.
    pub fn after(recalled: Option<Recollection>) -> Self {
        Self { recalled, ..Self::default() }
    }

    /// The way from the last assignment to that of this state, and the job versions that the node lacks for it.
    pub fn update(&mut self, state: &State, node: NodeId) -> Option<(Amendment, Vec<Arc<JobVersion>>)> {
        let mut amendment = Amendment { news: state.assignment_with(node, Vec::new())?, ..Amendment::default() };
        let present = state.unfinished_by_node.members(&node).cloned().unwrap_or_default();
        // Every leader's state goes on from the last one's, unless a backup was restored.
        let recalled = self.recalled.take().filter(|it| it.epoch == state.epoch() && it.number <= state.index());
        if let Some(recalled) = &recalled {
            let gone = recalled.allocs.iter().map(|(id, _)| *id).filter(|id| !present.contains_key(id));
            amendment.dropped.extend(gone);
            let is_lacking = |(id, revision): &&(AllocId, Option<u64>)| {
                present.get(id).is_some_and(|alloc| revision.is_some_and(|sent| sent != alloc.report.revision))
            };
            amendment.resumes_but_for = Some(recalled.allocs.iter().filter(is_lacking).map(|(id, _)| *id).collect());
        }
        let is_recalled = |alloc: &Allocation| {
            recalled.as_ref().is_some_and(|it| alloc.order_index.is_some_and(|index| index.get() <= it.number))
        };
        let mut jobs = Vec::new();
        let mut left = Vec::new();
        for difference in self.allocs.diff(&present) {
            let (old, new) = match difference {
                DiffItem::Add(_, new) => (None, Some(new)),
                DiffItem::Update { old: (_, old), new: (_, new) } => (Some(old), Some(new)),
                DiffItem::Remove(_, old) => (Some(old), None),
            };
            left.extend(old.map(|old| old.job_index));
            let Some(new) = new else {
                amendment.dropped.extend(old.map(|old| old.id));
                continue;
            };
            let users = self.users.entry(new.job_index).or_default();
            jobs.extend((*users == 0).then(|| new.job.clone()));
            *users += 1;
            let order = (!is_recalled(new)).then(|| alloc_order(new));
            amendment.news.allocs.extend(order.filter(|order| old.is_none_or(|old| alloc_order(old) != *order)));
        }
        for job in left {
            let others = self.users.remove(&job).unwrap_or(0).saturating_sub(1);
            self.users.extend((others > 0).then_some((job, others)));
        }
        self.allocs = present;
        Some((amendment, jobs))
    }
}

impl State {
    /// All that this node should run, mount and call now.
    pub fn assignment(&self, id: NodeId) -> Option<Assignment> {
        self.assignment_with(id, self.unfinished_on(id).map(alloc_order).collect())
    }

    /// Whether its assignment has anything to do with a disk.
    pub fn has_storage_work(&self, id: NodeId) -> bool {
        let of_disks = [&self.disks_by_node, &self.calls_by_runner, &self.replicas_by_node];
        of_disks.iter().any(|links| links.members(&id).is_some())
            || self.errands_by_runner.members(&id).is_some()
            || self.claimants_by_node.members(&id).is_some()
    }

    fn assignment_with(&self, id: NodeId, allocs: Vec<AllocOrder>) -> Option<Assignment> {
        let node = self.node(id)?;
        let on_node = self.attachments_on(id).filter(|(_, attachment)| attachment.is_on_node());
        Some(Assignment {
            number: self.index,
            epoch: self.epoch(),
            allocs,
            disks: on_node.map(|(disk, attachment)| disk_order(self, disk, attachment)).collect(),
            calls: self.calls_run_by(id).filter_map(|(disk, attachment)| call_order(disk, attachment)).collect(),
            errands: self.errands_run_by(id).filter_map(|errand| self.errand_order(errand)).collect(),
            replicas: self.replica_orders(id),
            snapshots: self.snapshot_orders(id),
            chores: self.chore_orders(id),
            lost: node.loss.is_some(),
            stale_mounts: node.stale_mounts.clone(),
            draining: node.drain.is_some(),
        })
    }
}

pub(crate) fn alloc_order(alloc: &Allocation) -> AllocOrder {
    AllocOrder {
        id: alloc.id,
        job_index: alloc.job_index,
        group: alloc.group.clone(),
        slot: alloc.slot,
        is_canary: alloc.is_canary,
        deployment: alloc.deployment,
        previous: alloc.previous,
        ports: alloc.ports.clone(),
        claims: alloc.claims.clone(),
        host_volumes: BTreeMap::clone(&alloc.host_volumes),
        cores: BTreeMap::clone(&alloc.cores),
        devices: BTreeMap::clone(&alloc.devices),
        oversubscribes_memory: alloc.oversubscribes_memory,
        preempted: alloc.preempted.iter().chain(alloc.follows.iter()).copied().collect(),
        stop: alloc.stop,
        skips_shutdown_delay: alloc.skips_shutdown_delay,
        restart_turn: alloc.restart_turn,
    }
}

fn disk_order(state: &State, disk: &DiskId, attachment: &Attachment) -> DiskOrder {
    let situation = state.volume(&attachment.volume).map(|volume| state.situation_of(volume, attachment));
    DiskOrder {
        attachment: attachment.id,
        disk: disk.clone(),
        volume: attachment.volume.clone(),
        usage: attachment.usage.clone(),
        secrets: attachment.secrets.clone(),
        volume_context: attachment.volume_context.clone(),
        publish_context: attachment.publish_context.clone(),
        slot: state.replicas(disk).and_then(|set| set.layout.copy_on(attachment.node.id)).map(|copy| copy.slot),
        fencing: attachment.fencing,
        fencing_unconfirmed: !attachment.former_fencing.is_empty(),
        release_after_frozen: attachment.release_after_frozen,
        release: (attachment.phase == Phase::Releasing).then_some(attachment.phase_index),
        is_doubted: attachment.is_doubted,
        may_be_fenced: attachment.may_be_fenced,
        severed: attachment.severed,
        grow_to: attachment.grow_to,
        reservation: state.reservation_order(disk, attachment),
        gated_at: attachment.gated_at.clone(),
        network_fence: situation.map(|situation| situation.network_fence_use()).unwrap_or_default(),
    }
}

fn call_order(disk: &DiskId, attachment: &Attachment) -> Option<CallOrder> {
    let call = attachment.call?;
    Some(CallOrder {
        id: call.id,
        kind: call.kind,
        disk: disk.clone(),
        external_node: attachment.external_node.clone(),
        usage: attachment.usage.clone(),
        secrets: attachment.secrets.clone(),
        volume_context: attachment.volume_context.clone(),
        address: match call.kind {
            CallKind::Block | CallKind::Unblock => attachment.network_fence.client,
            CallKind::FenceTrial => Some(FenceTrial::ADDRESS),
            _ => None,
        },
    })
}
