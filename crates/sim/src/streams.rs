//! The streams between nodes and leaders. Each keeps its order, and can stall, break, or outlive its leader's rule.

use std::collections::VecDeque;
use std::sync::Arc;

use pannier_leader::Request;
use pannier_model::*;
use pannier_node_core::Event;
use pannier_protocol::{ToNode, ToServer};
use pannier_state::{Briefing, Command};

use crate::Rare;
use crate::world::{World, note};

const LONG_LEASE: Span = Span::minutes(1);

pub(crate) struct Stream {
    pub term: u64,
    host: usize,
    run: RunId,
    /// `None` is the end of the stream.
    to_node: VecDeque<Option<ToNode>>,
    to_server: VecDeque<ToServer>,
    session: Session,
}

enum Session {
    Opening,
    Open { heard_at: Uptime, offered_terms: Index, briefing: Briefing, told: Box<Assignment> },
    Closed,
}

impl World {
    fn latency(&mut self) -> Span {
        if self.strikes(1) { self.chance.millis(100, 3_000) } else { self.chance.millis(0, 3) }
    }

    /// Only a leader that a quorum confirms is taken, but it may be deposed before its greeting arrives.
    pub fn dial(&mut self, host: usize) {
        let Some(term) = self.servers.elected.filter(|_| self.machines[host].is_reachable(self.now)) else { return };
        let (run, streams) = (self.agent(host).facts.run, self.agent(host).streams_opened);
        self.confirm(term, move |world| {
            let delay = world.latency();
            world.in_run(host, run, delay, move |world| {
                let agent = world.agent(host);
                if agent.streams_opened == streams && agent.is_searching() {
                    world.connect(host, term);
                }
            });
        });
    }

    fn connect(&mut self, host: usize, term: u64) {
        let (id, facts) = (self.streams.len(), self.agent(host).facts.clone());
        let (to_node, to_server) = Default::default();
        self.streams.push(Stream { term, host, run: facts.run, to_node, to_server, session: Session::Opening });
        note!(self, "n{host} connects to leader {term}");
        self.agent(host).streams_opened += 1;
        if self.agent(host).stream.replace(id).is_some() {
            self.tally.add(Rare::StreamReplaced);
        }
        self.tell(host, Event::Connected);
        if !self.servers.terms.contains_key(&term) {
            return self.close_session(id);
        }
        let delay = self.latency();
        self.in_term(term, delay, move |world| world.hear_hello(id, facts));
    }

    fn hear_hello(&mut self, id: usize, facts: Arc<NodeFacts>) {
        let (term, lease) = (self.streams[id].term, self.servers.node_lease);
        // A hello that is overtaken by a later one has outlasted the server's patience.
        if self.streams[id + 1..].iter().any(|later| later.host == self.streams[id].host) {
            return self.close_session(id);
        }
        if let Some(&earlier) = self.term(term).sessions.get(&facts.id) {
            if let Session::Open { heard_at, .. } = self.streams[earlier].session
                && self.streams[earlier].run != facts.run
                && self.term_time(term).up - heard_at < lease.times(3).over(10)
            {
                return self.close_session(id);
            }
            self.close_session(earlier);
        }
        let is_known = |node: &Node| !node.purged && node.facts == facts && node.lease.length == lease;
        if self.term(term).state.node(facts.id).is_some_and(is_known) {
            return self.open_session(id);
        }
        let register = Request::Apply(Command::RegisterNode { facts, lease });
        self.confirm(term, move |world| world.request(term, register, move |world, _| world.open_session(id)));
    }

    fn open_session(&mut self, id: usize) {
        if matches!(self.streams[id].session, Session::Closed) {
            return;
        }
        let (term, node) = (self.streams[id].term, self.machines[self.streams[id].host].id);
        let offered_terms = self.term(term).state.node(node).map_or(0, |node| node.lease.index);
        let heard_at = self.term_time(term).up;
        self.streams[id].session =
            Session::Open { heard_at, offered_terms, briefing: Briefing::default(), told: Box::default() };
        if let Some(rival) = self.term(term).sessions.insert(node, id) {
            self.close_session(rival);
        }
        self.follow_node(id);
        for _ in 0..self.streams[id].to_server.len() {
            self.deliver_to_server(id, Span::ZERO);
        }
    }

    pub fn close_session(&mut self, id: usize) {
        if !matches!(std::mem::replace(&mut self.streams[id].session, Session::Closed), Session::Closed) {
            if let Some(term) = self.servers.terms.get_mut(&self.streams[id].term) {
                term.sessions.retain(|_, stream| *stream != id);
            }
            self.send_to_node(id, None);
        }
    }

    /// What is on its way is lost.
    pub fn break_stream(&mut self, id: usize) {
        self.streams[id].to_node.retain(Option::is_none);
        self.close_session(id);
    }

