//! Measures real servers under simulated nodes, which speak the real protocol over sockets.

mod annex;
mod api;
mod churn;
mod cluster;
mod failover;
mod fleet;
mod jobs;
mod node;
mod protection;
mod queries;
mod replacement;
mod report;
mod scale;
mod search;
mod servers;
mod ui;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use self::report::Report;

/// For the requests to the API.
const SPARE_FILES: u64 = 1_200;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Placement, queries and failover, at a tenth of the size and at the whole.
    Scale,
    /// Jobs that come and go.
    Churn,
    /// The web UI's pages, in Chromium.
    Ui,
}

#[derive(Parser)]
struct Options {
    /// The `pannier` to measure.
    #[arg(long)]
    binary: PathBuf,
    /// Each gets a hundred allocations.
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1_000..))]
    nodes: u32,
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=7))]
    servers: u16,
    /// Of churn.
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    minutes: u64,
    /// By default, all.
    parts: Vec<Part>,
}

#[tokio::main]
async fn main() -> anyhow::Result<ExitCode> {
    if std::env::args().nth(1).is_some_and(|word| word == annex::COMMAND) {
        annex::run(annex::Options::parse_from(std::env::args().skip(1))).await?;
        return Ok(ExitCode::SUCCESS);
    }
    let options = Options::parse();
    let files = getrlimit(Resource::Nofile);
    let needed = u64::from(options.nodes) + SPARE_FILES;
    anyhow::ensure!(files.maximum.is_none_or(|limit| limit >= needed), "`ulimit -Hn` has to be {needed} or more");
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    let mut report = Report::default();
    let is_asked = |part| options.parts.is_empty() || options.parts.contains(&part);
    let measure = async {
        if is_asked(Part::Scale) {
            scale::run(&options, &mut report).await?;
        }
        if is_asked(Part::Churn) {
            churn::run(&options, Duration::from_secs(options.minutes * 60), &mut report).await?;
        }
        if is_asked(Part::Ui) {
            ui::run(&options, &mut report).await?;
        }
        anyhow::Ok(())
    };
    let mut terminated = signal(SignalKind::terminate())?;
    // Dropping it ends the servers, and removes their directories.
    tokio::select! {
        measured = measure => measured?,
        _ = tokio::signal::ctrl_c() => anyhow::bail!("interrupted"),
        _ = terminated.recv() => anyhow::bail!("terminated"),
    }
    Ok(report.verdict())
}
