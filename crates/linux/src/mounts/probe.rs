//! Asks a file system whether it is alive, without waiting for one that is not.

use std::ffi::CString;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::io::Errno;
use rustix::mount::UnmountFlags;

use super::exclusive::mounted_elsewhere;
use super::table::{resolve, table};

/// In bytes and inodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    pub total: i64,
    pub free: i64,
    /// To users other than root.
    pub available: i64,
    pub inodes: i64,
    pub inodes_free: i64,
}

/// An error number, and then the fields of [`Space`].
type Reply = [i64; 6];

/// Fails with [`io::ErrorKind::TimedOut`] if the file system does not answer.
///
/// A child process asks, because a thread that waits for a hung FUSE server cannot be ended, and neither can its process.
pub fn probe(path: &Path, patience: Duration) -> io::Result<Space> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let (mut ours, theirs) = UnixStream::pair()?;
    ours.set_read_timeout(Some(patience))?;
    // SAFETY: the child makes only system calls, and exits without unwinding.
    let child = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => ask(&path, theirs.as_raw_fd()),
        child => child,
    };
    drop(theirs);
    let mut bytes = [0; size_of::<Reply>()];
    let read = ours.read_exact(&mut bytes);
    // SAFETY: the status may be null. Until then the child is not reaped, so the ID is its own.
    let reap = move || unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
    match read {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            // SAFETY: as above.
            unsafe { libc::kill(child, libc::SIGKILL) };
            std::thread::Builder::new().spawn(reap)?;
            return Err(io::Error::new(io::ErrorKind::TimedOut, format!("it did not answer within {patience:?}")));
        }
        read => read.map(|()| reap()).inspect_err(|_| _ = reap())?,
    };
    let reply: Reply = std::array::from_fn(|at| i64::from_ne_bytes(bytes.as_chunks().0[at]));
    match reply {
        [0, total, free, available, inodes, inodes_free] => Ok(Space { total, free, available, inodes, inodes_free }),
        [errno, ..] => Err(io::Error::from_raw_os_error(errno as i32)),
    }
}

fn ask(path: &CString, reply_to: RawFd) -> ! {
    let mut found = MaybeUninit::<libc::statfs64>::zeroed();
    // SAFETY: every pointer is to memory of the size that its call expects, and zeroes are a valid `statfs`.
    unsafe {
        // If it hangs, it must not keep the agent's locks and sockets open.
        libc::dup2(reply_to, 0);
        libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0);
        let errno = if libc::statfs64(path.as_ptr(), found.as_mut_ptr()) == 0 { 0 } else { *libc::__errno_location() };
        let found = found.assume_init();
        let count = |number: u64| i64::try_from(number).unwrap_or(i64::MAX);
        let bytes = |blocks: u64| count(blocks.saturating_mul(found.f_frsize as u64));
        let reply: Reply = [
            errno.into(),
            bytes(found.f_blocks),
            bytes(found.f_bfree),
            bytes(found.f_bavail),
            count(found.f_files),
            count(found.f_ffree),
        ];
        libc::write(0, reply.as_ptr().cast(), size_of::<Reply>());
        libc::_exit(0)
    }
}

/// Fails the requests that wait for a hung file system, so that their processes can be killed, and unmounts it if it
/// is idle. That affects all of its mounts, so it is left alone if there is one outside `own_dirs`.
pub fn abort(point: &Path, own_dirs: &[PathBuf]) -> io::Result<()> {
    let table = table()?;
    let point = resolve(point, &table)?;
    let own_dirs = own_dirs.iter().map(|dir| resolve(dir, &table)).collect::<io::Result<Vec<_>>>()?;
    let Some(mount) = table.iter().rfind(|mount| mount.point == point) else { return Ok(()) };
    if let Some(other) = mounted_elsewhere(&table, mount.device, &own_dirs) {
        return Err(io::Error::other(format!("the file system is also mounted at {}", other.display())));
    }
    match rustix::mount::unmount(&point, UnmountFlags::FORCE | UnmountFlags::NOFOLLOW) {
        Ok(()) | Err(Errno::BUSY) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