    /// Tells the node of a change to its record or its work.
    pub fn follow_node(&mut self, id: usize) {
        let stream = &mut self.streams[id];
        let (state, node) = (&self.servers.terms[&stream.term].state, self.machines[stream.host].id);
        let Session::Open { offered_terms, briefing, told, .. } = &mut stream.session else { return };
        let Some((record, (amendment, jobs))) =
            state.node(node).filter(|node| !node.purged).zip(briefing.update(state, node))
        else {
            return self.close_session(id);
        };
        let has_new_terms = std::mem::replace(offered_terms, record.lease.index) != record.lease.index;
        amendment.apply_to(told);
        assert_eq!(Some(&**told), state.assignment(node).as_ref(), "the amendments do not add up");
        let assignment = Assignment::clone(told);
        let assignment = if self.chance.percent(5) { self.recode(assignment) } else { assignment };
        if has_new_terms {
            self.send_to_node(id, Some(ToNode::RenewNow));
        }
        self.send_to_node(id, Some(ToNode::Assignment { assignment, jobs }));
    }

    fn send_to_node(&mut self, id: usize, message: Option<ToNode>) {
        self.streams[id].to_node.push_back(message);
        let delay = self.latency();
        self.deliver_to_node(id, delay);
    }

    fn deliver_to_node(&mut self, id: usize, delay: Span) {
        let Stream { host, run, .. } = self.streams[id];
        self.in_run(host, run, delay, move |world| {
            let stall = world.until(world.machines[host].deaf_until);
            if stall > Span::ZERO {
                return world.deliver_to_node(id, stall);
            }
            let is_present = world.agent(host).stream == Some(id);
            let event = match world.streams[id].to_node.pop_front().filter(|_| is_present) {
                None => return,
                Some(Some(ToNode::Assignment { assignment, jobs })) => Event::Assigned { assignment, jobs },
                Some(Some(ToNode::Renewed { sent, lease })) => Event::Renewed { sent, lease },
                Some(Some(_)) => Event::RenewNow,
                Some(None) => {
                    world.agent(host).stream = None;
                    return world.tell(host, Event::Disconnected);
                }
            };
            if world.strikes(2) {
                let (again, delay) = (event.clone(), world.chance.millis(0, 20_000));
                world.tally.add(Rare::MessageRepeated);
                world.in_run(host, run, delay, move |world| world.tell(host, again));
            }
            world.tell(host, event);
        });
    }

    pub fn send_to_server(&mut self, host: usize, message: ToServer) {
        if let Some(id) = self.agent(host).stream {
            self.streams[id].to_server.push_back(message);
            let delay = self.latency();
            self.deliver_to_server(id, delay);
        }
    }

    fn deliver_to_server(&mut self, id: usize, delay: Span) {
        let Stream { host, term, .. } = self.streams[id];
        self.in_term(term, delay, move |world| {
            let stall = world.until(world.machines[host].mute_until);
            let stream = &mut world.streams[id];
            match stream.session {
                Session::Open { .. } if stall > Span::ZERO => world.deliver_to_server(id, stall),
                Session::Open { .. } => stream.to_server.pop_front().into_iter().for_each(|each| world.hear(id, each)),
                Session::Opening | Session::Closed => {}
            }
        });
    }

    fn hear(&mut self, id: usize, message: ToServer) {
        let (term, node) = (self.streams[id].term, self.machines[self.streams[id].host].id);
        let now = self.term_time(term);
        let command = match message {
            ToServer::Renew { sent, terms } => {
                if let Session::Open { heard_at, .. } = &mut self.streams[id].session {
                    *heard_at = now.up;
                }
                if self.servers.elected != Some(term) {
                    self.tally.add(Rare::DeposedLeaderHeardRenewal);
                }
                let lease = self.term(term).leases.renew(node, now.up);
                self.confirm(term, move |world| {
                    if matches!(world.streams[id].session, Session::Open { .. }) {
                        world.send_to_node(id, Some(ToNode::Renewed { sent, lease }));
                    }
                });
                if !self.term(term).leases.is_shortened_by(node, terms) {
                    return;
                }
                Command::ConfirmLease { node, terms }
            }
            ToServer::Observed(seen) => {
                if self.strikes(3) {
                    let again = Command::Observe { node, seen: seen.clone() };
                    self.tally.add(Rare::MessageRepeated);
                    self.within(0, 20_000, move |world| world.submit(again));
                }
                Command::Observe { node, seen }
            }
            ToServer::Pausing => Command::SetLease { node, length: LONG_LEASE },
            ToServer::Drain { deadline, ignore_system_jobs } => {
                let force_at = deadline.map(|deadline| now.wall + deadline);
                let drain = Drain { force_at, ignore_system_jobs, until_restart: true, ..Drain::default() };
                Command::StartDrain { node, drain }
            }
            ToServer::Facts(facts) => Command::RegisterNode { facts, lease: self.servers.node_lease },
            ToServer::Answer { .. }
            | ToServer::ReadSecrets { .. }
            | ToServer::OpenSecrets { .. }
            | ToServer::Petition { .. } => return,
        };
        self.queue(term, command);
    }
}
