//! Reaches files below a directory, whatever links others have left in it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::fchown;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::rand::{GetRandomFlags, getrandom};

use crate::Error;

/// A rename anywhere on the machine makes the kernel give up on a path with `..` in it.
const RESOLVE_TRIES: usize = 64;

pub(crate) type Owner = (Option<u32>, Option<u32>);

/// Follows links only while they stay below `root`; any other path gives [`io::ErrorKind::PermissionDenied`].
///
/// It does not wait for the other end of a pipe. An empty path is `root` itself.
pub fn open_beneath(root: &Path, relative: &Path, flags: OFlags) -> io::Result<File> {
    Dir::trusted(root)?.open(relative, flags)
}

/// Readers see the old file or the whole new one. A link at the path itself is replaced, not followed.
pub fn write_atomically(
    root: &Path,
    relative: &Path,
    contents: &[u8],
    mode: u32,
    owner: (Option<u32>, Option<u32>),
) -> io::Result<()> {
    let (parent, name) = split(relative)?;
    let (dir, _) = Dir::trusted(root)?.make_dirs(parent, (None, None))?;
    dir.put_file(name, |mut file| {
        file.write_all(contents)?;
        fchown(file, owner.0, owner.1)?;
        fs::fchmod(file, Mode::from_raw_mode(mode))?;
        file.sync_all()
    })?;
    dir.0.sync_all()
}

pub(crate) fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    let unnamed = || io::Error::new(io::ErrorKind::InvalidInput, Error::refused("the path names no file"));
    path.parent().zip(path.file_name()).ok_or_else(unnamed)
}

pub(crate) fn escape() -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, Error::refused("the path leads outside its directory"))
}

pub(crate) struct Dir(pub File);

impl Dir {
    /// For a path that no task can change.
    pub fn trusted(path: &Path) -> io::Result<Self> {
        Ok(Self(fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?.into()))
    }

    pub fn open(&self, relative: &Path, flags: OFlags) -> io::Result<File> {
        let relative = if relative.as_os_str().is_empty() { Path::new(".") } else { relative };
        let mode = if flags.contains(OFlags::CREATE) { Mode::from_raw_mode(0o600) } else { Mode::empty() };
        let opening = if flags.contains(OFlags::PATH) { OFlags::empty() } else { OFlags::NONBLOCK | OFlags::NOCTTY };
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS;
        let attempt = |_| fs::openat2(&self.0, relative, flags | opening | OFlags::CLOEXEC, mode, resolve);
        match (0..RESOLVE_TRIES).map(attempt).find(|it| !matches!(it, Err(Errno::AGAIN))).unwrap_or(Err(Errno::AGAIN)) {
            Err(Errno::XDEV) => Err(escape()),
            other => Ok(other?.into()),
        }
    }

    pub fn enter(&self, relative: &Path) -> io::Result<Self> {
        self.open(relative, OFlags::DIRECTORY).map(Self)
    }

    /// Also gives the directories that were missing.
    pub fn make_dirs(&self, relative: &Path, owner: Owner) -> io::Result<(Self, Vec<PathBuf>)> {
        let is_missing = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
        match self.enter(relative) {
            Err(error) if is_missing(&error) => {}
            other => return Ok((other?, Vec::new())),
        }
        let mut dir = self.enter(Path::new(""))?;
        let mut path = PathBuf::new();
        let mut made = Vec::new();
        for name in relative {
            path.push(name);
            dir = match self.enter(&path) {
                Err(error) if is_missing(&error) => {
                    made.push(path.clone());
                    dir.make_dir(name, owner)?
                }
                other => other?,
            };
        }
        Ok((dir, made))
    }

    fn make_dir(&self, name: &OsStr, owner: Owner) -> io::Result<Self> {
        let mode = Mode::from_raw_mode(0o755);
        match fs::mkdirat(&self.0, name, mode) {
            Err(Errno::EXIST) => return self.enter(name.as_ref()),
            other => other?,
        }
        let dir = self.open(name.as_ref(), OFlags::DIRECTORY | OFlags::NOFOLLOW)?;
        fchown(&dir, owner.0, owner.1)?;
        fs::fchmod(&dir, mode)?;
        Ok(Self(dir))
    }

    pub fn put_file(&self, name: &OsStr, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        self.put(name, |draft| fill(&self.open(draft, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?))
    }

    /// Has something made under a fresh name, which then takes the place of `name`.
    pub fn put(&self, name: &OsStr, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let mut random = [0; 8];
        getrandom(&mut random, GetRandomFlags::empty())?;
        let draft = PathBuf::from(format!(".pannier-{:016x}", u64::from_ne_bytes(random)));
        let outcome = make(&draft).and_then(|()| Ok(fs::renameat(&self.0, &draft, &self.0, name)?));
        // A rename between two links to one file succeeds and leaves both.
        let _is_usually_gone = fs::unlinkat(&self.0, &draft, AtFlags::empty());
        outcome
    }
}
