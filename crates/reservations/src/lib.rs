//! Persistent reservations of SCSI and NVMe disks. Every one is "write exclusive": all may read, and one may write.

mod commands;
mod holder;

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// A whole disk that this machine's own kernel reaches over a storage network, by one path.
///
/// A virtual disk does not count: to the storage, all guests of one hypervisor may be the same machine.
pub struct Device {
    /// Its directory in sysfs.
    dir: PathBuf,
    protocol: Protocol,
    /// The same on every machine.
    pub id: String,
    /// This machine's name at the storage. It is empty where hardware gives it.
    pub initiator: String,
}

#[derive(Clone, Copy)]
enum Protocol {
    Scsi,
    Nvme,
}

fn read(file: PathBuf) -> Option<String> {
    fs::read_to_string(file).ok().map(|text| text.trim().into())
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn entries(dir: PathBuf) -> Vec<PathBuf> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn node_of(dir: &Path) -> PathBuf {
    Path::new("/dev").join(name(dir))
}

impl Device {
    /// `None` unless the block device is all of one such disk, or its encrypted form.
    pub fn under((major, minor): (u32, u32)) -> Option<Self> {
        let mut dir = PathBuf::from(format!("/sys/dev/block/{major}:{minor}"));
        if read(dir.join("dm/uuid")).is_some_and(|uuid| uuid.starts_with("CRYPT-")) {
            dir = entries(dir.join("slaves")).pop()?;
        }
        Self::with_id(&Self::at(&dir)?.id).ok()?
    }

    /// `None` if the machine has no such disk now.
    pub fn with_id(id: &str) -> io::Result<Option<Self>> {
        let disks = entries("/sys/block".into());
        let mut found = disks.iter().filter_map(|dir| Self::at(dir)).filter(|device| device.id == id);
        match (found.next(), found.next()) {
            (Some(_), Some(_)) => Err(io::Error::other("this node has several paths to the disk")),
            (first, _) => Ok(first),
        }
    }

    fn at(dir: &Path) -> Option<Self> {
        let dir = dir.canonicalize().ok().filter(|dir| !dir.join("partition").exists())?;
        // The single paths of an NVMe disk are hidden, and share one reservation.
        if read(dir.join("hidden")).is_some_and(|hidden| hidden == "1") {
            return None;
        }
        if name(&dir).starts_with("nvme") { Self::nvme(dir) } else { Self::scsi(dir) }
    }

    fn scsi(dir: PathBuf) -> Option<Self> {
        let wwid = read(dir.join("device/wwid"))?;
        let above = |prefix| dir.ancestors().map(name).find(|name| name.starts_with(prefix));
        let (id, initiator) = if let Some(session) = above("session") {
            let session = Path::new("/sys/class/iscsi_session").join(session);
            // Some targets give the same WWID to the first disk of every server.
            (format!("{} {wwid}", read(session.join("targetname"))?), read(session.join("initiatorname"))?)
        } else {
            let _fibre_channel_or_sas = above("rport-").or_else(|| above("end_device-"))?;
            (wwid, String::new())
        };
        Some(Self { dir, protocol: Protocol::Scsi, id, initiator })
    }

    /// A namespace's `device` is its controller, or a subsystem that holds them. Only a fabric's has a host ID.
    fn nvme(dir: PathBuf) -> Option<Self> {
        let mut controllers = entries(dir.join("device")).into_iter().chain([dir.join("device")]);
        let initiator = controllers.find_map(|controller| read(controller.join("hostid")))?;
        Some(Self { id: read(dir.join("wwid"))?, dir, protocol: Protocol::Nvme, initiator })
    }

    /// Closing one that was open for writing would have udev look at the disk.
    fn open(&self) -> io::Result<File> {
        File::open(node_of(&self.dir))
    }

    /// The key that holds the reservation. It fails on a disk that knows no reservations.
    pub fn holder(&self) -> io::Result<Option<u64>> {
        match self.protocol {
            Protocol::Scsi => holder::of_scsi(&self.open()?),
            Protocol::Nvme => holder::of_nvme(&self.open()?),
        }
    }

    /// Whether it may lose a reservation with its power. A SCSI disk that would refuses the key, as Linux sends that.
    pub fn is_forgetful(&self) -> bool {
        match self.protocol {
            Protocol::Scsi => false,
            Protocol::Nvme => !self.open().and_then(|file| holder::nvme_persists(&file)).unwrap_or(false),
        }
    }

    fn register(&self, file: &File, key: u64) -> io::Result<()> {
        match (commands::register(file, key), self.protocol) {
            // Unlike SCSI, it has a separate command for a machine that has a key already.
            (Err(_), Protocol::Nvme) => commands::replace_key(file, key),
            (outcome, _) => outcome,
        }
    }

    /// Fails if another machine holds it, or an earlier session of this one.
    pub fn reserve(&self, key: u64) -> io::Result<()> {
        let file = self.open()?;
        self.register(&file, key)?;
        commands::reserve(&file, key)
    }

    /// Takes the reservation from one key, and aborts the commands that were sent under that.
    pub fn preempt(&self, key: u64, victim: u64) -> io::Result<()> {
        let file = self.open()?;
        self.register(&file, key)?;
        // If the victim was this machine's own earlier key, the reservation has followed the new one.
        if victim == key || self.holder()? != Some(key) {
            commands::preempt(&file, key, victim)?;
        }
        commands::reserve(&file, key)
    }

    /// Removes the reservation and every key. It fails once this key has been preempted.
    pub fn clear(&self, key: u64) -> io::Result<()> {
        commands::clear(&self.open()?, key)
    }

    /// The disk itself, and the mappings on it.
    fn layers(&self) -> Vec<PathBuf> {
        [vec![self.dir.clone()], entries(self.dir.join("holders"))].concat()
    }

    /// Whether a file system has it, seen or unseen.
    pub fn is_mounted(&self) -> bool {
        let top = self.layers().pop().unwrap_or_default();
        let opened = OpenOptions::new().read(true).custom_flags(libc::O_EXCL).open(node_of(&top));
        opened.is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy)
    }

    /// Has the kernel forget what it has read, which another machine may have changed since.
    pub fn drop_cache(&self) -> io::Result<()> {
        self.layers().iter().rev().try_for_each(|dir| commands::drop_cache(&File::open(node_of(dir))?))
    }
}
