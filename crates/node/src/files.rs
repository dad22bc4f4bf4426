//! An allocation's files, as a user may see them: nothing outside its directory, and no secret.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use pannier_artifact::open_beneath;
use rustix::fs::OFlags;

#[derive(Clone)]
pub struct Files {
    pub(crate) dir: PathBuf,
    /// The directories at the top that are not the agent's own.
    pub(crate) shown: Vec<String>,
}

fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

impl Files {
    /// It gives no access yet, so opening a device or a pipe has no effect.
    fn locate(&self, path: &str) -> io::Result<(File, PathBuf)> {
        let found = open_beneath(&self.dir, path.trim_start_matches('/').as_ref(), OFlags::PATH)?;
        // The kernel says where the path really led.
        let real = fs::read_link(path_of(&found))?.strip_prefix(&self.dir).map_err(io::Error::other)?.to_owned();
        if real.iter().next().is_some_and(|top| !self.shown.iter().any(|name| top == name.as_str())) {
            return Err(rustix::io::Errno::NOENT.into());
        }
        Ok((found, real))
    }

    pub fn stat(&self, path: &str) -> io::Result<Metadata> {
        self.locate(path)?.0.metadata()
    }

    /// By name. A link is shown as one.
    pub fn list(&self, path: &str) -> io::Result<Vec<(String, Metadata)>> {
        let (dir, real) = self.locate(path)?;
        let entries = fs::read_dir(path_of(&dir))?.flatten();
        let mut found: Vec<_> = entries
            .filter_map(|it| Some((it.file_name().to_string_lossy().into_owned(), it.metadata().ok()?)))
            .collect();
        found.retain(|(name, _)| real != Path::new("") || self.shown.contains(name));
        found.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(found)
    }

    pub fn open(&self, path: &str) -> io::Result<File> {
        let (found, real) = self.locate(path)?;
        let mut parts = real.iter();
        if parts.next().is_some_and(|top| top != "alloc") && parts.next().is_some_and(|name| name == "secrets") {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "files in a secrets directory cannot be read"));
        }
        if !found.metadata()?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
        }
        File::open(path_of(&found))
    }
}
