//! The one encoding of what agents send and store.

mod decoder;
#[cfg(test)]
mod tests;
mod tokens;

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::decoder::Decoder;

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
    T::deserialize(&mut Decoder::new(bytes)).map_err(io::Error::from)
}
