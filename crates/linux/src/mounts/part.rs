//! Touching what is inside a volume. Its tasks may have put links anywhere, and may still be doing so.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, FileType, Gid, Mode, OFlags, ResolveFlags, Stat, Uid, fstat, mkdirat, open, openat2};
use rustix::io::Errno;
use rustix::mount::{MoveMountFlags, OpenTreeFlags};

const DIRECTORY: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// Changes the directory itself, and only where it differs. It never looks at what is in it.
pub fn set_owner(dir: &Path, uid: Option<u32>, gid: Option<u32>, mode: Option<u32>) -> io::Result<()> {
    give(&open(dir, DIRECTORY | OFlags::NOFOLLOW, Mode::empty())?, uid, gid, mode)
}

fn give(dir: &OwnedFd, uid: Option<u32>, gid: Option<u32>, mode: Option<u32>) -> io::Result<()> {
    let now = fstat(dir)?;
    let uid = uid.filter(|uid| *uid != now.st_uid);
    let gid = gid.filter(|gid| *gid != now.st_gid);
    if uid.or(gid).is_some() {
        rustix::fs::fchown(dir, uid.map(Uid::from_raw), gid.map(Gid::from_raw))?;
    }
    if let Some(mode) = mode.filter(|mode| *mode != now.st_mode & 0o7777) {
        rustix::fs::fchmod(dir, Mode::from_raw_mode(mode))?;
    }
    Ok(())
}

/// Shows the file or directory `part` of `root` at `at`, which it makes. A missing directory is made like the root.
///
/// The kernel keeps the path within the root, and what it found is what is mounted, so no link can lead out.
pub fn bind_part(root: &Path, part: &Path, may_create: bool, at: &Path) -> io::Result<()> {
    let root = open(root, DIRECTORY | OFlags::PATH, Mode::empty())?;
    let found = match beneath(&root, part, OFlags::PATH) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && may_create => {
            make_dirs(&root, part)?;
            beneath(&root, part, OFlags::PATH)
        }
        found => found,
    }?;
    at.parent().map_or(Ok(()), fs::create_dir_all)?;
    match FileType::from_raw_mode(fstat(&found)?.st_mode) {
        FileType::Directory => fs::create_dir(at)?,
        FileType::RegularFile => drop(File::create_new(at)?),
        _ => return Err(io::Error::other("it is neither a directory nor a regular file")),
    }
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_EMPTY_PATH;
    let tree = rustix::mount::open_tree(&found, "", flags)?;
    Ok(rustix::mount::move_mount(tree, "", CWD, at, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn beneath(root: &OwnedFd, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let path = Path::new(".").join(path);
    let confined = ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS;
    // The kernel asks for another try if anything was renamed meanwhile.
    let mut tries = (0..16).map(|_| openat2(root, &path, flags | OFlags::CLOEXEC, Mode::empty(), confined));
    match tries.find(|found| !matches!(found, Err(Errno::AGAIN))).unwrap_or(Err(Errno::AGAIN)) {
        Err(Errno::XDEV) => Err(io::Error::other("it leads out of the volume")),
        found => Ok(found?),
    }
}

fn make_dirs(root: &OwnedFd, path: &Path) -> io::Result<()> {
    let Stat { st_uid, st_gid, st_mode, .. } = fstat(root)?;
    let mut above = PathBuf::new();
    for name in path.components().filter(|name| *name != Component::CurDir) {
        let parent = beneath(root, &above, DIRECTORY | OFlags::PATH)?;
        above.push(name);
        let Component::Normal(name) = name else { continue };
        match mkdirat(&parent, name, Mode::from_raw_mode(0o700)) {
            Ok(()) => {
                let made = beneath(&parent, name.as_ref(), DIRECTORY | OFlags::NOFOLLOW)?;
                // A share may map root to another user, who cannot give files away.
                let _refused = give(&made, Some(st_uid), Some(st_gid), None);
                give(&made, None, None, Some(st_mode & 0o7777))?;
            }
            Err(Errno::EXIST) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
