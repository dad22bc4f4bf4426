//! What the state knows that bears on how a disk is fenced.

use pannier_model::{AccessMode, Attachment, FencePolicy, MachineKind, NodeId, Situation, Volume};

use crate::State;

impl State {
    /// `None` until a leader has committed its own, which it does before it decides anything else.
    pub fn fence_policy(&self) -> Option<&FencePolicy> {
        self.fence_policy.as_ref()
    }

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
        }
    }

    pub fn situation_on(&self, volume: &Volume, access: AccessMode, node: NodeId) -> Situation<'_> {
        self.situation(volume, access, self.node(node).map(|node| node.facts.machine).unwrap_or_default())
    }

    pub fn situation_of(&self, volume: &Volume, attachment: &Attachment) -> Situation<'_> {
        let unmounted = self.situation_on(volume, attachment.usage.capability.access, attachment.node.id);
        Situation { is_ungated: attachment.ungated.is_some(), ..unmounted }
    }

    /// The worst that a node's machine may be.
    pub(crate) fn any_machine(&self) -> MachineKind {
        self.nodes(..).map(|node| node.facts.machine).min().unwrap_or_default()
    }
}
