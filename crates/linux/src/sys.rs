//! The unsafe calls of the helpers. Every helper has exactly one thread.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use rustix::process::Pid;
use rustix::thread::UnshareFlags;

fn check<T: From<i8> + PartialEq>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Runs `child` in a new process, which keeps only the standard descriptors and `keep`, and exits with its result.
pub fn fork(keep: &[RawFd], child: impl FnOnce() -> i32) -> io::Result<Pid> {
    // SAFETY: there is no other thread whose locks the child could inherit.
    if let Some(pid) = Pid::from_raw(check(unsafe { libc::fork() })?) {
        return Ok(pid);
    }
    close_all_but(keep);
    let code = catch_unwind(AssertUnwindSafe(child)).unwrap_or(127);
    // SAFETY: ending here means that no owner of a closed descriptor is ever dropped.
    unsafe { libc::_exit(code) }
}

/// Only for a process that never returns to the owners of the other descriptors.
pub fn close_all_but(keep: &[RawFd]) {
    let names = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|fd| *fd > 2 && !keep.contains(fd)) {
        // SAFETY: see above.
        unsafe { libc::close(fd) };
    }
}

pub fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: the danger is in unsharing the descriptors of one thread among several.
    Ok(unsafe { rustix::thread::unshare_unsafe(flags) }?)
}

fn signal_set(signals: &[i32]) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), *signal);
        }
        set.assume_init()
    }
}

pub fn block_only(signals: &[i32]) {
    // SAFETY: the set is valid, and the old one is not asked for.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &signal_set(signals), null_mut()) };
}

pub fn set_ignored(signal: i32, ignored: bool) {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(signal, if ignored { libc::SIG_IGN } else { libc::SIG_DFL }) };
}

/// Gives every signal its default action, also those that the C library keeps for itself and ignores when it spawns.
pub fn reset_signals() {
    let default_action = [0_u64; 4];
    let set_bytes = 8_usize;
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: zeroes are a valid action in every architecture's layout, and the old one is not asked for.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, default_action.as_ptr(), null_mut::<u8>(), set_bytes) };
    }
    block_only(&[]);
}

/// Becomes readable when a blocked signal is pending.
pub fn signal_fd(signal: i32) -> io::Result<OwnedFd> {
    // SAFETY: the set is valid, and the new descriptor has no other owner.
    unsafe {
        let fd = check(libc::signalfd(-1, &signal_set(&[signal]), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
        Ok(OwnedFd::from_raw_fd(fd))
    }
}

/// Only for a child that has not been reaped, whose PID therefore cannot have been reused.
pub fn kill_child(child: Pid, signal: i32) {
    // SAFETY: it touches no memory.
    unsafe { libc::kill(child.as_raw_nonzero().get(), signal) };
}
