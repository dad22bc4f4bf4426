//! Block devices by their directories in sysfs, and how each kind is cut off from its storage.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::disk::wait_until;

const LOOP_SET_STATUS64: libc::Ioctl = 0x4c04;
const LOOP_GET_STATUS64: libc::Ioctl = 0x4c05;
/// No file system has anything to write in its first sector alone. Some kernels take a size of zero for no limit.
const ONE_SECTOR: u64 = 512;
const SCAN_PATIENCE: Duration = Duration::from_secs(15);
const UNMAP_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) enum Kind {
    /// A device mapper's, or a RAID.
    Stacked,
    Loop,
    Rbd,
    Scsi,
    Nvme,
    Other,
}

impl Kind {
    pub fn of(disk: &Path) -> Self {
        let name = name(disk);
        let kinds = [
            ("dm-", Self::Stacked),
            ("md", Self::Stacked),
            ("loop", Self::Loop),
            ("rbd", Self::Rbd),
            ("sd", Self::Scsi),
            ("nvme", Self::Nvme),
        ];
        kinds.into_iter().find(|(prefix, _)| name.starts_with(prefix)).map_or(Self::Other, |(_, kind)| kind)
    }
}

pub(crate) fn name(dir: &Path) -> String {
    dir.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn read(file: &Path) -> Option<String> {
    fs::read_to_string(file).ok().map(|text| text.trim().into())
}

/// The device's own directory, or for a partition that of its disk.
pub(crate) fn whole_disk(dir: &Path) -> Option<PathBuf> {
    let dir = dir.canonicalize().ok()?;
    if dir.join("partition").exists() { dir.parent().map(Path::to_owned) } else { Some(dir) }
}

/// The kernel's `loop_info64`.
#[repr(C)]
#[derive(Default)]
struct LoopStatus {
    image_device: u64,
    _inode_number_and_offset: [u64; 3],
    size_limit: u64,
    _rest: [u64; 24],
}

impl LoopStatus {
    fn of(disk: &Path) -> io::Result<(File, Self)> {
        let device = File::open(Path::new("/dev").join(name(disk)))?;
        let mut status = Self::default();
        status.exchange(&device, LOOP_GET_STATUS64)?;
        Ok((device, status))
    }

    fn exchange(&mut self, device: &File, request: libc::Ioctl) -> io::Result<()> {
        // SAFETY: both requests take a pointer to a `loop_info64`.
        let result = unsafe { libc::ioctl(device.as_raw_fd(), request, std::ptr::from_mut(self)) };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

/// The number of the file system that has a loop device's image.
pub(crate) fn image_file_system(disk: &Path) -> io::Result<(u32, u32)> {
    let (_, status) = LoopStatus::of(disk)?;
    Ok((rustix::fs::major(status.image_device), rustix::fs::minor(status.image_device)))
}

/// Makes every later write to the device fail. It may wait for those in flight.
pub(crate) fn sever((major, minor): (u32, u32)) -> io::Result<()> {
    let dir = PathBuf::from(format!("/sys/dev/block/{major}:{minor}"));
    let Some(disk) = whole_disk(&dir).filter(|_| !crate::backing::is_gone((major, minor))) else { return Ok(()) };
    let unsupported = || io::Error::new(io::ErrorKind::Unsupported, "there is no way to do that");
    let severed = match Kind::of(&disk) {
        // Other partitions may belong to other volumes.
        _ if dir.join("partition").exists() => Err(unsupported()),
        Kind::Loop => shrink(&disk),
        Kind::Stacked => read(&disk.join("dm/name")).ok_or_else(unsupported).and_then(|mapping| wipe_table(&mapping)),
        Kind::Scsi => remove_scsi(&disk),
        Kind::Rbd => unmap(&disk),
        Kind::Nvme | Kind::Other => Err(unsupported()),
    };
    severed.map_err(|error| io::Error::new(error.kind(), format!("cutting off /dev/{}: {error}", name(&disk))))
}

fn shrink(disk: &Path) -> io::Result<()> {
    let (device, mut status) = LoopStatus::of(disk)?;
    status.size_limit = ONE_SECTOR;
    status.exchange(&device, LOOP_SET_STATUS64)
}

fn wipe_table(mapping: &str) -> io::Result<()> {
    let mut command = Command::new("dmsetup");
    command.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
    let done =
        command.args(["wipe_table", "--force", "--noflush", "--nolockfs", "--noudevsync", "--", mapping]).output()?;
    if done.status.success() {
        Ok(())
    } else {
        Err(io::Error::other(String::from_utf8_lossy(&done.stderr).trim().to_owned()))
    }
}

/// Brings back a SCSI disk that was cut off, since a plugin may look for it before it logs out or in.
pub fn scan_for(address: &str) {
    let Some((host, rest)) = address.split_once(':') else { return };
    let scan = format!("/sys/class/scsi_host/host{host}/scan");
    let is_back = || Path::new("/sys/bus/scsi/devices").join(address).join("block").exists();
    // A scan finds nothing until the session has recovered from the gate.
    wait_until(|| is_back() || fs::write(&scan, rest.replace(':', " ")).is_err(), SCAN_PATIENCE);
}

fn remove_scsi(disk: &Path) -> io::Result<()> {
    // A removal flushes, so the device goes offline first. One that refuses has lost its transport already.
    let _not_running = fs::write(disk.join("device/state"), "offline");
    fs::write(disk.join("device/delete"), "1")
}

/// The device goes at once unless requests are in flight. The call then goes on until it has taken leave of Ceph.
fn unmap(disk: &Path) -> io::Result<()> {
    let order = format!("{} force", name(disk).trim_start_matches("rbd"));
    let remove = move || {
        fs::write("/sys/bus/rbd/remove_single_major", &order).or_else(|_| fs::write("/sys/bus/rbd/remove", &order))
    };
    std::thread::Builder::new().spawn(remove)?;
    wait_until(|| !disk.exists(), UNMAP_PATIENCE);
    if disk.exists() { Err(io::Error::new(io::ErrorKind::TimedOut, "it has requests in flight")) } else { Ok(()) }
}
