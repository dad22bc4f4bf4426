//! Job versions as nodes are sent them. A version goes to many nodes at about the same time.

use std::collections::BTreeMap;
use std::io;
use std::sync::Mutex;

use bytes::Bytes;
use pannier_model::{Index, JobVersion};
use pannier_protocol::encode;

use crate::lock;

const BYTES_KEPT: usize = 8 << 20;

/// With their total size.
#[derive(Default)]
pub(crate) struct EncodedJobs(Mutex<(BTreeMap<Index, Bytes>, usize)>);

impl EncodedJobs {
    pub fn get(&self, job: &JobVersion) -> io::Result<(Index, Bytes)> {
        if let Some(known) = lock(&self.0).0.get(&job.index) {
            return Ok((job.index, known.clone()));
        }
        let encoded = Bytes::from(encode(job)?.into_boxed_slice());
        let (kept, size) = &mut *lock(&self.0);
        *size += encoded.len();
        *size -= kept.insert(job.index, encoded.clone()).map_or(0, |twin| twin.len());
        while *size > BYTES_KEPT
            && let Some((_, oldest)) = kept.pop_first()
        {
            *size -= oldest.len();
        }
        Ok((job.index, encoded))
    }
}
