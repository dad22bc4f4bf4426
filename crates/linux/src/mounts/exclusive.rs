//! Freezing and shutting down act on a whole file system, wherever else it is mounted. So they need a proof.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::table::{MountInfo, resolve, table};

const FIFREEZE: libc::Ioctl = libc::_IOWR::<libc::c_int>(b'X' as u32, 119);
const FITHAW: libc::Ioctl = libc::_IOWR::<libc::c_int>(b'X' as u32, 120);
/// ext4, XFS and F2FS share this call.
const SHUTDOWN: libc::Ioctl = libc::_IOR::<u32>(b'X' as u32, 125);
const SHUTDOWN_UNDER_FREEZE: u32 = 0;
const SHUTDOWN_WITHOUT_FLUSH: u32 = 2;

#[derive(Debug, thiserror::Error)]
pub enum NotExclusive {
    #[error("nothing is mounted there")]
    NotMounted,
    #[error("the file system has no block device of its own")]
    NoBlockDevice,
    #[error("it is the root file system")]
    RootFileSystem,
    #[error("{0} is a bind mount of a part of the file system")]
    Subdirectory(PathBuf),
    #[error("the file system is also mounted at {0}")]
    MountedElsewhere(PathBuf),
    #[error("reading the mount table: {0}")]
    Unreadable(#[from] io::Error),
}

/// Proof that a file system is on a block device that is mounted for one disk alone.
///
/// It keeps nothing open, so it never blocks an unmount. Each action checks that it still holds.
#[derive(Clone, Debug)]
pub struct ExclusiveFs {
    point: PathBuf,
    device: (u32, u32),
    own_dirs: Vec<PathBuf>,
}

impl ExclusiveFs {
    /// Succeeds if `point` shows all of its file system, every mount of which lies at or below one of `own_dirs`.
    pub fn prove(point: &Path, own_dirs: &[impl AsRef<Path>]) -> Result<Self, NotExclusive> {
        let table = table()?;
        let point = resolve(point, &table)?;
        let own_dirs = own_dirs.iter().map(|dir| resolve(dir.as_ref(), &table)).collect::<io::Result<Vec<_>>>()?;
        Ok(Self { device: judge(&table, &point, &own_dirs)?, point, own_dirs })
    }

    /// Thaws the file system at `point` if it is on `device`, which was proved exclusive earlier. Whoever has mounted
    /// it since must not keep it frozen.
    pub fn thaw_known(point: &Path, device: (u32, u32)) -> io::Result<()> {
        Root::open(point, device)?.map_or(Ok(()), |root| root.thaw())
    }

    pub fn device(&self) -> (u32, u32) {
        self.device
    }

    /// Flushes, then blocks every write. It waits for as long as the storage does. Freezing twice is harmless.
    ///
    /// Thaw or shut down before unmounting: a frozen file system keeps its device even when it has no mount.
    pub fn freeze(&self) -> io::Result<()> {
        self.root()?.map_or(Ok(()), |root| root.control(FIFREEZE, 0, &[libc::EBUSY]))
    }

    /// Thawing twice is harmless.
    pub fn thaw(&self) -> io::Result<()> {
        self.root()?.map_or(Ok(()), |root| root.thaw())
    }

    /// Drops all that is unwritten and fails every later write. Then it thaws, so that blocked writers can die.
    ///
    /// ext4 still writes to its device between here and the end of its unmount, so cut that off first.
    pub fn shut_down(&self) -> io::Result<()> {
        let Some(root) = self.root()? else { return Ok(()) };
        // Without a flush, ext4 aborts its journal and writes the journal's stale header over the next holder's. If
        // that one then crashes, its commits are not replayed. The other way writes nothing once all is flushed.
        if !(self.is_flushed_ext4() && root.control(SHUTDOWN, SHUTDOWN_UNDER_FREEZE, &[]).is_ok()) {
            root.control(SHUTDOWN, SHUTDOWN_WITHOUT_FLUSH, &[])?;
        }
        root.thaw()
    }

