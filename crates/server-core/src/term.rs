//! One spell as the leader.

use std::collections::{BTreeMap, BTreeSet};

use pannier_model::{ClusterId, Index, LONG_LEASE, NodeId, Now, Span, Uptime};
use pannier_state::{Changes, Command, State};

use crate::admission::Newcomer;
use crate::briefings::{Briefings, QUEUE_INTERVAL};
use crate::io::{Effect, Event, StreamId, Timer};
use crate::leases::Leases;
use crate::quorum::{Pending, QUORUM_REST, Quorum};
use crate::sessions::Sessions;

/// What a term needs of the server's configuration.
#[derive(Clone, Debug)]
pub struct Settings {
    pub node_lease: Span,
    /// The clusters whose nodes may join: this one, and those whose backups it has restored.
    pub lineage: Vec<ClusterId>,
}

/// All that a leader knows beside the replicated state. It is dropped when the leadership ends, or a batch fails.
pub struct Term {
    pub(crate) settings: Settings,
    /// As of the last batch that was applied.
    pub(crate) state: State,
    pub(crate) leases: Leases,
    pub(crate) newcomers: BTreeMap<StreamId, Newcomer>,
    pub(crate) sessions: Sessions,
    pub(crate) quorum: Quorum,
    briefings: Briefings,
    /// The nodes whose work changed while they had no session, as it does for many just after an election.
    missed: BTreeSet<NodeId>,
    /// The nodes for which a fence agent or the fence command is running, or about to.
    powering_off: BTreeSet<NodeId>,
    is_stopping: bool,
    /// Those of the event that is being handled.
    pub(crate) effects: Vec<Effect>,
}

impl Term {
    /// A quorum must have confirmed this leader, and `state` must hold all that is committed.
    pub fn begin(state: State, settings: Settings, now: Now) -> (Self, Effect) {
        let term = Self {
            settings,
            leases: Leases::new(state.nodes(..), now.up),
            state,
            newcomers: BTreeMap::new(),
            sessions: Sessions::default(),
            quorum: Quorum::default(),
            briefings: Briefings::default(),
            missed: BTreeSet::new(),
            powering_off: BTreeSet::new(),
            is_stopping: false,
            effects: Vec::new(),
        };
        let first_check = term.next_check(now.up);
        (term, first_check)
    }

    /// The stream on which the node can be reached.
    pub fn stream_of(&self, node: NodeId) -> Option<StreamId> {
        self.sessions.stream_of(node)
    }

    /// After [`Event::Stopping`], whether every node that is connected has confirmed its long lease.
    pub fn are_long_leases_delivered(&self) -> bool {
        self.sessions.all().all(|session| {
            let ready = self.state.node(session.node).filter(|node| node.is_ready());
            ready.is_none_or(|node| node.lease.length >= LONG_LEASE && session.followed_terms >= node.lease.index)
        })
    }

    /// Returns what is to be done about the event, in order.
    pub fn handle(&mut self, now: Now, event: Event) -> Vec<Effect> {
        match event {
            Event::Hello { stream, facts, cluster } => self.hear_hello(now.up, stream, facts, cluster),
            Event::Registered { stream, failure } => self.end_registration(now.up, stream, failure),
            Event::Heard { stream, message } => self.hear(now, stream, message),
            Event::Closed(stream) => self.forget(stream),
            Event::QuorumAnswered { is_confirmed } => self.hear_quorum(is_confirmed),
            Event::Committed { state, changes, to_power_off } => self.follow(now.up, *state, &changes, to_power_off),
            Event::PowerOffEnded(node) => _ = self.powering_off.remove(&node),
            Event::Stopping => self.lengthen_leases(),
            Event::Due(Timer::Leases) => self.revoke_leases(now.up),
            Event::Due(Timer::Briefings) => self.brief_in_turn(now.up),
            Event::Due(Timer::Quorum) => self.quorum.end_rest(),
            Event::Due(Timer::Probe(stream)) => self.go_on_probing(now.up, stream),
        }
        self.effects.extend(self.quorum.begin_round().then_some(Effect::AskQuorum));
        std::mem::take(&mut self.effects)
    }

    pub(crate) fn commit(&mut self, command: Command) {
        self.effects.push(Effect::Commit(command.into()));
    }

    /// What a node that registers now is given.
    pub(crate) fn lease_length(&self) -> Span {
        if self.is_stopping { self.long_lease() } else { self.settings.node_lease }
    }

    pub(crate) fn long_lease(&self) -> Span {
        self.settings.node_lease.max(LONG_LEASE)
    }

    fn next_check(&self, now: Uptime) -> Effect {
        let silences = self.state.watched_for_silence().filter_map(|node| self.leases.silent_at(node.id()));
        let next = silences.filter(|at| *at > now).fold(self.leases.next_check(), Uptime::min);
        Effect::Remind { after: next - now, timer: Timer::Leases }
    }

