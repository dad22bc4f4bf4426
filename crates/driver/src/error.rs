//! Why a driver could not do what it was asked.

use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct DriverError {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The task asks for what does not exist, or for what this node forbids.
    Invalid,
    /// The task's cgroup is frozen. Nothing ran.
    Frozen,
    /// An earlier run of the task has not ended. Adopt it.
    AlreadyRunning,
    /// The machine, the Docker daemon or a registry failed.
    System,
}

impl DriverError {
    /// Whether the same call may succeed later.
    pub fn is_retryable(&self) -> bool {
        matches!(self.kind, ErrorKind::Frozen | ErrorKind::System)
    }

    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn not_running() -> Self {
        Self::system("the task is not running")
    }

    pub fn frozen() -> Self {
        Self::new(ErrorKind::Frozen, "the task's cgroup is frozen")
    }

    pub fn system(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::System, message)
    }
}

pub type Result<T, E = DriverError> = std::result::Result<T, E>;

pub trait Context<T> {
    /// Names the step that a system call failed in.
    fn doing(self, step: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn doing(self, step: impl Display) -> Result<T> {
        self.map_err(|error| DriverError::system(format!("{step}: {}", error.into())))
    }
}

/// Runs system calls that may wait for a disk or a kernel lock.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.doing("waiting for a thread")?
}
