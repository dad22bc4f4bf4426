//! All that waits or fails in a cluster.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use pannier_model::{Namespace, Node, Timestamp, VolumeKey};
use pannier_wire::{Explanation, Outlook};

use crate::Explainer;

/// What the asker may see.
pub struct Sight<'a> {
    pub jobs: &'a dyn Fn(&Namespace) -> bool,
    pub volumes: &'a dyn Fn(&Namespace) -> bool,
    pub nodes: bool,
}

/// A job, a volume or a node that waits.
pub struct Concern<'a> {
    pub name: &'a str,
    pub explanation: Explanation,
    /// Those whose own explanation tells more of the wait.
    pub volumes: Vec<&'a VolumeKey>,
}

impl Concern<'_> {
    /// The least is the most pressing.
    pub fn urgency(&self) -> Option<(Reverse<Outlook>, Timestamp)> {
        self.explanation.waits.iter().map(|wait| (Reverse(wait.outlook), wait.since)).min()
    }
}

impl<'a> Explainer<'a> {
    /// The most pressing come first. A job, its volume and that volume's node often wait for the same thing, which is
    /// told once, of the job.
    pub fn concerns(&self, sight: &Sight) -> Vec<Concern<'a>> {
        let state = self.state;
        let concern = |name, namespace: Option<&Namespace>, explanation| Concern {
            name,
            explanation: Explanation { namespace: namespace.cloned(), ..explanation },
            volumes: Vec::new(),
        };
        let mut keys = self.restless_jobs();
        // A parent tells of its runs, and a transfer of its helper.
        let parent_of = |key: &_| {
            let run = &state.job(key)?.current;
            let parent = pannier_model::JobKey::new(run.spec.namespace.clone(), run.origin.as_ref()?.parent.clone());
            state.job(&parent).is_some_and(|job| job.current.is_parent() && !job.current.stopped).then_some(parent)
        };
        keys = keys.into_iter().map(|key| parent_of(&key).unwrap_or(key)).collect();
        keys.retain(|key| (sight.jobs)(&key.namespace) && state.transfer_helped_by(key).is_none());
        let mut concerns: Vec<_> = (keys.iter().filter_map(|key| state.job(key)))
            .map(|job| concern(job.current.spec.id.as_str(), Some(&job.current.spec.namespace), self.job(job)))
            .collect();
        let mut told = BTreeMap::new();
        for (at, each) in concerns.iter().enumerate() {
            told.extend(each.explanation.waits.iter().map(|wait| (wait.what.clone(), at)));
        }
        for volume in state.volumes().filter(|volume| (sight.volumes)(&volume.key.namespace)) {
            let mut explanation = self.volume_in_brief(volume);
            let sharers = BTreeSet::from_iter(explanation.waits.iter().filter_map(|it| told.get(&it.what).copied()));
            sharers.into_iter().for_each(|at| concerns[at].volumes.push(&volume.key));
            explanation.waits.retain(|wait| !told.contains_key(&wait.what));
            if !explanation.waits.is_empty() {
                told.extend(explanation.waits.iter().map(|wait| (wait.what.clone(), concerns.len())));
                concerns.push(concern(volume.key.id.as_str(), Some(&volume.key.namespace), explanation));
            }
        }
        let is_restless = |node: &&Node| node.drain.is_some() || !node.is_ready() || !node.stale_mounts.is_empty();
        for node in state.nodes(..).filter(|node| sight.nodes && is_restless(node)) {
            let mut explanation = self.node(node);
            explanation.waits.retain(|wait| !told.contains_key(&wait.what));
            concerns.push(concern(node.facts.name.as_str(), None, explanation));
        }
        concerns.retain(|each| !each.explanation.waits.is_empty());
        concerns.sort_by_cached_key(Concern::urgency);
        concerns
    }
}
