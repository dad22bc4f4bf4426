//! The processes that outlive the agent.
//!
//! The agent runs its own binary once more as the *launcher*, which has one thread and almost no heap. For each task
//! the launcher forks a helper that shares nearly all its pages, such as a *supervisor* for a process, or a *log pump*
//! for a container. The agent makes the helper's listening socket and passes it on, so from before the fork until the
//! helper's end, a connection succeeds. No PID is ever stored.

mod event;
mod launcher;
mod link;
mod logs;
pub mod passing;

pub use self::event::{Event, KILL_ALL};
pub use self::launcher::{Helper, Launcher, serve_if_asked};
pub use self::link::Link;
pub use self::logs::{Log, LogPlan};
