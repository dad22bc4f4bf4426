//! Further commands in a running task. The supervisor starts them, since it alone still has the task's environment.
//!
//! Each connection to its second socket brings one *setup* socket. There the agent writes what to run, and gets the
//! command's standard streams, and then an error or the end. The connection carries the exit, and its end is a kill.

use std::convert::Infallible;
use std::io::{self, BufRead, BufReader};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::ExitStatus;

use pannier_driver::error::{Context, DriverError, Result};
use pannier_driver::helper::{Event, Link, passing};
use pannier_driver::state::StateDir;
use pannier_driver::{ExecSpec, Exit};
use pannier_linux::sys;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, PidfdFlags, Signal};
use rustix::pty::OpenptFlags;
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::termios::Winsize;
use rustix::thread::ThreadNameSpaceType;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};

use super::spawn;
use crate::plan::{Isolation, ProcessPlan};

const SOCKET: &str = "exec.sock";

/// The agent's side. It gives the terminal, or the pipes for standard input, output and error.
pub(crate) async fn request(dir: &StateDir, spec: &ExecSpec) -> Result<(Link, Vec<OwnedFd>)> {
    let asked = async {
        let connection = dir.with_socket(SOCKET, |path| UnixStream::connect(path))?;
        let (mut setup, theirs) = tokio::net::UnixStream::pair()?;
        passing::send(&connection, &[theirs.as_fd()])?;
        drop(theirs);
        setup.write_all(&[serde_json::to_vec(spec)?, b"\n".into()].concat()).await?;
        let streams = setup.async_io(Interest::READABLE, || passing::receive(&setup)).await?;
        let mut report = Vec::new();
        setup.read_to_end(&mut report).await?;
        io::Result::Ok((Link::over(connection)?, streams, serde_json::from_slice::<DriverError>(&report).ok()))
    };
    match asked.await {
        Ok((_, _, Some(error))) => Err(error),
        Ok((link, streams, None)) if !streams.is_empty() => Ok((link, streams)),
        Ok(_) => Err(DriverError::not_running()),
        Err(error) => Err(error).doing("reaching the task's supervisor"),
    }
}

pub(super) struct Guests {
    listener: UnixListener,
    /// Not yet reaped, so their PIDs are still theirs.
    running: Vec<(Pid, UnixStream)>,
}

impl Guests {
    pub fn listen(dir: &StateDir) -> io::Result<Self> {
        let listener = dir.with_socket(SOCKET, |path| UnixListener::bind(path))?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, running: Vec::new() })
    }

    pub fn watched(&self) -> impl Iterator<Item = PollFd<'_>> {
        let hangups = self.running.iter().map(|(_, agent)| PollFd::new(agent, PollFlags::RDHUP));
        hangups.chain([PollFd::new(&self.listener, PollFlags::IN)])
    }

    /// Starts those that are asked for, if `task` still runs, and kills those that were given up.
    pub fn attend(&mut self, plan: &ProcessPlan, task: Option<Pid>) {
        while let Ok((agent, _)) = self.listener.accept() {
            if let Some(Ok(guest)) = task.map(|task| start(plan, task, &agent)) {
                self.running.push((guest, agent));
            }
        }
        for (guest, _) in self.running.extract_if(.., |(_, agent)| has_hung_up(agent)) {
            sys::kill_child(guest, libc::SIGKILL);
            let _ = rustix::process::kill_process_group(guest, Signal::KILL);
            plan.cgroup.iter().for_each(|cgroup| cgroup.kill_session(guest));
        }
    }

    pub fn note_exit(&mut self, pid: Pid, status: ExitStatus) {
        for (_, agent) in self.running.extract_if(.., |(guest, _)| *guest == pid) {
            Event::Exited(Exit::of_process(status, false)).tell(&agent);
        }
    }
}

fn has_hung_up(agent: &UnixStream) -> bool {
    let ready = rustix::event::poll(&mut [PollFd::new(agent, PollFlags::RDHUP)], Some(&Timespec::default()));
    ready.is_ok_and(|ready| ready > 0)
}

/// The supervisor's children are born in the task's PID namespace.
fn start(plan: &ProcessPlan, task: Pid, agent: &UnixStream) -> io::Result<Pid> {
    let task = plan.isolation.as_ref().map(|_| rustix::process::pidfd_open(task, PidfdFlags::empty())).transpose()?;
    let keep: Vec<_> = task.iter().map(AsRawFd::as_raw_fd).chain([agent.as_raw_fd()]).collect();
    sys::fork(&keep, || {
        let Some(setup) = passing::receive(agent).ok().and_then(|mut fds| fds.pop()) else { return 127 };
        let setup = UnixStream::from(setup);
        spawn::fail(&setup, become_command(plan, task.as_ref(), &setup))
    })
}

fn become_command(plan: &ProcessPlan, task: Option<&OwnedFd>, setup: &UnixStream) -> Result<Infallible> {
    let mut line = String::new();
    setup
        .set_nonblocking(false)
        .and_then(|()| BufReader::new(setup).read_line(&mut line))
        .doing("reading the command")?;
    let spec: ExecSpec = serde_json::from_str(&line).map_err(|_| DriverError::system("the command was cut short"))?;
    let (command, args) = spec.argv.split_first().ok_or_else(|| DriverError::invalid("no command was given"))?;

    spawn::join(plan)?;
    if let Some((task, isolation)) = task.zip(plan.isolation.as_ref()) {
        rustix::thread::move_into_thread_name_spaces(task.as_fd(), own_namespaces(isolation))
            .doing("entering the task's namespaces")?;
    }
    let streams = if spec.has_terminal { open_terminal(task.is_some()) } else { open_pipes() };
    let streams = streams.doing("making the command's standard streams")?;
    passing::send(setup, &streams.iter().map(AsFd::as_fd).collect::<Vec<_>>()).doing("reaching the agent")?;
    let program = spawn::settle(plan, command)?;
    let terminal = (spec.has_terminal && !plan.env.contains_key("TERM")).then_some(("TERM", "xterm"));
    spawn::execute(plan, &program, args, terminal)
}

fn own_namespaces(isolation: &Isolation) -> ThreadNameSpaceType {
    let mut own = ThreadNameSpaceType::MOUNT;
    own.set(ThreadNameSpaceType::INTER_PROCESS_COMMUNICATION, isolation.own_ipc);
    own.set(ThreadNameSpaceType::HOST_NAME_AND_NIS_DOMAIN_NAME, isolation.hostname.is_some());
    own
}

fn open_pipes() -> io::Result<Vec<OwnedFd>> {
    let [(input, feeder), (stdout, out), (stderr, err)] = [io::pipe()?, io::pipe()?, io::pipe()?];
    dup2_stdin(input).and(dup2_stdout(out)).and(dup2_stderr(err))?;
    Ok(vec![feeder.into(), stdout.into(), stderr.into()])
}

/// In a task's own root it comes from the task's `/dev/pts`, so that it has a name there.
fn open_terminal(has_own_root: bool) -> io::Result<Vec<OwnedFd>> {
    let multiplexer = if has_own_root { "/dev/pts/ptmx" } else { "/dev/ptmx" };
    let outer = rustix::fs::open(multiplexer, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
    rustix::pty::unlockpt(&outer)?;
    rustix::termios::tcsetwinsize(&outer, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 })?;
    let inner = rustix::pty::ioctl_tiocgptpeer(&outer, OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    rustix::process::ioctl_tiocsctty(&inner)?;
    dup2_stdin(&inner).and(dup2_stdout(&inner)).and(dup2_stderr(&inner))?;
    Ok(vec![outer])
}
