//! The file that holds the latest snapshot: a checkpoint, and its checksum.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use crc32fast::Hasher;
use openraft::Snapshot;
use openraft::alias::{SnapshotMetaOf, SnapshotOf};
use pannier_host::{despite_full_disk, replace_durably};
use pannier_protocol::{decode, encode};

use crate::format::{Checkpoint, Types};
use crate::lock;

/// The file is synced in pieces of this size, so that a sync of the log never waits for much of it.
const PIECE_BYTES: usize = 8 << 20;
/// MessagePack's mark for bytes whose length takes four.
const BIN32: u8 = 0xc6;

/// A snapshot's state, which is read only if another server needs it.
#[derive(Clone)]
pub(crate) enum Image {
    Stored(Arc<File>),
    Received(Bytes),
}

impl Image {
    pub fn load(self) -> io::Result<Bytes> {
        match self {
            Self::Stored(file) => Ok(read(&file)?.state),
            Self::Received(state) => Ok(state),
        }
    }
}

fn read(file: &File) -> io::Result<Checkpoint> {
    let mut stored = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut stored, 0)?;
    let is_whole = |(bytes, sum): &(&[u8], &[u8; 4])| crc32fast::hash(bytes).to_le_bytes() == **sum;
    let (bytes, _) = stored.split_last_chunk().filter(is_whole).ok_or(io::Error::other("its snapshot is damaged"))?;
    decode(bytes)
}

type Stored = (SnapshotMetaOf<Types>, Arc<File>);

#[derive(Clone)]
pub(crate) struct SnapshotFile {
    path: PathBuf,
    latest: Arc<Mutex<Option<Stored>>>,
    /// Held for the whole of a write.
    writing: Arc<Mutex<()>>,
}

impl SnapshotFile {
    /// With what it holds, if it exists.
    pub fn open(dir: &Path) -> io::Result<(Self, Option<SnapshotOf<Types, Bytes>>)> {
        let this = Self { path: dir.join("snapshot"), latest: Arc::default(), writing: Arc::default() };
        let file = match File::open(&this.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok((this, None)),
            file => file?,
        };
        let stored = read(&file)?.into_raft()?;
        *lock(&this.latest) = Some((stored.meta.clone(), file.into()));
        Ok((this, Some(stored)))
    }

    pub fn latest(&self) -> Option<SnapshotOf<Types, Image>> {
        lock(&self.latest).clone().map(|(meta, file)| Snapshot { meta, snapshot: Image::Stored(file) })
    }

    pub fn bytes(&self) -> u64 {
        lock(&self.latest).as_ref().and_then(|(_, file)| file.metadata().ok()).map_or(0, |file| file.len())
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
        // The part that fitted must not keep the room from the log.
        let write = || {
            replace_durably(&self.path, |file| stream(file, meta, &state))
                .inspect_err(|_| drop(fs::remove_file(self.path.with_extension("new"))))
        };
        despite_full_disk(write, || false)?;
        let file = Arc::new(File::open(&self.path)?);
        let _closed_outside_the_lock = lock(&self.latest).replace((meta.clone(), file.clone()));
        Ok(Snapshot { meta: meta.clone(), snapshot: Image::Stored(file) })
    }
}

/// Writes a checkpoint whose state is never all in memory. That is its last field, and its length is filled in later.
fn stream(
    file: &File,
    meta: &SnapshotMetaOf<Types>,
    state: impl Fn(&mut BufWriter<Pieces>) -> io::Result<()>,
) -> io::Result<()> {
    let mut head = encode(&Checkpoint::of(meta, Bytes::new()))?;
    head.truncate(head.len() - encode(&Bytes::new())?.len());
    head.push(BIN32);
    let start = (head.len() + size_of::<u32>()) as u64;
    let mut body = BufWriter::with_capacity(64 << 10, Pieces { file, end: start, unsynced: 0, sum: Hasher::new() });
    state(&mut body)?;
    let body = body.into_inner()?;
    let length = u32::try_from(body.end - start).map_err(|_| io::Error::other("the state is larger than 4 GiB"))?;
    head.extend(length.to_be_bytes());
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
