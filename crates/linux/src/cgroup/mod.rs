//! Control groups, v1 and v2. Every public call is synchronous, and none waits for a process.

mod limits;
mod tree;
mod usage;

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};

use self::tree::Layout;
pub use self::tree::Tree;
use crate::mounts::absent_is_ok;

/// Keeps a thaw from being undone by a repeat of the freeze that it ends.
static THAWING: Mutex<()> = Mutex::new(());

/// A cgroup with all below it. One that does not exist is empty and thawed, and freezing it does nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cgroup {
    layout: Layout,
    path: PathBuf,
}

impl Cgroup {
    /// Relative to the root of the tree.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Asks for the freeze, which also catches processes that join later. [`Self::is_frozen`] says when it is complete.
    pub fn freeze(&self) -> io::Result<()> {
        self.set_freezer("FROZEN", "1")
    }

    pub fn thaw(&self) -> io::Result<()> {
        let _turn = THAWING.lock().unwrap_or_else(PoisonError::into_inner);
        self.set_freezer("THAWED", "0")
    }

    /// Whether every process has stopped. One inside a write to a hung disk has not.
    pub fn is_frozen(&self) -> io::Result<bool> {
        match self.layout {
            Layout::V1 { .. } => self.finish_v1_freeze().and_then(|()| self.has_line("freezer.state", "FROZEN")),
            Layout::V2(_) => self.has_line("cgroup.events", "frozen 1"),
        }
    }

    /// v1 visits each process once. One that was just entering `vfork` then waits for its frozen child, and counts as
    /// running for ever. A second visit finds it asleep.
    fn finish_v1_freeze(&self) -> io::Result<()> {
        let _turn = THAWING.lock().unwrap_or_else(PoisonError::into_inner);
        let is_unfinished =
            self.has_line("freezer.state", "FREEZING")? && self.has_line("freezer.self_freezing", "1")?;
        if is_unfinished { self.freeze() } else { Ok(()) }
    }

    /// The cgroup that this one is in.
    pub fn parent(&self) -> Option<Self> {
        let path = self.path.parent().filter(|path| !path.as_os_str().is_empty())?;
        Some(Self { layout: self.layout.clone(), path: path.into() })
    }

    /// The processes here and below.
    pub fn members(&self) -> io::Result<Vec<Pid>> {
        members(&self.freezer())
    }

    /// Each directory here and below in the hierarchy of version 2, with its own processes.
    pub fn members_by_v2_dir(&self) -> io::Result<Vec<(PathBuf, Vec<Pid>)>> {
        let Some(top) = self.directories().find(|dir| dir.join("cgroup.controllers").exists()) else {
            return Ok(Vec::new());
        };
        subtree(&top)?.into_iter().map(|dir| own_members(&dir).map(|pids| (dir, pids))).collect()
    }

    /// Whether a freeze has been asked for, complete or not.
    pub fn is_freezing(&self) -> io::Result<bool> {
        match self.layout {
            // One read, because the state moves from the first to the second by itself.
            Layout::V1 { .. } => {
                Ok(["FREEZING", "FROZEN"].contains(&read(self.freezer().join("freezer.state"))?.trim()))
            }
            Layout::V2(_) => self.has_line("cgroup.freeze", "1"),
        }
    }

    pub fn is_empty(&self) -> io::Result<bool> {
        match self.layout {
            // In this order, because killed processes move from the first to the second.
            Layout::V1 { .. } => Ok(members(&self.freezer())?.is_empty() && members(&self.dying())?.is_empty()),
            Layout::V2(_) => Ok(!self.has_line("cgroup.events", "populated 1")?),
        }
    }

    /// Freezes, then kills: no process runs its own code again. Repeat it until [`Self::is_empty`].
    ///
    /// The cgroup stays frozen, so that a start which was already under way cannot run either.
    pub fn kill_frozen(&self) -> io::Result<()> {
        self.freeze()?;
        self.kill()
    }

    /// Moves the calling process here, with all its threads.
    pub fn enter(&self) -> io::Result<()> {
        self.create()?;
        self.directories().try_for_each(|directory| write(directory.join("cgroup.procs"), "0"))
    }

    /// As [`Self::enter`] for a process with one thread, which under v1 avoids a slow global lock.
    pub fn enter_alone(&self) -> io::Result<()> {
        self.directories().try_for_each(|directory| {
            write(directory.join("tasks"), "0").or_else(|_| write(directory.join("cgroup.procs"), "0"))
        })
    }

    pub fn create(&self) -> io::Result<()> {
        self.directories().try_for_each(fs::create_dir_all)
    }

