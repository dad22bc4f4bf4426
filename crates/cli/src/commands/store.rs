//! `backup init` and `backup status`: the store that all backups go to.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use pannier_model::BackupPolicy;
use pannier_wire::{Backup, BackupStanding, BackupStoreRequest, endpoint};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::format::{ago, bytes, pairs, row, table, time, upcoming};
use crate::live::Live;
use crate::options::Listing;
use crate::terminal::{say, section};

#[derive(Subcommand)]
pub enum Store {
    /// Have the backups of volumes and of the servers go to a directory or an S3 bucket
    Init(Init),
    /// Show the store, and the servers' own backups there
    Status(Listing),
}

#[derive(Args)]
#[command(after_help = "For S3, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and AWS_DEFAULT_REGION if need be.")]
pub struct Init {
    /// The file with the password that encrypts all backups. It is made if it does not exist
    #[arg(long, value_name = "FILE")]
    password_file: PathBuf,
    /// When the servers' state is backed up, in UTC
    #[arg(long, default_value = "0 * * * *")]
    cron: String,
    /// How many of the latest of those stay
    #[arg(long, default_value_t = 24, value_name = "COUNT")]
    keep: u32,
    /// For how many days one of each day stays
    #[arg(long, default_value_t = 30, value_name = "DAYS")]
    keep_daily: u32,
    /// A directory that every machine has mounted, or s3:https://HOST/BUCKET[/PATH]
    url: String,
}

impl Store {
    pub async fn run(self, client: &Client) -> Result {
        match self {
            Self::Init(args) => args.run(client).await,
            Self::Status(listing) => status(client, &listing).await,
        }
    }
}

/// Returns whether the file is new.
fn make_password_file(path: &Path) -> io::Result<bool> {
    match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        opened => {
            let mut file = opened?;
            writeln!(file, "{:032x}{:032x}", pannier_host::random_seed(), pannier_host::random_seed())?;
            file.sync_all().map(|()| true)
        }
    }
}

impl Init {
    async fn run(self, client: &Client) -> Result {
        let path = self.password_file.display();
        let about = |error: io::Error| Error::input(format!("Error: {path}: {error}"));
        if make_password_file(&self.password_file).map_err(about)? {
            say(format_args!("Wrote a new password to {path}."))?;
        }
        let is_bucket = self.url.starts_with("s3:");
        let of_bucket = |name| std::env::var(name).ok().filter(|_| is_bucket).unwrap_or_default();
        let request = BackupStoreRequest {
            url: self.url.clone(),
            // restic reads the file in the same way.
            password: pannier_text::read(&self.password_file).map_err(about)?.trim().into(),
            access_key: of_bucket("AWS_ACCESS_KEY_ID"),
            secret_key: of_bucket("AWS_SECRET_ACCESS_KEY"),
            region: of_bucket("AWS_DEFAULT_REGION"),
            policy: BackupPolicy {
                cron: self.cron,
                keep: self.keep,
                keep_daily: self.keep_daily,
                ..Default::default()
            },
        };
        let setting = client.call(endpoint::SET_BACKUP_STORE, []).body(&request).read();
        let store = Live::new("Opening the store").during("", setting).await?;
        say(format_args!("Backups now go to {}.", store.url))?;
        say(format_args!("Keep a copy of {path} outside the cluster. Without it, no backup can be read."))
    }
}

async fn status(client: &Client, listing: &Listing) -> Result {
    let store = client.call(endpoint::BACKUP_STORE, []).read().await?;
    if listing.is_raw() {
        return listing.print(&store);
    }
    say(pairs([("Store", store.url)].into_iter().chain(standing(Some(&store.policy), &store.servers))))?;
    section("Backups of the Servers", backups_table(&client.call(endpoint::SERVER_BACKUPS, []).read().await?))
}

/// Lines for the status of a volume, or of the servers.
pub fn standing(policy: Option<&BackupPolicy>, standing: &BackupStanding) -> Vec<(&'static str, String)> {
    let schedule = policy.filter(|policy| !policy.cron.is_empty()).map(|policy| format!("{:?}", policy.cron));
    let latest = standing.last_success.0.map(|at| format!("{} ({})", time(at), ago(at)));
    let next = if standing.is_overdue { Some("overdue".into()) } else { upcoming(standing.next_due) };
    let lines = [
        ("Backup Schedule", schedule),
        ("Last Backup", latest),
        ("Next Backup", next),
        ("Backup Error", standing.last_error.clone()),
        ("Pruning Error", standing.pruning_error.clone()),
    ];
    lines.into_iter().filter_map(|(title, text)| Some((title, text?))).collect()
}

pub fn backups_table(backups: &[Backup]) -> String {
    let line = |it: &Backup| {
        let kind = if it.is_scheduled { "scheduled" } else { "manual" };
        row![it.id, time(it.taken_at), kind, if it.is_live { "live" } else { "still" }, bytes(it.size_bytes)]
    };
    if backups.is_empty() { "No backups".into() } else { table("ID|Taken|Kind|Read|Size", backups.iter().map(line)) }
}