    /// A journalled ext4 says that it needs no recovery only while it is frozen or read-only. The read is served from
    /// this kernel's own copy of the superblock, whatever another node has written since.
    pub fn is_flushed_ext4(&self) -> bool {
        const MAGIC: usize = 0x38;
        const HAS_JOURNAL: (usize, u8) = (0x5c, 4);
        const NEEDS_RECOVERY: (usize, u8) = (0x60, 4);
        let read = || {
            let (major, minor) = self.device;
            let listed = fs::read_link(format!("/sys/dev/block/{major}:{minor}")).ok()?;
            let device = File::open(Path::new("/dev").join(listed.file_name()?)).ok()?;
            let mut superblock = [0; 128];
            device.read_exact_at(&mut superblock, 1024).ok()?;
            (device.metadata().ok()?.rdev() == rustix::fs::makedev(major, minor)).then_some(superblock)
        };
        let is_ext4 = super::mount_at(&self.point).is_ok_and(|it| it.is_some_and(|mount| mount.fs_type == "ext4"));
        is_ext4
            && read().is_some_and(|superblock| {
                let has = |(at, bit): (usize, u8)| superblock[at] & bit != 0;
                superblock[MAGIC..].starts_with(&[0x53, 0xef]) && has(HAS_JOURNAL) && !has(NEEDS_RECOVERY)
            })
    }

    fn root(&self) -> io::Result<Option<Root>> {
        judge(&table()?, &self.point, &self.own_dirs).map_err(io::Error::other)?;
        Root::open(&self.point, self.device)
    }
}

/// A file system's top directory, which keeps it mounted.
struct Root(File);

impl Root {
    /// `None` if it is shut down so thoroughly that it cannot be opened, as XFS is.
    fn open(point: &Path, device: (u32, u32)) -> io::Result<Option<Self>> {
        let root = match OpenOptions::new().read(true).custom_flags(libc::O_DIRECTORY).open(point) {
            Err(error) if error.raw_os_error() == Some(libc::EIO) => return Ok(None),
            opened => opened?,
        };
        // After an unmount, the same path leads to the file system underneath.
        if root.metadata()?.dev() != rustix::fs::makedev(device.0, device.1) {
            return Err(io::Error::other("another file system is mounted there now"));
        }
        Ok(Some(Self(root)))
    }

    /// It takes effect even where it reports that it could not write the superblock.
    fn thaw(&self) -> io::Result<()> {
        self.control(FITHAW, 0, &[libc::EINVAL, libc::EIO])
    }

    fn control(&self, request: libc::Ioctl, mut argument: u32, harmless: &[i32]) -> io::Result<()> {
        // SAFETY: the descriptor is open, and each of these requests takes a pointer to four bytes.
        if unsafe { libc::ioctl(self.0.as_raw_fd(), request, &raw mut argument) } == 0 {
            return Ok(());
        }
        let error = io::Error::last_os_error();
        if error.raw_os_error().is_some_and(|number| harmless.contains(&number)) { Ok(()) } else { Err(error) }
    }
}

fn judge(table: &[MountInfo], point: &Path, own_dirs: &[PathBuf]) -> Result<(u32, u32), NotExclusive> {
    let device = table.iter().rfind(|mount| mount.point == point).ok_or(NotExclusive::NotMounted)?.device;
    if device.0 == 0 {
        return Err(NotExclusive::NoBlockDevice);
    }
    if table.iter().any(|mount| mount.device == device && mount.point == Path::new("/")) {
        return Err(NotExclusive::RootFileSystem);
    }
    if table.iter().any(|mount| mount.device == device && mount.point == point && mount.root != Path::new("/")) {
        return Err(NotExclusive::Subdirectory(point.into()));
    }
    mounted_elsewhere(table, device, own_dirs).map_or(Ok(device), |other| Err(NotExclusive::MountedElsewhere(other)))
}

/// A mount of the file system that is not at or below one of `own_dirs`.
pub(super) fn mounted_elsewhere(table: &[MountInfo], device: (u32, u32), own_dirs: &[PathBuf]) -> Option<PathBuf> {
    // A directory that is bound to a second path shows each of its mounts there too.
    let place = |path: &Path| {
        let above = table.iter().filter(|mount| mount.device != device && path.starts_with(&mount.point));
        let holder = above.max_by_key(|mount| &mount.point)?;
        Some((holder.device, holder.root.join(path.strip_prefix(&holder.point).ok()?)))
    };
    let is_twin = |point: &Path, dir: &Path| {
        place(point).zip(place(dir)).is_some_and(|(point, dir)| point.0 == dir.0 && point.1.starts_with(dir.1))
    };
    let is_own = |point: &Path| own_dirs.iter().any(|dir| point.starts_with(dir) || is_twin(point, dir));
    table.iter().find(|mount| mount.device == device && !is_own(&mount.point)).map(|mount| mount.point.clone())
}
