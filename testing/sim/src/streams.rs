//! The streams between nodes and leaders. Each keeps its order, and can stall, break, or outlive its leader's rule.

use std::collections::VecDeque;
use std::sync::Arc;

use pannier_model::{Amendment, Correspondence, JobVersion, NodeFacts, Recollection, RunId, Span};
use pannier_node_core::Event;
use pannier_protocol::{ToNode, ToServer};
use pannier_server_core::{Event as TermEvent, StreamId};
use pannier_state::{Briefing, Command};

use crate::Rare;
use crate::servers::CLUSTER;
use crate::world::{World, note};

/// An agent that is taken for a duplicate exits, and its service manager starts it again.
const RESTART_DELAY: Span = Span::secs(2);

pub(crate) struct Stream {
    pub term: u64,
    host: usize,
    run: RunId,
    to_node: VecDeque<Delivery>,
    to_server: VecDeque<ToServer>,
    session: Session,
    /// From its hello.
    recollection: Option<Recollection>,
    /// What the node will make of the amendments so far.
    told: Correspondence,
}

/// What reaches a node's agent.
pub(crate) enum Delivery {
    Message(ToNode),
    /// As the agent puts it together from the amendments.
    Amendment(Box<Amendment>, Vec<Arc<JobVersion>>),
    End,
}

enum Session {
    Opening,
    Open { briefing: Briefing },
    Closed,
}

impl World {
    fn latency(&mut self) -> Span {
        if self.strikes(1) { self.chance.millis(100, 3_000) } else { self.chance.millis(0, 3) }
    }

    /// Only a leader that a quorum confirms is taken, but it may be deposed before its greeting arrives.
    pub fn dial(&mut self, host: usize) {
        let Some(term) = self.servers.elected.filter(|_| self.machines[host].is_reachable(self.now)) else { return };
        let run = self.agent(host).facts.run;
        let streams = self.agent(host).streams_opened;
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
        let id = self.streams.len();
        let facts = self.agent(host).facts.clone();
        let (to_node, to_server) = Default::default();
        let recollection = self.agent(host).correspondence.reopen();
        let told = self.agent(host).correspondence.clone();
        let session = Session::Opening;
        self.streams.push(Stream { term, host, run: facts.run, to_node, to_server, session, recollection, told });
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
        // A hello that is overtaken by a later one has outlasted the server's patience.
        let is_overtaken = self.streams[id + 1..].iter().any(|later| later.host == self.streams[id].host);
        if is_overtaken || matches!(self.streams[id].session, Session::Closed) {
            return self.close_session(id);
        }
        self.tell_term(self.streams[id].term, TermEvent::Hello { stream: StreamId(id), facts, cluster: CLUSTER });
    }

    pub fn open_session(&mut self, id: usize) {
        self.streams[id].session = Session::Open { briefing: Briefing::after(self.streams[id].recollection.take()) };
        self.brief(id);
        for _ in 0..self.streams[id].to_server.len() {
            self.deliver_to_server(id, Span::ZERO);
        }
    }

    pub fn close_session(&mut self, id: usize) {
        if matches!(std::mem::replace(&mut self.streams[id].session, Session::Closed), Session::Closed) {
            return;
        }
        let term = self.streams[id].term;
        if self.servers.terms.contains_key(&term) {
            self.tell_term(term, TermEvent::Closed(StreamId(id)));
        }
        self.send_to_node(id, Delivery::End);
    }

    /// What is on its way is lost.
    pub fn break_stream(&mut self, id: usize) {
        self.streams[id].to_node.retain(|delivery| matches!(delivery, Delivery::End));
        self.close_session(id);
    }

    /// Sends the node what has changed in its assignment.
    pub fn brief(&mut self, id: usize) {
        let stream = &mut self.streams[id];
        let state = &self.servers.terms[&stream.term].state;
        let node = self.machines[stream.host].id;
        let Session::Open { briefing } = &mut stream.session else { return };
        let Some((amendment, jobs)) = briefing.update(state, node) else { return self.close_session(id) };
        let told = stream.told.amend(amendment.clone());
        assert_eq!(Some(told), state.assignment(node).as_ref(), "the amendments do not add up");
        let amendment = if self.chance.percent(5) { self.recode(amendment) } else { amendment };
        self.send_to_node(id, Delivery::Amendment(amendment.into(), jobs));
    }

    pub fn send_to_node(&mut self, id: usize, delivery: Delivery) {
        self.streams[id].to_node.push_back(delivery);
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
                Some(Delivery::Amendment(amendment, jobs)) => {
                    Event::Assigned { assignment: world.agent(host).correspondence.amend(*amendment).clone(), jobs }
                }
                Some(Delivery::Message(ToNode::Renewed { sent, lease })) => Event::Renewed { sent, lease },
                Some(Delivery::Message(ToNode::RenewNow)) => Event::RenewNow,
                Some(Delivery::Message(ToNode::Duplicate)) => return world.stop_agent(host, RESTART_DELAY),
                Some(Delivery::Message(_)) => return,
                Some(Delivery::End) => {
                    world.agent(host).stream = None;
                    return world.tell(host, Event::Disconnected);
                }
            };
            if world.strikes(2) {
                let again = event.clone();
                let delay = world.chance.millis(0, 20_000);
                world.tally.add(Rare::MessageRepeated);
                world.in_run(host, run, delay, move |world| world.tell(host, again));
            }
            world.tell(host, event);
        });
    }

    pub fn send_to_server(&mut self, host: usize, mut message: ToServer) {
        if let Some(id) = self.agent(host).stream {
            if let ToServer::Observed(seen) = &mut message {
                self.agent(host).correspondence.send(seen);
            }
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
        let Stream { host, term, .. } = self.streams[id];
        match &message {
            ToServer::Renew { .. } if self.servers.elected != Some(term) => {
                self.tally.add(Rare::DeposedLeaderHeardRenewal)
            }
            ToServer::Observed(seen) if self.strikes(3) => {
                let again = Command::Observe { node: self.machines[host].id, seen: seen.clone() };
                self.tally.add(Rare::MessageRepeated);
                self.within(0, 20_000, move |world| world.submit(again));
            }
            _ => {}
        }
        self.tell_term(term, TermEvent::Heard { stream: StreamId(id), message });
    }
}
