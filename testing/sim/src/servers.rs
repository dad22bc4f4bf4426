//! The servers: a log that loses leaders and uncommitted entries, and a shell for each leader's term.

use std::collections::{BTreeMap, BTreeSet};

use pannier_leader::{Decision, Leader, Request, Settings};
use pannier_model::{ClusterId, Evidence, FencePolicy, Index, NodeId, Now, Span, Timestamp};
use pannier_protocol::{decode, encode};
use pannier_server_core::{Effect, Event, StreamId};
use pannier_state::{Batch, Command, State};
use pannier_volumes::{SURVEY_REPEAT, Surveyor};

use crate::provider::Detach;
use crate::streams::Delivery;
use crate::world::{CALM_AT, Clock, World, note};
use crate::{Breach, Rare};

/// No cluster of this size has so much to decide at once.
const COMMANDS_PER_BATCH_MAX: usize = 500;

pub(crate) const CLUSTER: ClusterId = ClusterId::MIN;

type Reply = Box<dyn FnOnce(&mut World, bool)>;

pub(crate) struct Servers {
    /// All that is committed.
    pub state: State,
    /// The term that a quorum follows. Others may still take themselves for the leader.
    pub elected: Option<u64>,
    pub terms: BTreeMap<u64, Term>,
    pub node_lease: Span,
    pub fences: FencePolicy,
    last_term: u64,
    pub launched: BTreeSet<Timestamp>,
}

pub(crate) struct Term {
    /// What this server has applied.
    pub state: State,
    /// The same code that a real server runs.
    core: pannier_server_core::Term,
    pub clock: Clock,
    pub paused_until: Span,
    leader: Leader,
    queue: Vec<(Request, Reply)>,
    is_committing: bool,
    wakes_at: Option<Span>,
}

impl Servers {
    pub fn new(fences: FencePolicy) -> Self {
        let (state, terms, launched) = Default::default();
        Self { state, elected: None, terms, node_lease: Span::secs(10), fences, last_term: 0, launched }
    }

    /// No entry of an earlier leader survives a restore, and a launch that the backup does not know of is made again.
    pub fn forget_history(&mut self) {
        self.last_term += 1;
        self.launched.clear();
    }
}

impl World {
    pub fn term(&mut self, id: u64) -> &mut Term {
        self.servers.terms.get_mut(&id).expect("work for a term runs only while the term lasts")
    }

    /// `None` unless there is a leader, and it has done all that is due.
    pub fn time_of_idle_leader(&self) -> Option<Timestamp> {
        let id = self.servers.elected?;
        let term = self.servers.terms.get(&id)?;
        let now = self.term_time(id);
        let is_idle = !term.is_committing && term.queue.is_empty() && term.leader.next_wake(now.up) > now.up;
        (is_idle && term.state.index() == self.servers.state.index()).then_some(now.wall)
    }

    pub fn term_time(&self, id: u64) -> Now {
        self.servers.terms[&id].clock.read(self.now)
    }

    /// The work waits while the server is paused, and is dropped if the term has ended.
    pub fn in_term(&mut self, id: u64, delay: Span, work: impl FnOnce(&mut Self) + 'static) {
        self.after(delay, move |world| match world.servers.terms.get(&id).map(|term| term.paused_until) {
            Some(until) if until > world.now => world.in_term(id, world.until(until), work),
            Some(_) => work(world),
            None => {}
        });
    }

    pub fn server_delay(&mut self) -> Span {
        if self.strikes(2) { self.chance.millis(50, 1500) } else { self.chance.millis(1, 8) }
    }

    /// A quorum is asked after this call. Its answer may arrive when it no longer holds.
    fn ask_quorum(&mut self, id: u64, then: impl FnOnce(&mut Self, bool) + 'static) {
        let there = self.server_delay();
        let back = self.server_delay();
        self.after(there, move |world| {
            let is_confirmed = world.servers.elected == Some(id);
            world.in_term(id, back, move |world| then(world, is_confirmed));
        });
    }

    /// Does the work if a quorum confirms the leader.
    pub fn confirm(&mut self, id: u64, work: impl FnOnce(&mut Self) + 'static) {
        self.ask_quorum(id, |world, is_confirmed| {
            if is_confirmed {
                work(world);
            }
        });
    }

