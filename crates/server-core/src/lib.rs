//! What a leader decides about its nodes' streams and leases, and about its fellow servers. No I/O.
//!
//! The server and the simulator both drive a [`Term`]: they hand it each [`Event`] with the time, and carry out the
//! [`Effect`]s that it returns, in order.

mod admission;
mod briefings;
mod digests;
mod io;
mod leases;
mod locks;
mod quorum;
mod sessions;
mod term;
mod upgrade;

pub use digests::{Verdict, judge_digests};
pub use io::{Effect, Event, Rejection, StreamId, Timer};
pub use locks::LockClocks;
pub use term::{Settings, Term};
pub use upgrade::{Fellow, Upgrade, UpgradeStep};
