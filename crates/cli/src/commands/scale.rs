//! `job scale` and `job scaling-events`.

use std::cmp::Reverse;

use clap::Args;
use serde_json::{Value, json};

use super::job::print_warnings;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::follow::Detach;
use crate::format::{Fields, joined, row, table, time};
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
        let status = client.get(&["job", &id, "scale"]).json().await?;
        let groups: Vec<_> = status["TaskGroups"].entries().map(|(name, _)| name).collect();
        let ((Some(group), _) | (None, &[group])) = (self.group.as_ref(), &groups[..]) else {
            return Err(Error::input(format!("Group name required. Job {id:?} has these: {}", joined(groups))));
        };
        let body =
            json!({"Count": self.count, "Target": {"Group": group}, "Message": "submitted using the Pannier CLI"});
        let reply = client.put(&["job", &id, "scale"]).body(body).json().await?;
        print_warnings(&reply)?;
        self.detach.or_follow(&client, &reply).await
    }
}

pub async fn events(client: &Client, job: &str) -> Result {
    let (client, id) = find_job(client, job).await?;
    let status = client.get(&["job", &id, "scale"]).json().await?;
    let groups = status["TaskGroups"].entries();
    let mut events: Vec<_> =
        groups.flat_map(|(name, group)| group["Events"].items().iter().map(move |event| (name, event))).collect();
    if events.is_empty() {
        return say("No events found");
    }
    events.sort_by_key(|(_, event)| Reverse(event.int("CreateIndex")));
    let (titles, keys) = match client.verbose {
        true => ("Count|PrevCount|Error|Message|Eval ID", "Count|PreviousCount|Error|Message|EvalID"),
        false => ("Count|PrevCount", "Count|PreviousCount"),
    };
    let line =
        |(name, event): (&String, &Value)| [vec![name.clone()], row(event, keys), vec![time(&event["Time"])]].concat();
    say(table(&format!("Task Group|{titles}|Date"), events.into_iter().map(line)))
}
