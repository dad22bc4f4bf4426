//! The mount table by path, which a process can keep until the kernel says that a mount has come or gone.
//!
//! A node asks about each of its mounts in turn. To read the whole table for each would take time in the square of
//! their number.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::table::{MountInfo, TABLE_PATH, parse_table, resolve_among, table};

/// The topmost mount at each path.
pub(super) struct Index(BTreeMap<PathBuf, MountInfo>);

struct Kept {
    namespace: PathBuf,
    file: File,
    /// `None` from a change until the table has been read whole.
    index: Option<Arc<Index>>,
}

static KEPT: OnceLock<Mutex<Kept>> = OnceLock::new();

/// From now on this process keeps the table of the calling thread's namespace open.
///
/// It is not for one whose threads have descriptors of their own, as the guard's do, nor for one whose forks ask.
pub fn keep_table() -> io::Result<()> {
    let kept = Kept { namespace: own_namespace()?, file: File::open(TABLE_PATH)?, index: None };
    KEPT.get_or_init(|| Mutex::new(kept));
    Ok(())
}

fn own_namespace() -> io::Result<PathBuf> {
    fs::read_link("/proc/thread-self/ns/mnt")
}

impl Index {
    /// What the calling thread sees now.
    pub fn current() -> io::Result<Arc<Self>> {
        if let Some(kept) = KEPT.get() {
            let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
            if kept.namespace == own_namespace()? {
                return kept.refresh();
            }
        }
        table().map(Self::of)
    }

    fn of(table: Vec<MountInfo>) -> Arc<Self> {
        let mut topmost = BTreeMap::new();
        topmost.extend(table.into_iter().map(|mount| (mount.point.clone(), mount)));
        Arc::new(Self(topmost))
    }

    pub fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        resolve_among(path, |point| self.0.contains_key(point))
    }

    pub fn at(&self, path: &Path) -> io::Result<Option<&MountInfo>> {
        Ok(self.0.get(&self.resolve(path)?))
    }

    /// The mount that a resolved path lies in.
    pub fn holding(&self, path: &Path) -> Option<&MountInfo> {
        path.ancestors().find_map(|point| self.0.get(point))
    }

    /// Those at or below a directory, parents first.
    pub fn points_under(&self, dir: &Path) -> io::Result<Vec<PathBuf>> {
        let dir = self.resolve(dir)?;
        let from_dir = self.0.range(dir.clone()..).map(|(point, _)| point);
        Ok(from_dir.take_while(|point| point.starts_with(&dir)).cloned().collect())
    }
}

impl Kept {
    fn refresh(&mut self) -> io::Result<Arc<Index>> {
        let known = self.index.take();
        // The kernel tells of each change once. One during the read is told the next time.
        let has_changed = poll(&mut [PollFd::new(&self.file, PollFlags::PRI)], Some(&Timespec::default())) != Ok(0);
        let index = match known.filter(|_| !has_changed) {
            Some(index) => index,
            None => self.read()?,
        };
        Ok(self.index.insert(index).clone())
    }

    fn read(&mut self) -> io::Result<Arc<Index>> {
        let mut text = Vec::new();
        self.file.rewind()?;
        self.file.read_to_end(&mut text)?;
        Ok(Index::of(parse_table(&text)))
    }
}
