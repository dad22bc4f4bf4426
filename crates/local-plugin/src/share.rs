//! Using a directory that other nodes may share, so that this node's death holds none of them up.
//!
//! An NFSv4 server may delegate a file to a client that opens it. If that client dies, nobody can write, replace or
//! remove the file until the server gives up on it, which takes 90 s. So every file is opened through this module, and
//! what changes in a move is kept in the names of directories.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use pannier_linux::mounts::remove_tree;
use rustix::fs::{CWD, Mode, NFS_SUPER_MAGIC, OFlags, fcntl_getfl, fcntl_setfl, openat};
use rustix::io::Errno;
use rustix::path::Arg;

pub fn is_nfs(path: &Path) -> bool {
    rustix::fs::statfs(path).is_ok_and(|found| found.f_type == NFS_SUPER_MAGIC)
}

pub fn open_to_read(path: &Path) -> io::Result<File> {
    open(CWD, path, OFlags::RDONLY)
}

pub fn open_to_read_at(dir: impl AsFd, name: &CStr, flags: OFlags) -> io::Result<File> {
    open(dir, name, flags)
}

/// Makes or empties a file, for reading and writing.
pub fn create(path: &Path) -> io::Result<File> {
    open(CWD, path, OFlags::RDWR | OFlags::CREATE | OFlags::TRUNC)
}

/// Opens an image for reading and writing.
pub fn open_image(path: &Path) -> io::Result<File> {
    let image = open(CWD, path, OFlags::RDWR)?;
    // Setting the mode returns a delegation that is held all the same: from NFSv4.0, or through another program.
    if is_nfs(path) {
        let _not_its_owner = image.set_permissions(image.metadata()?.permissions());
    }
    Ok(image)
}

/// With `O_DIRECT`, the kernel asks the server for no delegation. The flag has then done its work.
fn open(dir: impl AsFd, path: impl Arg + Copy, flags: OFlags) -> io::Result<File> {
    let with = |more| openat(&dir, path, flags | more | OFlags::CLOEXEC, Mode::from_raw_mode(0o666));
    let file = match with(OFlags::DIRECT) {
        Err(Errno::INVAL) => with(OFlags::empty()),
        other => other,
    }?;
    fcntl_setfl(&file, fcntl_getfl(&file)? - OFlags::DIRECT)?;
    Ok(file.into())
}

/// The names in a directory, in order, or `None` if it does not exist. Unlike a look-up, a listing is never stale.
pub fn names_in(dir: &Path) -> io::Result<Option<Vec<String>>> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other?,
    };
    let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(Some(names))
}

/// Makes a directory with all that `fill` puts in it, which must be something. Of nodes that race, the first wins.
pub fn make_once(dir: &Path, fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    if dir.try_exists()? {
        return Ok(());
    }
    let draft = dir.with_added_extension(random_name()?);
    fs::create_dir(&draft)?;
    let made = fill(&draft).and_then(|()| fs::rename(&draft, dir));
    remove_tree(&draft)?;
    match made {
        Err(error) if matches!(error.kind(), io::ErrorKind::DirectoryNotEmpty | io::ErrorKind::AlreadyExists) => Ok(()),
        other => other.and_then(|()| dir.parent().map_or(Ok(()), sync_dir)),
    }
}

pub fn sync_dir(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()
}

pub fn random_name() -> io::Result<String> {
    Ok(format!("{:016x}", random()?))
}

pub fn random() -> io::Result<u64> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(u64::from_ne_bytes(bytes))
}
