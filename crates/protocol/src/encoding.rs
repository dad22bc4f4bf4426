//! The one encoding of what agents send and store.

#[cfg(test)]
mod tests;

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
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
    decoder.set_max_depth(DEPTH_MAX);
    T::deserialize(&mut decoder).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, without_values(error)))
}

/// Reads one value, and not a byte beyond it.
pub fn decode_from<T: DeserializeOwned>(input: impl io::Read) -> io::Result<T> {
    let mut decoder = rmp_serde::Deserializer::new(input);
    decoder.set_max_depth(DEPTH_MAX);
    T::deserialize(&mut decoder).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, without_values(error)))
}

/// Serde quotes a value that has the wrong type, and that may be a secret.
fn without_values(error: rmp_serde::decode::Error) -> String {
    let text = error.to_string();
    match text.rsplit_once(", expected ") {
        Some((found, expected)) if found.starts_with("invalid ") => {
            format!("it has another value in place of {expected}")
        }
        _ => text,
    }
}
