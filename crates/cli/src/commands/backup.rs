//! `operator snapshot`.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Subcommand;
use pannier_backup::Meta;
use pannier_model::Timestamp;
use pannier_wire::endpoint;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::format::{bytes, pairs, time};
use crate::terminal::{confirm, say, say_json};

#[derive(Subcommand)]
pub enum Snapshot {
    /// Write the servers' state to a file, with all its secrets
    Save {
        /// Take it from the server that is asked, even without a quorum
        #[arg(long)]
        stale: bool,
        file: PathBuf,
    },
    /// Check a snapshot, and say what is in it
    Inspect {
        /// Print JSON
        #[arg(long)]
        json: bool,
        file: PathBuf,
    },
    /// Replace the servers' state with a snapshot's
    Restore { file: PathBuf },
    /// After a restore, declare that no machine outside the cluster's hearing has a volume
    Release {
        /// Every volume
        #[arg(long, conflicts_with = "volume")]
        all: bool,
        /// Do not ask
        #[arg(long)]
        yes: bool,
        #[arg(required_unless_present = "all")]
        volume: Option<String>,
    },
}

fn about(path: &Path, error: impl std::fmt::Display) -> Error {
    Error::input(format!("Error: {}: {error}", path.display()))
}

fn read(path: &Path) -> Result<(Meta, Vec<u8>)> {
    let file = std::fs::read(path).map_err(|error| about(path, error))?;
    Ok((pannier_backup::unpack(&file).map_err(|error| about(path, error))?.0, file))
}

/// Only its owner can read it, and an earlier file stays until this one is whole.
fn write(path: &Path, content: &[u8]) -> std::io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(path))?;
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}

impl Snapshot {
    pub async fn run(self, client: &Client) -> Result {
        match self {
            Self::Save { stale, file } => {
                let reply = client.call(endpoint::SAVE_STATE, []).query("stale", stale).send().await?;
                let content = reply.bytes().await.map_err(|error| client.unreachable(&error))?;
                pannier_backup::unpack(&content).map_err(Error::garbled)?;
                write(&file, &content).map_err(|error| about(&file, error))?;
                say(format_args!("State file written to {}", file.display()))
            }
            Self::Inspect { json: true, file } => say_json(&read(&file)?.0),
            Self::Inspect { file, .. } => {
                let Meta { id, index, size, taken_at, region, counts, .. } = read(&file)?.0;
                let basics = [
                    ("ID", id),
                    ("Size", bytes(size as i64)),
                    ("Index", index.to_string()),
                    ("Taken", time(Timestamp(taken_at))),
                    ("Region", region),
                ];
                say(pairs(
                    basics.into_iter().chain(counts.iter().map(|(kind, count)| (kind.as_str(), count.to_string()))),
                ))
            }
            Self::Restore { file } => {
                let (_, content) = read(&file)?;
                client.call(endpoint::RESTORE_STATE, []).adjust(|builder| builder.body(content)).send().await?;
                say(
                    "Snapshot Restored\nNo volume is granted until every earlier lease has ended. `pannier explain JOB` says what waits.",
                )
            }
            Self::Release { all, yes, volume } => {
                if !yes {
                    confirm(
                        "If a machine that the cluster cannot hear still writes there, the data is corrupted. Is each of those off?",
                    )?;
                }
                let request = client.call(endpoint::RELEASE_FROM_DOUBT, []).query("all", all);
                request.query("volume", volume.unwrap_or_default()).send().await?;
                say("Released")
            }
        }
    }
}
