//! The command line, in Nomad's shapes. It is a client of the HTTP API and knows nothing else of the cluster.

mod args;
mod client;
mod commands;
mod error;
mod files;
mod flags;
mod follow;
mod format;
mod lookup;
mod terminal;

use std::ffi::OsString;
use std::process::ExitCode;

pub use flags::{parse_args, rewrite_flags};

use self::error::Error;

/// Runs one command. `args` starts with the program's name.
pub async fn run(args: Vec<OsString>) -> ExitCode {
    let cli = match parse_args::<args::Cli>(args) {
        Ok(cli) => cli,
        Err(code) => return code,
    };
    let Err(error) = commands::run(cli).await else { return ExitCode::SUCCESS };
    if !matches!(error, Error::Closed | Error::Reported(_)) {
        terminal::warn(&error);
    }
    error.exit_code().into()
}
