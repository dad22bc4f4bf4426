//! Every file that a user writes becomes text here, so that all are read alike.

use std::borrow::Cow;
use std::path::Path;
use std::{fs, io};

/// The text, and whether bytes had to be replaced by U+FFFD.
///
/// It is UTF-8, unless a byte order mark says UTF-16, as in what PowerShell writes. The mark is dropped.
pub fn decode_lossy(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    (text, is_damaged)
}

pub fn decode(bytes: &[u8]) -> io::Result<String> {
    match decode_lossy(bytes) {
        (text, false) => Ok(text.into_owned()),
        (_, true) => Err(io::Error::new(io::ErrorKind::InvalidData, "it is not UTF-8 text; save it as UTF-8")),
    }
}

pub fn read(path: impl AsRef<Path>) -> io::Result<String> {
    decode(&fs::read(path)?)
}

/// The ways in which editors save one text, for the tests of those that read it.
pub fn as_editors_save(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
    vec![utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), marked[3..].into(), marked.into()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_encoding_gives_the_same_text_and_another_is_refused() {
        for bytes in as_editors_save("née 🦀\n") {
            assert_eq!(decode(&bytes).unwrap(), "née 🦀\r\n");
        }
        for damaged in [&b"n\xe9e"[..], b"\xff\xfea"] {
            assert!(decode(damaged).unwrap_err().to_string().contains("save it as UTF-8"));
        }
    }
}
