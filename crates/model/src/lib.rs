//! The nouns of a cluster: jobs, nodes, allocations, volumes and attachments. No I/O.
//!
//! These types are stored and sent by field name, so a new field needs a default and no field is renamed.

mod ids;
mod job;
mod time;

pub use ids::*;
pub use job::*;
pub use time::*;
