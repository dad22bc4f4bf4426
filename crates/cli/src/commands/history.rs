//! A job's past: its versions, deployments and allocations, and going back.

use clap::Args;
use serde_json::{Value, json};

use super::job::{Tokens, print_warnings};
use super::{alloc, print_list, records};
use crate::args::Listing;
use crate::client::Client;
use crate::diff;
use crate::error::{Error, Result};
use crate::follow::Detach;
use crate::format::{Fields, pairs, time};
use crate::lookup::{Kind, find_job};
use crate::terminal::{pretty, say};

#[derive(Args)]
pub struct History {
    /// Show how each version differs from the one before
    #[arg(short = 'p', conflicts_with_all = ["json", "template"])]
    diffs: bool,
    /// Show each version's whole job
    #[arg(long, conflicts_with_all = ["json", "template"])]
    full: bool,
    /// Show only this version
    #[arg(long)]
    version: Option<u64>,
    #[command(flatten)]
    listing: Listing,
    job: String,
}

impl History {
    pub async fn run(self, client: &Client) -> Result {
        let (client, id) = find_job(client, &self.job).await?;
        let reply = client.get(&["job", &id, "versions"]).query("diffs", self.diffs).json().await?;
        let versions = reply["Versions"].items().iter().enumerate();
        let chosen: Vec<_> = versions.filter(|(_, job)| self.version.is_none_or(|it| job["Version"] == it)).collect();
        match (self.version, chosen.first()) {
            (Some(version), None) => Err(Error::input(format!("Job {id:?} has no version {version}"))),
            (Some(_), Some((_, job))) if self.listing.is_raw() => self.listing.print(job),
            _ if self.listing.is_raw() => self.listing.print(&reply["Versions"]),
            _ => {
                let texts = chosen.into_iter().map(|(at, job)| self.describe(job, &reply["Diffs"][at]));
                say(texts.collect::<Result<Vec<_>>>()?.join("\n\n"))
            }
        }
    }

    fn describe(&self, job: &Value, diff: &Value) -> Result<String> {
        let mut text = pairs([
            ("Version", job.text("Version")),
            ("Stable", job.text("Stable")),
            ("Submit Date", time(&job["SubmitTime"])),
        ]);
        if diff.is_object() {
            text += &format!("\nDiff        =\n{}", diff::render(diff, false));
        }
        if self.full {
            text += &format!("\nFull        = JSON Job:\n{}", pretty(job)?);
        }
        Ok(text)
    }
}

#[derive(Args)]
pub struct Revert {
    #[command(flatten)]
    detach: Detach,
    #[command(flatten)]
    tokens: Tokens,
    job: String,
    #[arg(value_name = "VERSION")]
    job_version: u64,
}

impl Revert {
    pub async fn run(self, client: &Client) -> Result {
        let (client, id) = find_job(client, &self.job).await?;
        let body = json!({"JobVersion": self.job_version, "VaultToken": self.tokens.for_vault()});
        let reply = client.put(&["job", &id, "revert"]).body(body).json().await?;
        print_warnings(&reply)?;
        self.detach.or_follow(&client, &reply).await
    }
}

#[derive(Args)]
pub struct Records {
    /// Include those of a purged job of the same name
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    listing: Listing,
    job: String,
}

impl Records {
    async fn fetch(&self, client: &Client, what: &str) -> Result<Value> {
        let (client, id) = find_job(client, &self.job).await?;
        client.get(&["job", &id, what]).query("all", self.all).json().await
    }

    pub async fn allocations(self, client: &Client) -> Result {
        let allocs = self.fetch(client, "allocations").await?;
        if self.listing.is_raw() { self.listing.print(&allocs) } else { say(alloc::list(client, allocs.items())) }
    }
}

#[derive(Args)]
pub struct Deployments {
    /// Show only the latest, in detail
    #[arg(long)]
    latest: bool,
    #[command(flatten)]
    records: Records,
}

impl Deployments {
    pub async fn run(self, client: &Client) -> Result {
        let (found, listing) = (self.records.fetch(client, "deployments").await?, &self.records.listing);
        match &found[0] {
            _ if !self.latest => print_list(client, Kind::Deployment, found.items(), listing),
            latest if listing.is_raw() => listing.print(latest),
            Value::Null => say("No deployment found"),
            latest => say(records::deployment(client, latest)),
        }
    }
}
