//! `node drain`.

use clap::{ArgGroup, Args};
use pannier_hcl::units::parse_duration;
use pannier_model::{ClientStatus, Span};
use pannier_wire::{Allocation, DrainRequest, DrainSpec, endpoint};

use super::node::{Target, allocations};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::key_and_value;
use crate::follow::{Reasons, headline, progress};
use crate::live::Live;
use crate::tables;
use crate::terminal::{confirm, say};

const DEADLINE: Span = Span::hours(1);

#[derive(Args)]
#[command(group = ArgGroup::new("change").required(true), group = ArgGroup::new("limit").conflicts_with("disable"))]
pub struct Drain {
    /// Start the drain, and wait until it is done
    #[arg(long, group = "change")]
    enable: bool,
    /// Cancel the drain
    #[arg(long, group = "change")]
    disable: bool,
    /// Wait for a drain that is under way
    #[arg(long, group = "change")]
    monitor: bool,
    /// Stop whatever still runs after this long [default: 1h]
    #[arg(long, group = "limit", value_parser = positive_span, value_name = "DURATION")]
    deadline: Option<Span>,
    /// Wait for ever
    #[arg(long, group = "limit")]
    no_deadline: bool,
    /// Stop all work at once. Plugins still leave last
    #[arg(long, group = "limit")]
    force: bool,
    /// Leave system jobs running
    #[arg(long, conflicts_with = "disable")]
    ignore_system: bool,
    /// With -disable, keep new work off the node
    #[arg(long)]
    keep_ineligible: bool,
    /// Return once the drain has started
    #[arg(long)]
    detach: bool,
    /// Do not ask before changing a node that was named by a prefix
    #[arg(long)]
    yes: bool,
    /// A note to keep with the drain
    #[arg(short = 'm')]
    message: Option<String>,
    /// Metadata to keep with the drain
    #[arg(long, value_parser = key_and_value, value_name = "KEY=VALUE")]
    meta: Vec<(String, String)>,
    #[command(flatten)]
    target: Target,
}

fn positive_span(text: &str) -> Result<Span, String> {
    let span = parse_duration(text).map_err(|error| error.to_string())?;
    if span > Span::ZERO { Ok(span) } else { Err("it must be more than zero; -force stops work at once".into()) }
}

impl Drain {
    pub async fn run(self, client: &Client) -> Result {
        let node = self.target.find(client).await?;
        let id = &node.id.to_string();
        if self.monitor {
            return if node.drain { monitor(client, id).await } else { say("No drain strategy set") };
        }
        if self.target.is_prefix_of(&node) && !self.yes {
            let verb = if self.enable { "Drain" } else { "Stop draining" };
            confirm(format_args!("{verb} node {id:?} ({})?", node.name))?;
        }
        let deadline = match (self.force, self.no_deadline) {
            (true, _) => Span::secs(-1),
            (_, true) => Span::ZERO,
            _ => self.deadline.unwrap_or(DEADLINE),
        };
        let body = DrainRequest {
            drain_spec: self.enable.then_some(DrainSpec { deadline, ignore_system_jobs: self.ignore_system }),
            mark_eligible: self.disable && !self.keep_ineligible,
            meta: self.meta.into_iter().chain(self.message.map(|text| ("message".into(), text))).collect(),
        };
        client.call(endpoint::DRAIN_NODE, [id]).body(&body).send().await?;
        say(format_args!("Node {id:?} drain strategy {}", if self.enable { "set" } else { "unset" }))?;
        if self.enable && !self.detach { monitor(client, id).await } else { Ok(()) }
    }
}

async fn monitor(client: &Client, id: &str) -> Result {
    headline("Ctrl-C stops monitoring, and does not cancel the drain")?;
    let mut index = 0;
    let mut reasons = Reasons::default();
    let live = Live::new(format_args!("Draining node {id}"));
    let mut left = String::new();
    loop {
        let node = live.during(&left, client.watch(endpoint::NODE, [id], &mut index)).await?;
        if node.drain_strategy.is_some() {
            reasons.update(client, endpoint::EXPLAIN_NODE, id).await?;
            left = if Live::is_seen() { remaining(client, id).await } else { left };
        } else if node.entry.last_drain.is_some_and(|drain| drain.status == "complete") {
            return headline(format_args!("Drain complete for node {id}"));
        } else {
            // A script may be about to destroy the machine.
            progress(format_args!("The drain of node {id} was cancelled before it was complete"))?;
            return Err(Error::Reported(1));
        }
    }
}

/// It is only commentary, so a failure shows nothing.
async fn remaining(client: &Client, id: &str) -> String {
    let mut allocs = allocations(client, id).await.unwrap_or_default();
    allocs.retain(|alloc| matches!(alloc.entry().client_status, ClientStatus::Pending | ClientStatus::Running));
    if allocs.is_empty() { String::new() } else { tables::allocs(client, allocs.iter().map(Allocation::entry)) }
}
