//! Copying a block device.

use std::fs::{File, OpenOptions};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;

use pannier_model::size_text;

use crate::{Control, Error, Result};

const CHUNK_BYTES: i64 = 1 << 20;

pub(crate) fn size_of(device: &mut File) -> io::Result<i64> {
    let size = device.seek(SeekFrom::End(0))?;
    device.rewind().map(|()| size as i64)
}

/// Reads both, and writes only what differs.
pub(crate) fn copy(from: &Path, into: &Path, control: &Control) -> Result {
    let mut source = File::open(from)?;
    let mut target = OpenOptions::new().read(true).write(true).open(into)?;
    let size = size_of(&mut source)?;
    let room = size_of(&mut target)?;
    if room < size {
        return Err(Error::Refused(format!(
            "the device has {}, and the new one only {}",
            size_text(size),
            size_text(room)
        )));
    }
    let mut wanted = Vec::new();
    let mut found = Vec::new();
    for offset in (0..size).step_by(CHUNK_BYTES as usize) {
        control.check()?;
        control.set_progress(offset, size);
        for (device, chunk) in [(&source, &mut wanted), (&target, &mut found)] {
            chunk.resize(CHUNK_BYTES.min(size - offset) as usize, 0);
            device.read_exact_at(chunk, offset as u64)?;
        }
        if wanted != found {
            target.write_all_at(&wanted, offset as u64)?;
        }
    }
    Ok(target.sync_all()?)
}
