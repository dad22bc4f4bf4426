//! Gets rid of a stale disk's mounts and of every write that they have queued, while the gate is shut.
//!
//! A hard mount never gives up on a write. It is in the page cache, in a request or in a socket's buffer, and each of
//! those has to be made to forget it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use pannier_gate::{Destination, Senders, reset_connections};
use pannier_linux::Cgroup;
use pannier_linux::mounts::{self, MountInfo};
use pannier_node_core::GuardedDisk;
use rustix::fs::{AtFlags, Mode, OFlags, StatxFlags};
use rustix::mount::UnmountFlags;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::disk::{kill_all, wait_until};
use crate::filesystem::{self, Barrier};
use crate::{backing, gates};

const ABORT_INTERVAL: Duration = Duration::from_millis(100);
const STEP_PATIENCE: Duration = Duration::from_secs(2);

/// One attempt. After an error the gate must stay shut. `node` is the cgroup that holds all of the node's tasks.
pub(crate) fn purge(disk: &GuardedDisk<Cgroup>, node: Option<&Cgroup>) -> io::Result<()> {
    // The gate holds meanwhile, so this need not come before the agent, which has a lease to renew.
    let _denied = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 0);
    let shares = &disk.route.shares;
    let aborter = Aborter::start(shares.clone())?;
    kill_all(disk)?;
    gates::daemons(&disk.route.endpoints).try_for_each(|daemon| end_daemon(&daemon))?;
    filesystem::shut_down(&disk.dirs, Barrier::Gate)?;
    require("its tasks are still in the kernel", || kill_all(disk).is_ok_and(|are_gone| are_gone))?;
    // Once its last mount is gone, a share can no longer be aborted.
    drain(shares)?;
    unmount(disk)?;
    require("its device is still in use", || !disk.backing.as_ref().is_some_and(backing::is_held))?;
    drain(shares)?;
    aborter.stop();
    let destinations = gates::destinations(&disk.route.endpoints);
    for network in networks(node)? {
        reset_in(&network, &destinations)?;
    }
    Ok(())
}

/// The cgroup goes too, which leaves its sockets behind their shut gate for good.
fn end_daemon(daemon: &Senders) -> io::Result<()> {
    require("its FUSE daemon has not ended", || {
        let is_gone = daemon.open().is_ok_and(|dir| dir.is_none());
        is_gone || fs::write(daemon.dir.join("cgroup.kill"), "1").and(fs::remove_dir(&daemon.dir)).is_ok()
    })
}

fn require(otherwise: &str, mut is_so: impl FnMut() -> bool) -> io::Result<()> {
    wait_until(&mut is_so, STEP_PATIENCE);
    if is_so() { Ok(()) } else { Err(io::Error::other(otherwise.to_owned())) }
}

/// Has the dirty pages sent, and so failed. A share cannot be opened without its server, so this syncs them all.
fn drain(shares: &BTreeSet<(u32, u32)>) -> io::Result<()> {
    if mounts::table()?.iter().any(|mount| shares.contains(&mount.device)) {
        rustix::fs::sync();
    }
    Ok(())
}

/// The last unmount of a share waits to take leave of its server, which it cannot do until the gate opens.
fn unmount(disk: &GuardedDisk<Cgroup>) -> io::Result<()> {
    for point in filesystem::mount_points(&disk.dirs)? {
        let target = point.clone();
        // It is busy for a moment during each abort.
        thread::Builder::new().spawn(move || wait_until(|| mounts::unmount(&target).is_ok(), STEP_PATIENCE))?;
        require(&format!("{} is busy", point.display()), || mounts::is_mount_point(&point).is_ok_and(|is| !is))?;
    }
    Ok(())
}

/// A plugin that has a network of its own makes its mounts' connections there.
fn networks(node: Option<&Cgroup>) -> io::Result<Vec<File>> {
    let members = node.map(Cgroup::members).transpose()?.unwrap_or_default();
    let of_tasks = members.iter().filter_map(|pid| File::open(format!("/proc/{}/ns/net", pid.as_raw_nonzero())).ok());
    let mut seen = BTreeSet::new();
    let all = [File::open("/proc/thread-self/ns/net")?].into_iter().chain(of_tasks);
    Ok(all.filter(|network| network.metadata().is_ok_and(|found| seen.insert(found.ino()))).collect())
}

fn reset_in(network: &File, destinations: &[Destination]) -> io::Result<()> {
    let reset = || {
        move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?;
        reset_connections(destinations)?;
        match reset_connections(destinations)? {
            0 => Ok(()),
            _ => Err(io::Error::other("a connection still has data for its storage")),
        }
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, reset)?.join().unwrap_or(Err(io::ErrorKind::Other.into()))
    })
}

/// Fails every request that waits for the shares, again and again until it is dropped.
struct Aborter {
    running: Sender<()>,
    thread: JoinHandle<()>,
}

impl Aborter {
    fn start(shares: BTreeSet<(u32, u32)>) -> io::Result<Self> {
        let table = mounts::table()?;
        let (running, stopped) = channel();
        let thread = thread::Builder::new().spawn(move || {
            loop {
                for share in &shares {
                    let mut mounts = table.iter().filter(|mount| mount.device == *share);
                    let _all_unmounted = mounts.any(|mount| abort(mount).is_ok());
                }
                if stopped.recv_timeout(ABORT_INTERVAL) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        })?;
        Ok(Self { running, thread })
    }

    fn stop(self) {
        drop(self.running);
        let _cannot_panic = self.thread.join();
    }
}

/// A forced unmount aborts first. The mount may be the operator's, so it is held open, which makes the rest fail.
fn abort(mount: &MountInfo) -> io::Result<()> {
    let held = rustix::fs::open(&mount.point, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let found = rustix::fs::statx(&held, "", AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC, StatxFlags::empty())?;
    if (found.stx_dev_major, found.stx_dev_minor) != mount.device {
        return Err(io::Error::other("another file system is mounted there now"));
    }
    match rustix::mount::unmount(format!("/proc/thread-self/fd/{}", held.as_raw_fd()), UnmountFlags::FORCE) {
        Ok(()) | Err(rustix::io::Errno::BUSY) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
