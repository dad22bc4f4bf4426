//! The parent of one `exec` or `raw_exec` task. It stores the output and the exit, and ends after the last process.

pub(crate) mod guests;
mod identity;
mod root;
mod spawn;
mod syscalls;

use std::fs;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use pannier_driver::Exit;
use pannier_driver::error::{Context, DriverError, Result};
use pannier_driver::helper::{Event, Helper, KILL_ALL, Log};
use pannier_driver::state::Started;
use pannier_linux::{Cgroup, sys};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitOptions};

use self::guests::Guests;
use crate::plan::ProcessPlan;

/// Dying processes that are not our children give no signal, so they are looked for this often.
const RECHECK: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

enum Phase {
    Starting(PipeReader),
    Running,
    Failed(DriverError),
}

struct Supervisor<'a> {
    plan: &'a ProcessPlan,
    agents: Vec<UnixStream>,
    guests: Guests,
    deaths: OwnedFd,
    child: Pid,
    init: Option<UnixStream>,
    output: Vec<(PipeReader, Log)>,
    phase: Phase,
    status: Option<ExitStatus>,
    killing: bool,
    earlier_oom_kills: u64,
}

/// The helper that outlives the agent for each task.
pub const SUPERVISOR: Helper = Helper { name: "supervisor", run };

fn run(plan: &str, listener: &UnixListener, agent: UnixStream) {
    let Ok(plan) = &serde_json::from_str::<ProcessPlan>(plan) else { return };
    let (outcome, agents) = match Supervisor::start(plan, listener) {
        Ok(mut supervisor) => {
            supervisor.agents.push(agent);
            (supervisor.supervise(listener), supervisor.agents)
        }
        Err(error) => (Err(error), vec![agent]),
    };
    let _ = match &outcome {
        Ok(exit) => plan.dir.write(exit),
        Err(_) => plan.dir.remove(),
    };
    let event = outcome.map_or_else(Event::Failed, Event::Exited);
    agents.iter().for_each(|agent| event.tell(agent));
}

impl<'a> Supervisor<'a> {
    fn start(plan: &'a ProcessPlan, listener: &UnixListener) -> Result<Self> {
        listener.set_nonblocking(true).doing("listening")?;
        // Orphans come here, so that even without a cgroup none can be missed.
        rustix::process::set_child_subreaper(Some(rustix::process::getpid())).doing("becoming a subreaper")?;
        sys::set_ignored(libc::SIGCHLD, false);
        sys::block_only(&[libc::SIGCHLD]);
        let deaths = sys::signal_fd(libc::SIGCHLD).doing("watching for exits")?;
        let logs = Log::open_both(&plan.logs).doing("opening the task's logs")?;
        let earlier_oom_kills = plan.cgroup.as_ref().map_or(0, Cgroup::oom_kills);
        spawn::make_executable(&plan.task_dir, &plan.command);
        plan.dir.write(&Started::default()).doing("recording the start")?;
        let guests = Guests::listen(&plan.dir).doing("listening")?;
        let child = spawn::spawn(plan).doing("starting a process")?;
        for pipe in &child.output {
            let _ = rustix::io::ioctl_fionbio(pipe, true);
        }
        Ok(Self {
            plan,
            agents: Vec::new(),
            guests,
            deaths,
            child: child.pid,
            init: child.init,
            output: child.output.into_iter().zip(logs).collect(),
            phase: Phase::Starting(child.setup),
            status: None,
            killing: false,
            earlier_oom_kills,
        })
    }

    fn supervise(&mut self, listener: &UnixListener) -> Result<Exit> {
        let status = loop {
            self.sleep(listener);
            let has_children = self.reap();
            self.follow_setup();
            self.copy_output();
            self.accept(listener);
            self.obey();
            self.killing |= self.status.is_some();
            let is_running = matches!(self.phase, Phase::Running) && !self.killing;
            self.guests.attend(self.plan, is_running.then_some(self.child));
            let cgroup = self.plan.cgroup.as_ref();
            match self.status {
                Some(status) if !has_children && cgroup.is_none_or(|it| it.is_empty().unwrap_or(false)) => {
                    break status;
                }
                _ if self.killing => self.kill_all(),
                _ => {}
            }
        };
        // A pipe holds 1 MiB at most. The bound matters if a writer has escaped with the descriptor.
        for _ in 0..64 {
            self.copy_output();
        }
        if let Phase::Failed(error) = &self.phase {
            return Err(error.clone());
        }
        let oom_killed = self.plan.cgroup.as_ref().is_some_and(|it| it.oom_kills() > self.earlier_oom_kills);
        Ok(Exit::of_process(status, oom_killed))
    }

