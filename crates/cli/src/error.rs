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
    #[error("{}", worded(.0))]
    Call(#[from] pannier_client::Error),
    #[error("Error: cannot write the output: {0}")]
    Output(std::io::Error),
    /// Whoever read the output has gone.
    #[error("the output was closed")]
    Closed,
    /// The command has said what went wrong, and ends with this status.
    #[error("exit status {0}")]
    Reported(u8),
}

fn worded(error: &pannier_client::Error) -> String {
    match error {
        pannier_client::Error::Input(sentence) => sentence.clone(),
        pannier_client::Error::Unreachable { cause, .. } => format!("Error: {error}\n{}", advice(cause)),
        _ => format!("Error: {error}"),
    }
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

    /// For an error that names its file.
    pub fn of_file(error: std::io::Error) -> Self {
        Self::Input(format!("Error: {error}"))
    }

    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Reported(code) => *code,
            // What a shell reports for SIGPIPE.
            Self::Closed => 141,
            _ => 1,
        }
    }

    /// For a reply that is not what its endpoint promises.
    pub fn garbled(why: impl ToString) -> Self {
        pannier_client::Error::Garbled(why.to_string()).into()
    }

    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Call(error) if error.status() == Some(StatusCode::FORBIDDEN))
    }
}

/// For what a command can do without, if its token does not reach that far.
pub fn if_allowed<T>(outcome: Result<T, impl Into<Error>>) -> Result<Option<T>> {
    match outcome.map_err(Into::into) {
        Err(error) if error.is_denial() => Ok(None),
        outcome => outcome.map(Some),
    }
}
