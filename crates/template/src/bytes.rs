//! Go's strings hold any bytes, and the engine's only UTF-8. So each byte that is not UTF-8 travels as two of the
//! noncharacters that Unicode sets aside for a program's own use, and becomes a byte again where it leaves.

use std::borrow::Cow;
use std::ops::RangeInclusive;

/// Each stands for half a byte.
const HALVES: RangeInclusive<char> = '\u{FDD0}'..='\u{FDDF}';

fn push_carried(text: &mut String, bytes: &[u8]) {
    let halves = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xF]);
    text.extend(halves.filter_map(|half| HALVES.clone().nth(half.into())));
}

/// Text from which [`as_bytes`] gives exactly these bytes.
pub fn as_text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for each in chunk.valid().chars() {
            if HALVES.contains(&each) {
                push_carried(&mut text, each.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                text.push(each);
            }
        }
        push_carried(&mut text, chunk.invalid());
    }
    text
}

/// The bytes that a rendering, or a value in one, stands for.
pub fn as_bytes(text: &str) -> Cow<'_, [u8]> {
    let half = |each: char| HALVES.contains(&each).then(|| (each as u32 - *HALVES.start() as u32) as u8);
    if !text.contains(|each| HALVES.contains(&each)) {
        return text.as_bytes().into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = text.chars().peekable();
    while let Some(each) = rest.next() {
        match (half(each), rest.peek().copied().and_then(half)) {
            (Some(high), Some(low)) => {
                bytes.push(high << 4 | low);
                rest.next();
            }
            _ => bytes.extend(each.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back_as_they_were() {
        let every_byte: Vec<u8> = (0..=255).collect();
        for bytes in [&every_byte[..], b"caf\xc3\xa9 \xc3", "\u{FDD0}\u{FDD1}".as_bytes(), b""] {
            assert_eq!(as_bytes(&as_text(bytes)), bytes);
        }
        assert_eq!(as_text("café".as_bytes()), "café");
    }
}
