//! What holds a volume's data, and who owns its top directory.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;

use pannier_linux::mounts;
use serde::{Deserialize, Serialize};
use tonic::Status;

use crate::store::{Record, Volume};
use crate::{Result, loop_device, share};

/// Present until an image's top directory has been given to its owner, which takes a mount.
pub const FRESH: &str = "fresh";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Backing {
    Ext4,
    Directory,
    /// An image without a file system.
    Block,
}

impl Backing {
    pub fn can_make_images() -> bool {
        loop_device::available() && tool("mkfs.ext4").is_some()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ext4 => "ext4",
            Self::Directory => "directory",
            Self::Block => "block",
        }
    }

    pub fn path(self, volume_dir: &Path) -> PathBuf {
        volume_dir.join(match self {
            Self::Ext4 => "disk.img",
            Self::Directory => "data",
            Self::Block => "block.img",
        })
    }

    pub fn make(self, volume_dir: &Path, record: &Record) -> io::Result<()> {
        let path = self.path(volume_dir);
        if self == Self::Directory {
            fs::create_dir(&path)?;
            return record.ownership.apply(&path);
        }
        let image = share::create(&path)?;
        image.set_len(record.capacity_bytes.unsigned_abs())?;
        if self == Self::Ext4 {
            // A sparse file reads as zeroes already, so the journal need not be written out.
            let mut options = vec!["-q", "-F", "-m", "0", "-E", "lazy_journal_init=1"];
            // Direct I/O, so that the server delegates nothing to this node.
            options.extend(share::is_nfs(&path).then_some("-D"));
            run("mkfs.ext4", &options, &path)?;
            share::create(&volume_dir.join(FRESH))?;
        }
        image.sync_all()
    }
}

fn tool(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let places = std::env::split_paths(&path).chain(["/usr/sbin".into(), "/sbin".into()]);
    places.map(|place| place.join(name)).find(|program| program.is_file())
}

/// Runs one of e2fsprogs on an image.
pub fn run(name: &str, options: &[&str], image: &Path) -> io::Result<()> {
    let program = tool(name).ok_or_else(|| io::Error::other(format!("{name} is not installed")))?;
    let done = Command::new(program).args(options).arg(image).output()?;
    // This returns any delegation that the program's reads have earned.
    share::open_image(image)?;
    let said = || String::from_utf8_lossy(&done.stderr).trim().to_owned();
    if done.status.success() { Ok(()) } else { Err(io::Error::other(format!("{name}: {}", said()))) }
}

/// Readies an image on its first mount. Later mounts leave the top directory as its users have made it.
pub fn finish(volume: &Volume, mounted_at: &Path) -> io::Result<()> {
    let marker = volume.dir.join(FRESH);
    if !marker.try_exists()? {
        return Ok(());
    }
    // Databases refuse to initialise a directory that is not empty. `e2fsck` makes this again if it needs it.
    mounts::remove_tree(&mounted_at.join("lost+found"))?;
    volume.record.ownership.apply(mounted_at)?;
    mounts::sync(mounted_at)?;
    fs::remove_file(marker)?;
    share::sync_dir(&volume.dir)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ownership {
    uid: Option<u32>,
    gid: Option<u32>,
    mode: u32,
}

impl Ownership {
    fn apply(self, path: &Path) -> io::Result<()> {
        match chown(path, self.uid, self.gid) {
            // A user namespace with one user cannot name another. There, every task is that user.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {}
            other => other?,
        }
        fs::set_permissions(path, Permissions::from_mode(self.mode))
    }
}

pub struct Parameters {
    pub backing: Option<Backing>,
    pub ownership: Ownership,
}

impl Parameters {
    pub fn parse(given: &BTreeMap<String, String>) -> Result<Self> {
        if let Some(key) = given.keys().find(|key| !["backing", "uid", "gid", "mode"].contains(&key.as_str())) {
            let problem = format!("there is no parameter {key:?}; the parameters are backing, uid, gid and mode");
            return Err(Status::invalid_argument(problem));
        }
        let wrong =
            |key: &str, expected: &str| Status::invalid_argument(format!("the parameter {key} must be {expected}"));
        let number = |key: &str, radix, max, expected| {
            let parse = |text: &String| u32::from_str_radix(text, radix).ok().filter(|number| *number <= max);
            given.get(key).map(|text| parse(text).ok_or_else(|| wrong(key, expected))).transpose()
        };
        let uid = number("uid", 10, u32::MAX - 1, "a number")?;
        let gid = number("gid", 10, u32::MAX - 1, "a number")?;
        let mode =
            number("mode", 8, 0o7777, "octal, such as 0750")?.unwrap_or(if uid.is_some() { 0o750 } else { 0o1777 });
        let named = |name: &String| {
            [Backing::Ext4, Backing::Directory, Backing::Block].into_iter().find(|it| it.name() == name)
        };
        let backing =
            given.get("backing").map(|name| named(name).ok_or_else(|| wrong("backing", "ext4, directory or block")));
        Ok(Self { backing: backing.transpose()?, ownership: Ownership { uid, gid, mode } })
    }
}
