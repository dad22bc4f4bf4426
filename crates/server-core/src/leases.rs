//! The leader's account of leases. It is kept apart from the replicated state, so a renewal writes nothing.

use std::collections::HashMap;

use pannier_model::{Index, Lease, LeaseTerms, Node, NodeId, Span, Uptime, renewal_interval};

/// Added when most nodes fall silent together, since the servers are then the likelier fault.
const MASS_SILENCE_GRACE: Span = Span::minutes(1);
const MASS_SILENCE_NODES: usize = 3;
/// How often the leader should check for ended leases, at least.
const CHECK_INTERVAL: Span = Span::millis(500);
/// A leader that did not check for this long was itself not running, and cannot have heard anyone.
const STALL: Span = Span::secs(3);

/// For the second of two renewals to arrive.
const SILENCE_SLACK: Span = Span::millis(250);

/// When each node's lease ends, by the leader's clock.
#[derive(Clone, Debug)]
pub struct Leases {
    /// Hashed, since each renewal looks one up.
    entries: HashMap<NodeId, Entry>,
    checked_at: Uptime,
}

#[derive(Clone, Debug)]
struct Entry {
    standing: Standing,
    terms: LeaseTerms,
    after: Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    Live {
        heard_at: Uptime,
        has_grace: bool,
    },
    /// No longer renewed. Its loss is on the way to the log.
    Revoked,
    Lost,
}

impl Standing {
    fn heard(now: Uptime) -> Self {
        Self::Live { heard_at: now, has_grace: false }
    }
}

impl Entry {
    fn ends_at(&self) -> Option<Uptime> {
        let Standing::Live { heard_at, has_grace } = self.standing else { return None };
        Some(heard_at + self.terms.longest + if has_grace { MASS_SILENCE_GRACE } else { Span::ZERO })
    }
}

