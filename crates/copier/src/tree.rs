//! Looking at a volume's files, in memory that does not grow with their number.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use walkdir::WalkDir;

use crate::{Control, Result};

/// It belongs to the file system, and `fsck` misses it.
pub(crate) const LOST_AND_FOUND: &str = "lost+found";

/// What the top directory has, apart from that.
pub(crate) fn entries(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let all = fs::read_dir(dir)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    Ok(all.into_iter().filter(|path| !path.ends_with(LOST_AND_FOUND)).collect())
}

/// Of the whole file system. It is only for showing progress.
pub(crate) fn used_bytes(dir: &Path) -> i64 {
    rustix::fs::statvfs(dir).map_or(0, |fs| (fs.f_blocks.saturating_sub(fs.f_bfree) * fs.f_frsize) as i64)
}

/// Calls `visit` for all below a directory. What is deleted meanwhile is left out.
pub(crate) fn walk(
    dir: &Path,
    control: &Control,
    mut visit: impl FnMut(&Path, fs::Metadata) -> io::Result<()>,
) -> Result {
    for entry in WalkDir::new(dir) {
        control.check()?;
        match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
            Ok((metadata, entry)) => visit(entry.path().strip_prefix(dir).unwrap_or(entry.path()), metadata)?,
            Err(error) if error.io_error().is_some_and(|error| error.kind() == io::ErrorKind::NotFound) => {}
            Err(error) => return Err(io::Error::from(error).into()),
        }
    }
    Ok(())
}

/// It differs if any file has been written, made or removed.
pub(crate) fn fingerprint(dir: &Path, control: &Control) -> Result<u64> {
    // A write through a mapping changes a file's time only if its page was clean.
    pannier_linux::mounts::sync(dir)?;
    let mut sum = 0_u64;
    walk(dir, control, |path, file| {
        let mut hasher = DefaultHasher::new();
        (path, file.ino(), file.size(), file.ctime(), file.ctime_nsec(), file.mtime(), file.mtime_nsec())
            .hash(&mut hasher);
        sum = sum.wrapping_add(hasher.finish());
        Ok(())
    })?;
    Ok(sum)
}
