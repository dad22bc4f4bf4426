//! Why files could not be put in place.

use std::fmt::Display;
use std::io;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Its text holds no credential, query or header of the request.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    is_retryable: bool,
}

impl Error {
    /// False if the job or the agent's configuration has to change first.
    pub fn is_retryable(&self) -> bool {
        self.is_retryable
    }

    pub(crate) fn refused(message: impl Display) -> Self {
        Self { message: message.to_string(), is_retryable: false }
    }

    pub(crate) fn failed(message: impl Display) -> Self {
        Self { message: message.to_string(), is_retryable: true }
    }

    pub(crate) fn within(self, step: impl Display) -> Self {
        Self { message: format!("{step}: {}", self.message), ..self }
    }
}

/// A refusal keeps its meaning on the way through readers and writers.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::failed)
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Decoders read hostile data, so a panic in one fails only the artifact.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::failed)?
}
