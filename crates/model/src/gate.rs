//! What the servers know of the gate in a node's kernel.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

/// An address of a storage system, and its ports there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StorageAddress {
    pub address: IpAddr,
    pub first_port: u16,
    pub last_port: u16,
}

impl From<SocketAddr> for StorageAddress {
    fn from(address: SocketAddr) -> Self {
        Self { address: address.ip().to_canonical(), first_port: address.port(), last_port: address.port() }
    }
}

impl fmt::Display for StorageAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", SocketAddr::new(self.address, self.first_port))?;
        if self.last_port == self.first_port { Ok(()) } else { write!(f, "-{}", self.last_port) }
    }
}
