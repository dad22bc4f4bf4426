//! csi-addons' NetworkFence: the storage refuses one address, as Ceph does with its blocklist.

use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Serialize};

use crate::{NodeId, Span, Timestamp};

/// One attachment's fence. It hits every mount that the node has of the same storage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NetworkFence {
    /// The address by which the storage knows the node's mount, once the node has said.
    pub client: Option<IpAddr>,
    /// The node has rebooted since it said so, and may mount from another address.
    pub is_outdated: bool,
    pub stage: FenceStage,
    /// The machine was turned off after the fence was ordered, so none of the mounts that it cut is left.
    pub was_machine_off: bool,
    /// Until then an unanswered call may still raise or lift it.
    pub in_doubt_until: Timestamp,
    /// A node that was lost while it lifted the fence. If it is only paused, its call could undo a later fence.
    pub stray_caller: Option<NodeId>,
}

/// Whether a disk is to rely on its plugin's network fence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum FenceUse {
    #[default]
    Unused,
    /// Only as far as no task can be told that a refused write has succeeded.
    ByDefault,
    /// The volume has `fencing = "storage"`.
    Chosen,
}

/// Whether the storage refuses a node's address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum FenceStage {
    #[default]
    Open,
    Ordered,
    Raised,
}

impl NetworkFence {
    /// It is known which client to block, and that knowledge is not out of date.
    pub fn is_aimed(self) -> bool {
        self.client.is_some() && !self.is_outdated
    }

    /// Whether it may be up, and so has to be lifted.
    pub fn stands(self) -> bool {
        self.stage != FenceStage::Open
    }
}

/// A fence that is only advertised is no proof. So one is raised and lifted, with the disk's own secrets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FenceTrial {
    pub at: Timestamp,
    pub error: Option<String>,
}

impl FenceTrial {
    /// It is reserved for documentation, so no machine has it.
    pub const ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(203, 0, 113, 255));
    pub const REPEAT_AFTER: Span = Span::minutes(5);
}
