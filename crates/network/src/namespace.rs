//! Keeps a network namespace alive by mounting it on a file.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use rustix::mount::UnmountFlags;
use rustix::thread::UnshareFlags;

use crate::netlink;

const NSFS_MAGIC: rustix::fs::FsWord = 0x6e73_6673;

pub(crate) fn is_at(path: &Path) -> bool {
    rustix::fs::statfs(path).is_ok_and(|found| found.f_type == NSFS_MAGIC)
}

/// A new one, with its loopback interface up.
pub(crate) fn create(path: &Path) -> io::Result<()> {
    let enter = || {
        // SAFETY: only unsharing descriptors could harm the other threads.
        unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET) }?;
        netlink::bring_up("lo")?;
        keep(&["/proc/thread-self/ns/net".into()], path)
    };
    // The thread ends with the call, so nothing else ever runs in the namespace by accident.
    std::thread::scope(|scope| std::thread::Builder::new().spawn_scoped(scope, enter)?.join().map_err(|_| Errno::IO)?)
}

/// Takes the first of the paths that leads to a namespace.
pub(crate) fn keep(candidates: &[PathBuf], path: &Path) -> io::Result<()> {
    let source = candidates.iter().find(|candidate| is_at(candidate));
    let source = source.ok_or_else(|| io::Error::other("the agent sees neither Docker's mounts nor its processes"))?;
    File::create(path)?;
    Ok(rustix::mount::mount_bind(source, path)?)
}

/// Lazily, because a namespace has nothing to flush, and a starting task may have it open.
pub(crate) fn release(path: &Path) -> io::Result<()> {
    while is_at(path) {
        rustix::mount::unmount(path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)?;
    }
    Ok(())
}
