//! Checks a whole cluster for what has gone wrong, and for what is likely to.

mod backups;
mod certificates;
mod copies;
mod fences;
mod gate;
mod machines;
mod plugins;
mod volumes;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub use self::fences::fencing_limit;
pub use self::machines::ServerStanding;
use pannier_model::{DiskId, Measurement, NodeId, Timestamp};
use pannier_state::State;
use pannier_wire::{Check, Finding, Severity};

/// How the agents' ports are protected.
#[derive(Clone, Copy, Debug)]
pub struct Protection {
    pub has_tls: bool,
    pub has_acls: bool,
}

/// All that is looked at.
pub struct Examination<'a> {
    pub state: &'a State,
    pub now: Timestamp,
    pub protection: Protection,
    /// For each disk in use, what was measured or why nothing was.
    pub measurements: BTreeMap<DiskId, Result<Measurement, String>>,
    /// For each node with a fence agent, whether that reports the machine on, or why it does not say.
    pub power: BTreeMap<NodeId, Result<bool, String>>,
    pub servers: Vec<ServerStanding>,
}

/// The gravest come first. Findings that differ only in their subject are one.
pub fn diagnose(examination: &Examination) -> Vec<Finding> {
    let found = [
        machines::check_servers(examination),
        machines::check_nodes(examination),
        certificates::check(examination),
        volumes::check(examination),
        copies::check(examination),
        backups::check(examination),
        fences::check_power(examination),
        fences::check_network(examination),
        plugins::check(examination.state),
        gate::check(examination.state),
        protection(examination.protection),
    ];
    let mut merged: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for Finding { severity, check, subjects, problem, remedy } in found.concat() {
        merged.entry((Reverse(severity), check, problem, remedy)).or_default().extend(subjects);
    }
    let finding = |((Reverse(severity), check, problem, remedy), subjects)| Finding {
        severity,
        check,
        subjects,
        problem,
        remedy,
    };
    merged.into_iter().map(finding).collect()
}

fn protection(Protection { has_tls, has_acls }: Protection) -> Vec<Finding> {
    let remedy = "Turn it on as docs/security.md describes, or keep the ports on a network that you trust.";
    let lacks = [
        (has_tls, Check::Tls, "There is no TLS, so secrets and commands cross the network in the clear."),
        (
            has_acls,
            Check::Acls,
            "There are no ACLs, so whoever reaches the API can run tasks as root and delete volumes.",
        ),
    ];
    let lacking = lacks.into_iter().filter(|(is_on, ..)| !is_on);
    lacking.map(|(_, check, problem)| check.finds(Severity::Warning, "the cluster".into(), problem, remedy)).collect()
}
