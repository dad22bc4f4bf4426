//! Takes on a task's user, and gives up all that it may not do.

use std::{fs, io};

use pannier_driver::User;
use pannier_linux::sys;
use rustix::fs::FileType;
use rustix::process::{DumpableBehavior, Gid, Uid, getegid, geteuid};
use rustix::thread::{self, CapabilitySet, CapabilitySets, UnshareFlags};

use super::syscalls;
use crate::plan::Isolation;

/// Becomes this user for good. A task with its own root also loses the capabilities that it is not given.
pub(super) fn assume(user: &User, isolation: Option<&Isolation>) -> io::Result<()> {
    let must_switch = !disguise_if_unmapped(user)? && geteuid().is_root();
    if !must_switch && geteuid().as_raw() != user.uid {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the agent is not root"));
    }
    let granted = isolation.map(|isolation| CapabilitySet::from_bits_retain(isolation.capabilities));
    if let Some(granted) = granted {
        // Until its program starts, this process must be closed to the task, or /proc leads to the agent's binary.
        rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        for capability in (0..64).map(|bit| CapabilitySet::from_bits_retain(1 << bit) - granted) {
            match thread::remove_capability_from_bounding_set(capability) {
                Ok(()) | Err(rustix::io::Errno::INVAL) => {}
                Err(error) => return Err(error.into()),
            }
        }
        thread::set_keep_capabilities(true)?;
    }
    if must_switch {
        let uid = Uid::from_raw(user.uid);
        let gid = Gid::from_raw(user.gid);
        // Programs reopen their output as /dev/stdout.
        rustix::fs::fchown(io::stdout(), Some(uid), None)?;
        rustix::fs::fchown(io::stderr(), Some(uid), None)?;
        if FileType::from_raw_mode(rustix::fs::fstat(io::stdin())?.st_mode) == FileType::Fifo {
            rustix::fs::fchown(io::stdin(), Some(uid), None)?;
        }
        thread::set_thread_groups(&user.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
        thread::set_thread_res_gid(gid, gid, gid)?;
        thread::set_thread_res_uid(uid, uid, uid)?;
    }
    let (Some(isolation), Some(granted)) = (isolation, granted) else { return Ok(()) };
    let ambient = CapabilitySet::from_bits_retain(isolation.ambient);
    let held = thread::capabilities(None)?.permitted & if user.uid == 0 { granted } else { ambient };
    thread::set_capabilities(None, CapabilitySets { effective: held, permitted: held, inheritable: held & ambient })?;
    (held & ambient).iter().try_for_each(|one| thread::configure_capability_in_ambient_set(one, true))?;
    thread::set_no_new_privs(true)?;
    syscalls::restrict(granted).map_err(io::Error::other)
}

/// A user namespace made without root has one user. A further namespace shows that user under the wanted IDs.
fn disguise_if_unmapped(user: &User) -> io::Result<bool> {
    let map = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    if !matches!(map.split_whitespace().collect::<Vec<_>>()[..], [_, _, "1"]) {
        return Ok(false);
    }
    let uid = geteuid().as_raw();
    let gid = getegid().as_raw();
    if (uid, gid) != (user.uid, user.gid) {
        sys::unshare(UnshareFlags::NEWUSER)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{} {uid} 1", user.uid))?;
        fs::write("/proc/self/gid_map", format!("{} {gid} 1", user.gid))?;
    }
    Ok(true)
}
