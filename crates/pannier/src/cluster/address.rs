//! Which of its addresses a machine gives to the others.

use std::io::IsTerminal;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use anyhow::{Context, bail};
use pannier_model::Interface;

use crate::agent::addresses::{interfaces, is_link_local};

/// How the interfaces begin that lead only to this machine's own containers and guests.
const INNER_INTERFACES: [&str; 7] = ["docker", "br-", "veth", "cni", "nomad", "podman", "virbr"];

fn candidates(mut all: Vec<Interface>) -> Vec<Interface> {
    let is_inner = |each: &Interface| INNER_INTERFACES.iter().any(|start| each.name.starts_with(start));
    all.retain(|each| !each.address.is_loopback() && !is_link_local(each) && !is_inner(each));
    // An interface often has several IPv6 addresses beside the one that people use.
    if all.iter().any(|each| each.address.is_ipv4()) {
        all.retain(|each| each.address.is_ipv4());
    }
    all
}

fn listed(interfaces: &[Interface]) -> String {
    let line = |(each, number): (&Interface, usize)| format!("\n  {number}. {} on {}", each.address, each.name);
    interfaces.iter().zip(1..).map(line).collect()
}

/// The interface that has this address.
pub fn find(address: IpAddr) -> anyhow::Result<Interface> {
    let all = interfaces()?;
    let found = all.iter().find(|each| each.address == address).cloned();
    found.with_context(|| {
        format!("this machine does not have the address {address}. It has:{}", listed(&candidates(all)))
    })
}

/// The only one that others could reach, or else the one that the user picks.
pub fn choose() -> anyhow::Result<Interface> {
    let mut all = candidates(interfaces()?);
    match all.len() {
        0 => bail!("this machine has no address that others could reach; connect it, or give -advertise"),
        1 => return Ok(all.remove(0)),
        _ if !std::io::stdin().is_terminal() => bail!("give -advertise with one of these addresses:{}", listed(&all)),
        _ => {}
    }
    let answer = pannier_cli::ask(format_args!(
        "This machine has several addresses:{}\nWhich do the others reach?",
        listed(&all)
    ))?;
    let is_meant =
        |(each, number): &(Interface, usize)| [each.address.to_string(), number.to_string()].contains(&answer);
    let (chosen, _) =
        all.into_iter().zip(1..).find(is_meant).with_context(|| format!("{answer:?} is not one of them"))?;
    Ok(chosen)
}

/// The one from which this machine reaches that server. Nothing is sent.
pub fn towards(server: SocketAddr) -> anyhow::Result<Interface> {
    let any: IpAddr = if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect(server).with_context(|| format!("there is no route to {server}"))?;
    find(socket.local_addr()?.ip())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(all: &[(&str, &str)]) -> Vec<String> {
        let interface = |(name, address): &(&str, &str)| Interface {
            name: name.to_string(),
            address: address.parse().unwrap(),
            prefix: 24,
            has_default_route: false,
        };
        candidates(all.iter().map(interface).collect()).iter().map(|each| each.address.to_string()).collect()
    }

    #[test]
    fn only_addresses_that_other_machines_can_reach_are_offered() {
        let own = [("lo", "127.0.0.1"), ("docker0", "172.17.0.1"), ("eth0", "fe80::1"), ("eth0", "2001:db8::1")];
        assert_eq!(chosen(&own), ["2001:db8::1"]);
        let more = [("eth0", "192.0.2.1"), ("wg0", "10.8.0.1")];
        assert_eq!(chosen(&[&own[..], &more].concat()), ["192.0.2.1", "10.8.0.1"]);
    }
}
