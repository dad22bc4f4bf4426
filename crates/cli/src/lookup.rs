//! From what a user typed to one record.

use serde_json::Value;

use crate::client::{Client, Request};
use crate::commands::{alloc, job_status, node, plugin, records, volume};
use crate::error::{Error, Result, if_allowed};
use crate::format::Fields;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Job,
    Volume,
    Alloc,
    Node,
    Plugin,
    Deployment,
    Eval,
}

impl Kind {
    pub const ALL: [Self; 7] =
        [Self::Job, Self::Volume, Self::Alloc, Self::Node, Self::Plugin, Self::Deployment, Self::Eval];

    pub fn noun(self) -> &'static str {
        match self {
            Self::Job => "job",
            Self::Volume => "volume",
            Self::Alloc => "allocation",
            Self::Node => "node",
            Self::Plugin => "plugin",
            Self::Deployment => "deployment",
            Self::Eval => "evaluation",
        }
    }

    pub fn table(self, client: &Client, records: &[Value]) -> String {
        match self {
            Self::Job => job_status::list(client, records),
            Self::Volume => volume::list(records),
            Self::Alloc => alloc::list(client, records),
            Self::Node => node::list(client, records),
            Self::Plugin => plugin::list(records),
            Self::Deployment => records::deployments(client, records),
            Self::Eval => records::evals(client, records),
        }
    }

    /// The list entries whose ID starts with `prefix`.
    pub async fn list(self, client: &Client, prefix: &str) -> Result<Vec<Value>> {
        Ok(self.request(client).query("prefix", prefix).page().await?.0)
    }

    /// For the list. Records with random IDs come newest first.
    pub fn request(self, client: &Client) -> Request<'_> {
        let request = client.get(&[&format!("{}s", self.noun())]);
        match self {
            Self::Volume | Self::Plugin => request.query("type", "csi"),
            Self::Alloc | Self::Deployment | Self::Eval => request.query("reverse", true),
            Self::Job => request.query("health", true),
            Self::Node => request,
        }
    }

    fn is_exact(self, record: &Value, typed: &str) -> bool {
        record.str("ID") == typed || (self == Self::Node && record.str("Name") == typed)
    }

    async fn matches(self, client: &Client, typed: &str) -> Result<Vec<Value>> {
        if typed.is_empty() {
            return Err(Error::input("An ID cannot be empty."));
        }
        if self != Self::Node {
            return self.list(client, typed).await;
        }
        let mut nodes = self.list(client, "").await?;
        nodes.retain(|node| node.str("ID").starts_with(typed) || self.is_exact(node, typed));
        Ok(nodes)
    }

    /// The list entry of the one record that is meant.
    pub async fn find(self, client: &Client, typed: &str) -> Result<Value> {
        Ok(find_among(client, &[self], typed).await?.1)
    }
}

/// A job's whole ID, and a client for its namespace.
pub async fn find_job(client: &Client, typed: &str) -> Result<(Client, String)> {
    // A token that may only scale or dispatch cannot list, and has to give the whole ID.
    let Some(job) = if_allowed(Kind::Job.find(client, typed).await)? else { return Ok((client.clone(), typed.into())) };
    Ok((client.within(&job), job.text("ID")))
}

/// The same among the jobs whose entry has `flag` set, since a parent's prefix also matches all its children.
pub async fn find_parent(client: &Client, typed: &str, flag: &str, adjective: &str) -> Result<(Client, String)> {
    let Some(jobs) = if_allowed(Kind::Job.matches(client, typed).await)? else { return find_job(client, typed).await };
    let found = jobs.into_iter().filter(|job| job[flag] == true || job["ID"] == typed).map(|job| (Kind::Job, job));
    let (_, job) = choose(&[Kind::Job], typed, found.collect()).map_err(|found| {
        Error::Input(match &Vec::from_iter(found.into_iter().map(|(_, job)| job))[..] {
            [] => format!("No {adjective} job(s) with prefix or ID {typed:?} found"),
            jobs => format!("Prefix {typed:?} matched multiple jobs\n\n{}", Kind::Job.table(client, jobs)),
        })
    })?;
    Ok((client.within(&job), job.text("ID")))
}

/// An exact ID beats a prefix. A job and its volume often share a name, and then the earlier of `kinds` is taken.
pub async fn find_among(client: &Client, kinds: &[Kind], typed: &str) -> Result<(Kind, Value)> {
    let (mut found, mut denials) = (Vec::new(), Vec::new());
    for &kind in kinds {
        match kind.matches(client, typed).await {
            Err(error) if error.is_denial() => denials.push(error),
            records => found.extend(records?.into_iter().map(|record| (kind, record))),
        }
    }
    if denials.len() == kinds.len() {
        return Err(denials.swap_remove(0));
    }
    choose(kinds, typed, found).map_err(|found| {
        let tables = kinds.iter().filter_map(|&kind| {
            let records: Vec<_> = found.iter().filter(|each| each.0 == kind).map(|each| each.1.clone()).collect();
            let title = if kinds.len() > 1 { format!("{}s:\n", kind.noun()) } else { String::new() };
            (!records.is_empty()).then(|| format!("\n\n{title}{}", kind.table(client, &records)))
        });
        let noun = if let [only] = kinds { only.noun() } else { "record" };
        Error::Input(match tables.collect::<String>() {
            none if none.is_empty() => format!("No {noun}(s) with prefix or ID {typed:?} found"),
            tables => format!("Prefix {typed:?} matched multiple {noun}s{tables}"),
        })
    })
}

type Found = (Kind, Value);

fn choose(kinds: &[Kind], typed: &str, mut found: Vec<Found>) -> Result<Found, Vec<Found>> {
    let is_exact = |(kind, record): &Found| kind.is_exact(record, typed);
    if let Some(&first) = kinds.iter().find(|&&kind| found.iter().any(|each| each.0 == kind && is_exact(each))) {
        found.retain(|each| each.0 == first && is_exact(each));
    }
    <[Found; 1]>::try_from(found).map(|[only]| only)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_exact_id_beats_a_prefix_but_not_its_twin_in_another_namespace() {
        let record = |kind, id| (kind, json!({"ID": id}));
        let (job, longer, volume) = (record(Kind::Job, "db"), record(Kind::Job, "db2"), record(Kind::Volume, "db"));
        let chosen = |typed, found: &[&Found]| choose(&Kind::ALL, typed, found.iter().copied().cloned().collect()).ok();
        assert_eq!(chosen("db", &[&longer, &volume, &job]), Some(job.clone()));
        assert_eq!(chosen("db", &[&longer, &volume]), Some(volume));
        assert_eq!(chosen("d", &[&longer]), Some(longer.clone()));
        assert_eq!(chosen("d", &[&job, &longer]), None);
        assert_eq!(chosen("db", &[&job, &job]), None);
    }
}
