//! All that waits and that the caller may see, the most pressing first, and the cluster in figures.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use pannier_acl::{Rule, Subject};
use pannier_explain::{Concern, Explainer, Milestone};
use pannier_model::{ClientStatus, DiskEvent, Happening, Namespace, Span, Timestamp, VolumeKey};
use pannier_state::State;
use pannier_wire::Explanation;
use serde_json::{Value, json};

use super::lists::{node_standing, volume_standing};
use super::{Coverage, survey};
use crate::call::Call;
use crate::reply::Answer;
use crate::routes::explain::concerns;
use crate::rules::{LIST_JOBS, LIST_VOLUMES, NODE_READ, READ_JOB, READ_VOLUME};

const CONCERNS_MAX: usize = 20;
const WAITS_MAX: usize = 3;
const FAILOVERS_MAX: usize = 5;
const RECENT: Span = Span::hours(24);

fn shown(concern: &Concern) -> Value {
    let Explanation { subject, id, namespace, summary, waits, .. } = &concern.explanation;
    let mut told = BTreeSet::new();
    let mut waits = Vec::from_iter(waits.iter().filter(|wait| told.insert(&wait.what)));
    waits.sort_by_key(|wait| Reverse(wait.outlook));
    json!({
        "Subject": subject,
        "ID": id,
        "Name": concern.name,
        "Namespace": namespace,
        "Summary": summary,
        "Waits": waits[..waits.len().min(WAITS_MAX)],
        "HasMore": waits.len() > WAITS_MAX,
        "Volumes": Value::from_iter(concern.volumes.iter().map(|key| json!({"ID": key.id, "Namespace": key.namespace}))),
    })
}

pub async fn overview(call: Call) -> Answer<Value> {
    survey(call, |call, state| {
        let now = pannier_host::wall_clock();
        let explainer = Explainer::new(state, now);
        let concerns = concerns(call, explainer);
        let outlooks = tally(concerns.iter().filter_map(Concern::urgency).map(|(Reverse(outlook), _)| outlook));
        let nodes = may(call, NODE_READ).then(|| Vec::from_iter(state.nodes(..).filter(|node| !node.purged)));
        let down = nodes.iter().flatten().filter_map(|node| Some((Reverse(node.loss?.at), node.id(), &node.facts.name)));
        let down = BTreeSet::from_iter(down).into_iter().take(CONCERNS_MAX);
        Ok(json!({
            "Concerns": Value::from_iter(concerns.iter().take(CONCERNS_MAX).map(shown)),
            "Outlooks": outlooks,
            "DownNodes": Value::from_iter(down.map(|(at, id, name)| json!({"ID": id, "Name": name, "LeaseEnded": at.0}))),
            "Failovers": failovers(call, state, explainer, now),
            "Nodes": nodes.as_ref().map(|nodes| tally(nodes.iter().map(|node| node_standing(node)))),
            "Jobs": count(call, LIST_JOBS, state.jobs(), |it| (&it.current.spec.namespace, state.job_status(it))),
            "Allocations": count_allocs(call, state),
            "Volumes": count(call, LIST_VOLUMES, state.volumes(), |it| (&it.key.namespace, volume_standing(state, it))),
        }))
    })
    .await
}

fn may(call: &Call, rule: Rule) -> bool {
    call.rights.allows(rule, Subject::default())
}

fn tally<T: Ord>(all: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    all.for_each(|each| *counts.entry(each).or_default() += 1);
    counts
}

/// `None` for a caller who may list them nowhere.
fn count<'a, T: 'a, Status: Ord>(
    call: &Call,
    rule: Rule,
    records: impl Iterator<Item = &'a T>,
    describe: impl Fn(&'a T) -> (&'a Namespace, Status),
) -> Option<BTreeMap<Status, usize>> {
    let call = call.under(rule);
    let mut coverage = Coverage::of(&call);
    let covered = records.map(describe).filter(|(namespace, _)| coverage.has(namespace));
    may(&call, rule).then(|| tally(covered.map(|(_, status)| status)))
}

fn count_allocs(call: &Call, state: &State) -> Option<BTreeMap<ClientStatus, u64>> {
    let call = call.under(READ_JOB);
    let mut coverage = Coverage::of(&call);
    let groups = state.group_summaries().filter(|(job, _)| coverage.has(&job.namespace));
    let mut counts = BTreeMap::new();
    for (status, count) in groups.flat_map(|(_, counts)| counts.by_status()).filter(|(_, count)| *count > 0) {
        *counts.entry(status).or_default() += u64::from(count);
    }
    may(&call, READ_JOB).then_some(counts)
}

/// The latest first. An operator who wakes after the mending still wants to know of it.
fn failovers(call: &Call, state: &State, explainer: Explainer, now: Timestamp) -> Value {
    let call = call.under(READ_VOLUME);
    let is_recent_loss = |event: &DiskEvent| {
        let is_loss =
            matches!(event.what, Happening::LeaseEnded | Happening::Fenced(pannier_model::Evidence::Promotion));
        is_loss && now - event.at < RECENT
    };
    let mut found = Vec::new();
    for disk in state.disks().filter(|disk| disk.timeline.iter().any(is_recent_loss)) {
        let Some(volume) = state.volumes_of(&disk.id).find(|it| call.covers(&it.key.namespace)) else { continue };
        let own = explainer.handovers(&disk.id).into_iter();
        let own = own.filter(|it| it.strides[0].milestone == Milestone::LeaseEnded && now - it.began < RECENT);
        found.extend(own.map(|handover| (&volume.key, handover)));
    }
    found.sort_by_key(|(_, handover)| Reverse(handover.began));
    let entry =
        |(key, handover): &(&VolumeKey, _)| json!({"ID": key.id, "Namespace": key.namespace, "Handover": handover});
    found.iter().take(FAILOVERS_MAX).map(entry).collect()
}
