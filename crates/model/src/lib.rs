//! The nouns of a cluster: jobs, nodes, allocations, volumes and attachments. No I/O.
//!
//! These types are stored and sent by field name, so a new field needs a default and no field is renamed.

mod alloc;
mod assignment;
mod attachment;
mod ids;
mod job;
mod node;
mod plugin;
mod random;
mod registration;
mod reschedule;
mod scheduling;
mod time;
mod variable;
mod version;
mod volume;

pub use alloc::*;
pub use assignment::*;
pub use attachment::*;
pub use ids::*;
pub use job::*;
pub use node::*;
pub use plugin::*;
pub use random::*;
pub use registration::*;
pub use reschedule::*;
pub use scheduling::*;
pub use time::*;
pub use variable::*;
pub use version::*;
pub use volume::*;

/// Appends to a history, forgetting the oldest entries beyond `limit`.
pub fn push_bounded<T>(history: &mut Vec<T>, entry: T, limit: usize) {
    history.push(entry);
    history.drain(..history.len().saturating_sub(limit));
}
