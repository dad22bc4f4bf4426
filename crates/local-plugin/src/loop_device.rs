//! Loop devices. That of a file system clears itself with its last mount, so that no crash leaves one behind.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode};
use rustix::thread::CapabilitySet;

const CONTROL: &str = "/dev/loop-control";
const MAJOR: u32 = 7;
const LOOP_CLR_FD: libc::Ioctl = 0x4c01;
const LOOP_GET_STATUS64: libc::Ioctl = 0x4c05;
const LOOP_SET_CAPACITY: libc::Ioctl = 0x4c07;
const LOOP_CONFIGURE: libc::Ioctl = 0x4c0a;
const LOOP_CTL_GET_FREE: libc::Ioctl = 0x4c82;
const LO_FLAGS_READ_ONLY: u32 = 1;
const LO_FLAGS_AUTOCLEAR: u32 = 4;

/// The kernel's `loop_info64`.
#[repr(C)]
#[derive(Default)]
struct Info {
    device: u64,
    inode: u64,
    _geometry: [u64; 3],
    _numbers: [u32; 3],
    flags: u32,
    label: Label,
    _encryption: [u64; 14],
}

/// The kernel's `loop_config`.
#[repr(C)]
#[derive(Default)]
struct Config {
    fd: u32,
    _block_size: u32,
    info: Info,
    _reserved: [u64; 8],
}

const _: () = assert!(size_of::<Info>() == 232 && size_of::<Config>() == 304);

/// 64 bytes that the kernel keeps for whoever set the device up.
type Label = [[u8; 32]; 2];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It clears itself with its last mount. The others stay until they are cleared.
    FileSystem,
    Block,
    ReadOnlyBlock,
}

/// It cannot clear while this is kept.
pub struct Device {
    pub number: (u32, u32),
    pub path: PathBuf,
    pub file: File,
    pub role: Role,
}

/// An image as one node uses it. Nodes on one kernel never take each other's device, which may be frozen.
#[derive(Clone, PartialEq, Eq)]
pub struct Owner {
    file: (u64, u64),
    label: Label,
}

impl Owner {
    pub fn new(image: &Path, node_id: &str) -> io::Result<Self> {
        let metadata = fs::metadata(image)?;
        let mut label = Label::default();
        // The last byte stays zero. A longer ID is folded over the others.
        for (at, byte) in node_id.bytes().enumerate() {
            let slot = &mut label.as_flattened_mut()[at % 63];
            *slot = slot.wrapping_add(byte);
        }
        Ok(Self { file: (metadata.dev(), metadata.ino()), label })
    }

    /// Whether a device, by its major and minor number, shows this image for this node.
    pub fn has(&self, device: (u32, u32)) -> bool {
        self.open(device).is_some()
    }

    fn open(&self, number: (u32, u32)) -> Option<Device> {
        let name =
            fs::read_link(format!("/sys/dev/block/{}:{}", number.0, number.1)).ok().filter(|_| number.0 == MAJOR)?;
        let path = node(name.file_name()?.to_str()?).ok()?;
        let file = File::open(&path).ok()?;
        let mut info = Info::default();
        // SAFETY: this request fills a `loop_info64`.
        check(unsafe { libc::ioctl(file.as_raw_fd(), LOOP_GET_STATUS64, &raw mut info) }).ok()?;
        let role = match info.flags & (LO_FLAGS_AUTOCLEAR | LO_FLAGS_READ_ONLY) {
            0 => Role::Block,
            LO_FLAGS_READ_ONLY => Role::ReadOnlyBlock,
            _ => Role::FileSystem,
        };
        (Self { file: (info.device, info.inode), label: info.label } == *self).then_some(Device {
            number,
            path,
            file,
            role,
        })
    }

    /// The devices that show this image for this node.
    pub fn find(&self) -> impl Iterator<Item = Device> {
        let listed = fs::read_dir("/sys/dev/block").into_iter().flatten().flatten();
        listed.filter(|entry| entry.path().join("loop").exists()).filter_map(|entry| {
            let name = entry.file_name();
            let (major, minor) = name.to_str()?.split_once(':')?;
            self.open((major.parse().ok()?, minor.parse().ok()?))
        })
    }

    /// Sets up a new device. That of a file system must be mounted before the file is closed.
    pub fn attach(&self, image: &Path, role: Role) -> io::Result<(PathBuf, File)> {
        let control = open(CONTROL.as_ref())?;
        let image = crate::share::open_image(image)?;
        let flags = match role {
            Role::FileSystem => LO_FLAGS_AUTOCLEAR,
            Role::Block => 0,
            Role::ReadOnlyBlock => LO_FLAGS_READ_ONLY,
        };
        let info = Info { flags, label: self.label, ..Info::default() };
        let config = Config { fd: image.as_raw_fd().unsigned_abs(), info, ..Config::default() };
        for _ in 0..100 {
            // SAFETY: this request takes no argument.
            let number = check(unsafe { libc::ioctl(control.as_raw_fd(), LOOP_CTL_GET_FREE) })?;
            let path = node(&format!("loop{number}"))?;
            let configured = open(&path).and_then(|device| {
                // SAFETY: this request reads a `loop_config`.
                check(unsafe { libc::ioctl(device.as_raw_fd(), LOOP_CONFIGURE, &raw const config) }).map(|_| device)
            });
            match configured {
                // Another process took the same free device first.
                Err(error) if matches!(error.raw_os_error(), Some(libc::EBUSY | libc::ENXIO)) => {}
                other => return Ok((path, other?)),
            }
        }
        Err(io::ErrorKind::ResourceBusy.into())
    }
}

/// The device goes once nothing has it open.
pub fn clear(device: &File) -> io::Result<()> {
    // SAFETY: this request takes no argument.
    check(unsafe { libc::ioctl(device.as_raw_fd(), LOOP_CLR_FD) }).map(drop)
}

/// Gives the device the size that its image has now.
pub fn follow_size(device: &File) -> io::Result<()> {
    // SAFETY: this request takes no argument.
    check(unsafe { libc::ioctl(device.as_raw_fd(), LOOP_SET_CAPACITY) }).map(drop)
}

/// Mounting ext4 takes the machine's real root: that of a user namespace will not do.
pub fn available() -> bool {
    let is_real = fs::read_to_string("/proc/self/uid_map").map_or(true, |map| map.contains("4294967295"));
    let may_mount = rustix::thread::capabilities(None).is_ok_and(|it| it.effective.contains(CapabilitySet::SYS_ADMIN));
    is_real && may_mount && open(CONTROL.as_ref()).is_ok()
}

/// A container's own `/dev` lacks the devices that were added after it started.
fn node(name: &str) -> io::Result<PathBuf> {
    let path = Path::new("/dev").join(name);
    if !path.exists() {
        let numbers = fs::read_to_string(format!("/sys/block/{name}/dev"))?;
        let minor = numbers.trim().rsplit(':').next().and_then(|minor| minor.parse().ok());
        let device = rustix::fs::makedev(MAJOR, minor.ok_or(io::ErrorKind::InvalidData)?);
        match rustix::fs::mknodat(CWD, &path, FileType::BlockDevice, Mode::from(0o600), device) {
            Ok(()) | Err(rustix::io::Errno::EXIST) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(path)
}

fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).open(path)
}

pub fn check(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
