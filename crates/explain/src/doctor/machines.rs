//! The servers and the nodes themselves.

use pannier_model::{DiskRoom, Node, NodeLabel, Validity};
use pannier_wire::{Check, Finding, Severity};

use super::Examination;

/// What `doctor` has found out about one server.
#[derive(Clone, Debug)]
pub struct ServerStanding {
    pub name: String,
    /// It has just answered.
    pub is_alive: bool,
    pub is_disk_full: bool,
    /// It runs a release that knows fewer features than this one.
    pub is_outdated: bool,
    /// Its digest of the state is not that of this server.
    pub has_other_state: bool,
    /// `None` if it has none, or does not answer.
    pub certificate: Option<Validity>,
}

const FREE_ROOM: &str = "Free some room under its data directory.";

pub(super) fn check_servers(Examination { servers, .. }: &Examination) -> Vec<Finding> {
    let mut findings = Vec::new();
    let alive = servers.iter().filter(|server| server.is_alive).count();
    let can_lose_another = alive > servers.len() / 2 + 1;
    for server in servers {
        let subject = format!("server {:?}", server.name);
        if server.is_disk_full {
            let problem = "Its disk is full. As the leader it refuses new work, and it may be unable to commit at all.";
            findings.push(Check::Disks.finds(Severity::Critical, subject, problem, FREE_ROOM));
        } else if !server.is_alive {
            let (severity, problem) = match can_lose_another {
                true => (Severity::Warning, "It does not answer."),
                false => (Severity::Critical, "It does not answer, and the loss of one more server stops the cluster."),
            };
            let remedy = "Start it again, or replace it and run `pannier server force-leave`.";
            findings.push(Check::Servers.finds(severity, subject, problem, remedy));
        } else if server.has_other_state {
            let problem = "Its state differs from the leader's, after the same entries.";
            let remedy =
                "Save a snapshot. Then empty its `server` directory and start it again, so that it joins anew.";
            findings.push(Check::Servers.finds(Severity::Critical, subject, problem, remedy));
        } else if server.is_outdated {
            let problem = "It runs an earlier release, so the cluster uses nothing that this one has added.";
            findings.push(Check::Servers.finds(Severity::Warning, subject, problem, "Upgrade it."));
        }
    }
    if servers.len() < 3 {
        let problem =
            "It has fewer than three servers. While one is away nothing fails over, and `lease` tasks freeze.";
        let remedy = "Run three servers, and save snapshots.";
        findings.push(Check::Servers.finds(Severity::Notice, "the cluster".into(), problem, remedy));
    }
    findings
}

pub(super) fn check_nodes(Examination { state, .. }: &Examination) -> Vec<Finding> {
    let finding = |node: &Node| {
        let (check, severity, problem, remedy) = match node.facts.disk_room {
            _ if !node.is_ready() => (
                Check::Nodes,
                Severity::Warning,
                "It is down.",
                "Start its agent again, or run `pannier node purge` if it is gone for good.",
            ),
            _ if state.is_unconfirmed(node.id()) => (
                Check::Nodes,
                Severity::Warning,
                "It has not been heard since a backup was restored, so its status and its work are as of that backup.",
                "Wait until it has confirmed them, or is found to be down.",
            ),
            DiskRoom::Full => (Check::Disks, Severity::Critical, "Its disk is full, so it takes no work.", FREE_ROOM),
            DiskRoom::NearlyFull => (
                Check::Disks,
                Severity::Warning,
                "Its disk is nearly full, so an allocation that is over its ephemeral_disk is stopped.",
                FREE_ROOM,
            ),
            DiskRoom::Enough => return None,
        };
        Some(check.finds(severity, format!("node {}", NodeLabel::from(&*node.facts)), problem, remedy))
    };
    state.nodes(..).filter(|node| !node.purged).filter_map(finding).collect()
}
