//! The supervisor's child: from the fork to the task's program.

use std::convert::Infallible;
use std::fs::{self, Permissions};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use pannier_driver::error::{Context, DriverError, Result};
use pannier_linux::sys;
use rustix::event::{PollFd, PollFlags};
use rustix::process::{DumpableBehavior, Pid, Signal, WaitOptions};
use rustix::thread::{CpuSet, LinkNameSpaceType, UnshareFlags, sched_setaffinity};

use super::{identity, root};
use crate::plan::ProcessPlan;

pub struct Child {
    pub pid: Pid,
    /// Carries the error that kept the program from starting, or closes empty when it has started.
    pub setup: PipeReader,
    pub output: [PipeReader; 2],
    /// Present if `pid` is an init process. It takes signal numbers, and gives the task's wait status.
    pub init: Option<UnixStream>,
}

pub fn spawn(plan: &ProcessPlan) -> io::Result<Child> {
    let [(setup, report), (stdout, out), (stderr, err)] = [io::pipe()?, io::pipe()?, io::pipe()?];
    let own_pids = plan.isolation.as_ref().is_some_and(|isolation| isolation.own_pids);
    let (init, supervisor) = own_pids.then(UnixStream::pair).transpose()?.unzip();
    if own_pids {
        sys::unshare(UnshareFlags::NEWPID)?;
    }
    let mut keep = vec![report.as_raw_fd(), out.as_raw_fd(), err.as_raw_fd()];
    keep.extend(supervisor.as_ref().map(AsRawFd::as_raw_fd));
    let pid = sys::fork(&keep, || match (set_up(plan, out, err), supervisor) {
        (Err(error), _) => fail(&report, Err(error)),
        (Ok(program), None) => fail(&report, execute(plan, &program, &plan.args, None)),
        (Ok(program), Some(supervisor)) => be_init(plan, &program, report, &supervisor),
    })?;
    Ok(Child { pid, setup, output: [stdout, stderr], init })
}

/// A reader that expects descriptors takes the first byte along with them, so that one means nothing.
pub fn fail(mut report: impl Write, Err(error): Result<Infallible>) -> i32 {
    let _ = report.write_all(format!("\n{}", serde_json::to_string(&error).unwrap_or_default()).as_bytes());
    127
}

fn set_up(plan: &ProcessPlan, out: PipeWriter, err: PipeWriter) -> Result<PathBuf> {
    join(plan)?;
    rustix::stdio::dup2_stdout(out).and(rustix::stdio::dup2_stderr(err)).doing("capturing output")?;
    if let Some(isolation) = &plan.isolation {
        root::enter(&plan.task_dir, isolation)?;
    }
    settle(plan, &plan.command)
}

/// What each process of a task does while it still sees the host's files.
pub fn join(plan: &ProcessPlan) -> Result<()> {
    // First, so that a frozen cgroup stops everything else.
    plan.cgroup.iter().try_for_each(|cgroup| cgroup.enter_alone()).doing("joining the task's cgroup")?;
    // The agent may be exempt from the out-of-memory killer. Its tasks are not.
    let _ = fs::write("/proc/self/oom_score_adj", plan.oom_score_adj.to_string());
    if !plan.cores.is_empty() {
        let mut cores = CpuSet::new();
        plan.cores
            .iter()
            .map(|core| usize::from(*core))
            .filter(|core| *core < CpuSet::MAX_CPU)
            .for_each(|core| cores.set(core));
        sched_setaffinity(None, &cores).doing("keeping the task to its cores")?;
    }
    rustix::process::setsid().doing("starting a session")?;
    rustix::process::umask(0o022.into());
    if let Some(path) = &plan.network_namespace {
        let namespace = fs::File::open(path).doing("opening the group's network")?;
        rustix::thread::move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))
            .doing("joining the group's network")?;
    }
    Ok(())
}

/// The last steps, within the task's root. It gives the program to run.
pub fn settle(plan: &ProcessPlan, command: &str) -> Result<PathBuf> {
    let home = if plan.isolation.is_some() { Path::new("/") } else { &plan.task_dir };
    let work_dir = plan.work_dir.as_deref().unwrap_or(home);
    std::env::set_current_dir(work_dir)
        .map_err(|error| DriverError::invalid(format!("cannot work in {}: {error}", work_dir.display())))?;
    if let Some(user) = &plan.user {
        identity::assume(user, plan.isolation.as_ref()).doing(format_args!("becoming the user {}", user.name))?;
    }
    // No task runs unsupervised. A change of user clears this, so it comes after.
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL)).doing("tying the task to its supervisor")?;
    find_program(plan, home, command)
}

