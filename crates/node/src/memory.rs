//! Directories that are kept in memory, so that secrets reach no disk.

use std::ffi::CString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use pannier_linux::mounts;
use rustix::io::Errno;
use rustix::mount::{MountFlags, UnmountFlags};

/// An agent without root keeps the plain directory.
pub(crate) fn mount(dir: &Path, mebibytes: u32, mode: u32) -> io::Result<()> {
    if has_own_file_system(dir)? {
        return Ok(());
    }
    let options = CString::new(format!("size={mebibytes}m,mode={mode:o}"))?;
    match rustix::mount::mount(
        "tmpfs",
        dir,
        "tmpfs",
        MountFlags::NOEXEC | MountFlags::NOSUID | MountFlags::NODEV,
        &*options,
    ) {
        Ok(()) | Err(Errno::PERM | Errno::ACCESS) => Ok(()),
        Err(error) => Err(io::Error::other(format!("cannot put {} in memory: {error}", dir.display()))),
    }
}

/// Each task adds to the mount table, so to ask that would take time in the square of their number.
fn has_own_file_system(dir: &Path) -> io::Result<bool> {
    Ok(dir.metadata()?.dev() != dir.join("..").metadata()?.dev())
}

pub(crate) fn remove(dir: &Path) -> io::Result<()> {
    // Nothing in it can be lost, so a reader that lingers need not be waited for.
    while rustix::mount::unmount(dir, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW).is_ok() {}
    mounts::remove_tree(dir)
}
