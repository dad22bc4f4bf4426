//! Decides what a caller may do. It knows no sockets, clocks or secrets: only the state, and who is asking.

mod demands;
mod rights;
mod rule;

pub use rights::{Denial, Rights};
pub use rule::{Place, Rule, Subject};
