//! From a node's hello to its session: who may be a node, and what becomes of the agent that was it before.

use std::sync::Arc;

use pannier_model::{ClusterId, Node, NodeFacts, Span, Uptime};
use pannier_protocol::ToNode;
use pannier_state::Command;

use crate::io::{Effect, Rejection, StreamId, Timer};
use crate::sessions::Session;
use crate::term::Term;

/// How long an agent that is alive may take to renew when it is asked to.
const PROBE_TIMEOUT: Span = Span::secs(1);
/// How often a probe looks whether it has.
const PROBE_INTERVAL: Span = Span::millis(250);
/// The first answer may be a renewal that was already on its way when the agent died.
const ANSWERS_OF_THE_LIVING: u8 = 2;

/// A node that has said hello, and has no session yet.
pub(crate) struct Newcomer {
    facts: Arc<NodeFacts>,
    probe: Option<Probe>,
}

/// A machine that lost power leaves its stream open, so the agent at the other end is asked whether it lives.
#[derive(Clone, Copy)]
struct Probe {
    predecessor: StreamId,
    /// How many renewals its session had seen when it was asked.
    renewals: u64,
    gives_up_at: Uptime,
    answers: u8,
}

impl Term {
    pub(crate) fn hear_hello(&mut self, now: Uptime, stream: StreamId, facts: Arc<NodeFacts>, cluster: ClusterId) {
        if let Err(why) = self.check_newcomer(&facts, cluster) {
            return self.reject(stream, why);
        }
        // A restarted agent's renewals are read only once it is registered, and its lease must not end meanwhile.
        self.leases.renew(facts.id, now);
        let is_of_another_run = |earlier: &StreamId| self.sessions.on(*earlier).is_some_and(|it| it.run != facts.run);
        let predecessor = self.sessions.stream_of(facts.id).filter(is_of_another_run);
        self.newcomers.insert(stream, Newcomer { facts, probe: None });
        match predecessor {
            Some(predecessor) => self.probe(now, stream, predecessor, 0),
            None => self.register(now, stream),
        }
    }

    fn check_newcomer(&self, facts: &NodeFacts, cluster: ClusterId) -> Result<(), Rejection> {
        if !self.settings.lineage.contains(&cluster) {
            Err(Rejection::OtherCluster(cluster))
        } else if facts.enrolment.is_some_and(|id| self.state.is_revoked(id)) {
            Err(Rejection::Revoked)
        } else if self.state.node(facts.id).is_some_and(|known| known.facts.fingerprint != facts.fingerprint) {
            Err(Rejection::WrongSecret)
        } else if self.state.is_unsafe_copy(facts) {
            Err(Rejection::CopiedDirectory)
        } else {
            Ok(())
        }
    }

    fn reject(&mut self, stream: StreamId, why: Rejection) {
        self.newcomers.remove(&stream);
        self.effects.push(Effect::Reject { stream, why });
    }

    fn probe(&mut self, now: Uptime, stream: StreamId, predecessor: StreamId, answers: u8) {
        let renewals = self.sessions.on(predecessor).map_or(0, |session| session.renewals);
        if let Some(newcomer) = self.newcomers.get_mut(&stream) {
            newcomer.probe = Some(Probe { predecessor, renewals, gives_up_at: now + PROBE_TIMEOUT, answers });
        }
        self.send(predecessor, ToNode::RenewNow);
        self.effects.push(Effect::Remind { after: PROBE_INTERVAL, timer: Timer::Probe(stream) });
    }

    pub(crate) fn go_on_probing(&mut self, now: Uptime, stream: StreamId) {
        let Some(probe) = self.newcomers.get(&stream).and_then(|newcomer| newcomer.probe) else { return };
        let has_answered = self.sessions.on(probe.predecessor).map(|session| session.renewals > probe.renewals);
        match has_answered {
            Some(true) if probe.answers + 1 == ANSWERS_OF_THE_LIVING => self.reject(stream, Rejection::Duplicate),
            Some(true) => self.probe(now, stream, probe.predecessor, probe.answers + 1),
            Some(false) if now < probe.gives_up_at => {
                self.effects.push(Effect::Remind { after: PROBE_INTERVAL, timer: Timer::Probe(stream) });
            }
            Some(false) | None => self.register(now, stream),
        }
    }

    fn register(&mut self, now: Uptime, stream: StreamId) {
        let Some(facts) = self.newcomers.get(&stream).map(|newcomer| newcomer.facts.clone()) else { return };
        // First, so that nothing from the earlier stream is committed after what this one brings.
        self.close_session_of(facts.id);
        let lease = self.lease_length();
        let is_as_registered = |node: &Node| !node.purged && node.facts == facts && node.lease.length == lease;
        if self.state.node(facts.id).is_some_and(is_as_registered) {
            return self.open(now, stream);
        }
        self.effects.push(Effect::Register { stream, command: Command::RegisterNode { facts, lease }.into() });
    }

    pub(crate) fn end_registration(&mut self, now: Uptime, stream: StreamId, failure: Option<String>) {
        match failure {
            Some(reason) => self.reject(stream, Rejection::NotRegistered(reason)),
            None => self.open(now, stream),
        }
    }

    fn open(&mut self, now: Uptime, stream: StreamId) {
        let Some(Newcomer { facts, .. }) = self.newcomers.remove(&stream) else { return };
        // Two hellos of one node can overlap. The agent whose facts the state does not hold has to say them again.
        let Some(record) = self.state.node(facts.id).filter(|record| record.facts.run == facts.run) else {
            return self.effects.push(Effect::Close(stream));
        };
        let session = Session {
            node: facts.id,
            run: facts.run,
            fingerprint: facts.fingerprint.clone(),
            enrolment: facts.enrolment,
            offered_terms: record.lease.index,
            followed_terms: 0,
            renewals: 0,
            has_reported: false,
        };
        self.close_session_of(facts.id);
        self.sessions.insert(stream, session);
        self.effects.push(Effect::Open(stream));
        self.brief_if_missed(now, facts.id, stream);
    }
}
