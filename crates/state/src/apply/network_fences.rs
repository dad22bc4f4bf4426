//! Raising and lifting network fences.

use pannier_model::{
    Attachment, Call, CallError, CallErrorKind, CallKind, Disk, FenceStage, FenceTrial, NodeId, Phase,
};

use super::Writer;

impl Writer<'_> {
    /// A fence hits the node's other mounts of that storage too. Each has to be dropped before it is lifted.
    pub fn sever_neighbours(&mut self, node: NodeId) {
        for mut disk in self.disks_on(node) {
            let may_be_fenced = self.state.fences_networks(&disk.id.plugin);
            for each in disk.attachments.iter_mut().filter(|each| each.node.id == node && each.is_on_node()) {
                if each.exposed && (may_be_fenced || each.network_fence.client.is_some()) {
                    each.severed = Some(self.index);
                }
            }
            self.put_disk(disk);
        }
    }

    /// Notes, on each network fence that stands against this node, that its machine has been off.
    pub fn note_machine_off(&mut self, node: NodeId) {
        for mut disk in self.disks_on(node) {
            for each in disk.attachments.iter_mut().filter(|each| each.node.id == node) {
                each.network_fence.was_machine_off = each.network_fence.stands();
            }
            self.put_disk(disk);
        }
    }

    /// Returns whether the attachment stays.
    pub fn end_fence_call(
        &mut self,
        disk: &mut Disk,
        attachment: &mut Attachment,
        call: Call,
        error: Option<&CallError>,
    ) -> bool {
        let fence = &mut attachment.network_fence;
        match (call.kind, error.map(|error| error.kind)) {
            (_, Some(CallErrorKind::NotSent)) => {}
            (CallKind::FenceTrial, _) => {
                disk.fence_trial = Some(FenceTrial { at: self.at, error: error.map(CallError::to_string) });
                attachment.failure = None;
            }
            (kind, Some(CallErrorKind::Unanswered)) => {
                fence.in_doubt_until = self.at + Attachment::LATE_LANDING;
                if kind == CallKind::Unblock && self.state.may_be_paused(call.runner) {
                    fence.stray_caller = Some(call.runner);
                }
            }
            (_, Some(_)) => {}
            (CallKind::Block, None) => fence.stage = FenceStage::Raised,
            (_, None) => {
                fence.stage = FenceStage::Open;
                self.changes.room = true;
                return attachment.attach_unanswered || !matches!(attachment.phase, Phase::Remembered { .. });
            }
        }
        true
    }
}
