//! Which commands the servers of a cluster may use, so that one which is not upgraded yet is never sent more.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A feature level. Any release that adds a command, a field or a rule to the replicated state has a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FeatureLevel(u32);

impl FeatureLevel {
    /// Release 0.1.0, which names no level.
    pub const FIRST: Self = Self(1);
    /// Proofs, fences, unique names for disks, managed certificates, locks, deployments of system jobs,
    /// replicated and dynamic host volumes, sign-in, version tags, transfers and rebalancing.
    pub const PROOFS: Self = Self(2);
    /// The highest that this program knows.
    pub const KNOWN: Self = Self::PROOFS;
}

impl Default for FeatureLevel {
    fn default() -> Self {
        Self::FIRST
    }
}

impl fmt::Display for FeatureLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
