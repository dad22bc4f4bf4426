//! The directories that the node makes for a plugin, which need not run as root.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use pannier_guard::filesystem;
use pannier_linux::mounts::{self, MountInfo};
use pannier_node_core::PluginTask;

use super::{MOUNT_NAME, SOCKET_NAME};
use crate::shell::Shell;
use crate::sub_paths;

const PRIVATE: u32 = 0o700;
const PASSABLE: u32 = 0o711;
const OPEN: u32 = 0o777;

pub(super) fn socket_of(shell: &Shell, plugin: &PluginTask) -> PathBuf {
    shell.csi_path(&plugin.socket_dir).join(SOCKET_NAME)
}

/// An image chooses its own user, so these are open. Their parents, which the plugin does not see, shut others out.
pub(crate) fn make_plugin_dirs(shell: &Shell, plugin: &PluginTask) -> io::Result<()> {
    for (dir, mode) in [(&plugin.socket_dir, OPEN), (&plugin.mounts_dir(), PASSABLE)] {
        let dir = shell.csi_path(dir);
        DirBuilder::new().recursive(true).mode(PRIVATE).create(&dir)?;
        fs::set_permissions(&dir, Permissions::from_mode(mode))?;
    }
    // Not every plugin clears away the socket of its last run.
    mounts::remove_tree(&socket_of(shell, plugin))
}

/// Makes one call's directory, and if asked the path in it, for the user who owns the plugin's socket.
pub(super) fn make_for_call(dir: &Path, socket: &Path, with_path: bool) -> io::Result<()> {
    let path = dir.join(MOUNT_NAME);
    // Even a look at a mount may hang.
    if mounts::is_mount_point(&path)? {
        return Ok(());
    }
    // Without a socket the call fails, and says so.
    let plugin_user = fs::symlink_metadata(socket).ok().map(|socket| socket.uid());
    if let Some(parent) = dir.parent() {
        DirBuilder::new().recursive(true).mode(PASSABLE).create(parent)?;
    }
    for made in [dir].into_iter().chain(with_path.then_some(path.as_path())) {
        DirBuilder::new().recursive(true).mode(PRIVATE).create(made)?;
        lchown(made, plugin_user, None)?;
    }
    Ok(())
}

/// The mount points in a directory that are not within another mount there, and so not among a volume's own files.
fn outermost_points(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let points = mounts::mounts_under(dir)?;
    let is_within_another = |point: &PathBuf| points.iter().any(|other| other != point && point.starts_with(other));
    Ok(points.iter().filter(|point| !is_within_another(point)).cloned().collect())
}

/// What a plugin has mounted for one call. CSI leaves it open where a stage mounts: Ceph's is below its path.
pub(super) fn plugin_mounts_in(dir: &Path) -> io::Result<Vec<MountInfo>> {
    let pins = mounts::mounts_under(&sub_paths::pins_in(dir))?;
    let points = outermost_points(dir)?.into_iter().filter(|point| !pins.contains(point));
    points.filter_map(|point| mounts::mount_at(&point).transpose()).collect()
}

/// Unmounts all that is in a call's directory, and removes what that leaves empty.
pub(super) fn unmount_all(dir: &Path) -> io::Result<()> {
    let points = outermost_points(dir)?;
    filesystem::unmount(&[dir])?;
    for point in points {
        // Removing a mount point also drops the copies of its mount that other namespaces took.
        let _not_empty = fs::remove_dir(&point).or_else(|_| fs::remove_file(&point));
    }
    let _not_empty = fs::remove_dir(dir.join(MOUNT_NAME));
    let _not_empty = fs::remove_dir(dir);
    Ok(())
}
