//! The process that forks helpers, and the agent's side of it.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, OnceLock};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::process::{Child, Command};
use tokio::sync::Mutex;

use super::{Event, Plan, passing, sys};
use crate::Cgroup;
use crate::mounts::absent_is_ok;
use crate::state::StateDir;

pub(super) const NAME: &str = "pannier-helper";
const SOCKET: &str = "helper.sock";

/// Forks a helper for each listening socket that arrives on standard input, until the agent closes it.
pub(super) fn serve(help: fn(UnixListener)) -> ! {
    sys::close_all_but(&[]);
    let _ = rustix::process::setsid();
    let _ = rustix::thread::set_name(c"pannier-helper");
    if let Some(home) = std::env::args().nth(1).and_then(|text| serde_json::from_str::<Cgroup>(&text).ok()) {
        let _ = home.enter();
    }
    // When the machine shuts down, a helper stays for its task's last output.
    for signal in [libc::SIGCHLD, libc::SIGPIPE, libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        sys::set_ignored(signal, true);
    }
    while let Some(listener) = passing::receive(io::stdin()).ok().and_then(|mut fds| fds.pop()) {
        // If the fork fails, the agent sees its connection close.
        let _ = sys::fork(&[listener.as_raw_fd()], || {
            // A helper that kept the agent's socket open would hide the launcher's death.
            let _ = rustix::stdio::dup2_stdin(io::stdout());
            help(listener.into());
            0
        });
    }
    std::process::exit(0)
}

#[derive(Debug)]
pub(crate) struct Launcher {
    program: PathBuf,
    home: Option<Cgroup>,
    running: Mutex<Option<(Child, tokio::net::UnixStream)>>,
}

impl Launcher {
    pub fn new(program: PathBuf, home: Option<Cgroup>) -> Self {
        Self { program, home, running: Mutex::new(None) }
    }

    /// Starts a helper that listens in `dir`, and gives it its plan.
    pub async fn launch(&self, dir: &StateDir, plan: &Plan) -> io::Result<Link> {
        let listener = dir.with_socket(SOCKET, |path| {
            absent_is_ok(std::fs::remove_file(path))?;
            UnixListener::bind(path)
        })?;
        let link = Link::connect(dir)?.ok_or(io::ErrorKind::ConnectionRefused)?;
        self.hand_over(listener).await?;
        let mut line = serde_json::to_vec(plan)?;
        line.push(b'\n');
        link.orders.lock().await.write_all(&line).await?;
        Ok(link)
    }

    pub async fn stop(&self) {
        if let Some((mut child, socket)) = self.running.lock().await.take() {
            drop(socket);
            let _ = child.wait().await;
        }
    }

    async fn hand_over(&self, listener: UnixListener) -> io::Result<()> {
        let mut running = self.running.lock().await;
        if let Some((_, socket)) = &*running
            && send(socket, &listener).await.is_ok()
        {
            return Ok(());
        }
        send(&running.insert(self.spawn()?).1, &listener).await
    }

    fn spawn(&self) -> io::Result<(Child, tokio::net::UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new(&self.program);
        command.arg0(NAME).arg(serde_json::to_string(&self.home)?).env_clear().current_dir("/");
        let child = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        ours.set_nonblocking(true)?;
        Ok((child, ours.try_into()?))
    }
}

async fn send(socket: &tokio::net::UnixStream, listener: &UnixListener) -> io::Result<()> {
    socket.async_io(Interest::WRITABLE, || passing::send(socket, &[listener.as_fd()])).await
}

/// The agent's connection to one helper.
pub(crate) struct Link {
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

    pub(super) fn over(stream: UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        let (events, orders) = tokio::net::UnixStream::from_std(stream)?.into_split();
        let (events, orders) = (BufReader::with_capacity(512, events).lines(), Arc::new(Mutex::new(orders)));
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
