//! How agents talk to each other: a preamble that names the version and the purpose, then framed MessagePack.
//!
//! Messages go by field name, so a field can be added with a default and no new version.

mod address;
mod channel;
mod encoding;
mod node;
mod preamble;
mod storage;

pub use address::{DEFAULT_RPC_PORT, DEFAULT_SERF_PORT, resolve};
pub use channel::{Inbox, Outbox, channel};
pub use encoding::{decode, encode};
pub use node::*;
pub use preamble::{Purpose, accept, dial};
pub use storage::*;
