//! What only a leader may do waits here, until a quorum has said that this server still is one.

use pannier_model::{Index, NodeId};
use pannier_protocol::ToNode;

use crate::io::StreamId;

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
}

impl Quorum {
    /// Keeps it until a quorum has confirmed that this server still leads.
    pub fn hold(&mut self, pending: Pending) {
        self.waiting.push(pending);
    }

    /// Returns whether the quorum is to be asked now.
    pub fn begin_round(&mut self) -> bool {
        let is_due = self.asked.is_empty() && !self.waiting.is_empty();
        if is_due {
            self.asked = std::mem::take(&mut self.waiting);
        }
        is_due
    }

    /// Returns what the answer counts for.
    pub fn end_round(&mut self) -> Vec<Pending> {
        std::mem::take(&mut self.asked)
    }
}
