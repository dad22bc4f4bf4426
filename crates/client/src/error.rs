//! Why a call did not succeed.

use reqwest::StatusCode;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// No message here quotes a token or a password.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nothing was sent.
    #[error("{0}")]
    Input(String),
    #[error("no answer from an agent at {address}: {cause}")]
    Unreachable { address: String, cause: String },
    #[error("{message}")]
    Refused { status: StatusCode, message: String },
    #[error("the agent's reply cannot be read: {0}")]
    Garbled(String),
}

impl Error {
    /// The status with which the agent refused, if it did.
    pub fn status(&self) -> Option<StatusCode> {
        if let Self::Refused { status, .. } = self { Some(*status) } else { None }
    }

    /// Whether an election or an agent's restart would explain it.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Unreachable { .. })
            || matches!(self.status(), Some(StatusCode::SERVICE_UNAVAILABLE | StatusCode::BAD_GATEWAY))
    }
}