    /// The new leader starts from a snapshot.
    pub fn elect(&mut self) {
        let read = encode(&self.servers.state.snapshot()).and_then(|bytes| decode(&bytes)).ok();
        let Some(state) = read.and_then(|read| State::restore(read).ok()).filter(|read| *read == self.servers.state)
        else {
            return self.fail(Breach::LostInEncoding, "the state differs after a snapshot and a restore".into());
        };
        self.servers.last_term += 1;
        let id = self.servers.last_term;
        let clock = Clock::new(&mut self.chance, self.now);
        let now = clock.read(self.now);
        let settings = Settings { fences: self.servers.fences.clone(), ..Settings::default() };
        let of_term = pannier_server_core::Settings { node_lease: self.servers.node_lease, lineage: vec![CLUSTER] };
        let (core, first_check) = pannier_server_core::Term::begin(state.clone(), of_term, now);
        let term = Term {
            core,
            leader: Leader::new(&state, settings, now, self.chance.id()),
            state: state.clone(),
            clock,
            paused_until: Span::ZERO,
            queue: Vec::new(),
            is_committing: false,
            wakes_at: None,
        };
        note!(self, "leader {id} is elected");
        self.servers.terms.insert(id, term);
        (self.servers.elected, self.servers.state) = (Some(id), state);
        self.wake_leader(id, Span::ZERO);
        self.carry_out(id, first_check);
        if self.provider.habits.detach == Detach::CutsOff {
            self.survey(id, Surveyor::default(), SURVEY_REPEAT);
        }
    }

    pub fn end_term(&mut self, id: u64) {
        note!(self, "leader {id} steps down");
        self.servers.terms.remove(&id);
        for stream in 0..self.streams.len() {
            if self.streams[stream].term == id {
                self.close_session(stream);
            }
        }
    }

    /// Hands the event to the term, and carries out what that decides.
    pub fn tell_term(&mut self, id: u64, event: Event) {
        let now = self.term_time(id);
        for effect in self.term(id).core.handle(now, event) {
            self.carry_out(id, effect);
        }
    }

    fn carry_out(&mut self, id: u64, effect: Effect) {
        match effect {
            Effect::Register { stream, command } => self.confirm(id, move |world| {
                world.request(id, Request::Apply(*command), move |world, is_accepted| {
                    let failure = (!is_accepted).then(|| "it was refused".into());
                    world.tell_term(id, Event::Registered { stream, failure });
                });
            }),
            Effect::Open(StreamId(stream)) => self.open_session(stream),
            Effect::Reject { stream: StreamId(stream), why } => {
                self.send_to_node(stream, Delivery::Message(why.into()));
                self.close_session(stream);
            }
            Effect::Close(StreamId(stream)) => self.close_session(stream),
            Effect::Send { stream: StreamId(stream), message } => self.send_to_node(stream, Delivery::Message(message)),
            Effect::Brief(StreamId(stream)) => self.brief(stream),
            Effect::Commit(command) => self.queue(id, *command),
            Effect::AskQuorum => self.ask_quorum(id, move |world, is_confirmed| {
                world.tell_term(id, Event::QuorumAnswered { is_confirmed });
            }),
            Effect::PowerOff { node, loss } => self.run_power_fence(id, node, loss),
            Effect::Remind { after, timer } => {
                let wait = self.term(id).clock.lasts(after);
                self.in_term(id, wait, move |world| world.tell_term(id, Event::Due(timer)));
            }
            Effect::End => unreachable!("a restore is appended between two terms"),
        }
    }

    /// The only server stops for a while, as for an upgrade, and tries to leave its nodes with long leases.
    pub fn restart_lone_server(&mut self, id: u64, away_for: Span) {
        self.tell_term(id, Event::Stopping);
        let patience = self.chance.millis(5, 3_000);
        self.in_term(id, patience, move |world| {
            if world.servers.elected == Some(id) {
                world.servers.elected = None;
                world.end_term(id);
                world.after(away_for, Self::elect);
            }
        });
    }

    pub fn queue(&mut self, id: u64, command: Command) {
        self.request(id, Request::Apply(command), |_, _| {});
    }

