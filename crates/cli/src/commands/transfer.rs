//! `volume backup`, `volume restore`, `volume move` and `volume transfer`.

use clap::{Args, Subcommand};
use pannier_client::Request;
use pannier_hcl::units::parse_capacity;
use pannier_wire::{MoveRequest, RestoreRequest, Transfer, TransferStatus, VolumeEntry, endpoint};

use super::store::backups_table;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::pairs_of;
use crate::follow::{headline, progress};
use crate::format::{bytes, row, table, time};
use crate::live::{Live, bar};
use crate::lookup::find;
use crate::options::Listing;
use crate::terminal::{confirm, say};

#[derive(Args)]
pub struct Begin {
    /// Print the transfer's ID and return. It goes on either way
    #[arg(long)]
    detach: bool,
    volume: String,
}

#[derive(Subcommand)]
pub enum Backup {
    /// Back a volume up now. Such a backup stays until it is deleted
    Create(Begin),
    /// List a volume's backups, also after the volume is gone
    List {
        #[command(flatten)]
        listing: Listing,
        /// The whole ID
        volume: String,
    },
    /// Delete a backup from the store
    Delete { volume: String, backup: String },
}

#[derive(Args)]
pub struct Restore {
    /// The backup [default: the latest]
    #[arg(long, value_name = "ID")]
    backup: Option<String>,
    /// Take a backup of this volume, which need not exist any more
    #[arg(long, value_name = "VOLUME")]
    from: Option<String>,
    /// Take a snapshot in place of a backup
    #[arg(long, value_name = "ID", conflicts_with_all = ["backup", "from", "onto"])]
    snapshot: Option<String>,
    /// Go back to the disk that an earlier restore or move has kept
    #[arg(long, value_name = "VOLUME", conflicts_with_all = ["backup", "from", "onto", "snapshot"])]
    kept: Option<String>,
    /// Fill this empty volume's disk, if the plugin cannot make one
    #[arg(long, value_name = "VOLUME")]
    onto: Option<String>,
    /// Do not ask first
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    begin: Begin,
}

#[derive(Args)]
pub struct Move {
    /// The new disk's plugin [default: the same]
    #[arg(long, value_name = "ID")]
    plugin: Option<String>,
    /// Its size, which may be smaller [default: the same]
    #[arg(long, value_parser = parse_capacity)]
    size: Option<i64>,
    /// A parameter for its plugin
    #[arg(long, value_name = "KEY=VALUE")]
    parameter: Vec<String>,
    /// Take this empty volume's disk, in place of a new one
    #[arg(long, value_name = "VOLUME", conflicts_with_all = ["plugin", "size", "parameter"])]
    onto: Option<String>,
    #[command(flatten)]
    begin: Begin,
}

#[derive(Subcommand)]
pub enum Transfers {
    /// List the backups, restores and moves, or follow one to its end
    Status {
        #[command(flatten)]
        listing: Listing,
        id: Option<String>,
    },
    /// End one, and leave its volume as it was
    Cancel { id: String },
}

impl Begin {
    /// A client for the volume's namespace, and its whole ID.
    async fn volume(&self, client: &Client) -> Result<(Client, String)> {
        let entry: VolumeEntry = find(client, &self.volume).await?;
        Ok((client.within(&entry.namespace), entry.id.to_string()))
    }

    async fn send<Body>(&self, client: &Client, request: Request<Body, Transfer>) -> Result {
        let transfer = request.read().await?;
        if self.detach { say(format_args!("Transfer ID: {}", transfer.id)) } else { follow(client, transfer).await }
    }
}

impl Backup {
    pub async fn run(self, client: &Client) -> Result {
        match self {
            Self::Create(begin) => {
                let (client, id) = begin.volume(client).await?;
                begin.send(&client, client.call(endpoint::BACK_UP_VOLUME, []).query("id", id)).await
            }
            Self::List { listing, volume } => {
                let found = client.call(endpoint::BACKUPS, []).query("id", volume).read().await?;
                if listing.is_raw() { listing.print(&found) } else { say(backups_table(&found)) }
            }
            Self::Delete { volume, backup } => {
                let request = client.call(endpoint::DELETE_BACKUP, []).query("id", &volume).query("backup_id", &backup);
                Live::new("Deleting").during("", request.send()).await?;
                say(format_args!("Deleted backup {backup} of volume {volume:?}"))
            }
        }
    }
}

impl Restore {
    pub async fn run(self, client: &Client) -> Result {
        let (client, id) = self.begin.volume(client).await?;
        if !self.yes {
            confirm(format_args!(
                "This restarts whatever uses volume {id:?}, with older data. Its present disk is kept. Go on?"
            ))?;
        }
        let request = RestoreRequest {
            backup: self.backup,
            backup_of: self.from.map(Into::into),
            snapshot: self.snapshot,
            kept_volume: self.kept.map(Into::into),
            onto: self.onto.map(Into::into),
        };
        self.begin.send(&client, client.call(endpoint::RESTORE_VOLUME, []).query("id", id).body(&request)).await
    }
}

