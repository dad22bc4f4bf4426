use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, Dir, Mode, OFlags, ResolveFlags, openat2, unlinkat};
use rustix::io::Errno;

use super::{absent_is_ok, mounts_under};

/// Deletes a file or a directory tree, if it exists. It follows no link, and never enters a mount.
///
/// With a mount at or below the path it deletes nothing, and fails with [`io::ErrorKind::ResourceBusy`].
pub fn remove_tree(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    if let Some(mount) = mounts_under(&path)?.first() {
        return Err(io::Error::new(io::ErrorKind::ResourceBusy, format!("{} is still mounted", mount.display())));
    }
    let Some(parent) = absent_is_ok(File::open(parent).map(Some))? else { return Ok(()) };

    // A task chooses how deep its directories go, so this does not recurse.
    let mut open = Vec::from_iter(unlink_or_enter(parent.as_fd(), &CString::new(name.as_bytes())?)?);
    while let Some((mut dir, name)) = open.pop() {
        if let Some(entry) = dir.read() {
            let entry = entry?;
            let is_link_upwards = [c".", c".."].contains(&entry.file_name());
            let below = if is_link_upwards { None } else { unlink_or_enter(dir.fd()?, entry.file_name())? };
            open.push((dir, name));
            open.extend(below);
        } else {
            let above = open.last().map_or(Ok(parent.as_fd()), |(dir, _)| dir.fd())?;
            unlinkat(above, &name, AtFlags::REMOVEDIR)?;
        }
    }
    Ok(())
}

fn unlink_or_enter(parent: BorrowedFd, name: &CStr) -> io::Result<Option<(Dir, CString)>> {
    match unlinkat(parent, name, AtFlags::empty()) {
        Ok(()) | Err(Errno::NOENT) => Ok(None),
        Err(Errno::ISDIR) => {
            // The kernel refuses a mount that appeared since the table was read.
            let confined = ResolveFlags::NO_XDEV | ResolveFlags::NO_SYMLINKS;
            let dir = openat2(parent, name, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty(), confined)?;
            Ok(Some((Dir::new(dir)?, name.into())))
        }
        Err(error) => Err(error.into()),
    }
}
