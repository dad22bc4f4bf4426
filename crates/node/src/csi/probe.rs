//! Looks whether a disk's mounts are still alive.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pannier_drivers::mounts;
use pannier_guard::backing;
use pannier_model::DiskId;
use pannier_node_core::Event;
use rustix::io::Errno;

use super::MOUNT_NAME;
use crate::shell::{Shell, blocking};

const PATIENCE: Duration = Duration::from_secs(15);
/// Any other error, such as a refused permission, comes from a file system that is alive.
const SIGNS_OF_DEATH: [Errno; 9] = [
    Errno::NOTCONN,
    Errno::CONNABORTED,
    Errno::STALE,
    Errno::IO,
    Errno::HOSTDOWN,
    Errno::SHUTDOWN,
    Errno::TIMEDOUT,
    Errno::NODEV,
    Errno::NOENT,
];

enum Death {
    Vanished,
    Unplugged,
    Failed(io::Error),
    Hung,
}

fn examine(point: &Path) -> io::Result<Option<Death>> {
    let Some(mount) = mounts::mount_at(point)? else { return Ok(Some(Death::Vanished)) };
    // Such a file system answers from memory, whatever has become of its device.
    if !mount.may_die() && mount.device.0 != 0 {
        return Ok(backing::is_gone(mount.device).then_some(Death::Unplugged));
    }
    Ok(mounts::probe(point, PATIENCE).err().and_then(|error| match Errno::from_io_error(&error) {
        Some(errno) => SIGNS_OF_DEATH.contains(&errno).then_some(Death::Failed(error)),
        None => (error.kind() == io::ErrorKind::TimedOut).then_some(Death::Hung),
    }))
}

pub(crate) async fn probe(shell: Arc<Shell>, disk: DiskId, dirs: Vec<String>) {
    let point_in = |dir: &String| shell.csi_path(dir).join(MOUNT_NAME);
    let spawn = |dir| {
        let point = point_in(dir);
        tokio::task::spawn_blocking(move || examine(&point))
    };
    let (running, mut broken, mut hung): (Vec<_>, _, _) =
        (dirs.iter().map(spawn).collect(), BTreeMap::new(), Vec::new());
    for (dir, examined) in dirs.iter().zip(running) {
        let why = match examined.await {
            Ok(Ok(Some(Death::Vanished))) => "it was unmounted".to_owned(),
            Ok(Ok(Some(Death::Unplugged))) => "its device is gone".to_owned(),
            Ok(Ok(Some(Death::Failed(error)))) => error.to_string(),
            // Without a lease the guard may have frozen the process that serves it.
            Ok(Ok(Some(Death::Hung))) if shell.has_lease() => {
                hung.push(point_in(dir));
                format!("it did not answer within {PATIENCE:?}")
            }
            _ => continue,
        };
        tracing::warn!(why, "a mount of disk {disk} is dead, so its tasks are restarted on a new one");
        broken.insert(dir.clone(), why);
    }
    shell.tell(Event::Probed { disk: disk.clone(), broken });
    let own_dirs: Vec<_> = dirs.iter().map(|dir| shell.csi_path(dir)).collect();
    if let Err(error) = blocking(move || hung.iter().try_for_each(|point| mounts::abort(point, &own_dirs))).await {
        tracing::warn!(%error, "cannot abort the hung mount of disk {disk}, so its tasks may be slow to end");
    }
}
