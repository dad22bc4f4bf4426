//! Backups that have failed, are overdue, or pile up.

use pannier_wire::{BackupStanding, Check, Finding};

use super::Examination;
use super::Severity::{Critical, Warning};
use crate::Explainer;

pub(super) fn check(examination: &Examination) -> Vec<Finding> {
    let state = examination.state;
    let explainer = Explainer::new(state, examination.now);
    let mut findings = Vec::new();
    for volume in state.volumes() {
        let standing = explainer.backup_standing(volume.backup.as_deref(), &volume.backups);
        let subject = format!("volume {}", volume.key);
        if state.backup_settings().is_none() && standing.next_due.0.is_some() {
            let problem = "It has a schedule of backups, but the cluster has no store for them.";
            findings.push(Check::Backups.finds(Critical, subject, problem, "Run `pannier backup init`."));
        } else {
            findings.extend(faults(&subject, standing, "Mend the cause, and run `pannier volume backup create`."));
        }
    }
    if let Some(settings) = state.backup_settings() {
        let standing = explainer.backup_standing(Some(&settings.policy), &settings.history);
        findings.extend(faults("the servers", standing, "See that every server has restic, and reaches the store."));
    }
    findings
}

fn faults(subject: &str, standing: BackupStanding, remedy: &str) -> Vec<Finding> {
    let sentence = |opening: &str, why: String| format!("{opening}: {}.", why.trim_end_matches('.'));
    let lack = match (standing.is_overdue, standing.last_error) {
        (true, Some(why)) => Some((Critical, sentence("A backup is overdue, and the latest has failed", why))),
        (true, None) => Some((Critical, "A backup is overdue.".into())),
        (false, Some(why)) => Some((Warning, sentence("The latest backup has failed", why))),
        (false, None) => None,
    };
    let lack = lack.map(|(severity, problem)| Check::Backups.finds(severity, subject.into(), problem, remedy));
    let pile = standing.pruning_error.map(|why| {
        let remedy = "See that the store lets Pannier delete. The next scheduled backup tries again.";
        Check::Backups.finds(Warning, subject.into(), sentence("Old backups were not removed", why), remedy)
    });
    lack.into_iter().chain(pile).collect()
}
