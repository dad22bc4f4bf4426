//! The loop devices of one scenario, and the file systems on them. Those of anyone else are never touched.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

use crate::process::Outcome;

const LOOP_CLR_FD: libc::Ioctl = 0x4c01;
const LOOP_SET_STATUS64: libc::Ioctl = 0x4c04;
const LOOP_GET_STATUS64: libc::Ioctl = 0x4c05;
const FIFREEZE: libc::Ioctl = libc::_IOWR::<libc::c_int>(b'X' as u32, 119);
const FITHAW: libc::Ioctl = libc::_IOWR::<libc::c_int>(b'X' as u32, 120);
const SHUTDOWN: libc::Ioctl = libc::_IOR::<u32>(b'X' as u32, 125);
const SHUTDOWN_UNDER_FREEZE: u32 = 0;
const SHUTDOWN_WITHOUT_FLUSH: u32 = 2;

/// While this is held, the device cannot pass to another user.
pub(crate) struct Loop {
    pub path: PathBuf,
    pub device: u64,
    file: File,
}

/// The devices whose images lie on the scenario's own tmpfs, and then those whose images lie on one of these.
pub(crate) fn under(root: &Path) -> Vec<Loop> {
    let own = fs::metadata(root).unwrap().dev();
    assert_ne!(own, fs::metadata(root.join("..")).unwrap().dev(), "{root:?} is not a file system of its own");
    let (mut found, rest): (Vec<_>, Vec<_>) = in_use().partition(|(_, backing)| *backing == own);
    let outer: Vec<_> = found.iter().map(|(each, _)| each.device).collect();
    found.extend(rest.into_iter().filter(|(_, backing)| outer.contains(backing)));
    found.into_iter().map(|(each, _)| each).collect()
}

/// Each with the device of the file system that has its image.
fn in_use() -> impl Iterator<Item = (Loop, u64)> {
    let bound = fs::read_dir("/sys/block").into_iter().flatten().flatten();
    bound.filter(|entry| entry.path().join("loop").exists()).filter_map(|entry| {
        let path = Path::new("/dev").join(entry.file_name());
        let file = File::open(&path).ok()?;
        let mut status = Status::default();
        let has_answered = exchange(&file, LOOP_GET_STATUS64, &mut status);
        let device = file.metadata().ok()?.rdev();
        has_answered.then_some((Loop { path, device, file }, status[0]))
    })
}

/// A `loop_info64`. It begins with the backing device, and its fourth word is the offset.
type Status = [u64; 29];

fn exchange(device: &File, request: libc::Ioctl, status: &mut Status) -> bool {
    // SAFETY: both requests take a pointer to a `loop_info64`, which has 232 bytes.
    unsafe { libc::ioctl(device.as_raw_fd(), request, status.as_mut_ptr()) == 0 }
}

impl Loop {
    /// Opens a directory, if it is on this device.
    pub fn open(&self, dir: &Path) -> Option<File> {
        File::open(dir).ok().filter(|file| file.metadata().is_ok_and(|it| it.dev() == self.device))
    }

    /// Loses all that is unwritten, as a machine without power does.
    pub fn cut_power(&self, dir: &File) {
        // Only a frozen ext4 needs no recovery. Aborting its journal would write to a disk that may have moved on.
        const FEATURES: u64 = 1024 + 0x60;
        const NEEDS_RECOVERY: u8 = 4;
        let mut features = [NEEDS_RECOVERY];
        let is_frozen = self.file.read_exact_at(&mut features, FEATURES).is_ok() && features[0] & NEEDS_RECOVERY == 0;
        control(dir, SHUTDOWN, if is_frozen { SHUTDOWN_UNDER_FREEZE } else { SHUTDOWN_WITHOUT_FLUSH });
        control(dir, FITHAW, 0);
    }

    /// Leaves it without a single sector, under whatever has it mounted. Its image stays as it is.
    pub fn unplug(&self) {
        let mut status = Status::default();
        assert!(exchange(&self.file, LOOP_GET_STATUS64, &mut status));
        status[3] = 1 << 40;
        assert!(exchange(&self.file, LOOP_SET_STATUS64, &mut status), "{:?} could not be unplugged", self.path);
    }

    /// That of a block volume has no mount to end with. It goes once nothing has it open.
    pub fn clear(&self) {
        control(&self.file, LOOP_CLR_FD, 0);
    }

    /// A frozen file system outlives its last mount, and can only be reached by mounting it again.
    pub fn thaw(&self, spare_dir: &Path) {
        if mount(&self.path, spare_dir, "ext4", MountFlags::empty(), None).is_ok() {
            self.open(spare_dir).inspect(|dir| _ = control(dir, FITHAW, 0));
            let _gone = unmount(spare_dir, UnmountFlags::DETACH);
        }
    }
}

fn control(dir: &File, request: libc::Ioctl, mut argument: u32) -> bool {
    // SAFETY: the descriptor is open, and each of these requests takes a pointer to four bytes, or nothing.
    unsafe { libc::ioctl(dir.as_raw_fd(), request, &raw mut argument) == 0 }
}

/// An ext4 file system that a test puts under its storage, so that it can make the storage hang.
pub struct ScratchDisk(File);

impl ScratchDisk {
    /// Hosts see it from their next boot.
    pub(crate) fn mount(root: &Path, dir: &Path) -> Self {
        let script = "truncate -s 256M \"$0\" && mkfs.ext4 -q \"$0\" && mount -o loop \"$0\" \"$1\"";
        Outcome::of(Command::new("sh").args(["-c", script]).arg(dir.with_extension("ext4")).arg(dir)).success();
        Self(under(root).iter().find_map(|each| each.open(dir)).expect("the image is mounted"))
    }

    /// Every write blocks from here on.
    pub fn hang(&self) {
        assert!(control(&self.0, FIFREEZE, 0), "the scratch disk could not be frozen");
    }

    /// Says whether it was hanging.
    pub fn recover(&self) -> bool {
        control(&self.0, FITHAW, 0)
    }
}
