//! How fast the nodes are told of ordinary work.
//!
//! A briefing costs a message, a report and a renewal, whether it has one allocation or twenty. So once there are more
//! than this pace allows, the nodes queue, and each hears in its turn of all that has piled up for it.

use std::collections::{BTreeSet, VecDeque};

use pannier_model::{Span, Uptime};

use crate::io::StreamId;

/// For 2,500 a second.
const SPACING: Span = Span(400_000);
/// After a quiet spell, this much time's worth go out at once.
const HEAD_START: Span = Span::secs(2);
/// How often the queue moves.
pub(crate) const QUEUE_INTERVAL: Span = Span::millis(20);

#[derive(Default)]
pub(crate) struct Briefings {
    /// When those so far would have been sent, at the steady pace.
    booked_until: Uptime,
    queue: VecDeque<StreamId>,
    queued: BTreeSet<StreamId>,
}

impl Briefings {
    pub fn has_queue(&self) -> bool {
        !self.queue.is_empty()
    }

    /// One that is in the queue keeps its place.
    pub fn enqueue(&mut self, stream: StreamId) {
        if self.queued.insert(stream) {
            self.queue.push_back(stream);
        }
    }

    /// The next whose turn has come.
    pub fn pop_due(&mut self, now: Uptime) -> Option<StreamId> {
        let slot = self.booked_until.max(now);
        let stream = self.queue.pop_front_if(|_| slot - now < HEAD_START)?;
        self.queued.remove(&stream);
        self.booked_until = slot + SPACING;
        Some(stream)
    }
}
