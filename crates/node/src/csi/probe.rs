//! Looks whether a disk's mounts are still alive.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use pannier_guard::backing;
use pannier_linux::mounts::{self, MountInfo};
use pannier_model::DiskId;
use pannier_node_core::Event;
use rustix::io::Errno;

use super::dirs::plugin_mounts_in;
use crate::shell::{Shell, blocking};

const PATIENCE: Duration = Duration::from_secs(10);
/// Any other error, such as a refused permission, comes from a file system that is alive.
const SIGNS_OF_DEATH: [Errno; 7] =
    [Errno::NOTCONN, Errno::CONNABORTED, Errno::STALE, Errno::IO, Errno::SHUTDOWN, Errno::NODEV, Errno::NOENT];

enum Health {
    Alive,
    /// Its server is away, or slow.
    Silent(MountInfo),
    Dead(String),
}

fn examine(mount: MountInfo) -> Health {
    // Such a file system answers from memory, whatever has become of its device.
    if !mount.may_die() && mount.device.0 != 0 {
        return if backing::is_gone(mount.device) { Health::Dead("its device is gone".into()) } else { Health::Alive };
    }
    let Err(error) = mounts::probe(&mount.point, PATIENCE) else { return Health::Alive };
    match Errno::from_io_error(&error) {
        // A soft mount gives up on each request, and works again when its server is back.
        Some(Errno::TIMEDOUT | Errno::HOSTDOWN) => Health::Silent(mount),
        Some(Errno::IO) if mount.fs_type.starts_with("nfs") => Health::Silent(mount),
        Some(errno) if SIGNS_OF_DEATH.contains(&errno) => Health::Dead(error.to_string()),
        None if error.kind() == io::ErrorKind::TimedOut => Health::Silent(mount),
        _ => Health::Alive,
    }
}

fn examine_dir(dir: &Path) -> io::Result<Health> {
    let found = plugin_mounts_in(dir)?;
    if found.is_empty() {
        return Ok(Health::Dead("it was unmounted".into()));
    }
    let ailing = found.into_iter().map(examine).find(|health| !matches!(health, Health::Alive));
    Ok(ailing.unwrap_or(Health::Alive))
}

pub(crate) async fn probe(shell: Arc<Shell>, disk: DiskId, dirs: Vec<String>, is_last_chance: bool) {
    let own_dirs: Vec<PathBuf> = dirs.iter().map(|dir| shell.csi_path(dir)).collect();
    let spawn = |dir: PathBuf| tokio::task::spawn_blocking(move || examine_dir(&dir));
    let running: Vec<_> = own_dirs.iter().cloned().map(spawn).collect();
    let mut broken = BTreeMap::new();
    let mut hung = Vec::new();
    let mut is_silent = false;
    for (dir, examined) in dirs.into_iter().zip(running) {
        let why = match examined.await {
            Ok(Ok(Health::Dead(why))) => why,
            // Without a lease the guard may have frozen the process that serves it.
            Ok(Ok(Health::Silent(mount))) if shell.has_lease() => {
                if !(is_last_chance && mount.is_fuse()) {
                    is_silent = true;
                    continue;
                }
                hung.push(mount.point);
                "its FUSE daemon has not answered for minutes".into()
            }
            _ => continue,
        };
        tracing::warn!(why, "a mount of disk {disk} is dead, so its tasks are restarted on a new one");
        broken.insert(dir, why);
    }
    if is_silent && broken.is_empty() {
        return shell.tell(Event::ProbeUnanswered(disk));
    }
    shell.tell(Event::Probed { disk: disk.clone(), broken });
    if let Err(error) = blocking(move || hung.iter().try_for_each(|point| mounts::abort(point, &own_dirs))).await {
        tracing::warn!(%error, "cannot abort the hung mount of disk {disk}, so its tasks may be slow to end");
    }
}

/// An unmount of a network file system can succeed while the kernel still has writes for its server: a plugin may
/// unmount lazily, and other mounts of the same share keep them queued. FUSE has none once its files are closed.
pub(super) fn flush_network_mounts(dir: &Path) -> io::Result<()> {
    for mount in plugin_mounts_in(dir)?.into_iter().filter(|mount| mount.may_die() && !mount.is_fuse()) {
        let point = mount.point.clone();
        if let Health::Silent(_) = examine(mount) {
            return Err(io::Error::other("the storage does not answer, and the node may still have writes for it"));
        }
        // A write that has failed is not sent again, so that too is an end.
        if let Err(error) = mounts::sync(&point) {
            tracing::warn!(%error, "the last flush of {} failed", point.display());
        }
    }
    Ok(())
}
