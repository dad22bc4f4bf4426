//! The command line, in Nomad's shapes. It is a client of the HTTP API and knows nothing else of the cluster.

mod args;
mod browser;
mod client;
mod colour;
mod commands;
mod completion;
mod contexts;
mod describe;
mod diff;
mod dispatch;
mod error;
mod files;
mod flags;
mod follow;
mod format;
mod live;
mod lookup;
mod options;
mod output;
mod show;
mod spellings;
mod tables;
mod terminal;

use std::ffi::OsString;
use std::process::ExitCode;

use futures::future::LocalBoxFuture;

pub use contexts::{Context, Contexts};
pub use flags::{parse_args, rewrite_flags};
pub use terminal::{ask, say, warn};

use self::args::{Command, Job};
use self::error::Error;

/// Runs one command. `args` starts with the program's name.
pub fn run(args: Vec<OsString>) -> LocalBoxFuture<'static, ExitCode> {
    // Otherwise every command would be compiled as a part of the caller's crate, and last.
    Box::pin(run_command(args))
}

async fn run_command(args: Vec<OsString>) -> ExitCode {
    let args = spellings::modern(args);
    if let Some(outcome) = completion::run_if_asked(&args).await.or_else(|| spellings::left_out(&args).map(Err)) {
        return outcome.inspect_err(|error| terminal::warn(error)).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let words: Vec<_> = args.iter().skip(1).map(|arg| arg.to_str().unwrap_or_default()).collect();
    let mut is_plan = matches!(words[..], ["plan", ..] | ["job", "plan", ..]);
    let mut is_doctor = matches!(words[..], ["doctor", ..]);
    let cli = match parse_args::<args::Cli>(args) {
        Ok(cli) => cli,
        Err(code) if is_plan && code == ExitCode::FAILURE => return commands::plan::FAILED.into(),
        Err(code) if is_doctor && code == ExitCode::FAILURE => return commands::doctor::UNKNOWN.into(),
        Err(code) => return code,
    };
    colour::choose(&cli.general);
    is_plan |= matches!(cli.command, Command::Plan(_) | Command::Job(Job::Plan(_)));
    is_doctor |= matches!(cli.command, Command::Doctor(_));
    let Err(error) = dispatch::run(cli).await else { return ExitCode::SUCCESS };
    if !matches!(error, Error::Closed | Error::Reported(_)) {
        terminal::warn(&error);
        if is_plan {
            return commands::plan::FAILED.into();
        }
        if is_doctor {
            return commands::doctor::UNKNOWN.into();
        }
    }
    error.exit_code().into()
}
