//! Why a command did not succeed.

use reqwest::StatusCode;

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The arguments cannot be acted on.
    #[error("{0}")]
    Input(String),
    #[error(transparent)]
    File(#[from] pannier_hcl::Diagnostics),
    #[error("Error: no answer from an agent at {address}: {cause}\n{}", advice(cause))]
    Unreachable { address: String, cause: String },
    #[error("Error: {message}")]
    Refused { status: StatusCode, message: String },
    #[error("Error: the agent's reply cannot be read: {0}")]
    Garbled(String),
    #[error("Error: cannot write the output: {0}")]
    Output(std::io::Error),
    /// Whoever read the output has gone.
    #[error("the output was closed")]
    Closed,
    /// The command has said what went wrong, and ends with this status.
    #[error("exit status {0}")]
    Reported(u8),
}

fn advice(cause: &str) -> &'static str {
    match cause.to_lowercase() {
        cause if cause.contains("invalid peer certificate") => "Check -ca-cert and -tls-server-name.",
        cause if cause.contains("fatal alert") => "Check -client-cert and -client-key.",
        _ => "Start one, or set -address or PANNIER_ADDR.",
    }
}

impl Error {
    pub fn input(message: impl Into<String>) -> Self {
        Self::Input(message.into())
    }

    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Reported(code) => *code,
            // What a shell reports for SIGPIPE.
            Self::Closed => 141,
            _ => 1,
        }
    }

    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Refused { status: StatusCode::FORBIDDEN, .. })
    }

    /// Whether an election or an agent's restart would explain it.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Unreachable { .. } => true,
            Self::Refused { status, .. } => {
                matches!(*status, StatusCode::SERVICE_UNAVAILABLE | StatusCode::BAD_GATEWAY)
            }
            _ => false,
        }
    }
}

/// For what a command can do without, if its token does not reach that far.
pub fn if_allowed<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is_denial() => Ok(None),
        outcome => outcome.map(Some),
    }
}
