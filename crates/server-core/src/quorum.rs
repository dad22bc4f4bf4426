//! What only a leader may do waits here, until a quorum has said that this server still is one.

use pannier_model::{Index, NodeId, Span};
use pannier_protocol::ToNode;

use crate::io::StreamId;

/// However many nodes there are, the quorum is left alone for this long after each answer.
pub(crate) const QUORUM_REST: Span = Span::millis(10);

pub(crate) enum Pending {
    Renewal { stream: StreamId, answer: ToNode },
    PowerOff { node: NodeId, loss: Index },
}

/// One question is out at a time, however many nodes renew.
#[derive(Default)]
pub(crate) struct Quorum {
    /// The answer that is on its way is about the time when it was asked for, so it does not count for these.
    waiting: Vec<Pending>,
    asked: Vec<Pending>,
    is_resting: bool,
}

impl Quorum {
    /// Keeps it until a quorum has confirmed that this server still leads.
    pub fn hold(&mut self, pending: Pending) {
        self.waiting.push(pending);
    }

    /// Returns whether the quorum is to be asked now.
    pub fn begin_round(&mut self) -> bool {
        let is_due = !self.is_resting && self.asked.is_empty() && !self.waiting.is_empty();
        if is_due {
            self.asked = std::mem::take(&mut self.waiting);
        }
        is_due
    }

    /// Returns what the answer counts for. The next round waits for [`Self::end_rest`].
    pub fn end_round(&mut self) -> Vec<Pending> {
        self.is_resting = true;
        std::mem::take(&mut self.asked)
    }

    /// All that has come meanwhile goes into one round.
    pub fn end_rest(&mut self) {
        self.is_resting = false;
    }
}
