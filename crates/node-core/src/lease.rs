//! The node's side of its lease.

use pannier_model::{Epoch, Index, Lease, Span, Uptime};

use crate::guard::HeldLease;
use crate::{Effect, Turn};

/// How often a node without a lease asks for one.
const ASKING_INTERVAL: Span = Span::secs(1);
const ANSWER_PATIENCE: Span = Span::secs(1);
/// The first answer on a stream may wait for the node's registration to be committed.
const FIRST_ANSWER_PATIENCE: Span = Span::secs(3);
/// A report is followed by a renewal at most this often, so that a dead leader is noticed while work waits.
const PROBE_INTERVAL: Span = Span::millis(250);

#[derive(Debug, Default)]
pub(crate) struct Renewals {
    pub held: Option<HeldLease>,
    /// Granted, but the node has not yet acted on the assignment that it presumes.
    offered: Option<(HeldLease, (Index, Epoch))>,
    last_sent: Option<Uptime>,
    /// When the leader counts as silent, if a renewal is unanswered.
    answer_by: Option<Uptime>,
    is_wanted_now: bool,
    pub is_connected: bool,
}

impl Renewals {
    /// The node holds a lease that has not ended.
    pub fn is_valid(&self, now: Uptime) -> bool {
        self.held.is_some_and(|held| now < held.until())
    }

    /// A new connection renews at once.
    pub fn connect(&mut self, now: Uptime) {
        (self.is_connected, self.is_wanted_now, self.answer_by) = (true, true, Some(now + FIRST_ANSWER_PATIENCE));
    }

    /// Without waiting for the interval.
    pub fn renew_now(&mut self) {
        self.is_wanted_now = true;
    }

    /// Renews early, to find out whether the leader is still there.
    pub fn probe(&mut self, now: Uptime) {
        self.is_wanted_now |= self.last_sent.is_some_and(|sent| now - sent >= PROBE_INTERVAL);
    }

    /// Takes in the answer to the renewal that was sent at this time. A lease counts from then, not from now.
    pub fn answer(&mut self, sent: Uptime, lease: Option<Lease>) {
        self.answer_by = self.last_sent.filter(|last| *last > sent).map(|last| last + ANSWER_PATIENCE);
        let newest = self.offered.map(|(offer, _)| offer).or(self.held);
        if let Some(Lease { length, terms, after, epoch }) = lease
            && newest.is_none_or(|newest| (sent, terms) >= (newest.from, newest.terms))
        {
            self.offered = Some((HeldLease { from: sent, length, terms }, (after, epoch)));
        }
    }

    /// Takes up an offered lease, given that all that was fenced as of this assignment is stopped.
    pub fn accept(&mut self, assignment: Index, epoch: Epoch) {
        if let Some((offer, _)) = self.offered.take_if(|(_, (after, of))| *after <= assignment && *of == epoch) {
            self.held = Some(offer);
        }
    }

    /// `terms` are those that the guard follows. Returns whether the leader has to be sought.
    pub fn step(&mut self, turn: &mut Turn, terms: Index) -> bool {
        let now = turn.now.up;
        let valid = self.held.filter(|held| !turn.alarm.has_waited(held.until() - now));
        if !self.is_connected {
            return true;
        }
        let interval = valid.map_or(ASKING_INTERVAL, |held| held.renewal_interval());
        if std::mem::take(&mut self.is_wanted_now)
            || self.last_sent.is_none_or(|sent| turn.alarm.has_waited(sent + interval - now))
        {
            turn.effects.push(Effect::Renew { sent: now, terms });
            turn.alarm.has_waited(interval);
            self.last_sent = Some(now);
            self.answer_by.get_or_insert(now + ANSWER_PATIENCE);
        }
        self.answer_by.is_some_and(|deadline| turn.alarm.has_waited(deadline - now))
    }
}
