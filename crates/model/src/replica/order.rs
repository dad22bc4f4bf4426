//! What a node is told about its copies and snapshots.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::{ErrandId, Index, NodeId, ReplicaLayout, ReplicaSetId};

/// What a node is told about one copy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplicaOrder {
    pub layout: ReplicaLayout,
    /// The node that this order is for.
    pub node: NodeId,
    pub slot: u16,
    pub duty: ReplicaDuty,
    /// `None` if there is no other copy, or its node is not known.
    pub peer: Option<ReplicaPeer>,
}

impl ReplicaOrder {
    /// See [`crate::Replica::joined`]. Zero for a copy that is retired.
    pub fn joined(&self) -> Index {
        self.layout.copy_on(self.node).map_or(0, |copy| copy.joined)
    }
}

/// What the node is to do with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReplicaDuty {
    /// It is one of the layout's copies.
    Serve,
    /// It has been replaced, or passed over by an operator. Its data stays until the other copy is ready.
    #[default]
    Keep,
    Remove,
    /// The layout comes from a backup. The node changes nothing, and says which one it followed last.
    Recall,
}

/// The other end of a copy's link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicaPeer {
    pub node: NodeId,
    pub slot: u16,
    pub key: String,
    pub endpoint: SocketAddr,
}

/// A snapshot that a node is to take of its copy, or to remove.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SnapshotOrder {
    pub set: ReplicaSetId,
    pub id: ErrandId,
    pub duty: SnapshotDuty,
}

/// Which of those.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SnapshotDuty {
    Take,
    /// A second try, now that no writes reach the copy.
    TakeInQuiet,
    Remove,
}
