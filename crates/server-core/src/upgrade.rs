//! What a leader does while another server runs an earlier release.
//!
//! Until all know its level it can move no disk, so it does not stay in that position for long: it lets the earlier
//! release lead, or goes on without a server that has fallen silent.

use std::collections::BTreeMap;

use pannier_model::{FeatureLevel, Span, Uptime};

/// A server that is stopping for its own upgrade still answers for a moment.
const HAND_OVER_AFTER: Span = Span::secs(5);
/// Time enough to restart. One that takes longer joins again by itself, once it is upgraded.
const REMOVE_AFTER: Span = Span::secs(30);

/// Another member of the cluster, as it has just been found.
#[derive(Clone, Copy, Debug)]
pub struct Fellow<Id> {
    pub id: Id,
    pub is_voter: bool,
    /// The highest that it knows. `None` if it does not answer.
    pub level: Option<FeatureLevel>,
}

/// What is to be done next about the cluster's level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpgradeStep<Id> {
    /// Every server knows this one's level.
    Raise,
    Wait,
    HandOverTo(Id),
    Remove(Id),
}

/// What one leader has seen of the servers that are not known to be upgraded.
#[derive(Debug, Default)]
pub struct Upgrade<Id> {
    /// Since when each has been able to lead, or has not.
    since: BTreeMap<(Id, bool), Uptime>,
}

impl<Id: Copy + Ord> Upgrade<Id> {
    /// Call it about once a second.
    pub fn next_step(&mut self, now: Uptime, fellows: &[Fellow<Id>]) -> UpgradeStep<Id> {
        let behind = fellows.iter().filter(|fellow| fellow.level.is_none_or(|level| level < FeatureLevel::KNOWN));
        let standings = behind.map(|fellow| (fellow.id, fellow.is_voter && fellow.level.is_some()));
        self.since = standings.map(|standing| (standing, self.since.get(&standing).copied().unwrap_or(now))).collect();
        let has_lasted = |wanted: bool, patience: Span| {
            self.since.iter().find(|((_, can_lead), since)| *can_lead == wanted && now - **since >= patience)
        };
        if self.since.is_empty() {
            UpgradeStep::Raise
        } else if let Some((&(id, _), _)) = has_lasted(true, HAND_OVER_AFTER) {
            UpgradeStep::HandOverTo(id)
        } else if let Some((&(id, _), _)) = has_lasted(false, REMOVE_AFTER) {
            UpgradeStep::Remove(id)
        } else {
            UpgradeStep::Wait
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first step other than a wait, and its second, if the third server's level goes like this.
    fn outcome(level_at: impl Fn(i64) -> Option<FeatureLevel>) -> (i64, UpgradeStep<u8>) {
        let mut upgrade = Upgrade::default();
        let step_at = |second| {
            let upgraded = Fellow { id: 2, is_voter: true, level: Some(FeatureLevel::KNOWN) };
            let third = Fellow { id: 3, is_voter: true, level: level_at(second) };
            (second, upgrade.next_step(Uptime(0) + Span::secs(second), &[upgraded, third]))
        };
        (0..100).map(step_at).find(|(_, step)| *step != UpgradeStep::Wait).unwrap()
    }

    #[test]
    fn the_level_is_raised_only_when_every_server_has_said_that_it_knows_it() {
        let restarts_upgraded = |second| match second {
            ..2 => Some(FeatureLevel::FIRST),
            2..20 => None,
            _ => Some(FeatureLevel::KNOWN),
        };
        assert_eq!(outcome(restarts_upgraded), (20, UpgradeStep::Raise));
        assert_eq!(outcome(|second| (second >= 20).then_some(FeatureLevel::FIRST)), (25, UpgradeStep::HandOverTo(3)));
        assert_eq!(outcome(|second| (second < 2).then_some(FeatureLevel::FIRST)), (32, UpgradeStep::Remove(3)));
    }
}
