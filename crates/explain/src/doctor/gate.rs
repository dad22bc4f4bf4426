//! What the gate in each node's kernel stops besides the disks that it is there for.

use pannier_model::{GATE_HITS_ATTRIBUTE, GATE_SHUT_ATTRIBUTE, NodeLabel};
use pannier_state::State;
use pannier_wire::{Check, Finding, Severity};

pub(super) fn check(state: &State) -> Vec<Finding> {
    let mut findings = Vec::new();
    for node in state.nodes(..).filter(|node| node.is_ready()) {
        let subject = || format!("node {}", NodeLabel::from(&*node.facts));
        if let Some(mounts) = node.facts.attributes.get(GATE_HITS_ATTRIBUTE) {
            findings.push(Check::Gate.finds(
                Severity::Notice,
                subject(),
                format!(
                    "These mounts use the same storage as a volume with a lease: {mounts}. They hang while the node \
                     has no lease, and after a failover their unfinished writes fail."
                ),
                "If anything but volumes uses them, mount that from another address of the storage.",
            ));
        }
        if let Some(storage) = node.facts.attributes.get(GATE_SHUT_ATTRIBUTE) {
            findings.push(Check::Gate.finds(
                Severity::Warning,
                subject(),
                format!("Nothing there can reach {storage}, since a stale mount may still have writes queued for it."),
                "The node's log says what the mount waits for. If this lasts for minutes, reboot the node.",
            ));
        }
    }
    findings
}
