//! The ends of an attachment's calls.

use pannier_model::{
    Attachment, Call, CallError, CallErrorKind, CallKind, DiskId, Evidence, Failure, Happening, NodeId, Phase,
    Properties,
};

use super::Writer;

impl Writer<'_> {
    /// Nobody will hear how the calls that this node ran have ended.
    pub fn abandon_calls(&mut self, runner: NodeId, why: &str) {
        let disks: Vec<_> = self.state.calls_run_by(runner).map(|(disk, _)| disk.clone()).collect();
        let error = CallError::new(CallErrorKind::Unanswered, why);
        for disk in &disks {
            self.end_call(disk, &Err(error.clone()));
        }
        for call in self.state.errands_run_by(runner).filter_map(|errand| errand.call).collect::<Vec<_>>() {
            self.end_errand_call(runner, call.id, &Err(error.clone()));
        }
    }

    /// Takes in how the controller's one call for this disk ended.
    pub fn end_call(&mut self, id: &DiskId, outcome: &Result<Properties, CallError>) {
        let mut disk = self.disk(id);
        let Some(at) = disk.attachments.iter().position(|each| each.call.is_some()) else { return };
        let mut attachment = disk.attachments.remove(at);
        let Some(call) = attachment.call.take() else { return };
        let error = outcome.as_ref().err();
        let kind = call.kind;
        let took = self.at - call.started_at;
        let called = Happening::Called { kind, took, error: error.map(CallError::to_string), times: 1 };
        disk.record(self.at, attachment.node.clone(), called);
        let earlier = attachment.failure.take().filter(|failure| failure.call == kind);
        let count = earlier.map_or(1, |failure| failure.count.saturating_add(1));
        attachment.failure = error.map(|error| Failure { call: kind, error: error.clone(), count, at: self.at });

        let stays = if kind == CallKind::Attach {
            end_attach(&mut attachment, &mut disk.attachments, outcome);
            attachment.attached_index = self.index;
            self.heed_attach(&mut disk, &attachment, error);
            true
        } else if kind.is_of_network_fence() {
            self.end_fence_call(&mut disk, &mut attachment, call, error)
        } else {
            self.end_detach(&mut attachment, call, error)
        };
        if stays {
            disk.attachments.insert(at, attachment);
        }
        self.put_disk(disk);
    }

    /// Returns whether the attachment stays.
    fn end_detach(&self, attachment: &mut Attachment, call: Call, error: Option<&CallError>) -> bool {
        // A provider that knows no such disk or node will never say more, but it has cut nothing off.
        let is_final = |error: &CallError| matches!(error.kind, CallErrorKind::NotFound | CallErrorKind::Unimplemented);
        let is_fence = attachment.phase == Phase::Detaching(Evidence::Storage);
        let is_done = error.is_none_or(|error| is_final(error) && !is_fence);
        match attachment.phase {
            Phase::Remembered { swept, .. } => {
                let is_late = call.started_at >= attachment.phase_since + Attachment::LATE_LANDING;
                attachment.phase = Phase::Remembered { suspect: false, swept: swept || (is_done && is_late) };
            }
            _ if !is_done => {}
            _ if attachment.attach_unanswered => {
                self.enter(attachment, Phase::Remembered { suspect: false, swept: false });
            }
            _ if attachment.network_fence.stands() => {
                self.enter(attachment, Phase::Remembered { suspect: false, swept: true });
            }
            _ => return false,
        }
        true
    }
}

/// An unanswered attach to another node stays remembered even if this one succeeds: it can still land once the disk
/// is detached again, and many providers let it land at once.
fn end_attach(attachment: &mut Attachment, others: &mut [Attachment], outcome: &Result<Properties, CallError>) {
    match outcome {
        Ok(context) => {
            attachment.attach_sent = true;
            if attachment.is_on_node() {
                (attachment.publish_context, attachment.exposed) = (Some(context.clone()), true);
            }
        }
        Err(error) if error.kind == CallErrorKind::NotSent => {}
        Err(error) => {
            attachment.attach_sent = true;
            attachment.attach_unanswered |= error.kind == CallErrorKind::Unanswered;
            for other in others {
                if let Phase::Remembered { suspect, .. } = &mut other.phase {
                    *suspect = true;
                }
            }
        }
    }
}
