//! `pannier demo`: a stateful job is updated, loses its machine, and keeps its data.

mod cluster;
mod machine;
mod story;

use std::fs::File;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Context;
use tracing::level_filters::LevelFilter;

use self::cluster::Cluster;
pub use self::machine::{MACHINE_COMMAND, be_machine};
use crate::signals::Signals;
use crate::{agent, logging};

/// Shows a job's data surviving an update and a dead machine, then stays up for your own jobs.
#[derive(clap::Parser)]
#[command(name = "pannier demo", bin_name = "pannier demo")]
pub struct Flags {
    /// End once the demo is over, with a status that says whether the data survived
    #[arg(long)]
    exit: bool,
}

/// A closed pipe must not keep the demo from cleaning up.
fn say(line: impl std::fmt::Display) {
    let _closed = writeln!(std::io::stdout(), "{line}");
}

pub async fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    if !rustix::process::geteuid().is_root() {
        let binary = std::env::current_exe()?.display().to_string().replace('\'', r"'\''");
        eprintln!(
            "The demo mounts disks and freezes tasks, which needs root. Run:\n\n  sudo '{binary}' demo{}",
            if flags.exit { " -exit" } else { "" }
        );
        return Ok(ExitCode::FAILURE);
    }
    let mut signals = Signals::catch()?;
    let mut cluster = Cluster::new(agent::scratch_dir()?);
    logging::to_file(LevelFilter::INFO, File::create(cluster.dir.join("agents.log"))?);
    let show = async {
        story::tell(&mut cluster).await?;
        if !flags.exit {
            say(format_args!("\nThe failover is drawn at {}/ui/volumes/ledger@default", cluster.address()));
            say(format_args!("\nThe cluster stays up for your own jobs, until Ctrl-C. In another terminal:\n"));
            say(format_args!("  export PANNIER_ADDR={}", cluster.address()));
            for command in ["volume status ledger", "explain ledger", "job run YOUR-JOB.nomad.hcl"] {
                say(format_args!("  {} {command}", std::env::current_exe()?.display()));
            }
            std::future::pending::<()>().await;
        }
        Ok(())
    };
    let outcome = tokio::select! {
        outcome = show => outcome,
        _ = signals.next() => if flags.exit { Err(anyhow::anyhow!("interrupted")) } else { Ok(()) },
    };
    if outcome.is_err() {
        for log in ["agents.log", "node-1.log"] {
            eprintln!("--- {log}\n{}", std::fs::read_to_string(cluster.dir.join(log)).unwrap_or_default());
        }
    }
    say("\nCleaning up.");
    let cleaned = cluster.dismantle().await;
    outcome.context("the demo failed").and(cleaned).map(|()| ExitCode::SUCCESS)
}