    /// Fails if a process is left.
    pub fn remove(&self) -> io::Result<()> {
        for top in self.layout.all().iter().map(|root| root.join(&self.path)).chain([self.dying()]) {
            subtree(&top)?.iter().rev().try_for_each(|directory| absent_is_ok(fs::remove_dir(directory)))?;
        }
        Ok(())
    }

    /// Kills every member, and leaves the cgroup as frozen or thawed as it was.
    pub fn kill(&self) -> io::Result<()> {
        let is_v1 = matches!(self.layout, Layout::V1 { .. });
        if !is_v1 && write(self.freezer().join("cgroup.kill"), "1").is_ok() {
            return Ok(());
        }
        let must_thaw = is_v1 && self.is_freezing()?;
        // Batches bound the open descriptors.
        for batch in members(&self.freezer())?.chunks(128) {
            let handles: Vec<_> = batch.iter().map(|pid| (pid, pidfd_open(*pid, PidfdFlags::empty()))).collect();
            // A PID that is still listed after its descriptor was opened has not been reused by a stranger.
            let still = members(&self.freezer())?;
            for (pid, handle) in handles.into_iter().filter(|(pid, _)| still.contains(pid)) {
                match handle.and_then(|handle| pidfd_send_signal(handle, Signal::KILL)) {
                    Ok(()) if must_thaw => self.thaw_killed(*pid)?,
                    Ok(()) | Err(rustix::io::Errno::SRCH) => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(())
    }

    /// Kills the members that are in one session. Processes outside the cgroup are safe, whatever `leader` is.
    pub fn kill_session(&self, leader: Pid) {
        // A later round catches what was forked during the one before.
        for _ in 0..3 {
            for pid in members(&self.freezer()).unwrap_or_default() {
                if let Ok(handle) = pidfd_open(pid, PidfdFlags::empty())
                    // SAFETY: it touches no memory. It gives 0 for a leader outside this PID namespace.
                    && unsafe { libc::getsid(pid.as_raw_nonzero().get()) } == leader.as_raw_nonzero().get()
                {
                    let _ = pidfd_send_signal(handle, Signal::KILL);
                }
            }
        }
    }

    /// Under v1 a frozen process dies only once it is thawed. Moving it out thaws it alone.
    fn thaw_killed(&self, pid: Pid) -> io::Result<()> {
        fs::create_dir_all(self.dying())?;
        match write(self.dying().join("cgroup.procs"), &pid.as_raw_nonzero().to_string()) {
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(()),
            other => other,
        }
    }

    fn dying(&self) -> PathBuf {
        self.freezer().with_added_extension("dying")
    }

    fn freezer(&self) -> PathBuf {
        self.layout.freezer().join(&self.path)
    }

    fn directories(&self) -> impl Iterator<Item = PathBuf> {
        self.layout.joined().iter().map(|root| root.join(&self.path))
    }

    fn set_freezer(&self, v1: &str, v2: &str) -> io::Result<()> {
        absent_is_ok(match self.layout {
            Layout::V1 { .. } => write(self.freezer().join("freezer.state"), v1),
            Layout::V2(_) => write(self.freezer().join("cgroup.freeze"), v2),
        })
    }

    fn has_line(&self, file: &str, wanted: &str) -> io::Result<bool> {
        Ok(read(self.freezer().join(file))?.lines().any(|line| line == wanted))
    }
}

fn write(file: PathBuf, value: &str) -> io::Result<()> {
    OpenOptions::new().write(true).open(file)?.write_all(value.as_bytes())
}

/// A cgroup that is removed while its file is open gives `ENODEV`.
fn read(file: PathBuf) -> io::Result<String> {
    match fs::read_to_string(file) {
        Err(error) if error.raw_os_error() == Some(libc::ENODEV) => Ok(String::new()),
        other => absent_is_ok(other),
    }
}

/// A directory and those below it, parents first.
fn subtree(top: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = vec![top.to_owned()];
    let mut next = 0;
    while let Some(directory) = found.get(next) {
        let entries = absent_is_ok(fs::read_dir(directory).map(Some))?.into_iter().flatten().flatten();
        found.extend(
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
        );
        next += 1;
    }
    Ok(found)
}

fn members(top: &Path) -> io::Result<Vec<Pid>> {
    let mut found = Vec::new();
    for directory in subtree(top)? {
        found.extend(own_members(&directory)?);
    }
    Ok(found)
}

fn own_members(directory: &Path) -> io::Result<Vec<Pid>> {
    Ok(read(directory.join("cgroup.procs"))?.lines().filter_map(|line| Pid::from_raw(line.parse().ok()?)).collect())
}
