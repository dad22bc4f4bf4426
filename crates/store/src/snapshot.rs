//! The file that holds the latest snapshot: a checkpoint, and its checksum. Its state is never all in memory as bytes.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use crc32fast::Hasher;
use openraft::Snapshot;
use openraft::alias::{SnapshotMetaOf, SnapshotOf};
use pannier_host::{despite_full_disk, replace_durably};
use pannier_protocol::{decode_from, encode};

use crate::format::{Checkpoint, Types};
use crate::lock;

/// The file is synced in pieces of this size, so that a sync of the log never waits for much of it.
const PIECE_BYTES: usize = 8 << 20;
const BUFFER_BYTES: usize = 64 << 10;
/// MessagePack's mark for bytes whose length takes four. A length that does not fit is written as the largest.
const BIN32: u8 = 0xc6;
const SUM_BYTES: u64 = 4;

/// A snapshot's state, as the bytes that are stored.
#[derive(Clone)]
pub(crate) struct Image {
    file: Arc<File>,
    /// Reading moves it on.
    start: u64,
    end: u64,
}

impl Image {
    /// All of a file.
    pub fn of(file: File) -> io::Result<Self> {
        Ok(Self { start: 0, end: file.metadata()?.len(), file: file.into() })
    }

    pub fn size(&self) -> u64 {
        self.end - self.start
    }

    pub fn buffered(self) -> BufReader<Self> {
        BufReader::with_capacity(BUFFER_BYTES, self)
    }
}

impl Read for Image {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.size().min(buffer.len() as u64) as usize;
        let count = self.file.read_at(&mut buffer[..wanted], self.start)?;
        self.start += count as u64;
        Ok(count)
    }
}

fn is_whole(content: &Image) -> io::Result<bool> {
    let mut sum = Hasher::new();
    let mut rest = content.clone();
    let mut buffer = vec![0; BUFFER_BYTES];
    while let count @ 1.. = rest.read(&mut buffer)? {
        sum.update(&buffer[..count]);
    }
    let mut stored = [0; SUM_BYTES as usize];
    Ok(content.file.read_at(&mut stored, content.end)? == stored.len() && stored == sum.finalize().to_le_bytes())
}

fn read(file: File) -> io::Result<SnapshotOf<Types, Image>> {
    let mut image = Image::of(file)?;
    image.end = image.end.saturating_sub(SUM_BYTES);
    if !is_whole(&image)? {
        return Err(io::Error::other("its snapshot is damaged"));
    }
    // The state is the checkpoint's last field, and runs to the checksum. A map of one entry fewer is all but that.
    let mut fields = [0];
    image.read_exact(&mut fields)?;
    let head: Checkpoint = decode_from([fields[0].wrapping_sub(1)].chain(&mut image))?;
    let _its_name: String = decode_from(&mut image)?;
    let mut mark_and_length = [0; 1 + size_of::<u32>()];
    image.read_exact(&mut mark_and_length)?;
    Ok(Snapshot { meta: head.into_raft()?.meta, snapshot: image })
}

#[derive(Clone)]
pub(crate) struct SnapshotFile {
    path: PathBuf,
    latest: Arc<Mutex<Option<SnapshotOf<Types, Image>>>>,
    /// Held for the whole of a write.
    writing: Arc<Mutex<()>>,
}

impl SnapshotFile {
    pub fn open(dir: &Path) -> io::Result<Self> {
        let path = dir.join("snapshot");
        let latest = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            file => Some(read(file?)?),
        };
        Ok(Self { path, latest: Mutex::new(latest).into(), writing: Arc::default() })
    }

    pub fn latest(&self) -> Option<SnapshotOf<Types, Image>> {
        lock(&self.latest).clone()
    }

    pub fn bytes(&self) -> u64 {
        self.latest().map_or(0, |latest| latest.snapshot.size())
    }

    /// For one that is being received. It has no name, so nothing is left of it after a crash.
    pub fn scratch(&self) -> io::Result<File> {
        tempfile::tempfile_in(self.path.parent().unwrap_or(&self.path))
    }

    /// Returns the latest. One that was slow to build must not replace a newer one from the leader.
    pub fn write(
        &self,
        meta: &SnapshotMetaOf<Types>,
        state: impl Fn(&mut BufWriter<Pieces>) -> io::Result<()>,
    ) -> io::Result<SnapshotOf<Types, Image>> {
        let _alone = lock(&self.writing);
        if let Some(newer) = self.latest().filter(|latest| latest.meta.last_log_id > meta.last_log_id) {
            return Ok(newer);
        }
        let mut head = encode(&Checkpoint::of(meta, Bytes::new()))?;
        head.truncate(head.len() - encode(&Bytes::new())?.len());
        head.push(BIN32);
        let start = (head.len() + size_of::<u32>()) as u64;
        // The part that fitted must not keep the room from the log.
        let write = || {
            replace_durably(&self.path, |file| stream(file, &head, start, &state))
                .inspect_err(|_| drop(fs::remove_file(self.path.with_extension("new"))))
        };
        despite_full_disk(write, || false)?;
        let whole = Image::of(File::open(&self.path)?)?;
        let written = Snapshot { meta: meta.clone(), snapshot: Image { start, end: whole.end - SUM_BYTES, ..whole } };
        let _closed_outside_the_lock = lock(&self.latest).replace(written.clone());
        Ok(written)
    }
}

/// Writes the state from `start` on, and then the head with the state's length.
fn stream(
    file: &File,
    head: &[u8],
    start: u64,
    state: impl Fn(&mut BufWriter<Pieces>) -> io::Result<()>,
) -> io::Result<()> {
    let mut body = BufWriter::with_capacity(BUFFER_BYTES, Pieces { file, end: start, unsynced: 0, sum: Hasher::new() });
    state(&mut body)?;
    let body = body.into_inner()?;
    let head = [head, &u32::try_from(body.end - start).unwrap_or(u32::MAX).to_be_bytes()].concat();
    let mut sum = Hasher::new();
    sum.update(&head);
    sum.combine(&body.sum);
    file.write_all_at(&head, 0)?;
    file.write_all_at(&sum.finalize().to_le_bytes(), body.end)
}

pub(crate) struct Pieces<'a> {
    file: &'a File,
    end: u64,
    unsynced: usize,
    sum: Hasher,
}

impl Write for Pieces<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write_at(&bytes[..bytes.len().min(PIECE_BYTES)], self.end)?;
        self.sum.update(&bytes[..written]);
        (self.end, self.unsynced) = (self.end + written as u64, self.unsynced + written);
        if self.unsynced >= PIECE_BYTES {
            self.unsynced = 0;
            self.file.sync_data()?;
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "writes 4 GiB"]
    fn a_state_whose_length_does_not_fit_its_field_is_read_back_whole() {
        const SIZE: u64 = (4 << 30) + 1;
        let dir = tempfile::tempdir().unwrap();
        let state = |file: &mut BufWriter<Pieces>| io::copy(&mut io::repeat(7).take(SIZE), file).map(drop);
        SnapshotFile::open(dir.path()).unwrap().write(&Default::default(), state).unwrap();
        assert_eq!(SnapshotFile::open(dir.path()).unwrap().bytes(), SIZE);
    }
}