impl Move {
    pub async fn run(self, client: &Client) -> Result {
        let (client, id) = self.begin.volume(client).await?;
        let request = MoveRequest {
            plugin: self.plugin,
            capacity_min: self.size,
            parameters: pairs_of("-parameter", &self.parameter)?,
            onto: self.onto.map(Into::into),
        };
        self.begin.send(&client, client.call(endpoint::MOVE_VOLUME, []).query("id", id).body(&request)).await
    }
}

impl Transfers {
    pub async fn run(self, client: &Client) -> Result {
        match self {
            Self::Status { listing, id: None } => {
                let found = client.call(endpoint::TRANSFERS, []).read().await?;
                if listing.is_raw() { listing.print(&found) } else { say(transfers_table(client, &found)) }
            }
            Self::Status { listing, id: Some(typed) } => {
                let transfer = find_transfer(client, &typed).await?;
                if listing.is_raw() { listing.print(&transfer) } else { follow(client, transfer).await }
            }
            Self::Cancel { id } => {
                let Transfer { id, namespace, kind, volume, .. } = find_transfer(client, &id).await?;
                client.within(&namespace).call(endpoint::CANCEL_TRANSFER, [&id.to_string()]).send().await?;
                say(format_args!("Cancelled the {kind} of volume {volume:?}"))
            }
        }
    }
}

async fn find_transfer(client: &Client, typed: &str) -> Result<Transfer> {
    let mut found = client.call(endpoint::TRANSFERS, []).query("prefix", typed).read().await?;
    match found.len() {
        1 if !typed.is_empty() => Ok(found.remove(0)),
        0 => Err(Error::input(format!("No transfer with prefix or ID {typed:?} found"))),
        _ => Err(Error::input(format!("Prefix {typed:?} matched several\n\n{}", transfers_table(client, &found)))),
    }
}

fn transfers_table(client: &Client, transfers: &[Transfer]) -> String {
    let line = |it: &Transfer| {
        let note = it.error.as_ref().unwrap_or(&it.stage);
        row![client.id(it.id), it.volume, it.kind, it.status.as_str(), time(it.began_at), note]
    };
    if transfers.is_empty() {
        "No transfers".into()
    } else {
        table("ID|Volume|Kind|Status|Began|Note", transfers.iter().map(line))
    }
}

async fn follow(client: &Client, mut transfer: Transfer) -> Result {
    let client = &client.within(&transfer.namespace);
    let id = &transfer.id.to_string();
    let title = format!("{} {} of volume {:?}", transfer.kind, client.id(id), transfer.volume);
    headline(format_args!("Monitoring {title}"))?;
    let live = Live::new(format_args!("The {title}"));
    let mut index = 0;
    let mut said_stage = String::new();
    let mut said_trouble = None;
    while transfer.status == TransferStatus::Running {
        if transfer.stage != said_stage && transfer.stages_done < transfer.stages_total {
            progress(format_args!(
                "Step {} of {}: {}",
                transfer.stages_done + 1,
                transfer.stages_total,
                transfer.stage
            ))?;
            said_stage.clone_from(&transfer.stage);
        }
        let trouble = transfer.wait.as_ref().filter(|wait| wait.outlook != pannier_wire::Outlook::Moving);
        if let Some(wait) = trouble.filter(|wait| said_trouble.as_ref() != Some(&wait.what)) {
            progress(&wait.text)?;
            said_trouble = Some(wait.what.clone());
        }
        let Transfer { bytes_done: done, bytes_total: total, .. } = transfer;
        let details = match &transfer.wait {
            _ if total > 0 => format!("{} {} of {}", bar(done, total), bytes(done), bytes(total)),
            Some(wait) => format!("Waiting for {}", wait.what),
            None => String::new(),
        };
        transfer = live.during(&details, client.watch(endpoint::TRANSFER, [id], &mut index)).await?;
    }
    if transfer.status != TransferStatus::Complete {
        let why = transfer.error.map_or("was cancelled".into(), |error| format!("failed: {error}"));
        return Err(Error::input(format!("Error: the {title} {why}\nThe volume is as it was.")));
    }
    headline(format_args!("The {title} is complete"))?;
    transfer.backup.iter().try_for_each(|backup| say(format_args!("Backup ID: {backup}")))?;
    transfer.kept_volume.iter().try_for_each(|kept| {
        say(format_args!("The earlier disk is kept as volume {kept:?}, until you run `pannier volume delete` on that."))
    })
}
