//! Choosing an allocation's ports.

use std::net::IpAddr;

use pannier_model::{Allocation, HostNetwork, NodeFacts, Port, PortBinding, TaskGroup};

use super::compare;
use super::misfit::{Misfit, Objection, Shortage};
use crate::draft::Draft;

/// The static ports of those that are `leaving` this node are about to be free.
pub(super) fn assign(
    draft: &mut Draft,
    group: &TaskGroup,
    node: &NodeFacts,
    leaving: &[&Allocation],
) -> Result<Vec<PortBinding>, Misfit> {
    let networks = || group.networks.iter().chain(group.tasks.iter().flat_map(|task| &task.resources.networks));
    let mut bindings = Vec::new();
    for port in networks().flat_map(|network| &network.reserved_ports) {
        let address = Address::of(port, node)?;
        let is_handed_over =
            leaving.iter().flat_map(|old| &old.ports).any(|each| each.on_host() == (address.ip, port.value));
        if !(is_handed_over || address.is_free(draft, port.value)) {
            return Err(Shortage::StaticPort { label: port.label.clone(), port: port.value }.into());
        }
        bindings.push(address.bind(port, port.value));
    }
    let (first, last) = node.dynamic_ports;
    for port in networks().flat_map(|network| &network.dynamic_ports) {
        let address = Address::of(port, node)?;
        let start = first + draft.dice.below(u64::from(last.saturating_sub(first)) + 1) as u16;
        let is_free = |host: &u16| address.is_free(draft, *host) && bindings.iter().all(|each| each.host != *host);
        let host = (start..=last).chain(first..start).find(is_free);
        let host = host.ok_or(Shortage::DynamicPorts)?;
        bindings.push(address.bind(port, host));
    }
    Ok(bindings)
}

struct Address<'a> {
    node: &'a NodeFacts,
    network: Option<&'a HostNetwork>,
    ip: Option<IpAddr>,
}

impl<'a> Address<'a> {
    fn of(port: &Port, node: &'a NodeFacts) -> Result<Self, Misfit> {
        let name = compare::resolve(&port.host_network, node).unwrap_or(port.host_network.as_str().into());
        let network = node.host_networks.get(&*name);
        if network.is_none() && !["", "default"].contains(&&*name) {
            return Err(Objection::MissingHostNetwork { network: name.into(), port: port.label.clone() }.into());
        }
        let ip = network.map(|network| network.address).filter(|ip| node.address.parse() != Ok(*ip));
        Ok(Self { node, network, ip })
    }

    fn is_free(&self, draft: &Draft, port: u16) -> bool {
        let is_reserved = self.node.reserved_ports.contains(&port)
            || self.network.is_some_and(|it| it.reserved_ports.contains(&port));
        !is_reserved && !draft.is_port_taken(self.node.id, (self.ip, port))
    }

    fn bind(&self, port: &Port, host: u16) -> PortBinding {
        let to = if port.to < 0 { Some(host) } else { u16::try_from(port.to).ok().filter(|to| *to != 0) };
        PortBinding { label: port.label.clone(), host, to, ip: self.ip }
    }
}
