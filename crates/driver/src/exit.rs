//! The end of a run.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// How a run ended. By the time anyone sees this, all its processes are gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// 128 plus the signal if one ended it, and -1 if the status was lost.
    pub code: i32,
    pub signal: Option<i32>,
    pub oom_killed: bool,
    /// Why there is no real status, such as a reboot.
    pub lost: Option<String>,
    pub finished_at: SystemTime,
}

impl Exit {
    pub fn success(&self) -> bool {
        self.code == 0
    }

    pub fn new(code: i32, signal: Option<i32>, oom_killed: bool) -> Self {
        Self { code, signal, oom_killed: oom_killed && code != 0, lost: None, finished_at: SystemTime::now() }
    }

    pub fn of_process(status: ExitStatus, oom_killed: bool) -> Self {
        Self::new(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)), status.signal(), oom_killed)
    }

    pub fn lost(why: impl Into<String>) -> Self {
        Self { lost: Some(why.into()), ..Self::new(-1, None, false) }
    }
}
