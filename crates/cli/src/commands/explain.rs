//! `explain`.

use std::collections::BTreeSet;

use clap::Args;
use pannier_wire::{Explanation, endpoint};

use crate::client::Client;
use crate::describe;
use crate::error::{Error, Result};
use crate::lookup::{Kind, find_among};
use crate::tables;
use crate::terminal::{say, say_json, section};

/// Of each entry in the list of all.
const WAITS_MAX: usize = 3;

#[derive(Args)]
#[command(override_usage = "pannier explain [OPTIONS] [[job|alloc|volume|node] <ID>]")]
pub struct Explain {
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
    /// An ID, the start of one, or a node's name. Put the kind first to pick a volume that is named like a job.
    /// Without it, all that waits or fails is listed
    #[arg(num_args = 1..=2, value_name = "ID")]
    words: Vec<String>,
}

impl Explain {
    pub async fn run(self, client: &Client) -> Result {
        let words: Vec<_> = self.words.iter().map(String::as_str).collect();
        let (kinds, typed): (&[Kind], _) = match words[..] {
            [] => return everything(client, self.json).await,
            [typed] => (&[Kind::Job, Kind::Volume, Kind::HostVolume, Kind::Alloc, Kind::Node], typed),
            ["job", typed] => (&[Kind::Job], typed),
            ["alloc" | "allocation", typed] => (&[Kind::Alloc], typed),
            ["volume", typed] => (&[Kind::Volume, Kind::HostVolume], typed),
            ["node", typed] => (&[Kind::Node], typed),
            _ => return Err(Error::input("Give one ID, with job, alloc, volume or node before it if need be")),
        };
        let found = find_among(client, kinds, typed).await?;
        let subject = match found.kind {
            Kind::Volume => endpoint::EXPLAIN_VOLUME,
            Kind::HostVolume => endpoint::EXPLAIN_HOST_VOLUME,
            Kind::Alloc => endpoint::EXPLAIN_ALLOC,
            Kind::Node => endpoint::EXPLAIN_NODE,
            _ => endpoint::EXPLAIN_JOB,
        };
        let explanation = client.within(&found.namespace).call(subject, [&found.id]).read().await?;
        if self.json {
            return say_json(&explanation);
        }
        say(&explanation.summary)?;
        if explanation.waits.is_empty() {
            say("It waits for nothing.")?;
        }
        explanation.waits.iter().try_for_each(|wait| say(format_args!("\n{}", wait.text)))?;
        if !explanation.facts.is_empty() {
            say(format_args!("\n{}", explanation.facts.join("\n")))?;
        }
        explanation.crashes.iter().try_for_each(|crash| say(format_args!("\n{}", describe::crash(client, crash))))?;
        tables::timeline(&explanation).map_or(Ok(()), |timeline| section("Timeline", timeline))
    }
}

/// In every namespace that the token can read, unless one is named.
async fn everything(client: &Client, is_json: bool) -> Result {
    let client = if client.namespace.is_some() { client.clone() } else { client.within("*") };
    let all = client.call(endpoint::EXPLAIN_ALL, []).read().await?;
    if is_json {
        return say_json(&all);
    }
    let paragraph = |explanation: &Explanation| {
        let mut told = BTreeSet::new();
        let waits = Vec::from_iter(explanation.waits.iter().filter(|wait| told.insert(&wait.what)));
        let lines = waits.iter().take(WAITS_MAX).map(|wait| format!("\n  - {}", wait.text));
        let more = (waits.len() > WAITS_MAX).then(|| format!("\n  `pannier explain {}` has more.", explanation.id));
        explanation.summary.clone() + &lines.chain(more).collect::<String>()
    };
    match &all[..] {
        [] => say("Nothing waits or fails."),
        all => say(all.iter().map(paragraph).collect::<Vec<_>>().join("\n\n")),
    }
}
