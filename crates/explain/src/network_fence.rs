//! A node that the storage refuses, and why a disk cannot rely on that.

use pannier_model::{Attachment, CallKind, DiskId, NodeId, Situation};
use pannier_state::{LiftHold, State};
use pannier_wire::{Cause, Outlook, Waiting};

use crate::Explainer;

impl Explainer<'_> {
    /// `None` if no fence stands against the node.
    pub(crate) fn node_lift_wait(&self, node: NodeId) -> Option<Waiting> {
        let (disk, attachment) = self.state.standing_fences(node).next()?;
        Some(self.lift_wait(disk, attachment))
    }

    fn lift_wait(&self, disk: &DiskId, attachment: &Attachment) -> Waiting {
        let node = &attachment.node;
        let fence = attachment.network_fence;
        let address = fence.client.map(|address| format!(" ({address})")).unwrap_or_default();
        let what = format!("the network fence against node {node}{address} to be lifted");
        let wait = |ends_when: String| Waiting::new(Cause::NetworkFence, attachment.phase_since, what, ends_when);
        let doubt_ends = self.state.fence_doubt_ends(fence);
        match self.state.lift_hold(attachment) {
            Some(LiftHold::NodeLost) => wait(format!(
                "the node has returned and dropped the mounts that the fence cut, or someone who has made sure that \
                 the machine is off runs `pannier node fence {}`",
                node.id.short()
            ))
            .being(Outlook::Blocked),
            Some(LiftHold::CutMount) => wait("the node has dropped each mount that the fence cut".into()),
            Some(LiftHold::CallerLost(caller)) => wait(format!(
                "node {0}, which went down while it lifted the fence and could do so again, has returned, or someone \
                 who has made sure that it is off runs `pannier node fence {0}`",
                caller.short()
            ))
            .being(Outlook::Blocked),
            None if self.now < doubt_ends => {
                wait("a call to the plugin that went unanswered can no longer land".into()).retrying(doubt_ends)
            }
            None => self.call_wait(disk, attachment, CallKind::Unblock),
        }
    }
}

/// Whether the volume will rely on a network fence, as far as can be told before a node has mounted it.
pub(crate) fn is_expected(state: &State, disk: &DiskId, situation: Situation) -> bool {
    situation.wants_network_fence() && trial_error(state, disk).is_none()
}

pub(crate) fn trial_error<'a>(state: &'a State, disk: &DiskId) -> Option<&'a str> {
    state.disk(disk)?.fence_trial.as_ref()?.error.as_deref()
}

/// Why the storage gives no proof. Completes "since …".
pub(crate) fn lack(state: &State, disk: &DiskId, situation: Situation) -> String {
    match trial_error(state, disk) {
        _ if state.expects_reservation(disk, situation) => "its node has not reserved the disk".into(),
        // Only a mount shows whether a disk can be reserved.
        _ if !situation.wants_network_fence() && state.disk(disk).is_none() => {
            "its storage has shown no fence yet".into()
        }
        _ if !situation.wants_network_fence() => "its storage has no fence".into(),
        Some(error) => format!("its plugin's network fence fails ({error})"),
        None if !state.has_passed_fence_trial(disk) => "its plugin's network fence has not been tried yet".into(),
        None => "the node has not found an address of its own by which the storage knows the mount".into(),
    }
}
