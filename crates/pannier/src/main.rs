//! The one binary: agent, command line, built-in plugin and demo.

mod agent;
mod cluster;
mod demo;
mod local_plugin;
mod logging;
mod signals;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use pannier_cli::parse_args;
use tokio::runtime::Builder;
use tracing::Level;
use tracing::level_filters::LevelFilter;

fn main() -> ExitCode {
    pannier_drivers::run_helper_if_asked();
    let args: Vec<OsString> = std::env::args_os().collect();
    let word = |at: usize| args.get(at).and_then(|word| word.to_str());
    let outcome = match (word(1), word(2)) {
        (Some("agent"), _) => {
            pannier_linux::heap::limit_arenas();
            with_flags(&args[1..], |flags| run(Builder::new_multi_thread(), agent::run(flags)))
        }
        (Some("config"), Some("validate")) => with_flags(&args[2..], agent::Validate::run),
        (Some("cluster"), Some("init" | "join" | "leave")) => {
            with_flags(&args[1..], |command| run(Builder::new_multi_thread(), cluster::run(command)))
        }
        (Some("demo"), _) => with_flags(&args[1..], |flags| run(Builder::new_multi_thread(), demo::run(flags))),
        (Some("plugin"), Some("local")) => {
            with_flags(&args[2..], |flags| run(Builder::new_current_thread(), local_plugin::run(flags)))
        }
        (Some(pannier_guard::COMMAND), Some(dir)) => {
            logging::to_stderr_without_waiting(LevelFilter::INFO);
            pannier_guard::run(Path::new(dir)).context("the guard cannot run").map(|()| ExitCode::SUCCESS)
        }
        (Some(demo::MACHINE_COMMAND), _) => demo::be_machine(&args[2..]),
        _ => run(Builder::new_current_thread(), async { Ok(pannier_cli::run(args.clone()).await) }),
    };
    outcome.unwrap_or_else(|error| {
        logging::announce(Level::ERROR, format!("{error:#}"), pannier_log::format());
        ExitCode::FAILURE
    })
}

fn with_flags<T: clap::Parser>(
    args: &[OsString],
    command: impl FnOnce(T) -> anyhow::Result<ExitCode>,
) -> anyhow::Result<ExitCode> {
    parse_args(args.to_vec()).map_or_else(Ok, command)
}

fn run(mut builder: Builder, work: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A thread that hangs with its storage must not keep the process from ending.
    runtime.shutdown_background();
    outcome
}
