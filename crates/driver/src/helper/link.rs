//! The agent's connection to one helper.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::Mutex;

use super::event::Event;
use crate::state::StateDir;

/// In the task's state directory.
pub(super) const SOCKET: &str = "helper.sock";

/// Events come in, and orders of one byte go out.
pub struct Link {
    events: tokio::io::Lines<BufReader<OwnedReadHalf>>,
    pub orders: Arc<Mutex<OwnedWriteHalf>>,
    /// Set once a supervisor has said that its task runs. It is for statistics only.
    pub helper_pid: Arc<OnceLock<i32>>,
}

impl Link {
    /// `None` proves that the directory has no helper, and that none is on its way.
    pub fn connect(dir: &StateDir) -> io::Result<Option<Self>> {
        match dir.with_socket(SOCKET, |path| UnixStream::connect(path)) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {
                Ok(None)
            }
            other => Self::over(other?).map(Some),
        }
    }

    pub fn over(stream: UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        let (events, orders) = tokio::net::UnixStream::from_std(stream)?.into_split();
        let events = BufReader::with_capacity(512, events).lines();
        let orders = Arc::new(Mutex::new(orders));
        Ok(Self { events, orders, helper_pid: Arc::default() })
    }

    /// `None` once the helper is gone. It is safe to cancel.
    pub async fn next(&mut self) -> Option<Event> {
        loop {
            let line = self.events.next_line().await.ok()??;
            match serde_json::from_str(&line) {
                Ok(event) => return Some(event),
                Err(_) => line.parse().into_iter().for_each(|pid| _ = self.helper_pid.set(pid)),
            }
        }
    }
}
