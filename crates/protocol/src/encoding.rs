//! The one encoding of what agents send and store.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Deeper than any job that the API admits, and shallow enough for a thread's stack.
const DEPTH_MAX: usize = 200;

pub fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    rmp_serde::to_vec_named(value).map_err(io::Error::other)
}

pub fn encode_into(output: &mut (impl io::Write + ?Sized), value: &impl Serialize) -> io::Result<()> {
    use rmp_serde::encode::Error::InvalidValueWrite;
    rmp_serde::encode::write_named(output, value).map_err(|error| match error {
        // Its kind says whether the disk is full.
        InvalidValueWrite(error) => error.into(),
        error => io::Error::other(error),
    })
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
    reader.set_max_depth(DEPTH_MAX);
    T::deserialize(&mut reader).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}
