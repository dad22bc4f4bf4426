//! What all of a user's files share: HCL1 and JSON without expressions, units, and errors that name their place.
//!
//! Callers pass text: nothing here does I/O.

pub mod diagnostic;
pub mod literal;
mod redact;
mod source;
pub mod units;

pub use diagnostic::{Diagnostic, Diagnostics, Parsed, Place, Severity};
pub use source::Source;
