//! A host's first process. It makes the host's other namespaces, and reaps orphans.

use std::time::Duration;
use std::{fs, io, thread};

use rustix::mount::{MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_bind, mount_change, unmount};
use rustix::process::{WaitOptions, wait};

use crate::cgroups;
use crate::process::unshare;

pub(super) fn run(name: &str, cgroup: &str, wants_v2: bool) -> io::Result<()> {
    unshare(libc::CLONE_NEWNS | libc::CLONE_NEWNET | libc::CLONE_NEWUTS | libc::CLONE_NEWIPC)?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    rustix::system::sethostname(name.as_bytes())?;
    mount("proc", "/proc", "proc", MountFlags::empty(), None)?;
    // This also hides the sockets of the machine's own daemons.
    mount("run", "/run", "tmpfs", MountFlags::empty(), c"mode=755")?;
    // CNI plugins keep their addresses there.
    mount("lib", "/var/lib", "tmpfs", MountFlags::empty(), c"mode=755")?;
    if wants_v2 && cgroups::has_v1() {
        // A part of the machine's hierarchy, since a new mount or a write to its root would change all of it.
        let own = format!("{}/{cgroup}", cgroups::unified().ok_or(io::ErrorKind::NotFound)?);
        fs::create_dir_all(&own).and_then(|()| fs::create_dir("/run/cgroup"))?;
        mount_bind(own, "/run/cgroup")?;
        unmount("/sys/fs/cgroup", UnmountFlags::DETACH)?;
        mount_bind("/run/cgroup", "/sys/fs/cgroup")?;
        unmount("/run/cgroup", UnmountFlags::DETACH)?;
    }
    // As systemd leaves it. The peers are this host's alone, since all was made private above.
    mount_change("/", MountPropagationFlags::SHARED | MountPropagationFlags::REC)?;
    println!("ready");
    loop {
        if wait(WaitOptions::empty()).is_err() {
            thread::sleep(Duration::from_millis(100));
        }
    }
}
