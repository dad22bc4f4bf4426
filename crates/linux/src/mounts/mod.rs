//! Mounts and file systems. Every call is synchronous. Only a probe touches a mount to answer a question.

mod bind;
mod exclusive;
mod index;
mod part;
mod probe;
mod remove;
mod table;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::mount::{MountPropagationFlags, UnmountFlags};

pub use self::bind::set_attributes;
pub use self::bind::{Restrictions, bind};
pub use self::exclusive::{ExclusiveFs, NotExclusive};
use self::index::Index;
pub use self::index::keep_table;
pub use self::part::{bind_part, set_owner};
pub use self::probe::{Space, abort, probe};
pub use self::remove::remove_tree;
pub use self::table::{MountInfo, table};

/// The topmost mount at exactly this path.
pub fn mount_at(path: &Path) -> io::Result<Option<MountInfo>> {
    Ok(Index::current()?.at(path)?.cloned())
}

pub fn is_mount_point(path: &Path) -> io::Result<bool> {
    Ok(mount_at(path)?.is_some())
}

/// The mount points at or below a directory, deepest first, which is the order to unmount them in.
pub fn mounts_under(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut points = Index::current()?.points_under(dir)?;
    points.reverse();
    Ok(points)
}

/// Lets mounts below a directory pass between namespaces. If need be, the directory becomes a mount point itself.
///
/// Call it before anything is mounted there: an earlier mount would end up with a hidden twin.
pub fn make_shared(dir: &Path) -> io::Result<()> {
    let index = Index::current()?;
    let dir = index.resolve(dir)?;
    let holder = index.holding(&dir);
    if holder.is_some_and(|mount| mount.shared) {
        return Ok(());
    }
    if holder.is_none_or(|mount| mount.point != dir) {
        rustix::mount::mount_bind_recursive(&dir, &dir)?;
    }
    Ok(rustix::mount::mount_change(&dir, MountPropagationFlags::SHARED | MountPropagationFlags::REC)?)
}

/// Unmounts all that is stacked on a path, if anything is. It is never lazy: a busy mount is an error.
pub fn unmount(path: &Path) -> io::Result<()> {
    while let Some(mount) = mount_at(path)? {
        rustix::mount::unmount(&mount.point, UnmountFlags::NOFOLLOW)?;
    }
    Ok(())
}

/// Flushes the file system that holds a path. It waits for as long as the storage does.
pub fn sync(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(File::open(path)?)?)
}

pub fn absent_is_ok<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(T::default()),
        other => other,
    }
}
