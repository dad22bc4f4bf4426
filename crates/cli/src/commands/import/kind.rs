//! The kinds of records that are imported.

use pannier_wire::{Endpoint, endpoint};

/// What is imported, in the order in which it is loaded. Each has a directory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Namespace,
    NodePool,
    Policy,
    Role,
    Variable,
    Volume,
    Job,
}

impl Kind {
    pub const ALL: [Self; 7] =
        [Self::Namespace, Self::NodePool, Self::Policy, Self::Role, Self::Variable, Self::Volume, Self::Job];

    /// The field that names a record in its path.
    pub fn key(self) -> &'static str {
        match self {
            Self::Namespace | Self::NodePool | Self::Policy => "Name",
            Self::Role | Self::Volume | Self::Job => "ID",
            Self::Variable => "Path",
        }
    }

    /// Where they are listed, and where one is shown.
    pub fn endpoints(self) -> (Endpoint<(), (), 0>, Endpoint<(), (), 1>) {
        match self {
            Self::Namespace => (endpoint::NAMESPACES.untyped(), endpoint::NAMESPACE.untyped()),
            Self::NodePool => (endpoint::POOLS.untyped(), endpoint::POOL.untyped()),
            Self::Policy => (endpoint::POLICIES.untyped(), endpoint::POLICY.untyped()),
            Self::Role => (endpoint::ROLES.untyped(), endpoint::ROLE.untyped()),
            Self::Variable => (endpoint::VARIABLES.untyped(), endpoint::VARIABLE.untyped()),
            Self::Volume => (endpoint::VOLUMES.untyped(), endpoint::VOLUME.untyped()),
            Self::Job => (endpoint::JOBS.untyped(), endpoint::JOB.untyped()),
        }
    }

    pub fn dir(self) -> &'static str {
        match self {
            Self::Namespace => "namespaces",
            Self::NodePool => "node-pools",
            Self::Policy => "policies",
            Self::Role => "roles",
            Self::Variable => "variables",
            Self::Volume => "volumes",
            Self::Job => "jobs",
        }
    }
}
