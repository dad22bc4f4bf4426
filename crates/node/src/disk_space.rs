//! Watches how full the node's disks are, and frees room on them.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use pannier_linux::mounts;
use pannier_model::{AllocId, DiskRoom};
use pannier_node_core::{DiskPressure, Event};
use tokio::time::{Instant, sleep, timeout};
use walkdir::WalkDir;

use crate::shell::{Shell, blocking};

const INTERVAL: Duration = Duration::from_secs(1);
/// A disk is nearly full with a twentieth of it left, but not while it has this much.
const PLENTY_BYTES: u64 = 1 << 30;
const PLENTY_INODES: u64 = 100_000;
const FULL_BYTES: u64 = 1 << 20;
const FULL_INODES: u64 = 64;
/// A walk of the allocations is followed by a rest this many times as long.
const REST_FACTOR: u32 = 4;

/// What is in use and what is left, of bytes or of inodes. Both are zero where there is no limit.
#[derive(Clone, Copy, Default)]
struct Share {
    used: u64,
    free: u64,
}

impl Share {
    fn percent(self) -> f64 {
        100.0 * self.used as f64 / (self.used + self.free).max(1) as f64
    }

    fn room(self, plenty: u64, full: u64) -> DiskRoom {
        match self.used + self.free {
            0 => DiskRoom::Enough,
            _ if self.free < full => DiskRoom::Full,
            total if self.free < plenty.min(total / 20) => DiskRoom::NearlyFull,
            _ => DiskRoom::Enough,
        }
    }
}

#[derive(Default)]
struct Fill {
    bytes: Share,
    inodes: Share,
}

impl Fill {
    fn of(dir: &Path) -> Self {
        let Ok(disk) = rustix::fs::statvfs(dir) else { return Self::default() };
        let used_blocks = disk.f_blocks.saturating_sub(disk.f_bfree);
        Self {
            bytes: Share { used: used_blocks * disk.f_frsize, free: disk.f_bavail * disk.f_frsize },
            inodes: Share { used: disk.f_files.saturating_sub(disk.f_ffree), free: disk.f_favail },
        }
    }

    fn room(&self) -> DiskRoom {
        self.bytes.room(PLENTY_BYTES, FULL_BYTES).max(self.inodes.room(PLENTY_INODES, FULL_INODES))
    }
}

pub(crate) async fn watch(shell: Arc<Shell>) {
    let limits = shell.config.collection;
    let mut next_collection = Instant::now();
    let mut removals = shell.removed_dirs.subscribe();
    loop {
        let began = Instant::now();
        let looker = shell.clone();
        let Ok((fill, used)) = blocking(move || look(&looker)).await else { return };
        let room = fill.room();
        let is_over = fill.bytes.percent() > limits.disk_percent || fill.inodes.percent() > limits.inode_percent;
        let rest = INTERVAL.max(began.elapsed() * REST_FACTOR);
        if room == DiskRoom::Enough && !(is_over && began >= next_collection) {
            sleep(rest).await;
            continue;
        }
        removals.mark_unchanged();
        shell.tell(Event::DiskFilling(DiskPressure { room, used }));
        // Once a directory has gone, the disk is looked at again at once.
        if timeout(rest, removals.changed()).await.is_err() {
            next_collection = began + limits.interval;
        }
    }
}

fn look(shell: &Shell) -> io::Result<(Fill, BTreeMap<AllocId, u64>)> {
    let fill = Fill::of(&shell.config.alloc_dir);
    let room = fill.room().max(Fill::of(&shell.config.state_dir).room());
    shell.disk_room.send_if_modified(|known| std::mem::replace(known, room) != room);
    if fill.room() == DiskRoom::Enough {
        return Ok((fill, BTreeMap::new()));
    }
    let dirs = fs::read_dir(&shell.config.alloc_dir).into_iter().flatten().flatten();
    let used = dirs.filter_map(|dir| Some((dir.file_name().to_str()?.parse().ok()?, bytes_in(&dir.path()))));
    Ok((fill, used.collect()))
}

/// An empty file counts as a block, since it takes an inode.
fn bytes_in(dir: &Path) -> u64 {
    let files = WalkDir::new(dir).same_file_system(true).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
    files.map(|file| (file.blocks() * 512).max(4096)).sum()
}

pub(crate) async fn remove_dir(shell: Arc<Shell>, alloc: AllocId) {
    let dir = shell.alloc_dir(alloc);
    if let Err(error) = blocking(move || mounts::remove_tree(&dir)).await {
        tracing::warn!(%alloc, %error, "cannot remove an allocation's directory");
    }
    shell.removed_dirs.send_replace(());
}

/// What is mounted in it, such as a task's secrets, stays too.
pub(crate) async fn empty_dir(shell: Arc<Shell>, alloc: AllocId) {
    tracing::warn!(%alloc, "the disk is full, so all but the logs of an allocation that filled it are removed");
    let dir = shell.alloc_dir(alloc);
    let logs = dir.join("alloc/logs");
    let empty = move || {
        let parts = WalkDir::new(&dir).min_depth(1).max_depth(2).into_iter().flatten();
        let parts: Vec<_> = parts.filter(|part| part.depth() == 2 || !part.file_type().is_dir()).collect();
        for part in parts.iter().filter(|part| part.path() != logs) {
            let _mounted =
                if part.file_type().is_dir() { mounts::remove_tree(part.path()) } else { fs::remove_file(part.path()) };
        }
    };
    let _cannot_fail = tokio::task::spawn_blocking(empty).await;
}
