//! Choosing an allocation's ports.

use pannier_model::*;

use crate::draft::Draft;

/// `replaced` is an allocation on this node whose static ports are about to be free.
pub(super) fn assign(
    draft: &mut Draft,
    group: &TaskGroup,
    node: &NodeFacts,
    replaced: Option<&Allocation>,
) -> Result<Vec<PortBinding>, String> {
    let networks = || group.networks.iter().chain(group.tasks.iter().flat_map(|task| &task.resources.networks));
    let is_taken = |draft: &Draft, port| node.reserved_ports.contains(&port) || draft.is_port_taken(node.id, port);
    let mut bindings = Vec::new();
    for port in networks().flat_map(|network| &network.reserved_ports) {
        let is_handed_over = replaced.is_some_and(|old| old.ports.iter().any(|each| each.host == port.value));
        if is_taken(draft, port.value) && !is_handed_over {
            return Err(format!("network: reserved port collision {}={}", port.label, port.value));
        }
        bindings.push(bind(port, port.value));
    }
    let (first, last) = node.dynamic_ports;
    for port in networks().flat_map(|network| &network.dynamic_ports) {
        let start = first + draft.dice.below(u64::from(last.saturating_sub(first)) + 1) as u16;
        let is_free = |host: &u16| !is_taken(draft, *host) && bindings.iter().all(|each| each.host != *host);
        let host = (start..=last).chain(first..start).find(is_free).ok_or("network: dynamic port selection failed")?;
        bindings.push(bind(port, host));
    }
    Ok(bindings)
}

fn bind(port: &Port, host: u16) -> PortBinding {
    let to = if port.to < 0 { Some(host) } else { u16::try_from(port.to).ok().filter(|to| *to != 0) };
    PortBinding { label: port.label.clone(), host, to }
}