    fn sleep(&self, listener: &UnixListener) {
        let mut fds = vec![listener.as_fd(), self.deaths.as_fd()];
        fds.extend(self.agents.iter().map(AsFd::as_fd).chain(self.output.iter().map(|(pipe, _)| pipe.as_fd())));
        if let Phase::Starting(setup) = &self.phase {
            fds.push(setup.as_fd());
        }
        let mut fds: Vec<_> = fds.into_iter().map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        fds.extend(self.guests.watched());
        let _ = rustix::event::poll(&mut fds, self.killing.then_some(&RECHECK));
    }

    /// Says whether any child is left.
    fn reap(&mut self) -> bool {
        let _ = rustix::io::read(&self.deaths, &mut [0; 128]);
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.child && self.status.is_none() => {
                    let mut bytes = [0; 4];
                    let relayed = self.init.take().and_then(|mut init| init.read_exact(&mut bytes).ok());
                    let raw = relayed.map_or(status.as_raw(), |()| i32::from_ne_bytes(bytes));
                    self.status = Some(ExitStatus::from_raw(raw));
                }
                Ok(Some((pid, status))) => self.guests.note_exit(pid, ExitStatus::from_raw(status.as_raw())),
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    fn follow_setup(&mut self) {
        let Phase::Starting(setup) = &mut self.phase else { return };
        if !is_readable(&*setup) {
            return;
        }
        let mut report = Vec::new();
        let _ = setup.read_to_end(&mut report);
        self.phase = serde_json::from_slice(&report).map_or(Phase::Running, Phase::Failed);
        if let Phase::Running = self.phase {
            self.agents.iter().for_each(announce);
        }
    }

    fn copy_output(&mut self) {
        let mut buffer = [0; 16 << 10];
        self.output.retain_mut(|(pipe, log)| match pipe.read(&mut buffer) {
            Ok(length) => {
                log.write(&buffer[..length]);
                length > 0
            }
            Err(error) => error.kind() == io::ErrorKind::WouldBlock,
        });
    }

    fn accept(&mut self, listener: &UnixListener) {
        while let Ok((agent, _)) = listener.accept() {
            if let Phase::Running = self.phase {
                announce(&agent);
            }
            self.agents.push(agent);
        }
    }

    fn obey(&mut self) {
        let mut orders = Vec::new();
        self.agents.retain(|mut agent| {
            let mut order = [0];
            !is_readable(agent) || agent.read_exact(&mut order).map(|()| orders.extend(order)).is_ok()
        });
        for order in orders {
            match &mut self.init {
                // A frozen process would not act on its `SIGKILL`.
                _ if order == KILL_ALL || i32::from(order) == libc::SIGKILL => self.killing = true,
                _ if self.status.is_some() => {}
                // A frozen init reads nothing, and must not block its supervisor.
                Some(init) => drop(init.set_nonblocking(true).and_then(|()| init.write(&[order]))),
                None => sys::kill_child(self.child, order.into()),
            }
        }
    }

    /// Each round kills the children. Their own children then come here, for the next round.
    fn kill_all(&self) {
        if self.status.is_none() {
            sys::kill_child(self.child, libc::SIGKILL);
        }
        if let Some(cgroup) = &self.plan.cgroup {
            let _ = cgroup.kill();
        }
        let listed = fs::read_to_string("/proc/thread-self/children").unwrap_or_else(|_| every_pid());
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        for pid in listed.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)) {
            // Only a child can be waited for.
            if rustix::process::waitid(WaitId::Pid(pid), peek).is_ok() {
                sys::kill_child(pid, libc::SIGKILL);
            }
        }
    }
}

fn announce(mut agent: &UnixStream) {
    let _ = agent.write_all(format!("{}\n", std::process::id()).as_bytes());
    Event::Running.tell(agent);
}

/// For kernels that do not list a process's children.
fn every_pid() -> String {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.map(|entry| format!("{} ", entry.file_name().display())).collect()
}

fn is_readable(fd: impl AsFd) -> bool {
    rustix::event::poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}