impl Leases {
    /// A new leader treats each node that is not lost as just renewed.
    pub fn new<'a>(nodes: impl Iterator<Item = &'a Node>, now: Uptime) -> Self {
        let mut leases = Self { entries: HashMap::new(), checked_at: now };
        for node in nodes {
            leases.follow(node.id(), Some(node), now);
        }
        leases
    }

    /// Takes in a node's record once a change to it has been applied.
    pub fn follow(&mut self, id: NodeId, node: Option<&Node>, now: Uptime) {
        let Some(node) = node else {
            self.entries.remove(&id);
            return;
        };
        let standing = match self.entries.get(&id).map(|entry| entry.standing) {
            _ if node.loss.is_some() => Standing::Lost,
            None | Some(Standing::Lost) => Standing::heard(now),
            Some(standing) => standing,
        };
        self.entries.insert(id, Entry { standing, terms: node.lease, after: node.last_fence.max(node.create_index) });
    }

    /// Counts a renewal from its arrival, and returns the answer. That may be sent only after a quorum has confirmed
    /// this leader since.
    pub fn renew(&mut self, node: NodeId, now: Uptime) -> Option<Lease> {
        let entry = self.entries.get_mut(&node).filter(|entry| entry.ends_at().is_some())?;
        entry.standing = Standing::heard(now);
        Some(Lease {
            length: entry.terms.length,
            terms: entry.terms.index,
            after: entry.after,
            epoch: entry.terms.epoch,
        })
    }

    /// Whether a node that follows these terms has thereby given up a longer lease.
    pub fn is_shortened_by(&self, node: NodeId, terms: Index) -> bool {
        self.entries
            .get(&node)
            .is_some_and(|entry| entry.terms.index == terms && entry.terms.longest > entry.terms.length)
    }

    /// Stops renewing the leases that have ended, and returns their nodes, whose loss is then to be committed.
    pub fn revoke_ended(&mut self, now: Uptime) -> Vec<NodeId> {
        let has_stalled = now - std::mem::replace(&mut self.checked_at, now) > STALL;
        if has_stalled {
            self.live().for_each(|entry| entry.standing = Standing::heard(now));
        }
        let has_ended = |entry: &Entry| entry.ends_at().is_some_and(|end| end <= now);
        if self.entries.values().any(has_ended) {
            self.excuse_mass_silence(now);
        }
        let mut revoked = Vec::new();
        for (&node, entry) in self.entries.iter_mut().filter(|(_, entry)| has_ended(entry)) {
            entry.standing = Standing::Revoked;
            revoked.push(node);
        }
        // The same events have to give the same effects.
        revoked.sort_unstable();
        revoked
    }

    fn excuse_mass_silence(&mut self, now: Uptime) {
        let is_silent = |entry: &&mut Entry| matches!(entry.standing, Standing::Live { heard_at, .. } if now - heard_at > entry.terms.length.over(2));
        let total = self.live().count();
        let silent: Vec<_> = self.live().filter(is_silent).collect();
        if silent.len() >= MASS_SILENCE_NODES && silent.len() * 2 > total {
            for entry in silent {
                if let Standing::Live { has_grace, .. } = &mut entry.standing {
                    *has_grace = true;
                }
            }
        }
    }

    fn live(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.entries.values_mut().filter(|entry| entry.ends_at().is_some())
    }

    /// When the node will have missed two renewals. `None` once its lease has ended.
    pub fn silent_at(&self, node: NodeId) -> Option<Uptime> {
        let entry = self.entries.get(&node)?;
        let Standing::Live { heard_at, .. } = entry.standing else { return None };
        Some(heard_at + renewal_interval(entry.terms.length).times(2) + SILENCE_SLACK)
    }

    /// When `revoke_ended` is next to be called.
    pub fn next_check(&self) -> Uptime {
        self.entries.values().filter_map(Entry::ends_at).fold(self.checked_at + CHECK_INTERVAL, Uptime::min)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pannier_model::{Loss, NodeFacts, Timestamp};

    fn node(number: u128, longest: i64) -> Node {
        let lease = LeaseTerms { length: Span::secs(10), longest: Span::secs(longest), index: 7, epoch: 0 };
        Node {
            facts: NodeFacts { id: NodeId::from_bits(number), ..NodeFacts::default() }.into(),
            lease,
            ..Node::default()
        }
    }

    fn at(seconds: i64) -> Uptime {
        Uptime::default() + Span::secs(seconds)
    }

    /// The second at which each lease ends, while `renewing` nodes renew every second.
    fn ends(nodes: &[Node], renewing: &[u128]) -> Vec<(u128, i64)> {
        let mut leases = Leases::new(nodes.iter(), at(0));
        let second = |now| {
            renewing.iter().for_each(|&node| assert!(leases.renew(NodeId::from_bits(node), at(now)).is_some()));
            leases.revoke_ended(at(now)).into_iter().map(move |node| (node.bits(), now))
        };
        (1..200).flat_map(second).collect()
    }

    #[test]
    fn the_longest_lease_is_waited_out() {
        assert_eq!(ends(&[node(1, 10), node(2, 60), node(3, 10)], &[3]), [(1, 10), (2, 60)]);
    }

    #[test]
    fn silence_of_most_nodes_is_waited_out_for_a_minute_longer() {
        let nodes: Vec<_> = (1..=6).map(|number| node(number, 10)).collect();
        assert_eq!(ends(&nodes[..5], &[4, 5]), [(1, 70), (2, 70), (3, 70)]);
        assert_eq!(ends(&nodes, &[4, 5, 6]), [(1, 10), (2, 10), (3, 10)]);
    }

    #[test]
    fn a_revoked_lease_is_renewed_only_after_the_loss_and_the_return_are_applied() {
        let ready = node(1, 2);
        let id = NodeId::from_bits(1);
        let mut leases = Leases::new([&ready].into_iter(), at(0));
        assert_eq!(leases.revoke_ended(at(2)), [id]);
        leases.follow(id, Some(&ready), at(2));
        assert_eq!(leases.renew(id, at(2)), None);
        leases.follow(
            id,
            Some(&Node { loss: Some(Loss { index: 8, at: Timestamp(0), is_off: false }), ..ready.clone() }),
            at(3),
        );
        assert_eq!(leases.renew(id, at(3)), None);
        leases.follow(id, Some(&Node { last_fence: 9, ..ready }), at(4));
        assert_eq!(leases.renew(id, at(4)), Some(Lease { length: Span::secs(10), terms: 7, after: 9, epoch: 0 }));
    }

    #[test]
    fn a_leader_that_was_paused_blames_nobody() {
        let mut leases = Leases::new([&node(1, 10)].into_iter(), at(0));
        assert_eq!(leases.revoke_ended(at(30)), []);
    }
}
