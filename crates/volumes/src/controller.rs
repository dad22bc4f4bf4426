//! Which controller takes a call, and when.

use pannier_model::{Alarm, Attachment, CallErrorKind, DiskId, NodeId, PluginId, Properties, Span};
use pannier_state::State;

/// A call that takes longer than this no longer holds up the other disks of its node.
const TURN: Span = Span::secs(30);

/// Why a call that is owed is not being made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallHold {
    BackingOff,
    /// The provider was busy with this node, and another call about it is in flight.
    TakingTurns,
    NoController,
}

/// The oldest healthy controller on a node that is not draining, unless `kept` is one too. A draining one is better
/// than none, and `avoided` is the last resort. It can reach a disk that is in one of `places`.
pub fn controller_for(
    state: &State,
    plugin: &PluginId,
    places: &[Properties],
    kept: Option<NodeId>,
    avoided: Option<NodeId>,
) -> Option<NodeId> {
    let is_draining = |node| state.node(node).is_none_or(|node| node.drain.is_some());
    let is_best = |node: &NodeId| Some(*node) != avoided && !is_draining(*node);
    let runs_one = |node: &NodeId| {
        state.instances_on(*node).any(|each| each.config.id == *plugin && each.healthy_controller().is_some())
    };
    let reaches = |node: &NodeId| state.controller_reaches(plugin, *node, places);
    kept.filter(|node| is_best(node) && runs_one(node) && reaches(node))
        .or_else(|| state.controllers_of(plugin).filter(reaches).find(is_best))
        .or_else(|| state.controllers_of(plugin).filter(reaches).min_by_key(|node| Some(*node) == avoided))
}

/// The node whose controller can make the attachment's next call now.
pub fn call_hold(state: &State, disk: &DiskId, attachment: &Attachment, alarm: &mut Alarm) -> Result<NodeId, CallHold> {
    let failure = attachment.failure.as_ref();
    // A failure that seems to lie ahead was stamped by a clock that has since been set back.
    if failure.is_some_and(|failure| failure.at <= alarm.now() && !alarm.has_reached(failure.retry_at())) {
        return Err(CallHold::BackingOff);
    }
    let neighbours = || {
        state.attachments_on(attachment.node.id).filter(|(other, _)| other.plugin == disk.plugin).map(|(_, each)| each)
    };
    let was_busy =
        |each: &Attachment| each.failure.as_ref().is_some_and(|failure| failure.error.kind == CallErrorKind::Busy);
    if neighbours().any(was_busy)
        && neighbours().filter_map(|each| each.call).any(|call| !alarm.has_reached(call.started_at + TURN))
    {
        return Err(CallHold::TakingTurns);
    }
    let was_unreachable = failure.is_some_and(|failure| failure.error.kind == CallErrorKind::NotSent);
    let last = attachment.last_controller;
    let avoided = last.filter(|_| was_unreachable);
    controller_for(state, &disk.plugin, state.places_of(disk), last, avoided).ok_or(CallHold::NoController)
}
