//! Connections between agents: a preamble that names the version and the purpose, then messages after their lengths.

mod address;
mod channel;
mod preamble;
mod seats;
mod standby;
mod transport;

pub use self::standby::{STANDBY_SILENCE_MAX, stand_by};
pub use address::{DEFAULT_RPC_PORT, DEFAULT_SERF_PORT, resolve};
pub use channel::{Inbox, Outbox, channel};
pub use preamble::Purpose;
pub use seats::{Seat, Seats};
pub use transport::{Arrival, Stream, Transport};
