//! What would become of a volume if its node were lost, said before that happens.

use std::collections::BTreeSet;

use pannier_model::{
    AccessMode, Attachment, FENCE_MARGIN, Fencing, LeaseBasis, MachineKind, Node, Plugin, PluginId, Proof,
    ReplicaSettings, Situation, StorageFence, Volume,
};
use pannier_state::State;
use pannier_wire::Failover;

use crate::network_fence;

const ADD_POWER_FENCE: &str = "Give the servers a `power_fence` for each node.";

/// The kinds of node that a plugin's disks can go to. It may take a look at each node, so it is made once for a list.
pub struct Fleet(BTreeSet<Kind>);

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Kind {
    machine: MachineKind,
    can_power_off: bool,
}

impl Fleet {
    /// The kinds of machine that run this plugin.
    pub fn of(state: &State, plugin: &PluginId) -> Self {
        let kind = |node: &Node| Kind {
            machine: node.facts.machine,
            can_power_off: state.fence_policy().is_some_and(|policy| policy.can_power_off(&node.facts)),
        };
        let of_all: BTreeSet<_> = match state.fence_policy() {
            Some(policy) if !policy.power_fences.is_empty() => {
                state.nodes(..).filter(|node| !node.purged).map(kind).collect()
            }
            policy => {
                let can_power_off = policy.is_some_and(|policy| policy.has_command);
                state.machine_kinds().map(|machine| Kind { machine, can_power_off }).collect()
            }
        };
        // Most clusters have one kind, and finding the plugin's own nodes costs far more.
        if of_all.len() == 1 {
            return Self(of_all);
        }
        let instances = state.instances_of(plugin).filter(|each| each.is_node());
        let of_plugin: BTreeSet<_> = instances.filter_map(|each| state.node(each.alloc.node)).map(kind).collect();
        Self(if of_plugin.is_empty() { of_all } else { of_plugin })
    }

    /// As the volume is used, or else as its first capability would use it.
    pub fn failover(&self, state: &State, volume: &Volume) -> Failover {
        let used = state.users_of(volume).next().map(|(_, claim)| claim.usage.capability);
        self.failover_in(state, volume, used.or(volume.capabilities.first().copied()).unwrap_or_default().access)
    }

    /// What happens to the volume, in this access mode, when its node falls silent.
    pub fn failover_in(&self, state: &State, volume: &Volume, access: AccessMode) -> Failover {
        if volume.disk.plugin.is_replicated() {
            return by_copies(volume);
        }
        let on = |kind: &Kind| {
            let mut situation = state.situation(volume, access, kind.machine);
            situation.is_network_fence_ready = network_fence::is_expected(state, &volume.disk, situation);
            situation.is_reserved = state.expects_reservation(&volume.disk, situation);
            judge(situation, kind.can_power_off, || why_no_proof(state, volume, situation, None))
        };
        let attachments = state.attachments_of(&volume.disk).iter();
        let present = attachments.filter(|each| each.is_on_node() && each.usage.capability.access == access);
        let present = present.map(|each| failover_on(state, volume, each));
        let weakest = present.chain(self.0.iter().map(on)).min_by_key(|failover| failover.proof);
        weakest.unwrap_or_else(|| on(&Kind::default()))
    }
}

/// What happens to the volume when its node falls silent.
pub fn failover_of(state: &State, volume: &Volume) -> Failover {
    Fleet::of(state, &volume.disk.plugin).failover(state, volume)
}

pub(crate) fn failover_on(state: &State, volume: &Volume, attachment: &Attachment) -> Failover {
    if volume.disk.plugin.is_replicated() {
        return by_copies(volume);
    }
    let can_power_off = state.can_power_off(attachment.node.id);
    let situation = state.situation_of(volume, attachment);
    judge(situation, can_power_off, || why_no_proof(state, volume, situation, attachment.ungated.as_deref()))
}

fn by_copies(volume: &Volume) -> Failover {
    let (proof, rule) = match ReplicaSettings::of(volume).map(|settings| settings.replicas) {
        Ok(1) => (Proof::Manual, "impossible: its one copy stays with a lost node until that returns"),
        _ => (Proof::Storage, "automatic, by storage: its other copy takes over once a node has missed two renewals"),
    };
    Failover { proof, is_needed: true, rule: rule.into(), remedy: None }
}

