//! A gate on all that the sockets of a cgroup send, in whatever network namespace.
//!
//! A socket keeps its cgroup's program even once its process and the cgroup are gone. So each cgroup has a deadline of
//! its own, and what a killed process has left unsent never leaves.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use crate::bpf::{self, Deadline, Hook};
use crate::{on_kernel_clock, program, while_doing};

/// A cgroup of version 2.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Senders {
    pub dir: PathBuf,
    /// The directory's inode, which tells it from a later one at that path.
    pub id: u64,
}

impl Senders {
    /// `None` once the cgroup has been removed.
    pub fn open(&self) -> io::Result<Option<File>> {
        match File::open(&self.dir) {
            Ok(dir) => Ok((dir.metadata()?.ino() == self.id).then_some(dir)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// Dropping it leaves the gates as they are.
pub struct CgroupGates(BTreeMap<Senders, Option<Deadline>>);

impl CgroupGates {
    /// An earlier process may have left gates on these.
    pub fn inheriting(gated: impl IntoIterator<Item = Senders>) -> Self {
        Self(gated.into_iter().map(|senders| (senders, None)).collect())
    }

    /// Each cgroup may send until its reading of `CLOCK_BOOTTIME`. All others lose their gates.
    pub fn set(&mut self, wanted: &BTreeMap<Senders, Duration>) -> io::Result<()> {
        let mut outcome = Ok(());
        for (senders, open_until) in wanted {
            outcome = outcome.and(self.move_deadline(senders, *open_until));
        }
        let spare: Vec<_> = self.0.keys().filter(|senders| !wanted.contains_key(senders)).cloned().collect();
        for senders in spare {
            outcome = outcome.and(self.remove(&senders));
        }
        outcome.map_err(while_doing("gating a cgroup"))
    }

    fn move_deadline(&mut self, senders: &Senders, open_until: Duration) -> io::Result<()> {
        if let Some(Some(deadline)) = self.0.get(senders) {
            return deadline.set(on_kernel_clock(open_until));
        }
        let Some(dir) = senders.open()? else { return Ok(()) };
        let deadline = Deadline::new()?;
        deadline.set(on_kernel_clock(open_until))?;
        let program = bpf::load(Hook::Cgroup, &program::assemble_for_cgroup(deadline.as_fd())?)?;
        bpf::attach(dir.as_fd(), program.as_fd())?;
        self.0.insert(senders.clone(), Some(deadline));
        Ok(())
    }

    fn remove(&mut self, senders: &Senders) -> io::Result<()> {
        if let Some(dir) = senders.open()? {
            bpf::detach(dir.as_fd())?;
        }
        self.0.remove(senders);
        Ok(())
    }
}
