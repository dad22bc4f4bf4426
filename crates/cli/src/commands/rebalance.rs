//! `job rebalance`.

use std::collections::BTreeSet;

use clap::Args;
use pannier_wire::{Cause, endpoint};

use crate::client::Client;
use crate::error::Result;
use crate::follow::{Reasons, headline, progress};
use crate::live::Live;
use crate::lookup::find_job;
use crate::terminal::say;

#[derive(Args)]
pub struct Rebalance {
    /// Return at once. It goes on either way
    #[arg(long)]
    detach: bool,
    /// Move no more allocations
    #[arg(long)]
    cancel: bool,
    job: String,
}

impl Rebalance {
    pub async fn run(self, client: &Client) -> Result {
        let (client, id) = &find_job(client, &self.job).await?;
        if self.cancel {
            client.call(endpoint::STOP_REBALANCING, [id]).send().await?;
            return say(format_args!("Job {id:?} is no longer being rebalanced"));
        }
        let asked = client.call(endpoint::REBALANCE_JOB, [id]).read().await?.index;
        headline(format_args!("Rebalancing job {id:?}"))?;
        if self.detach {
            return Ok(());
        }
        let live = Live::new(format_args!("Job {id:?} is being spread again"));
        let mut placed = BTreeSet::new();
        let mut reasons = Reasons::default();
        let mut index = 0;
        loop {
            let waits = client.watch(endpoint::EXPLAIN_JOB, [id], &mut 0).await?.waits;
            for alloc in live.during("", client.watch(endpoint::JOB_ALLOCS, [id], &mut index)).await? {
                if alloc.indexes.create_index > asked && placed.insert(alloc.id) {
                    progress(format_args!("{} moves to node {}", alloc.name, alloc.node_name))?;
                }
            }
            if !waits.iter().any(|wait| wait.cause == Cause::Rebalance) {
                return headline(format_args!(
                    "Job {id:?} is rebalanced, and {} of its allocations moved",
                    placed.len()
                ));
            }
            if waits.iter().any(|wait| wait.outlook != pannier_wire::Outlook::Moving) {
                reasons.update(client, endpoint::EXPLAIN_JOB, id).await?;
            }
        }
    }
}
