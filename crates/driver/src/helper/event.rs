//! What the agent and a helper say to each other. A helper may be of an older release, so these only ever grow.

use std::io::Write;
use std::os::unix::net::UnixStream;

use serde::{Deserialize, Serialize};

use crate::error::DriverError;
use crate::exit::Exit;

/// From a helper, one line of JSON each. A line that is a number is the helper's PID.
///
/// The agent answers with single bytes: a signal's number, or [`KILL_ALL`].
#[derive(Serialize, Deserialize)]
pub enum Event {
    Running,
    Failed(DriverError),
    Exited(Exit),
}

pub const KILL_ALL: u8 = 0;

impl Event {
    /// An agent that has gone away will ask again.
    pub fn tell(&self, mut agent: &UnixStream) {
        let mut line = serde_json::to_vec(self).unwrap_or_default();
        line.push(b'\n');
        let _ = agent.write_all(&line);
    }
}
