//! Simulated nodes in a process of their own, since each needs an open file for each server.
//!
//! An annex prints what its nodes have seen since its last line, and ends when its input does.

use std::net::SocketAddr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Command;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::fleet::{Shared, Tally};
use crate::node;

pub const COMMAND: &str = "annex";
const INTERVAL: Duration = Duration::from_millis(2);

#[derive(Parser)]
pub struct Options {
    certificates: PathBuf,
    first: u32,
    end: u32,
    servers: Vec<SocketAddr>,
}

/// Runs these nodes in an annex until it is cancelled.
pub async fn keep(shared: Arc<Shared>, certificates: &Path, nodes: Range<u32>) -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(COMMAND).arg(certificates).args([nodes.start, nodes.end].map(|number| number.to_string()));
    command.args(shared.servers.iter().map(SocketAddr::to_string));
    let mut annex = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let mut lines = BufReader::new(annex.stdout.take().context("it has no output")?).lines();
    loop {
        let line = lines.next_line().await?.context("it has ended")?;
        shared.seen.add(serde_json::from_str(&line)?);
    }
}

pub async fn run(options: Options) -> Result<()> {
    let shared = Shared::new(options.servers, &options.certificates)?;
    let nodes = (options.first..options.end).map(|number| node::run(shared.clone(), number, Arc::default()));
    let _running = JoinSet::from_iter(nodes);
    let tell = async {
        loop {
            let tally = shared.seen.take();
            if tally != Tally::default() {
                println!("{}", serde_json::to_string(&tally)?);
            }
            sleep(INTERVAL).await;
        }
    };
    let mut input = tokio::io::stdin();
    tokio::select! {
        failed = tell => failed,
        _ended = input.read_u8() => Ok(()),
    }
}
