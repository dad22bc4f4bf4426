//! Where an agent listens, and what it tells others.

use std::collections::BTreeMap;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};

use anyhow::{Context, anyhow, bail};
use pannier_jobspec::agent;
use pannier_model::HostNetwork;

#[derive(Clone, Copy, Debug)]
pub struct Endpoint {
    pub listen: SocketAddr,
    pub advertise: SocketAddr,
}

impl Endpoint {
    pub fn new(listen: &str, advertise: Option<&str>, port: u16) -> anyhow::Result<Self> {
        let listen = resolve(listen, port)?;
        let advertise = match advertise {
            Some(written) => resolve(written, listen.port())?,
            None if listen.ip().is_unspecified() => SocketAddr::new(interface_address(None)?, listen.port()),
            None => listen,
        };
        Ok(Self { listen, advertise })
    }
}

/// Takes an address or a host's name, with or without a port.
fn resolve(written: &str, port: u16) -> anyhow::Result<SocketAddr> {
    if written.contains("{{") {
        bail!("address templates such as {written:?} are not supported; write the address itself");
    }
    if let Ok(ip) = written.trim_matches(['[', ']']).parse::<IpAddr>() {
        return Ok((ip, port).into());
    }
    let found = if written.contains(':') { written.to_socket_addrs() } else { (written, port).to_socket_addrs() };
    found
        .with_context(|| format!("cannot resolve {written:?}"))?
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or_else(|| anyhow!("{written:?} has no address"))
}

/// The address of the named interface, or else of the one with the default route.
pub fn interface_address(name: Option<&str>) -> anyhow::Result<IpAddr> {
    let mut interfaces = if_addrs::get_if_addrs().context("cannot list the network interfaces")?;
    interfaces.retain(|each| !each.is_link_local() && name.is_none_or(|name| each.name == name));
    let routes = fs::read_to_string("/proc/net/route").unwrap_or_default();
    let default =
        routes.lines().find_map(|line| line.split_once("\t00000000\t").filter(|(name, _)| !name.contains('\t')));
    let is_default = |name: &str| default.is_some_and(|(default, _)| default == name);
    let best = interfaces.iter().min_by_key(|each| (!is_default(&each.name), each.is_loopback(), each.ip().is_ipv6()));
    match (best, name) {
        (Some(best), _) => Ok(best.ip()),
        (None, Some(name)) => bail!("network_interface {name:?} does not exist, or has no address"),
        (None, None) => Ok(Ipv4Addr::LOCALHOST.into()),
    }
}

/// Many machines share one file, so a network that this one is not on is left out.
pub fn host_networks(written: &BTreeMap<String, agent::HostNetwork>) -> anyhow::Result<BTreeMap<String, HostNetwork>> {
    let interfaces = if_addrs::get_if_addrs().context("cannot list the network interfaces")?;
    let mut found = BTreeMap::new();
    for (name, agent::HostNetwork { cidr, interface, reserved_ports }) in written {
        let matching = interfaces.iter().filter(|each| {
            cidr.is_none_or(|cidr| cidr.contains(each.ip())) && interface.as_ref().is_none_or(|name| *name == each.name)
        });
        match matching.min_by_key(|each| (each.is_link_local(), each.ip().is_ipv6())) {
            Some(best) => {
                let reserved_ports = reserved_ports.iter().cloned().flatten().collect();
                found.insert(name.clone(), HostNetwork { address: best.ip(), reserved_ports });
            }
            None => tracing::warn!("host_network {name:?} matches no address of this node"),
        }
    }
    Ok(found)
}
