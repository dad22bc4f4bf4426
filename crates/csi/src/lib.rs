//! Talks to CSI plugins.
//!
//! [`Client`] makes a call and says what became of it. It never retries and never judges an error code:
//! plugins disagree on those, so that is the caller's policy. [`proto`] also has the server side, for plugins.

mod addons;
mod client;
mod connection;
mod error;
pub mod proto;
mod socket;
mod types;
mod upkeep;
mod wire;

pub use addons::{AddonsClient, FenceOrder};
pub use client::Client;
pub use error::{CallError, Code, GrpcCode};
pub use socket::SocketPath;
pub use types::*;
