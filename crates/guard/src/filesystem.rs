//! Flushing, freezing and shutting down whatever is mounted under a disk's directories.
//!
//! A file system is frozen or shut down only if it is on a block device that is mounted for this disk alone.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use pannier_drivers::mounts::{self, ExclusiveFs, NotExclusive};
use pannier_node_core::Backing;

/// Deepest first.
pub fn mount_points(dirs: &[impl AsRef<Path>]) -> io::Result<Vec<PathBuf>> {
    Ok(dirs.iter().rev().map(|dir| mounts::mounts_under(dir.as_ref())).collect::<io::Result<Vec<_>>>()?.concat())
}

/// Tries every one, and returns the first error.
fn for_exclusive(dirs: &[impl AsRef<Path>], act: fn(&ExclusiveFs) -> io::Result<()>) -> io::Result<()> {
    let (mut outcome, mut devices) = (Ok(()), Vec::new());
    for point in mount_points(dirs)? {
        let device = mounts::mount_at(&point)?.map(|mount| mount.device);
        match ExclusiveFs::prove(&point, dirs) {
            Ok(exclusive) if !devices.contains(&device) => {
                devices.push(device);
                outcome = outcome.and(act(&exclusive));
            }
            Err(NotExclusive::Unreadable(error)) => outcome = outcome.and(Err(error)),
            _ => {}
        }
    }
    outcome
}

pub fn flush(dirs: &[impl AsRef<Path>]) -> io::Result<()> {
    let flush = |point: &PathBuf| if point.is_dir() { mounts::sync(point) } else { File::open(point)?.sync_all() };
    mount_points(dirs)?.iter().map(flush).fold(Ok(()), Result::and)
}

pub fn freeze(dirs: &[impl AsRef<Path>]) -> io::Result<()> {
    for_exclusive(dirs, ExclusiveFs::freeze)
}

pub fn thaw(dirs: &[impl AsRef<Path>], backing: Option<&Backing>) -> io::Result<()> {
    for point in mount_points(dirs)? {
        let device = mounts::mount_at(&point)?.map(|mount| mount.device);
        if let Some(backing) = backing.filter(|backing| device == Some(backing.device)) {
            ExclusiveFs::thaw_known(&point, backing.device)?;
        }
    }
    for_exclusive(dirs, ExclusiveFs::thaw)
}

pub fn shut_down(dirs: &[impl AsRef<Path>]) -> io::Result<()> {
    for_exclusive(dirs, ExclusiveFs::shut_down)
}

pub fn unmount(dirs: &[impl AsRef<Path>]) -> io::Result<()> {
    mount_points(dirs)?.iter().try_for_each(|point| mounts::unmount(point))
}
