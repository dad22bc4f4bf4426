//! Whether each replicated volume would survive the loss of a node.

use pannier_model::{NodeLabel, ReplicaSet, ReplicaSnapshot, SnapshotStage, size_text};
use pannier_wire::{Check, Finding};

use super::Examination;
use super::Severity::{Critical, Notice, Warning};
use crate::Explainer;

pub(super) fn check(examination: &Examination) -> Vec<Finding> {
    let state = examination.state;
    let explainer = Explainer::new(state, examination.now);
    let mut findings: Vec<_> = state.replica_sets().flat_map(|set| of_set(examination, explainer, set)).collect();
    // A cluster that does not use them need not hear of it.
    let is_used =
        state.replica_sets().next().is_some() || state.open_errands().any(|it| it.disk.plugin.is_replicated());
    for node in state.nodes(..).filter(|node| is_used && node.is_ready()) {
        if let Some(Err(lack)) = &node.facts.replication {
            let has_copies = state.replica_sets_on(node.id()).next().is_some();
            findings.push(Check::Copies.finds(
                if has_copies { Critical } else { Notice },
                format!("node {}", NodeLabel::from(&*node.facts)),
                format!("It cannot keep copies of replicated volumes: {lack}."),
                "Mend that if it is to have some. The agent notices within ten seconds.",
            ));
        }
    }
    findings
}

fn of_set(examination: &Examination, explainer: Explainer, set: &ReplicaSet) -> Vec<Finding> {
    let disk = set.layout.id.disk();
    let Some(volume) = examination.state.volumes_of(&disk).next() else {
        let problem = format!("It has no volume, and takes {} on each of its nodes.", size_text(set.layout.size));
        let remedy = "Register it with this `external_id` to use it again, or to delete it.";
        let is_orphan = !set.is_deleted() && set.creation.is_none();
        return Vec::from_iter(is_orphan.then(|| Check::Copies.finds(Notice, format!("disk {disk}"), problem, remedy)));
    };
    let subject = format!("volume {}", volume.key);
    let mut findings = Vec::new();
    if let Some(wait) = explainer.copies_wait(set) {
        let (severity, standing) = match explainer.outage_wait(set) {
            Some(_) => (Critical, "It cannot be written"),
            None if crate::sound_copies(examination.state, set) < set.layout.wanted => {
                (Warning, "It has one usable copy")
            }
            None => (Notice, "A copy has to move"),
        };
        let error = wait.last_error.map(|error| format!(" Last error: {}.", error.trim_end_matches('.')));
        let problem = format!("{standing}, and waits for {}.{}", wait.what, error.unwrap_or_default());
        findings.push(Check::Copies.finds(
            severity,
            subject.clone(),
            problem,
            format!("The wait ends when {}.", wait.ends_when),
        ));
    }
    findings.extend(of_comparisons(set, &subject));
    findings
}

fn of_comparisons(set: &ReplicaSet, subject: &str) -> Vec<Finding> {
    let kept = set.snapshots.iter().filter(|it| it.precedes_repair && it.stage == SnapshotStage::Ready);
    let repaired = kept.map(|ReplicaSnapshot { id, node, .. }| {
        Check::Copies.finds(
            Warning,
            subject.into(),
            format!("Its copies differed, and were made like the primary. The snapshot {id} has what {node} had."),
            format!(
                "Check both nodes' disks, and the data. If that is sound, run `pannier volume snapshot delete \
                 replicated {id}`. If not, look for the right data in a volume with that `snapshot_id`."
            ),
        )
    });
    let unrepaired = set.layout.secondary().filter(|_| set.compared.is_unrepaired).map(|secondary| {
        Check::Copies.finds(
            Critical,
            subject.into(),
            format!("Its copies differ in {}, and either may be the damaged one.", size_text(set.compared.differed)),
            format!(
                "Make room for {} on node {}. Its version is then kept as a snapshot, and the copies are repaired.",
                size_text(set.layout.served_size),
                secondary.node
            ),
        )
    });
    repaired.chain(unrepaired).collect()
}
