//! Certificates that near their end, whoever supplies them.

use pannier_model::{NodeLabel, Validity};
use pannier_wire::{Check, Finding, Severity};

use super::Examination;

pub(super) fn check(examination: &Examination) -> Vec<Finding> {
    let Examination { state, now, servers, .. } = examination;
    let (before_expiry, after_expiry) = match state.trust() {
        Some(_) => (
            "Start its agent, or see in its log why it is not renewed.",
            "Run `pannier cluster join` on it with a new token. It keeps its identity and its data.",
        ),
        None => ("Install a new one, and reload the agent.", "Install a new one, and reload the agent."),
    };
    let judge = |subject: String, validity: Validity| {
        if *now >= validity.expires_at {
            let problem = "Its certificate, or that of its authority, has expired.";
            return Some(Check::Certificates.finds(Severity::Critical, subject, problem, after_expiry));
        }
        let problem = format!(
            "Its certificate, or that of its authority, expires in {}.",
            (validity.expires_at - *now).rounded()
        );
        (*now >= validity.overdue_at())
            .then(|| Check::Certificates.finds(Severity::Warning, subject, problem, before_expiry))
    };
    let of_servers =
        servers.iter().filter_map(|server| judge(format!("server {:?}", server.name), server.certificate?));
    let nodes = state.nodes(..).filter(|node| !node.purged).map(|node| &*node.facts);
    let of_nodes = nodes.filter_map(|facts| judge(format!("node {}", NodeLabel::from(facts)), facts.certificate?));
    of_servers.chain(of_nodes).chain(check_authority(examination)).collect()
}

fn check_authority(Examination { state, now, .. }: &Examination) -> Vec<Finding> {
    let mut findings = Vec::new();
    if state.trust().is_some_and(|trust| *now >= trust.current.validity.overdue_at()) {
        let problem = "Its authority expires within a month.";
        let remedy = "Run `pannier cluster rotate`.";
        findings.push(Check::Certificates.finds(Severity::Warning, "the cluster".into(), problem, remedy));
    }
    for enrolment in state.unrotated(*now) {
        let subject = format!("machine {:?}", enrolment.holder.name);
        let problem = "The earlier authority is trusted until it has renewed its certificate.";
        let remedy = "Start its agent, or shut it out with `pannier cluster rotate -finish`.";
        findings.push(Check::Certificates.finds(Severity::Warning, subject, problem, remedy));
    }
    findings
}
