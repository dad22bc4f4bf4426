//! Who a task runs as, and what it may do.

use std::path::Path;
use std::{fs, io};

use rustix::fs::FileType;
use rustix::process::{DumpableBehavior, Gid, Uid, getegid, geteuid};
use rustix::thread::{self, CapabilitySet, CapabilitySets, UnshareFlags};
use serde::{Deserialize, Serialize};

use super::{Isolation, sys, syscalls};
use crate::error::{DriverError, Result};

const NOBODY: u32 = 65534;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct User {
    pub name: String,
    pub home: String,
    pub uid: u32,
    gid: u32,
    groups: Vec<u32>,
}

/// The user's and the group's ID of a task's `user`, as the host has them.
pub fn host_ids(user: &str) -> Result<(u32, u32)> {
    User::find(user, Path::new("/etc")).map(|user| user.ids())
}

impl User {
    /// Finds `NAME` or `UID`, with an optional `:GROUP`, in the `passwd` and `group` files of a directory.
    pub fn find(wanted: &str, etc: &Path) -> Result<Self> {
        let (user, group) = wanted.split_once(':').map_or((wanted, None), |(user, group)| (user, Some(group)));
        let [passwd, groups] = ["passwd", "group"].map(|file| fs::read_to_string(etc.join(file)).unwrap_or_default());
        let rows =
            |text: &str| -> Vec<Vec<String>> { text.lines().map(|l| l.split(':').map(Into::into).collect()).collect() };
        let (passwd, groups) = (rows(&passwd), rows(&groups));
        let number = |text: &str| text.parse().ok().filter(|id| *id != u32::MAX);
        let missing =
            |name: &str, file| DriverError::invalid(format!("{name:?} is not in {}", etc.join(file).display()));

        let listed = passwd.iter().find_map(|row| match &row[..] {
            [name, _, uid, gid, _, home, ..] if name == user || uid == user => {
                Some((name.as_str(), number(uid)?, number(gid)?, home.as_str()))
            }
            _ => None,
        });
        let unlisted = number(user).or((user == "nobody").then_some(NOBODY)).map(|id| (user, id, id, "/"));
        let (name, uid, mut gid, home) = listed.or(unlisted).ok_or_else(|| missing(user, "passwd"))?;
        if let Some(group) = group {
            let listed = groups.iter().find(|row| row[0] == group).and_then(|row| number(row.get(2)?));
            gid = listed.or(number(group)).ok_or_else(|| missing(group, "group"))?;
        }
        let joined =
            groups.iter().filter(|row| row.get(3).is_some_and(|members| members.split(',').any(|m| m == name)));
        let groups = [gid].into_iter().chain(joined.filter_map(|row| number(row.get(2)?))).collect();
        Ok(Self { name: name.into(), home: home.into(), uid, gid, groups })
    }

    pub fn ids(&self) -> (u32, u32) {
        (self.uid, self.gid)
    }

    /// Becomes this user for good. A task with its own root also loses the capabilities that it is not given.
    pub(super) fn assume(&self, isolation: Option<&Isolation>) -> io::Result<()> {
        let must_switch = !self.disguise_if_unmapped()? && geteuid().is_root();
        if !must_switch && geteuid().as_raw() != self.uid {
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
            let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
            // Programs reopen their output as /dev/stdout.
            rustix::fs::fchown(io::stdout(), Some(uid), None)?;
            rustix::fs::fchown(io::stderr(), Some(uid), None)?;
            if FileType::from_raw_mode(rustix::fs::fstat(io::stdin())?.st_mode) == FileType::Fifo {
                rustix::fs::fchown(io::stdin(), Some(uid), None)?;
            }
            thread::set_thread_groups(&self.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
            thread::set_thread_res_gid(gid, gid, gid)?;
            thread::set_thread_res_uid(uid, uid, uid)?;
        }
        let (Some(isolation), Some(granted)) = (isolation, granted) else { return Ok(()) };
        let ambient = CapabilitySet::from_bits_retain(isolation.ambient);
        let held = thread::capabilities(None)?.permitted & if self.uid == 0 { granted } else { ambient };
        thread::set_capabilities(
            None,
            CapabilitySets { effective: held, permitted: held, inheritable: held & ambient },
        )?;
        (held & ambient).iter().try_for_each(|one| thread::configure_capability_in_ambient_set(one, true))?;
        thread::set_no_new_privs(true)?;
        syscalls::restrict(granted).map_err(io::Error::other)
    }

    /// A user namespace made without root has one user. A further namespace shows that user under the wanted IDs.
    fn disguise_if_unmapped(&self) -> io::Result<bool> {
        let map = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
        if !matches!(map.split_whitespace().collect::<Vec<_>>()[..], [_, _, "1"]) {
            return Ok(false);
        }
        let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
        if (uid, gid) != (self.uid, self.gid) {
            sys::unshare(UnshareFlags::NEWUSER)?;
            fs::write("/proc/self/setgroups", "deny")?;
            fs::write("/proc/self/uid_map", format!("{} {uid} 1", self.uid))?;
            fs::write("/proc/self/gid_map", format!("{} {gid} 1", self.gid))?;
        }
        Ok(true)
    }
}
