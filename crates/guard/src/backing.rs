//! The block device under a disk's file system, which shows whether that is really gone.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use pannier_linux::mounts::{self, ExclusiveFs, NotExclusive};
use pannier_node_core::Backing;
use rustix::fs::OFlags;

fn in_sysfs((major, minor): (u32, u32)) -> PathBuf {
    format!("/sys/dev/block/{major}:{minor}").into()
}

fn sequence(device: (u32, u32)) -> Option<String> {
    // A partition has its disk's.
    ["diskseq", "../diskseq"].into_iter().find_map(|name| fs::read_to_string(in_sysfs(device).join(name)).ok())
}

/// `None` unless the device is mounted for this disk alone.
pub fn of(point: &Path, own_dirs: &[PathBuf]) -> Option<Backing> {
    let proof = ExclusiveFs::prove(point, own_dirs);
    if let Err(why @ NotExclusive::MountedElsewhere(_)) = &proof {
        tracing::warn!("{} can only be flushed, not frozen or shut down: {why}", point.display());
    }
    proof.ok()?;
    let device = mounts::mount_at(point).ok()??.device;
    Some(Backing { device, sequence: sequence(device)? })
}

/// Whether the kernel has dropped the device, as after a detach, or has left it without a size.
pub fn is_gone(device: (u32, u32)) -> bool {
    match fs::read_to_string(in_sysfs(device).join("size")) {
        Ok(sectors) => sectors.trim() == "0",
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    }
}

/// A file system keeps an exclusive hold on its device until its last mount, seen or unseen, is gone.
pub fn is_held(backing: &Backing) -> bool {
    let (major, minor) = backing.device;
    let is_same = || sequence(backing.device).as_ref() == Some(&backing.sequence);
    let name =
        fs::read_link(in_sysfs(backing.device)).ok().and_then(|link| Some(Path::new("/dev").join(link.file_name()?)));
    let name =
        name.filter(|name| fs::metadata(name).is_ok_and(|node| node.rdev() == rustix::fs::makedev(major, minor)));
    let open = |name| {
        OpenOptions::new().read(true).custom_flags((OFlags::EXCL | OFlags::NONBLOCK).bits().cast_signed()).open(name)
    };
    is_same()
        && name.is_some_and(|name| open(name).is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy))
        && is_same()
}
