//! The processes that outlive the agent.
//!
//! The agent runs its own binary once more as the *launcher*, which has one thread and almost no heap. For each task
//! the launcher forks a helper that shares nearly all its pages: a *supervisor* for a process, or a *log pump* for a
//! container. The agent makes the helper's listening socket and passes it on, so from before the fork until the
//! helper's end, a connection succeeds. No PID is ever stored.

mod guests;
mod identity;
mod launcher;
mod logs;
mod passing;
mod plan;
mod pump;
mod root;
mod spawn;
mod supervisor;
mod sys;
mod syscalls;

use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixListener;

pub(crate) use self::guests::request as request_command;
pub(crate) use self::identity::User;
pub use self::identity::host_ids;
pub(crate) use self::launcher::{Launcher, Link};
pub(crate) use self::plan::*;

/// If this process was started as the launcher, does that job and exits. Call it before any thread is started.
pub fn run_helper_if_asked() {
    if std::env::args_os().next().is_some_and(|name| name == launcher::NAME) {
        launcher::serve(help);
    }
}

/// The first connection brings the plan. If the agent died before it was whole, nothing is started.
fn help(listener: UnixListener) {
    let Ok((agent, _)) = listener.accept() else { return };
    let mut line = String::new();
    let _ = BufReader::new(&agent).read_line(&mut line);
    match serde_json::from_str(&line) {
        Ok(Plan::Process(plan)) => supervisor::run(&plan, &listener, agent),
        Ok(Plan::Pump(plan)) => pump::run(&plan, &listener, agent),
        Err(_) => {}
    }
}
