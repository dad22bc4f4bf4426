//! Which network fences stand, and when one may be lifted.

use pannier_model::{Attachment, DiskId, MachineKind, NetworkFence, NodeId, Plugin, PluginId, Timestamp};

use crate::State;

/// Why a network fence is not being lifted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LiftHold {
    NodeLost,
    /// The node still has a mount that the fence has cut, whose writes would land once it is lifted.
    CutMount,
    /// This node was lost while it lifted the fence, and may yet send that call.
    CallerLost(NodeId),
}

impl State {
    /// The attachments for whose sake the storage blocks this node.
    pub fn standing_fences(&self, node: NodeId) -> impl Iterator<Item = (&DiskId, &Attachment)> {
        self.attachments_on(node).filter(|(_, attachment)| attachment.network_fence.stands())
    }

    /// Two plugins may serve one storage system, as Ceph's do, so any fence counts for all that can raise one.
    pub fn is_fenced_off(&self, node: NodeId, plugin: &PluginId) -> bool {
        self.fences_networks(plugin) && self.standing_fences(node).next().is_some()
    }

    /// The plugin offers csi-addons' NetworkFence.
    pub fn fences_networks(&self, plugin: &PluginId) -> bool {
        self.plugin(plugin).is_some_and(Plugin::fences_networks)
    }

    /// The plugin's network fence has been tried on this disk, and worked.
    pub fn has_passed_fence_trial(&self, disk: &DiskId) -> bool {
        self.disk(disk).and_then(|disk| disk.fence_trial.as_ref()).is_some_and(|trial| trial.error.is_none())
    }

    /// Whether the node is lost, and could carry on at any time as if no time had passed.
    pub(crate) fn may_be_paused(&self, node: NodeId) -> bool {
        let pausable = self.node(node).filter(|node| node.facts.machine != MachineKind::Physical);
        pausable.and_then(|node| node.loss).is_some_and(|loss| !loss.is_off)
    }

    /// Until then a call that went unanswered may still raise or lift the fence.
    pub fn fence_doubt_ends(&self, fence: NetworkFence) -> Timestamp {
        let caller = fence.stray_caller.and_then(|caller| self.node(caller));
        let after_its_return = caller.map(|caller| caller.status_at + Attachment::LATE_LANDING);
        fence.in_doubt_until.max(after_its_return.unwrap_or_default())
    }

    /// Why this attachment's network fence must stay up for now.
    pub fn lift_hold(&self, attachment: &Attachment) -> Option<LiftHold> {
        if let Some(caller) = attachment.network_fence.stray_caller.filter(|caller| self.may_be_paused(*caller)) {
            return Some(LiftHold::CallerLost(caller));
        }
        if attachment.network_fence.was_machine_off {
            return None;
        }
        // After a restore, what the state knows of the node's mounts is old.
        let Some(node) = self.node(attachment.node.id).filter(|node| node.is_ready() && !self.is_settling()) else {
            return Some(LiftHold::NodeLost);
        };
        let is_fenced = |disk: &DiskId| self.standing_fences(node.id()).any(|(fenced, _)| fenced == disk);
        let has_stale = node.stale_mounts.iter().any(|disk| self.fences_networks(&disk.plugin) || is_fenced(disk));
        let is_cut = |each: &Attachment| each.may_write() && (each.severed.is_some() || each.owes_network_fence());
        let has_cut = self.attachments_on(node.id()).any(|(_, each)| is_cut(each));
        (has_stale || has_cut).then_some(LiftHold::CutMount)
    }
}
