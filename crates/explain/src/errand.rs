//! What keeps a disk from being made, expanded, snapshotted or destroyed.

use pannier_model::{Alarm, Attachment, CallKind, DiskId, Errand, Happening, Phase, Work, size_text};
use pannier_volumes::{ErrandHold, errand_hold};
use pannier_wire::{Cause, Outlook, Waiting};

use crate::disk::{controller_is_back, failed_call};
use crate::{Explainer, disk_name};

impl Explainer<'_> {
    pub(crate) fn errand_wait(&self, errand: &Errand) -> Waiting {
        let volume = &errand.volume;
        let plugin = &errand.disk.plugin;
        let since = errand.since;
        let name = match &errand.work {
            Work::Create { .. } => format!("the creation of volume {volume}"),
            Work::Delete => format!("the deletion of volume {volume}"),
            Work::Expand { capacity_min, .. } => {
                format!("the expansion of volume {volume} to {}", size_text(*capacity_min))
            }
            Work::Snapshot { name, .. } => format!("snapshot {name:?} of volume {volume}"),
            Work::Prune(snapshot) => format!("the pruning of snapshot {snapshot:?} of volume {volume}"),
        };
        let mut succeeds = format!("plugin {plugin:?} answers it with success");
        if errand.work == Work::Delete && errand.may_be_done() {
            succeeds += &format!(
                ", or `pannier volume deregister -force {}` gives it up; the volume stays closed, because an earlier \
                 call may have destroyed the disk",
                volume.id
            );
        }
        let wait = match (errand.call, errand_hold(self.state, errand, &mut Alarm::new(self.now))) {
            (Some(call), _) => {
                let what = format!("{name}, which the controller on {} is running", self.node_name(call.runner));
                Waiting::new(Cause::Call, since, what, succeeds)
            }
            (_, Err(ErrandHold::InUse)) => Waiting::new(
                Cause::Expansion,
                since,
                format!("{name}, which plugin {plugin:?} can do only while no node has the disk"),
                "its holders have stopped, as in an update or after `pannier alloc stop`; replacements wait for it",
            )
            .being(Outlook::Blocked),
            (_, Err(ErrandHold::BackingOff)) => Waiting {
                retry_at: errand.retry_at(),
                ..Waiting::new(Cause::Retry, since, format!("{name} to be tried again"), succeeds)
            },
            (_, Err(ErrandHold::TakingTurns)) => Waiting::new(
                Cause::TakingTurns,
                since,
                format!("a turn for {name}, since a disk has one call at a time"),
                "the disk's other call has ended",
            ),
            (_, Err(ErrandHold::NoController)) => Waiting::new(
                Cause::NoController,
                since,
                format!("a healthy controller of plugin {plugin:?} to run {name}"),
                controller_is_back(plugin),
            ),
            (_, Err(ErrandHold::EarlierDelete(until))) => Waiting {
                retry_at: Some(until),
                ..Waiting::new(
                    Cause::Retry,
                    since,
                    format!(
                        "{name}, since a delete of the last one was never answered, and could destroy the new disk"
                    ),
                    format!("that call is {} old", Attachment::LATE_LANDING.rounded()),
                )
            },
            (_, Err(ErrandHold::Restored(doubt))) => self.restore_wait(volume, doubt),
            (_, Err(ErrandHold::Copies)) => {
                Waiting::new(Cause::Copies, since, name, "the nodes of its copies have done their part")
            }
            (_, Ok(_)) => self.leader_step(since, name),
        };
        wait.after(
            errand.failure.as_ref().map(|failure| failed_call(failure.call, failure.count, &failure.error.message)),
        )
    }

    /// `None` unless the node has a file system to grow.
    pub(crate) fn growth_wait(&self, id: &DiskId, attachment: &Attachment) -> Option<Waiting> {
        if attachment.grow_to == 0 || attachment.phase != Phase::InUse || attachment.usage.read_only {
            return None;
        }
        let mut events = self.state.disk(id)?.timeline.iter();
        let expanded = events.rfind(|event| matches!(event.what, Happening::Called { kind: CallKind::Expand, .. }));
        let node = &attachment.node;
        let size = size_text(attachment.grow_to);
        let wait = Waiting::new(
            Cause::Expansion,
            expanded.map_or(attachment.phase_since, |event| event.at),
            format!("node {node} to grow what is on {} to {size}", disk_name(id)),
            format!("plugin {:?} does that there, or at the next mount", id.plugin),
        );
        Some(wait.after(self.node_error(id, node.id)))
    }
}
