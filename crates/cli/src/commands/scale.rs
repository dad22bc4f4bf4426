//! `job scale` and `job scaling-events`.

use std::cmp::Reverse;

use clap::Args;
use pannier_model::GroupName;
use pannier_wire::{OrEmpty, ScaleRequest, ScalingEvent, ScalingTarget, endpoint};

use super::job::print_warnings;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::follow::Detach;
use crate::format::{joined, row, table, time};
use crate::lookup::find_job;
use crate::terminal::say;

#[derive(Args)]
#[command(allow_missing_positional = true)]
pub struct Scale {
    #[command(flatten)]
    detach: Detach,
    job: String,
    /// Needed if the job has several
    group: Option<String>,
    count: u32,
}

impl Scale {
    pub async fn run(self, client: &Client) -> Result {
        let (client, id) = find_job(client, &self.job).await?;
        let status = client.call(endpoint::SCALE_STATUS, [&id]).read().await?;
        let groups: Vec<_> = status.task_groups.keys().map(GroupName::as_str).collect();
        let ((Some(group), _) | (None, &[group])) = (self.group.as_deref(), &groups[..]) else {
            return Err(Error::input(format!("Group name required. Job {id:?} has these: {}", joined(groups))));
        };
        let body = ScaleRequest {
            count: Some(self.count.into()),
            target: ScalingTarget { group: group.into(), ..ScalingTarget::default() },
            message: "submitted using the Pannier CLI".into(),
            ..ScaleRequest::default()
        };
        let reply = client.call(endpoint::SCALE_JOB, [&id]).body(&body).read().await?;
        print_warnings(&reply.warnings)?;
        self.detach.or_follow(&client, reply.eval.0).await
    }
}

pub async fn events(client: &Client, job: &str) -> Result {
    let (client, id) = find_job(client, job).await?;
    let status = client.call(endpoint::SCALE_STATUS, [&id]).read().await?;
    let groups = status.task_groups.iter();
    let mut events: Vec<_> =
        groups.flat_map(|(name, group)| group.events.iter().map(move |event| (name, event))).collect();
    if events.is_empty() {
        return say("No events found");
    }
    events.sort_by_key(|(_, event)| Reverse(event.create_index));
    let line = |(name, event): (&GroupName, &ScalingEvent)| {
        let counts = row![name, OrEmpty(event.count), event.previous_count];
        let more = if client.verbose { row![event.error, event.message, OrEmpty(event.eval)] } else { Vec::new() };
        [counts, more, row![time(event.time)]].concat()
    };
    let titles = if client.verbose { "Count|PrevCount|Error|Message|Eval ID" } else { "Count|PrevCount" };
    say(table(&format!("Task Group|{titles}|Date"), events.into_iter().map(line)))
}
