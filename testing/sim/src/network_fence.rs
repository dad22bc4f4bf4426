//! A storage system that can refuse a machine's address, as Ceph's blocklist does.

use std::collections::BTreeSet;
use std::net::IpAddr;

use pannier_model::{CallError, CallKind, CallOrder};

use crate::world::{World, note};
use crate::{Breach, Rare};

#[derive(Default)]
pub(crate) struct Blocklist {
    pub hosts: BTreeSet<usize>,
    pub was_used: bool,
    pub was_in_doubt: bool,
}

pub(crate) fn address_of(host: usize) -> IpAddr {
    [10, 0, 0, host as u8].into()
}

impl World {
    pub fn land_fence_call(&mut self, order: &CallOrder) -> Result<(), CallError> {
        let Some(host) = (0..self.machines.len()).find(|host| order.address == Some(address_of(*host))) else {
            return Ok(());
        };
        note!(self, "provider: {} n{host} lands", order.kind);
        if order.kind == CallKind::Block {
            self.provider.blocklist.hosts.insert(host);
            if self.holds_lease(host) && self.machines[host].mounted.values().any(|each| !each.is_severed) {
                // Its other disks are mounted again once it has heard, and it cannot have heard yet.
                self.machines[host].mounted.values_mut().for_each(|each| each.is_sabotaged = true);
            }
            self.machines[host].mounted.values_mut().for_each(|each| each.is_severed = true);
        } else if self.provider.blocklist.hosts.remove(&host) {
            self.tally.add(Rare::NetworkFenceLifted);
            // A shutdown does not recall what the kernel has queued for the storage.
            if let Some((disk, _)) = self.machines[host].mounted.iter().find(|(_, each)| each.is_severed) {
                self.fail(
                    Breach::TwoWriters,
                    format!("the fence of n{host} is lifted under its stale mount of {disk}"),
                );
            }
        }
        Ok(())
    }
}
