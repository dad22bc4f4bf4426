//! The streams of the nodes that have been let in.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use pannier_model::{Drain, EnrolmentId, Fingerprint, Index, NodeId, Now, Observation, RunId};
use pannier_protocol::{ToNode, ToServer};
use pannier_state::Command;

use crate::io::{Effect, StreamId};
use crate::quorum::Pending;
use crate::term::Term;

pub(crate) struct Session {
    pub node: NodeId,
    /// Which start of the node's agent is at the other end.
    pub run: RunId,
    pub fingerprint: Fingerprint,
    pub enrolment: Option<EnrolmentId>,
    /// The index of the lease's terms, as the node was last asked to take them.
    pub offered_terms: Index,
    /// And as its last renewal named them.
    pub followed_terms: Index,
    pub renewals: u64,
    pub has_reported: bool,
}

/// A node has at most one.
#[derive(Default)]
pub(crate) struct Sessions {
    /// Hashed, since each message looks one up.
    by_stream: HashMap<StreamId, Session>,
    by_node: BTreeMap<NodeId, StreamId>,
}

impl Sessions {
    /// One for each stream that a node has open, in the order of the nodes.
    pub fn all(&self) -> impl Iterator<Item = &Session> {
        self.by_node.values().filter_map(|stream| self.on(*stream))
    }

    /// The session on this stream.
    pub fn on(&self, stream: StreamId) -> Option<&Session> {
        self.by_stream.get(&stream)
    }

    /// The stream that this node is connected by now.
    pub fn stream_of(&self, node: NodeId) -> Option<StreamId> {
        self.by_node.get(&node).copied()
    }

    /// The node's earlier one must have been removed.
    pub fn insert(&mut self, stream: StreamId, session: Session) {
        self.by_node.insert(session.node, stream);
        self.by_stream.insert(stream, session);
    }

    fn remove(&mut self, stream: StreamId) {
        if let Some(session) = self.by_stream.remove(&stream) {
            self.by_node.remove(&session.node);
        }
    }
}

impl Term {
    pub(crate) fn send(&mut self, stream: StreamId, message: ToNode) {
        if self.sessions.on(stream).is_some() {
            self.effects.push(Effect::Send { stream, message });
        }
    }

    pub(crate) fn forget(&mut self, stream: StreamId) {
        self.newcomers.remove(&stream);
        self.sessions.remove(stream);
    }

    pub(crate) fn close_session_of(&mut self, node: NodeId) {
        if let Some(stream) = self.sessions.stream_of(node) {
            self.sessions.remove(stream);
            self.effects.push(Effect::Close(stream));
        }
    }

    /// Tells the node of a change to its record or its work.
    pub(crate) fn tell_of_change(&mut self, node: NodeId) {
        let Some(record) = self.state.node(node).filter(|record| !record.purged) else {
            // It registers again if it is alive.
            return self.close_session_of(node);
        };
        let Some(stream) = self.sessions.stream_of(node) else { return };
        if let Some(session) = self.sessions.by_stream.get_mut(&stream)
            && session.offered_terms != record.lease.index
        {
            session.offered_terms = record.lease.index;
            self.effects.push(Effect::Send { stream, message: ToNode::RenewNow });
        }
        self.effects.push(Effect::Brief(stream));
    }

    pub(crate) fn hear(&mut self, now: Now, stream: StreamId, message: ToServer) {
        let Some(session) = self.sessions.by_stream.get_mut(&stream) else { return };
        let node = session.node;
        match message {
            ToServer::Renew { sent, terms } => {
                session.followed_terms = terms;
                session.renewals += 1;
                // The lease counts from now, but is granted only once a quorum has confirmed this leader.
                let answer = ToNode::Renewed { sent, lease: self.leases.renew(node, now.up) };
                self.quorum.hold(Pending::Renewal { stream, answer });
                if self.leases.is_shortened_by(node, terms) {
                    self.commit(Command::ConfirmLease { node, terms });
                }
            }
            ToServer::Observed(mut seen) => {
                // A new stream begins with all that the node has said before, and that needs no new commit.
                if !session.has_reported {
                    session.has_reported = true;
                    seen.retain(|observation| !self.is_known(observation));
                }
                if !seen.is_empty() {
                    self.commit(Command::Observe { node, seen });
                }
            }
            ToServer::Facts(mut facts) if facts.id == node => {
                // These two are not the node's to say.
                let vouched = Arc::make_mut(&mut facts);
                vouched.fingerprint = session.fingerprint.clone();
                vouched.enrolment = session.enrolment;
                self.commit(Command::RegisterNode { facts, lease: self.lease_length() });
            }
            ToServer::Pausing => self.commit(Command::SetLease { node, length: self.long_lease() }),
            ToServer::Drain { deadline, ignore_system_jobs } => {
                let force_at = deadline.map(|deadline| now.wall + deadline);
                let drain = Drain { force_at, ignore_system_jobs, until_restart: true, ..Drain::default() };
                self.commit(Command::StartDrain { node, drain });
            }
            ToServer::Facts(_)
            | ToServer::Answer { .. }
            | ToServer::Petition { .. }
            | ToServer::ReadSecrets { .. }
            | ToServer::OpenSecrets { .. } => {}
        }
    }

    fn is_known(&self, observation: &Observation) -> bool {
        let Observation::Alloc(id, report) = observation else { return false };
        self.state.alloc(*id).is_some_and(|alloc| alloc.report == *report)
    }
}
