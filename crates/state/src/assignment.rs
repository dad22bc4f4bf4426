//! A node's share of the state.

use pannier_model::*;

use crate::State;

impl State {
    pub fn assignment(&self, id: NodeId) -> Option<Assignment> {
        let node = self.node(id)?;
        let on_node = self.attachments_on(id).filter(|(_, attachment)| attachment.is_on_node());
        Some(Assignment {
            number: self.index,
            epoch: self.epoch(),
            allocs: self.unfinished_on(id).map(alloc_order).collect(),
            disks: on_node.map(|(disk, attachment)| disk_order(disk, attachment)).collect(),
            calls: self.calls_run_by(id).filter_map(|(disk, attachment)| call_order(disk, attachment)).collect(),
            errands: self.errands_run_by(id).filter_map(|errand| self.errand_order(errand)).collect(),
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
        cores: alloc.cores.clone(),
        oversubscribes_memory: alloc.oversubscribes_memory,
        preempted: alloc.preempted.clone(),
        stop: alloc.stop,
        skips_shutdown_delay: alloc.skips_shutdown_delay,
    }
}

fn disk_order(disk: &DiskId, attachment: &Attachment) -> DiskOrder {
    DiskOrder {
        attachment: attachment.id,
        disk: disk.clone(),
        volume: attachment.volume.clone(),
        usage: attachment.usage.clone(),
        secrets: attachment.secrets.clone(),
        volume_context: attachment.volume_context.clone(),
        publish_context: attachment.publish_context.clone(),
        fencing: attachment.fencing,
        fencing_unconfirmed: !attachment.former_fencing.is_empty(),
        release_after_frozen: attachment.release_after_frozen,
        release: (attachment.phase == Phase::Releasing).then_some(attachment.phase_index),
        is_doubted: attachment.is_doubted,
        severed: attachment.severed,
        grow_to: attachment.grow_to,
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
    })
}
