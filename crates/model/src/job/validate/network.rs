//! Networks and ports.

use super::duplicates;
use crate::job::errors::{Report, require};
use crate::{NetworkResource, Port, TaskGroup};

/// Checks a group's `network` blocks.
pub fn of_group(group: &TaskGroup, report: &mut Report) {
    for network in &group.networks {
        let hostname = &network.hostname;
        let is_dns_name =
            hostname.len() <= 254 && hostname.split_terminator('.').all(|label| (1..=63).contains(&label.len()));
        require!(report, is_dns_name || hostname.contains("${"), "hostname {hostname:?} is not a DNS name");
    }
    // Tasks may use each other's labels, but not the group's.
    let mut repeated = duplicates(ports(&group.networks).map(|port| &port.label));
    for task in group.tasks.iter().filter(|task| !task.resources.networks.is_empty()) {
        repeated
            .extend(duplicates(ports(&group.networks).chain(ports(&task.resources.networks)).map(|port| &port.label)));
    }
    for label in repeated {
        report.add(format_args!("port {label:?} is defined more than once"));
    }

    let all = || ports(&group.networks).chain(group.tasks.iter().flat_map(|task| ports(&task.resources.networks)));
    for port in all() {
        require!(
            report.named("port", &port.label),
            (-1..=65535).contains(&port.to),
            "to must be a port number or -1, not {}",
            port.to
        );
    }
    for (_, number) in duplicates(all().filter(|port| port.value != 0).map(|port| (&port.host_network, port.value))) {
        report.add(format_args!("static port {number} is reserved more than once"));
    }
}

/// The ports of all these networks.
pub fn ports(networks: &[NetworkResource]) -> impl Iterator<Item = &Port> {
    networks.iter().flat_map(NetworkResource::ports)
}
