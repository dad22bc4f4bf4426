//! The names that a task's `driver` may have.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::DriverError;

/// A driver's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Driver {
    Docker,
    Exec,
    RawExec,
}

impl Driver {
    pub const ALL: [Self; 3] = [Self::Docker, Self::Exec, Self::RawExec];

    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Exec => "exec",
            Self::RawExec => "raw_exec",
        }
    }

    /// Whether its tasks see `/alloc`, `/local`, `/secrets` and their mounts, rather than the host's paths.
    pub fn has_own_root(self) -> bool {
        self != Self::RawExec
    }
}

impl FromStr for Driver {
    type Err = DriverError;

    fn from_str(name: &str) -> Result<Self, DriverError> {
        Self::ALL.into_iter().find(|driver| driver.name() == name).ok_or_else(|| {
            DriverError::invalid(format!("there is no driver {name:?}; the drivers are docker, exec and raw_exec"))
        })
    }
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
