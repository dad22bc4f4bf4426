//! The process that forks helpers, and the agent's side of it.

use std::io::{self, BufRead, BufReader};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::Stdio;

use pannier_linux::mounts::absent_is_ok;
use pannier_linux::{Cgroup, sys};
use serde::Serialize;
use tokio::io::{AsyncWriteExt, Interest};
use tokio::process::{Child, Command};
use tokio::sync::Mutex;

use super::link::{Link, SOCKET};
use super::passing;
use crate::state::StateDir;

const NAME: &str = "pannier-helper";

/// A kind of helper that a driver needs.
#[derive(Clone, Copy)]
pub struct Helper {
    /// One word, which no other kind has.
    pub name: &'static str,
    /// Gets its plan as JSON, the socket on which later agents connect, and the agent that launched it.
    pub run: fn(&str, &UnixListener, UnixStream),
}

/// If this process was started as the launcher, does that job and exits. Call it before any thread is started.
pub fn serve_if_asked(helpers: &[Helper]) {
    if std::env::args_os().next().is_some_and(|name| name == NAME) {
        serve(helpers);
    }
}

/// The first connection brings the helper's name and plan. If the agent died before that was whole, nothing starts.
fn help(helpers: &[Helper], listener: UnixListener) {
    let Ok((agent, _)) = listener.accept() else { return };
    let mut line = String::new();
    let _ = BufReader::new(&agent).read_line(&mut line);
    if let Some((name, plan)) = line.split_once(' ')
        && let Some(helper) = helpers.iter().find(|helper| helper.name == name)
    {
        (helper.run)(plan, &listener, agent);
    }
}

/// Forks a helper for each listening socket that arrives on standard input, until the agent closes it.
fn serve(helpers: &[Helper]) -> ! {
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
            help(helpers, listener.into());
            0
        });
    }
    std::process::exit(0)
}

/// The agent's end of the launcher, which it starts when it first needs it.
#[derive(Debug)]
pub struct Launcher {
    program: PathBuf,
    home: Option<Cgroup>,
    running: Mutex<Option<(Child, tokio::net::UnixStream)>>,
}

impl Launcher {
    pub fn new(program: PathBuf, home: Option<Cgroup>) -> Self {
        Self { program, home, running: Mutex::new(None) }
    }

    /// Starts a helper that listens in `dir`, and gives it its plan.
    pub async fn launch(&self, dir: &StateDir, helper: Helper, plan: &(impl Serialize + Sync)) -> io::Result<Link> {
        let listener = dir.with_socket(SOCKET, |path| {
            absent_is_ok(std::fs::remove_file(path))?;
            UnixListener::bind(path)
        })?;
        let link = Link::connect(dir)?.ok_or(io::ErrorKind::ConnectionRefused)?;
        self.hand_over(listener).await?;
        let line = format!("{} {}\n", helper.name, serde_json::to_string(plan)?);
        link.orders.lock().await.write_all(line.as_bytes()).await?;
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