/// Looks in `local/`, in the task's directory, and then along `PATH`.
fn find_program(plan: &ProcessPlan, home: &Path, command: &str) -> Result<PathBuf> {
    let path = plan.env.get("PATH").filter(|_| !command.contains('/'));
    let places = [home.join("local"), home.into()].into_iter().chain(path.into_iter().flat_map(std::env::split_paths));
    places.map(|place| place.join(command)).find(|program| program.is_file()).ok_or_else(|| {
        let place = if plan.isolation.is_some() { "in the task's root; see chroot_env" } else { "on this node" };
        DriverError::invalid(format!("the command {command:?} was not found {place}"))
    })
}

/// Downloads and templates lack the executable bit. It is added only inside the task's own `local/`.
pub fn make_executable(task_dir: &Path, command: &str) {
    let name = command.trim_start_matches('/');
    let name = name.strip_prefix("local/").unwrap_or(name);
    let confined = rustix::fs::ResolveFlags::BENEATH | rustix::fs::ResolveFlags::NO_SYMLINKS;
    let flags = rustix::fs::OFlags::NONBLOCK | rustix::fs::OFlags::CLOEXEC;
    let open = |dir| Ok(rustix::fs::openat2(dir, Path::new("local").join(name), flags, 0.into(), confined)?);
    if let Ok(file) = fs::File::open(task_dir).and_then(open).map(fs::File::from)
        && let Ok(metadata) = file.metadata()
        && metadata.is_file()
        && metadata.permissions().mode() & 0o111 == 0
    {
        let _ = file.set_permissions(Permissions::from_mode(metadata.permissions().mode() & 0o777 | 0o111));
    }
}

pub fn execute(
    plan: &ProcessPlan,
    program: &Path,
    args: &[String],
    more_env: Option<(&str, &str)>,
) -> Result<Infallible> {
    sys::reset_signals();
    let error = Command::new(program).args(args).env_clear().envs(&plan.env).envs(more_env).exec();
    let message = format!("cannot run {}: {error}", program.display());
    Err(match error.raw_os_error() {
        Some(libc::EAGAIN | libc::ENOMEM | libc::ETXTBSY | libc::EIO) => DriverError::system(message),
        Some(libc::ENOENT) => DriverError::invalid(format!("{message}; its interpreter or loader is missing")),
        _ => DriverError::invalid(message),
    })
}

/// PID 1 ignores signals that it has no handler for, and must reap orphans. Few programs expect that, so this does it.
fn be_init(plan: &ProcessPlan, program: &Path, report: PipeWriter, supervisor: &UnixStream) -> i32 {
    let start = || -> io::Result<_> {
        // Otherwise the task could reach the agent's binary through /proc/1.
        rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        let deaths = sys::signal_fd(libc::SIGCHLD)?;
        Ok((deaths, sys::fork(&[report.as_raw_fd()], || fail(&report, execute(plan, program, &plan.args, None)))?))
    };
    let (deaths, task) = match start().doing("starting the task") {
        Ok(started) => started,
        Err(error) => return fail(&report, Err(error)),
    };
    drop(report);
    relay(task, &deaths, supervisor).map_or(127, |()| 0)
}

/// When this returns, init exits, and the kernel kills the rest of the namespace.
fn relay(task: Pid, deaths: &OwnedFd, mut supervisor: &UnixStream) -> io::Result<()> {
    loop {
        let mut fds = [PollFd::new(deaths, PollFlags::IN), PollFd::new(supervisor, PollFlags::IN)];
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut fds, None))?;
        if !fds[1].revents().is_empty() {
            let mut signal = [0];
            supervisor.read_exact(&mut signal)?;
            sys::kill_child(task, signal[0].into());
        }
        let _ = rustix::io::read(deaths, &mut [0; 128]);
        while let Some((pid, status)) = rustix::process::wait(WaitOptions::NOHANG)? {
            if pid == task {
                return supervisor.write_all(&status.as_raw().to_ne_bytes());
            }
        }
    }
}