    fn revoke_leases(&mut self, now: Uptime) {
        for node in self.leases.revoke_ended(now) {
            self.commit(Command::LoseNode(node));
        }
        self.note_silences(now);
        self.effects.push(self.next_check(now));
    }

    fn note_silences(&mut self, now: Uptime) {
        for node in self.state.watched_for_silence() {
            let found = self.leases.silent_at(node.id()).map(|at| at <= now);
            if let Some(is_silent) = found.filter(|is_silent| *is_silent != node.is_silent) {
                self.effects.push(Effect::Commit(Command::NoteSilence { node: node.id(), is_silent }.into()));
            }
        }
    }

    fn lengthen_leases(&mut self) {
        self.is_stopping = true;
        let connected = self.sessions.all().filter_map(|session| self.state.node(session.node));
        let short = connected.filter(|node| node.is_ready() && node.lease.length < LONG_LEASE);
        let commands = short.map(|node| Command::SetLease { node: node.id(), length: LONG_LEASE });
        self.effects.extend(commands.map(|command| Effect::Commit(command.into())));
    }

    fn follow(&mut self, now: Uptime, state: State, changes: &Changes, to_power_off: Vec<(NodeId, Index)>) {
        let is_restored = state.epoch() != self.state.epoch();
        let earlier = std::mem::replace(&mut self.state, state);
        for &node in &changes.nodes {
            self.leases.follow(node, self.state.node(node), now);
        }
        self.note_missed_work(changes);
        let mut ordinary = Vec::new();
        for &node in changes.assignments.union(&changes.nodes) {
            // A failover never waits in the queue.
            let is_urgent =
                changes.nodes.contains(&node) || self.state.has_storage_work(node) || earlier.has_storage_work(node);
            if is_urgent {
                self.tell_of_change(node);
            } else {
                ordinary.extend(self.sessions.stream_of(node));
            }
        }
        self.queue_briefings(now, &ordinary);
        if is_restored {
            return self.effects.push(Effect::End);
        }
        for (node, loss) in to_power_off {
            // A deposed leader must not power off a machine that has come back to the new one.
            if self.powering_off.insert(node) {
                self.quorum.hold(Pending::PowerOff { node, loss });
            }
        }
    }

    /// A change to a node's own record does not count, since all register anew after a lone server's restart.
    fn note_missed_work(&mut self, changes: &Changes) {
        let busy = changes.assignments.difference(&changes.nodes);
        self.missed.extend(busy.filter(|node| self.sessions.stream_of(**node).is_none()));
        for gone in changes.nodes.iter().filter(|node| self.state.node(**node).is_none()) {
            self.missed.remove(gone);
        }
    }

    /// A node for which work is waiting goes ahead of the thousands that return only to hear what they know.
    pub(crate) fn brief_if_missed(&mut self, now: Uptime, node: NodeId, stream: StreamId) {
        if !self.missed.remove(&node) {
            return;
        }
        if self.state.has_storage_work(node) {
            return self.effects.push(Effect::Brief(stream));
        }
        self.queue_briefings(now, &[stream]);
    }

    fn queue_briefings(&mut self, now: Uptime, streams: &[StreamId]) {
        let is_reminded = self.briefings.has_queue();
        for &stream in streams {
            self.briefings.enqueue(stream);
        }
        if !is_reminded {
            self.brief_in_turn(now);
        }
    }

    fn brief_in_turn(&mut self, now: Uptime) {
        while let Some(stream) = self.briefings.pop_due(now) {
            self.effects.extend(self.sessions.on(stream).map(|_| Effect::Brief(stream)));
        }
        if self.briefings.has_queue() {
            self.effects.push(Effect::Remind { after: QUEUE_INTERVAL, timer: Timer::Briefings });
        }
    }

    fn hear_quorum(&mut self, is_confirmed: bool) {
        for pending in self.quorum.end_round() {
            match pending {
                Pending::Renewal { stream, answer } if is_confirmed => self.send(stream, answer),
                Pending::Renewal { .. } => {}
                Pending::PowerOff { node, loss } if is_confirmed && self.is_still_lost(node, loss) => {
                    self.effects.push(Effect::PowerOff { node, loss });
                }
                Pending::PowerOff { node, .. } => _ = self.powering_off.remove(&node),
            }
        }
        self.effects.push(Effect::Remind { after: QUORUM_REST, timer: Timer::Quorum });
    }

    fn is_still_lost(&self, node: NodeId, loss: Index) -> bool {
        self.state.node(node).and_then(|node| node.loss).is_some_and(|present| present.index == loss)
    }
}
