//! Two ways for redb to reach its file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pannier_host::despite_full_disk;
use redb::{BackendError, StorageBackend};

use crate::reserve::Reserve;

/// Waits for room. After a failed write redb would refuse all others.
#[derive(Debug)]
pub(crate) struct Patient {
    pub file: File,
    pub reserve: Arc<Reserve>,
}

impl StorageBackend for Patient {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.file.metadata()?.len())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        Ok(self.file.read_exact_at(out, offset)?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        Ok(despite_full_disk(|| self.file.set_len(len), || self.reserve.spend())?)
    }

    /// A failed sync may have dropped what it was to write, so it is never repeated.
    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.file.sync_data()?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        Ok(despite_full_disk(|| self.file.write_all_at(data, offset), || self.reserve.spend())?)
    }
}

/// Keeps every write in memory, since even opening a file makes redb change it.
#[derive(Debug)]
pub(crate) struct Rehearsal {
    file: File,
    changes: Mutex<Changes>,
}

#[derive(Debug)]
struct Changes {
    len: u64,
    /// How much of the file still shows.
    kept: u64,
    writes: Vec<(u64, Vec<u8>)>,
}

impl Rehearsal {
    pub fn of(file: File) -> io::Result<Self> {
        match file.metadata()?.len() {
            0 => Err(io::Error::other("it is empty")),
            len => Ok(Self { file, changes: Changes { len, kept: len, writes: Vec::new() }.into() }),
        }
    }

    fn changes(&self) -> MutexGuard<'_, Changes> {
        self.changes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl StorageBackend for Rehearsal {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.changes().len)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let changes = self.changes();
        let end = offset.checked_add(out.len() as u64).filter(|end| *end <= changes.len);
        let end = end.ok_or_else(|| io::Error::from(io::ErrorKind::UnexpectedEof))?;
        let (from_file, beyond) = out.split_at_mut(changes.kept.min(end).saturating_sub(offset) as usize);
        self.file.read_exact_at(from_file, offset)?;
        beyond.fill(0);
        for (at, data) in &changes.writes {
            let first = offset.max(*at);
            let last = end.min(at + data.len() as u64);
            if first < last {
                let within = |start: u64| (first - start) as usize..(last - start) as usize;
                out[within(offset)].copy_from_slice(&data[within(*at)]);
            }
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        let mut changes = self.changes();
        (changes.len, changes.kept) = (len, changes.kept.min(len));
        changes.writes.iter_mut().for_each(|(at, data)| data.truncate(len.saturating_sub(*at) as usize));
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.changes().writes.push((offset, data.to_vec()));
        Ok(())
    }
}
