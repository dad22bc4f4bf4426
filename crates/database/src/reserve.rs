//! A file that only takes up room, and gives it back when the disk is full.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{FallocateFlags, fallocate, statvfs};

const RESERVE_BYTES: u64 = 8 << 20;
/// With less than this free, the disk counts as full.
const HEADROOM_BYTES: u64 = 1 << 20;

#[derive(Debug)]
pub(crate) struct Reserve {
    dir: PathBuf,
    is_spent: AtomicBool,
}

impl Reserve {
    pub fn new(dir: &Path) -> Self {
        Self { dir: dir.to_owned(), is_spent: true.into() }
    }

    fn path(&self) -> PathBuf {
        self.dir.join("reserve")
    }

    fn has_free(&self, bytes: u64) -> bool {
        statvfs(&self.dir).is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) >= bytes)
    }

    /// Returns whether there was anything to give back.
    pub fn spend(&self) -> bool {
        self.is_spent.store(true, Ordering::Relaxed);
        fs::remove_file(self.path()).is_ok()
    }

    pub fn restore(&self) {
        let is_there = || fs::metadata(self.path()).is_ok_and(|file| file.len() == RESERVE_BYTES);
        if self.is_spent.load(Ordering::Relaxed) && (is_there() || self.has_free(RESERVE_BYTES + HEADROOM_BYTES)) {
            let file = File::options().append(true).create(true).open(self.path());
            // A file system that cannot set room aside goes without.
            let _unsupported = file.map(|file| fallocate(file, FallocateFlags::empty(), 0, RESERVE_BYTES));
            self.is_spent.store(false, Ordering::Relaxed);
        }
    }

    pub fn has_room(&self) -> bool {
        self.restore();
        !self.is_spent.load(Ordering::Relaxed) && self.has_free(HEADROOM_BYTES)
    }
}
