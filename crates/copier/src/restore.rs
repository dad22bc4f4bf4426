//! Filling a new disk from a backup.

use std::fs::{self, File, OpenOptions};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{io, thread};

use pannier_linux::mounts;
use pannier_model::{ChoreResult, size_text};

use crate::backup::IMAGE_NAME;
use crate::{Data, Error, Repository, Result, StoredBackup, device, tree};

const MEASURING_INTERVAL: Duration = Duration::from_millis(500);
/// Every signature of a file system or a partition table begins within this.
const SIGNATURE_BYTES: u64 = 1 << 20;

/// Returns once all of it is on the disk. Whatever the disk had is lost.
pub fn restore(repository: &Repository, id: Option<&str>, into: &Data) -> Result<ChoreResult> {
    let backup = repository.find(id)?;
    match (into, top_of(&backup)) {
        (Data::Files(dir), Some(top)) => restore_files(repository, &backup, dir, top)?,
        (Data::Device(path), None) => restore_device(repository, &backup, path)?,
        _ => {
            return Err(Error::Refused(
                "one of the backup and the volume is a block device, and the other is not".into(),
            ));
        }
    }
    Ok(ChoreResult { backup: Some(backup.short_id()), ..ChoreResult::default() })
}

/// The owner, group and mode of the top directory. `None` for a block device.
fn top_of(backup: &StoredBackup) -> Option<[u32; 3]> {
    let [uid, gid, mode] = backup.value("top")?.split(':').collect::<Vec<_>>()[..] else { return None };
    Some([uid.parse().ok()?, gid.parse().ok()?, u32::from_str_radix(mode, 8).ok()?])
}

/// restic before 0.16 tells nothing of a restore's progress.
fn measuring<T>(repository: &Repository, total: i64, done: impl Fn() -> i64 + Send, work: impl FnOnce() -> T) -> T {
    let (working, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(MEASURING_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                repository.control.set_progress(done().clamp(0, total), total);
            }
        });
        let _ends_the_thread = working;
        work()
    })
}

fn restore_files(repository: &Repository, backup: &StoredBackup, dir: &Path, [uid, gid, mode]: [u32; 3]) -> Result {
    // restic cannot go on from what an earlier try has left.
    tree::entries(dir)?.iter().try_for_each(|entry| mounts::remove_tree(entry))?;
    let mut run = repository.restic(&["restore", "--no-lock", &backup.id, "--target"]);
    run.command.arg(dir);
    let used_before = tree::used_bytes(dir);
    let written = || tree::used_bytes(dir) - used_before;
    let ended = measuring(repository, backup.size(), written, || run.follow(|_| (), |_| false))?;
    // Some releases only print what they could not restore.
    if ended.code != Some(0) || ended.complaints.iter().any(|line| line.contains("ignoring error")) {
        return Err(ended.error());
    }
    mounts::set_owner(dir, Some(uid), Some(gid), Some(mode))?;
    Ok(mounts::sync(dir)?)
}

fn restore_device(repository: &Repository, backup: &StoredBackup, path: &Path) -> Result {
    let mut device = OpenOptions::new().write(true).open(path)?;
    let room = device::size_of(&mut device)?;
    if room < backup.size() {
        let why = format!("the backup has {}, and the disk only {}", size_text(backup.size()), size_text(room));
        return Err(Error::Refused(why));
    }
    let mut run = repository.restic(&["dump", "--no-lock", &backup.id, &format!("/{IMAGE_NAME}")]);
    run.command.stdout(device.try_clone()?);
    let written = || rustix::fs::tell(&device).map_or(0, |position| position as i64);
    measuring(repository, backup.size(), written, || run.output())?;
    Ok(device.sync_all()?)
}

/// Refuses a volume that has anything to lose.
pub fn require_empty(data: &Data) -> Result {
    let is_empty = match data {
        Data::Files(dir) => tree::entries(dir)?.is_empty() && !has_found_files(dir),
        Data::Device(path) => {
            let mut start = Vec::new();
            io::Read::read_to_end(&mut io::Read::take(File::open(path)?, SIGNATURE_BYTES), &mut start)?;
            start.iter().all(|byte| *byte == 0)
        }
    };
    if is_empty { Ok(()) } else { Err(Error::Refused("the volume that was to be filled is not empty".into())) }
}

fn has_found_files(dir: &Path) -> bool {
    fs::read_dir(dir.join(tree::LOST_AND_FOUND)).is_ok_and(|mut found| found.next().is_some())
}
