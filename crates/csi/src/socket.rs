use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

/// The size of `sockaddr_un.sun_path`, which includes the final NUL.
const ADDRESS_BYTES: usize = 108;

/// A name for a Unix socket that fits in a socket address, however deep its directory is.
#[derive(Debug)]
pub struct SocketPath {
    path: PathBuf,
    _directory: Option<File>,
}

impl SocketPath {
    pub fn new(socket: &Path) -> io::Result<Self> {
        match (socket.parent(), socket.file_name()) {
            (Some(parent), Some(name)) if socket.as_os_str().len() >= ADDRESS_BYTES => {
                let directory = File::open(parent)?;
                let path = Path::new("/proc/self/fd").join(directory.as_raw_fd().to_string()).join(name);
                Ok(Self { path, _directory: Some(directory) })
            }
            _ => Ok(Self { path: socket.to_owned(), _directory: None }),
        }
    }

    /// Valid only for as long as this value lives.
    pub fn path(&self) -> &Path {
        &self.path
    }
}
