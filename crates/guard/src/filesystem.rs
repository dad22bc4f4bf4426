//! Flushing, freezing and shutting down whatever is mounted under a disk's directories.
//!
//! A file system is frozen or shut down only if it is on a block device that is mounted for this disk alone.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use pannier_linux::mounts::{self, ExclusiveFs, NotExclusive};
use pannier_node_core::Backing;

use crate::{device, route};

/// What keeps a stale file system's last writes from its disk.
#[derive(Clone, Copy, PartialEq)]
pub enum Barrier {
    /// The storage refuses them.
    Storage,
    /// The gate is shut, and stays so until they have failed.
    Gate,
    /// Nothing does, unless the device can be cut off.
    Device,
}

/// Deepest first.
pub fn mount_points(dirs: &[impl AsRef<Path>]) -> io::Result<Vec<PathBuf>> {
    Ok(dirs.iter().rev().map(|dir| mounts::mounts_under(dir.as_ref())).collect::<io::Result<Vec<_>>>()?.concat())
}

/// Tries every one, and returns the first error.
fn for_exclusive(dirs: &[impl AsRef<Path>], act: impl Fn(&ExclusiveFs) -> io::Result<()>) -> io::Result<()> {
    let mut outcome = Ok(());
    let mut devices = Vec::new();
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

/// `may_write` is asked before each file system.
pub fn flush(dirs: &[impl AsRef<Path>], may_write: impl Fn() -> io::Result<()>) -> io::Result<()> {
    let flush = |point: &PathBuf| {
        // Opening waits for a share's server, so it comes before the question.
        let file = File::open(point)?;
        let is_dir = file.metadata()?.is_dir();
        may_write()?;
        if is_dir { Ok(rustix::fs::syncfs(file)?) } else { file.sync_all() }
    };
    mount_points(dirs)?.iter().map(flush).fold(Ok(()), Result::and)
}

pub fn freeze(dirs: &[impl AsRef<Path>], may_write: impl Fn() -> io::Result<()>) -> io::Result<()> {
    for_exclusive(dirs, |file_system| may_write().and_then(|()| file_system.freeze()))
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

/// Comes before the tasks are killed, since closing a file on FUSE has its daemon flush it.
pub fn abort_fuse(dirs: &[impl AsRef<Path>]) -> io::Result<()> {
    let own_dirs: Vec<_> = dirs.iter().map(|dir| dir.as_ref().to_owned()).collect();
    for point in mount_points(dirs)? {
        // One that others use as well is not this disk's to abort.
        if mounts::mount_at(&point)?.is_some_and(|mount| mount.is_fuse())
            && let Err(error) = mounts::abort(&point, &own_dirs)
        {
            tracing::warn!(%error, "cannot abort the FUSE connection of {}", point.display());
        }
    }
    Ok(())
}

/// Even an ext4 that was frozen writes its superblock when it is unmounted. So where nothing would stop that write,
/// it stays frozen.
pub fn shut_down(dirs: &[impl AsRef<Path>], barrier: Barrier) -> io::Result<()> {
    let sever = |number| if barrier == Barrier::Storage { Ok(()) } else { device::sever(number) };
    for point in mount_points(dirs)? {
        if let Some(Err(error)) = mounts::mount_at(&point)?.as_ref().and_then(route::raw_device).map(sever) {
            tracing::warn!(%error, "a stale block device still reaches its storage");
        }
    }
    for_exclusive(dirs, |file_system| match sever(file_system.device()) {
        Err(error) if barrier == Barrier::Device && file_system.is_flushed_ext4() => Err(error),
        _ => file_system.shut_down(),
    })
}

pub fn unmount(dirs: &[impl AsRef<Path>]) -> io::Result<()> {
    mount_points(dirs)?.iter().try_for_each(|point| mounts::unmount(point))
}