/// What the disk would leave this node on, if that were lost now.
pub fn proof_of(state: &State, attachment: &Attachment) -> Proof {
    if let pannier_model::Phase::Detaching(evidence) = attachment.phase {
        return evidence.proof();
    }
    // One that is not mounted yet is judged as it will be.
    let attach_sent = attachment.attach_sent || attachment.needs_calls;
    let gated_at = attachment.gated_at.clone().or(state.is_node_ready(attachment.node.id).then(BTreeSet::new));
    match pannier_model::evidence_for(&Attachment { exposed: true, attach_sent, gated_at, ..attachment.clone() }) {
        Ok(evidence) => evidence.proof(),
        Err(pannier_model::NoProof::AwaitsPromotion) => Proof::Storage,
        Err(_) if state.can_power_off(attachment.node.id) => Proof::Power,
        Err(_) => Proof::Manual,
    }
}

fn judge(situation: Situation, can_power_off: bool, why_no_proof: impl FnOnce() -> String) -> Failover {
    let proof = situation.mode().proof(can_power_off);
    if matches!(situation.access, AccessMode::MultiNodeMultiWriter | AccessMode::MultiNodeReaderOnly) {
        let rule = "automatic: its users share the disk, and need no fence among themselves".into();
        return Failover { proof, is_needed: false, rule, remedy: None };
    }
    let automatic = |when: &str| Failover {
        proof,
        is_needed: true,
        rule: format!("automatic, by {proof}: the disk leaves a lost node {when}"),
        remedy: None,
    };
    match (proof, situation.proofs().lease) {
        (Proof::Storage, _) if situation.proofs().storage == Some(StorageFence::Network) => {
            automatic("once the storage refuses the node's address")
        }
        (Proof::Storage, _) if situation.proofs().storage == Some(StorageFence::Reservation) => {
            automatic("once the next node has taken its reservation")
        }
        (Proof::Storage, _) => automatic("once the provider has detached it"),
        (Proof::Power, _) => automatic("once a power fence has turned the machine off"),
        (Proof::Lease, basis) => {
            let basis = match basis {
                Some(LeaseBasis::BareMetal) => "no hypervisor can pause the machine",
                _ => "you have said that machines are never paused",
            };
            automatic(&format!("{FENCE_MARGIN} after its lease has ended and its tasks are frozen, since {basis}"))
        }
        _ => {
            let why = why_no_proof();
            let rule = format!(
                "manual: the disk stays with a lost node until that returns or `pannier node fence` is run, since {why}"
            );
            Failover { proof, is_needed: true, rule, remedy: Some(remedy(situation)) }
        }
    }
}

/// Of a disk that neither its storage nor a lease can free.
pub(crate) fn why_no_proof(state: &State, volume: &Volume, situation: Situation, ungated: Option<&str>) -> String {
    let lease = match (situation.machine, ungated) {
        _ if situation.chosen == Some(Fencing::Manual) => return "its fencing mode is manual".into(),
        _ if situation.access == AccessMode::MultiNodeMultiWriter => return "it was mounted for many writers".into(),
        (MachineKind::Virtual, _) => "a virtual machine can be paused and write later",
        (MachineKind::Physical, Some(why)) => why,
        (MachineKind::Physical, None) => "the node was told to run on without a lease",
        (MachineKind::Unknown, _) => "a node that cannot tell whether it is virtual may be paused and write later",
    };
    format!("{} and {lease}", network_fence::lack(state, &volume.disk, situation))
}

fn remedy(situation: Situation) -> String {
    let is_ceph_without_fence =
        |plugin: &Plugin| plugin.provider.ends_with(".csi.ceph.com") && !plugin.fences_networks();
    if situation.chosen != Some(Fencing::Manual) && situation.plugin.is_some_and(is_ceph_without_fence) {
        return "Starting its controller with `--csi-addons-endpoint=unix:///csi/csi-addons.sock` makes it automatic. \
                For CephFS, that takes ceph-csi 3.13 or later."
            .into();
    }
    let condition = match situation.machine {
        _ if situation.chosen == Some(Fencing::Manual) => return ADD_POWER_FENCE.into(),
        MachineKind::Physical => "If you accept that writes which the node has queued may land late",
        MachineKind::Virtual | MachineKind::Unknown => "If your machines are never paused",
    };
    format!(
        "{condition}, `fencing = \"lease\"` on the volume makes it automatic, as does `default_fencing = \"lease\"` on \
         the servers. A `power_fence` does so in any case."
    )
}
