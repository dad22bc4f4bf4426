//! Sets the kernel's gates: one for the storage's addresses, and one for each FUSE daemon.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use pannier_gate::{CgroupGates, Destination, Gate, Rules, Senders};
use pannier_model::Uptime;
use pannier_node_core::{Endpoint, GateSetting};

use crate::GateState;

pub(crate) struct Gates {
    by_address: Gate,
    by_cgroup: CgroupGates,
}

impl Gates {
    /// Until the first call of `set`, they stay as the last guard left them.
    pub fn inheriting(name: &[u8], left: &GateSetting) -> Self {
        let by_cgroup = CgroupGates::inheriting(daemons(&left.timed).chain(daemons(&left.shut)));
        Self { by_address: Gate::named(name), by_cgroup }
    }

    pub fn set(&mut self, setting: &GateSetting) -> GateState {
        let open_until = (setting.open_until - Uptime::default()).to_std();
        let rules = Rules { timed: destinations(&setting.timed), shut: destinations(&setting.shut) };
        let mut deadlines: BTreeMap<_, _> = daemons(&setting.timed).map(|daemon| (daemon, open_until)).collect();
        deadlines.extend(daemons(&setting.shut).map(|daemon| (daemon, Duration::ZERO)));
        match self.by_address.set(&rules, open_until).and(self.by_cgroup.set(&deadlines)) {
            Ok(()) => GateState::AsOrdered,
            Err(error) => GateState::Failed(error.to_string()),
        }
    }
}

pub(crate) fn destinations(endpoints: &BTreeSet<Endpoint>) -> Vec<Destination> {
    let destination = |endpoint: &Endpoint| match endpoint {
        Endpoint::Server(at) => Some(Destination { address: at.address, ports: at.first_port..=at.last_port }),
        Endpoint::Daemon { .. } => None,
    };
    endpoints.iter().filter_map(destination).collect()
}

pub(crate) fn daemons(endpoints: &BTreeSet<Endpoint>) -> impl Iterator<Item = Senders> {
    endpoints.iter().filter_map(|endpoint| match endpoint {
        Endpoint::Daemon { cgroup, id } => Some(Senders { dir: cgroup.into(), id: *id }),
        Endpoint::Server(_) => None,
    })
}
