//! Says in plain sentences what a job, an allocation, a volume or a node waits for. No I/O.
//!
//! It asks the planner's own functions what is in the way, so an answer cannot differ from what the leader will do.

mod alloc;
mod concerns;
mod copies;
mod crash;
mod disk;
mod doctor;
mod errand;
mod failover;
mod handover;
mod health;
mod host_volume;
mod job;
mod lost_node;
mod network_fence;
mod node;
mod notices;
mod oldest;
mod pace;
mod restore;
mod survey;
mod transfer;
mod volume;

use pannier_model::{Allocation, DiskId, Loss, NodeId, NodeLabel, Span, Timestamp};
use pannier_state::State;

pub use concerns::{Concern, Sight};
pub use copies::{copies_of, sound_copies};
pub use crash::crashes_of;
pub use doctor::{Examination, Protection, ServerStanding, diagnose, fencing_limit};
pub use failover::{Fleet, failover_of, proof_of};
pub use handover::{Handover, Milestone, Progress, Stride};
pub use volume::stage_of;

/// Answers about one state at one moment.
#[derive(Clone, Copy)]
pub struct Explainer<'a> {
    state: &'a State,
    now: Timestamp,
}

impl<'a> Explainer<'a> {
    /// It explains this state, with ages counted up to `now`.
    pub fn new(state: &'a State, now: Timestamp) -> Self {
        Self { state, now }
    }

    fn node_name(&self, id: NodeId) -> String {
        match self.state.node(id) {
            Some(node) => format!("node {}", NodeLabel::from(&*node.facts)),
            None => format!("node {}", id.short()),
        }
    }

    fn loss_of(&self, node: NodeId) -> Option<Loss> {
        self.state.node(node)?.loss
    }

    /// Clocks differ, so a moment that seems to lie ahead was just now.
    fn age(&self, moment: Timestamp) -> Span {
        (self.now - moment).max(Span::ZERO).rounded()
    }

    fn time_until(&self, moment: Timestamp) -> Span {
        (moment - self.now).max(Span::ZERO).rounded()
    }
}

fn alloc_name(alloc: &Allocation) -> String {
    format!("allocation {} ({})", alloc.id.short(), alloc.name())
}

fn disk_name(disk: &DiskId) -> String {
    format!("disk {:?}", disk.external_id)
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
