//! The kernel's list of mounts, which can be read even when one of them hangs.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

pub(super) const TABLE_PATH: &str = "/proc/thread-self/mountinfo";

#[derive(Clone, PartialEq, Eq)]
pub struct MountInfo {
    pub point: PathBuf,
    /// The directory of the file system that shows here: `/` unless this is a bind of a part.
    pub root: PathBuf,
    /// Major and minor number. The major is 0 for a file system without a block device of its own.
    pub device: (u32, u32),
    pub fs_type: String,
    /// A device, or a server and its share.
    pub source: String,
    pub read_only: bool,
    pub shared: bool,
    /// The file system's options, which may hold credentials. That is why there is no `Debug`.
    options: String,
}

impl MountInfo {
    /// Whether it depends on a process or a server, as FUSE and network file systems do.
    pub fn may_die(&self) -> bool {
        const LOCAL: [&str; 7] = ["bcachefs", "btrfs", "devtmpfs", "overlay", "ramfs", "tmpfs", "zfs"];
        self.is_fuse() || (self.device.0 == 0 && !LOCAL.contains(&self.fs_type.as_str()))
    }

    pub fn is_fuse(&self) -> bool {
        self.fs_type.starts_with("fuse")
    }

    pub fn has_option(&self, name: &str) -> bool {
        self.options.split(',').any(|option| option == name)
    }

    /// The value of an option that is written `NAME=VALUE`.
    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.split(',').find_map(|option| option.strip_prefix(name)?.strip_prefix('='))
    }

    /// One line of `/proc/PID/mountinfo`.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let fields: Vec<&[u8]> = line.split(|byte| *byte == b' ').collect();
        let text = |at: usize| fields.get(at).map(|field| String::from_utf8_lossy(field).into_owned());
        let dash = fields.iter().position(|field| *field == b"-")?;
        let device = text(2)?;
        let (major, minor) = device.split_once(':')?;
        Some(Self {
            point: unescape(fields.get(4)?),
            root: unescape(fields.get(3)?),
            device: (major.parse().ok()?, minor.parse().ok()?),
            fs_type: text(dash + 1)?,
            source: text(dash + 2)?,
            read_only: fields.get(5)?.starts_with(b"ro"),
            shared: fields.get(6..dash)?.iter().any(|field| field.starts_with(b"shared:")),
            options: text(dash + 3)?,
        })
    }
}

/// The kernel writes white space and backslashes as three octal digits.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::new();
    while let [first, rest @ ..] = field {
        let (byte, rest) = match (first, rest) {
            (b'\\', [a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..]) => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), rest)
            }
            _ => (*first, rest),
        };
        bytes.push(byte);
        field = rest;
    }
    OsString::from_vec(bytes).into()
}

/// Every mount that the calling thread sees, oldest first.
pub fn table() -> io::Result<Vec<MountInfo>> {
    fs::read(TABLE_PATH).map(|text| parse_table(&text))
}

pub(super) fn parse_table(text: &[u8]) -> Vec<MountInfo> {
    text.split(|byte| *byte == b'\n').filter_map(MountInfo::parse).collect()
}

/// Spells a path as the table would. It follows links, but never looks at a mount point itself.
pub(super) fn resolve(path: &Path, table: &[MountInfo]) -> io::Result<PathBuf> {
    resolve_among(path, |point| table.iter().any(|mount| mount.point == point))
}

pub(super) fn resolve_among(path: &Path, is_mount_point: impl Fn(&Path) -> bool) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    let links_max = 40;
    'again: for _ in 0..links_max {
        let mut done = PathBuf::new();
        let mut parts = path.components();
        while let Some(part) = parts.next() {
            if part == Component::ParentDir {
                done.pop();
                continue;
            }
            done.push(part);
            if !is_mount_point(&done)
                && let Ok(target) = fs::read_link(&done)
            {
                done.pop();
                path = done.join(target).join(parts.as_path());
                continue 'again;
            }
        }
        return Ok(done);
    }
    Err(rustix::io::Errno::LOOP.into())
}