    /// `reply` hears whether the request was accepted, once its batch is applied.
    pub fn request(&mut self, id: u64, request: Request, reply: impl FnOnce(&mut Self, bool) + 'static) {
        self.term(id).queue.push((request, Box::new(reply)));
        self.wake_leader(id, Span::ZERO);
    }

    /// A user's command, which is lost if there is no leader.
    pub fn submit(&mut self, command: Command) {
        if let Some(id) = self.servers.elected {
            self.confirm(id, move |world| world.queue(id, command));
        }
    }

    fn wake_leader(&mut self, id: u64, wait: Span) {
        let at = self.now + wait;
        let term = self.term(id);
        if !term.is_committing && term.wakes_at.is_none_or(|planned| at < planned) {
            term.wakes_at = Some(at);
            self.in_term(id, wait, move |world| {
                if world.term(id).wakes_at == Some(at) {
                    world.decide(id);
                }
            });
        }
    }

    fn decide(&mut self, id: u64) {
        let now = self.term_time(id);
        let term = self.term(id);
        (term.is_committing, term.wakes_at) = (true, None);
        let (requests, replies): (Vec<_>, Vec<_>) = std::mem::take(&mut term.queue).into_iter().unzip();
        let decision = term.leader.decide(&term.state, now, requests);
        if let Some((subject, refusal)) = decision.faults.first() {
            return self.fail(Breach::RefusedStep, format!("{subject}: {refusal}"));
        }
        match &decision.batch.commands[..] {
            [] => self.follow_decision(id, decision, replies),
            [.., last] if decision.batch.commands.len() > COMMANDS_PER_BATCH_MAX => {
                self.fail(Breach::NeverSettles, format!("the leader goes on deciding: {last:?}"));
            }
            _ => {
                let delay = self.server_delay();
                self.after(delay, move |world| world.commit(id, decision, replies));
            }
        }
    }

    fn commit(&mut self, id: u64, decision: Decision, replies: Vec<Reply>) {
        if self.servers.elected != Some(id) {
            // The entry survives if it reached the server that wins the election.
            let survives = self.servers.last_term == id && self.chance.percent(50);
            self.tally.add(if survives { Rare::BatchCommittedUnknown } else { Rare::BatchLost });
            if survives {
                self.append(decision.batch);
            }
            return;
        }
        self.append(decision.batch.clone());
        let state = self.servers.state.clone();
        let delay = self.server_delay();
        self.in_term(id, delay, move |world| {
            world.term(id).state = state;
            world.follow_decision(id, decision, replies);
        });
    }

    pub fn append(&mut self, batch: Batch) {
        let batch = self.recode(batch);
        let before = self.servers.state.clone();
        if let Err(refusal) = self.servers.state.apply_batch(&batch) {
            self.fail(Breach::RefusedStep, format!("a committed batch: {refusal}"));
        }
        batch.commands.iter().for_each(|command| self.chronicle(&before, command));
    }

    fn follow_decision(&mut self, id: u64, decision: Decision, replies: Vec<Reply>) {
        let Decision { results, changes, to_power_off, .. } = decision;
        let state = self.term(id).state.clone().into();
        self.tell_term(id, Event::Committed { state, changes, to_power_off });
        replies.into_iter().zip(results).for_each(|(reply, result)| reply(self, result.is_ok()));
        let now = self.term_time(id).up;
        let term = self.term(id);
        term.is_committing = false;
        let wait = if term.queue.is_empty() { term.clock.lasts(term.leader.next_wake(now) - now) } else { Span::ZERO };
        self.wake_leader(id, wait);
    }

    fn run_power_fence(&mut self, id: u64, node: NodeId, loss: Index) {
        // It may still fail for the machines that die as the other faults stop.
        let may_fail = self.has_faults && self.now < CALM_AT + Span::minutes(1);
        let outcome = if may_fail && self.chance.percent(35) {
            Command::NotePowerFenceError { node, loss, error: "the switch does not answer".into() }
        } else {
            self.power_cycle(self.host_of(node), Span::secs(20));
            Command::FenceNode { node, loss, evidence: Evidence::PowerFence }
        };
        let took = self.chance.millis(100, 5_000);
        self.in_term(id, took, move |world| {
            world.request(id, Request::Apply(outcome), move |world, _| world.tell_term(id, Event::PowerOffEnded(node)));
        });
    }
}
