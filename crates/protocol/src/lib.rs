//! How agents talk to each other: a preamble that names the version and the purpose, then framed MessagePack.
//!
//! Messages go by field name, so a field can be added with a default and no new version.

mod address;
mod channel;
mod encoding;
mod node;
mod preamble;
mod seats;
mod storage;
mod transport;

pub use address::{DEFAULT_RPC_PORT, DEFAULT_SERF_PORT, resolve};
pub use channel::{Inbox, Outbox, channel};
pub use encoding::{decode, encode, encode_into};
pub use node::*;
pub use preamble::Purpose;
pub use seats::{Seat, Seats};
pub use storage::*;
pub use transport::{Stream, Transport};
