//! The calls that try, raise and lift a network fence.

use pannier_model::{Alarm, Attachment, CallKind, DiskId, FenceTrial, NodeId, Phase, PluginId};
use pannier_state::State;

pub(crate) fn owed_call(state: &State, disk: &DiskId, attachment: &Attachment, alarm: &mut Alarm) -> Option<CallKind> {
    let fence = attachment.network_fence;
    match attachment.phase {
        Phase::InUse => is_trial_due(state, disk, attachment, alarm).then_some(CallKind::FenceTrial),
        Phase::Releasing => None,
        Phase::Detaching(_) => attachment.owes_network_fence().then_some(CallKind::Block),
        Phase::Remembered { .. } => {
            // A late block would cut the node's next mounts, and a late unblock would undo its next fence.
            let doubt_ends = state.fence_doubt_ends(fence);
            let is_due = fence.stands() && state.lift_hold(attachment).is_none() && alarm.has_reached(doubt_ends);
            is_due.then_some(CallKind::Unblock)
        }
    }
}

fn is_trial_due(state: &State, disk: &DiskId, attachment: &Attachment, alarm: &mut Alarm) -> bool {
    let volume = state.volume(&attachment.volume);
    if !volume.is_some_and(|volume| state.situation_of(volume, attachment).wants_network_fence()) {
        return false;
    }
    let last = state.disk(disk).and_then(|disk| disk.fence_trial.as_ref());
    last.is_none_or(|trial| trial.error.is_some() && alarm.has_reached(trial.at + FenceTrial::REPEAT_AFTER))
}

/// The node that is to make such a call. While a plugin is updated, only some of its controllers may have the fence.
pub(crate) fn runner(state: &State, plugin: &PluginId, preferred: NodeId) -> Option<NodeId> {
    let has_fence = |node: &NodeId| {
        let mut instances = state.instances_on(*node).filter(|each| each.config.id == *plugin);
        instances.any(|each| each.healthy_controller().is_some_and(|can| can.fences_networks))
    };
    // The storage refuses a controller on a fenced node too.
    let is_fenced = |node: &NodeId| state.is_fenced_off(*node, plugin);
    [preferred].into_iter().chain(state.controllers_of(plugin)).filter(has_fence).min_by_key(is_fenced)
}
