//! What the state knows that bears on how a disk is fenced.

use pannier_model::{
    AccessMode, Attachment, DiskId, FencePolicy, Fencing, MachineKind, NodeFacts, NodeId, ReservableDevice,
    ReservationOrder, Situation, Volume,
};

use crate::State;

impl State {
    /// `None` until a leader has committed its own, which it does before it decides anything else.
    pub fn fence_policy(&self) -> Option<&FencePolicy> {
        self.fence_policy.as_ref()
    }

    /// A `fence_command` or a `power_fence` covers this node.
    pub fn can_power_off(&self, node: NodeId) -> bool {
        self.fence_policy().zip(self.node(node)).is_some_and(|(policy, node)| policy.can_power_off(&node.facts))
    }

    /// That of the volume on such a machine, before the machine has mounted it.
    pub fn situation(&self, volume: &Volume, access: AccessMode, machine: MachineKind) -> Situation<'_> {
        Situation {
            chosen: volume.fencing,
            access,
            plugin: self.plugin(&volume.disk.plugin),
            trusts_leases: self.fence_policy().is_some_and(|policy| policy.trusts_leases),
            machine,
            is_ungated: false,
            is_network_fence_ready: false,
            is_reserved: false,
        }
    }

    /// What decides the proofs for a volume that this node has not mounted yet.
    pub fn situation_on(&self, volume: &Volume, access: AccessMode, node: NodeId) -> Situation<'_> {
        self.situation(volume, access, self.node(node).map(|node| node.facts.machine).unwrap_or_default())
    }

    /// The same for a mounted one, with what its node has found out about the storage.
    pub fn situation_of(&self, volume: &Volume, attachment: &Attachment) -> Situation<'_> {
        let unmounted = self.situation_on(volume, attachment.usage.capability.access, attachment.node.id);
        let is_network_fence_ready = attachment.network_fence.is_aimed() && self.has_passed_fence_trial(&volume.disk);
        let is_reserved = attachment.reserved_by.is_some();
        Situation { is_ungated: attachment.ungated.is_some(), is_network_fence_ready, is_reserved, ..unmounted }
    }

    /// Whether a node that mounts the disk in this situation is told to reserve it.
    pub fn expects_reservation(&self, disk: &DiskId, situation: Situation) -> bool {
        let device = self.disk(disk).and_then(|disk| disk.reservation.device.as_ref());
        let is_trusted = |device: &ReservableDevice| !device.is_forgetful || situation.chosen == Some(Fencing::Storage);
        situation.wants_reservation() && device.is_some_and(is_trusted)
    }

    /// Whether these facts come from a copy of a node's data directory, while the original may still write. A copy
    /// would pass for the original after a reboot, and mount its disks.
    pub fn is_unsafe_copy(&self, facts: &NodeFacts) -> bool {
        let Some(node) = self.node(facts.id) else { return false };
        let known = &node.facts.hardware;
        let shown = &facts.hardware;
        let has_disks = !node.stale_mounts.is_empty() || self.attachments_on(facts.id).any(|(_, it)| it.is_on_node());
        let is_off = node.loss.is_some_and(|loss| loss.is_off);
        !known.is_empty() && !shown.is_empty() && known != shown && has_disks && !is_off
    }

    pub(crate) fn reservation_order(&self, disk: &DiskId, attachment: &Attachment) -> Option<ReservationOrder> {
        let key = attachment.reservation_key?;
        let known = &self.disk(disk)?.reservation;
        Some(ReservationOrder {
            key,
            device: known.device.clone()?,
            is_relied_on: attachment.reserved_by.is_some() || !known.shut_out.is_empty(),
            shut_out: known.shut_out.values().cloned().collect(),
        })
    }

    /// The worst that a node's machine may be.
    pub(crate) fn any_machine(&self) -> MachineKind {
        self.nodes(..).map(|node| node.facts.machine).min().unwrap_or_default()
    }
}
