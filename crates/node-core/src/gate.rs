//! What the gate in the node's kernel is set to. It enforces the lease even if the agent and the guard are both dead.

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;

use pannier_model::{StorageAddress, Uptime};
use serde::{Deserialize, Serialize};

/// What the gate tells a disk's traffic by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Endpoint {
    /// Where the kernel sends it.
    Server(StorageAddress),
    /// A FUSE daemon may send it anywhere, so all is stopped that leaves its cgroup. The ID tells that from a later
    /// one at the same path.
    Daemon { cgroup: String, id: u64 },
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        Self::Server(address.into())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Server(address) => address.fmt(f),
            Self::Daemon { .. } => f.write_str("the storage of a FUSE daemon"),
        }
    }
}

/// How a disk's writes leave the machine. It is empty for a disk whose writes do not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Route {
    pub endpoints: BTreeSet<Endpoint>,
    /// The network file systems that may have writes queued for it, by device number.
    pub shares: BTreeSet<(u32, u32)>,
    /// The SCSI disks on the way, as `HOST:CHANNEL:TARGET:LUN`. Cutting one off removes it, until it is scanned for.
    pub scsi_disks: BTreeSet<String>,
    /// Set if some of them take a way that the gate cannot see. It names that way.
    pub unseen: Option<String>,
}

impl Route {
    /// Nothing is forgotten, since writes may still be queued for an address that is no longer in use.
    pub fn add(&mut self, more: Self) {
        self.endpoints.extend(more.endpoints);
        self.shares.extend(more.shares);
        self.scsi_disks.extend(more.scsi_disks);
        self.unseen = self.unseen.take().or(more.unseen);
    }

    /// The addresses that the kernel itself sends the disk's traffic to.
    pub fn servers(&self) -> impl Iterator<Item = StorageAddress> {
        self.endpoints.iter().filter_map(|endpoint| match endpoint {
            Endpoint::Server(address) => Some(*address),
            Endpoint::Daemon { .. } => None,
        })
    }

    /// A process serves the disk, as with FUSE.
    pub fn has_daemon(&self) -> bool {
        self.endpoints.iter().any(|endpoint| matches!(endpoint, Endpoint::Daemon { .. }))
    }

    /// It goes through one of these.
    pub fn meets(&self, endpoints: &BTreeSet<Endpoint>) -> bool {
        !self.endpoints.is_disjoint(endpoints)
    }
}

/// What the gate lets through, and until when.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GateSetting {
    /// Traffic to these passes until `open_until`.
    pub timed: BTreeSet<Endpoint>,
    pub open_until: Uptime,
    /// A stale mount may have writes queued for these, so nothing passes.
    pub shut: BTreeSet<Endpoint>,
}

impl GateSetting {
    /// Traffic on this route is dropped at this time.
    pub fn stops(&self, route: &Route, now: Uptime) -> bool {
        route.meets(&self.shut) || (now >= self.open_until && route.meets(&self.timed))
    }
}
