use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::Path;

use rustix::fs::CWD;
pub use rustix::mount::MountAttrFlags as Restrictions;
use rustix::mount::{MoveMountFlags, OpenTreeFlags};

/// Shows `source` at `target`. The mount appears with its restrictions in one step, so no crash leaves it writable.
pub fn bind(source: &Path, target: &Path, restrictions: Restrictions) -> io::Result<()> {
    let tree =
        rustix::mount::open_tree(CWD, source, OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC)?;
    set_attributes(tree.as_fd(), restrictions.bits().into(), 0)?;
    Ok(rustix::mount::move_mount(tree, "", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

/// Sets `MOUNT_ATTR_*` flags and, unless it is zero, the propagation of a mount and of those below it.
pub fn set_attributes(tree: BorrowedFd, set: u64, propagation: u64) -> io::Result<()> {
    let attributes = libc::mount_attr { attr_set: set, attr_clr: 0, propagation, userns_fd: 0 };
    let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    let size = size_of_val(&attributes);
    // SAFETY: both pointers are valid for the call, and the size is the structure's.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, tree.as_raw_fd(), c"".as_ptr(), flags, &raw const attributes, size)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
