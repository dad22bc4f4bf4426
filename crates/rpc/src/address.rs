//! Addresses as people write them.

use std::io;
use std::net::{IpAddr, SocketAddr};

use tokio::net::lookup_host;

pub const DEFAULT_RPC_PORT: u16 = 4647;
pub const DEFAULT_SERF_PORT: u16 = 4648;

/// Takes a host or an IP address, with or without a port.
pub async fn resolve(address: &str, default_port: u16) -> io::Result<Vec<SocketAddr>> {
    if let Ok(ip) = address.trim_matches(['[', ']']).parse::<IpAddr>() {
        return Ok(vec![(ip, default_port).into()]);
    }
    let found = match address.contains(':') {
        true => lookup_host(address).await.map(Iterator::collect),
        false => lookup_host((address, default_port)).await.map(Iterator::collect),
    };
    found.map_err(|error| io::Error::new(error.kind(), format!("cannot resolve {address:?}: {error}")))
}
