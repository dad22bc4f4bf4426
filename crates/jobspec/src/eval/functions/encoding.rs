//! Encodings, digests and UUIDs.

use std::hash::{BuildHasher, RandomState};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::Digest;

use super::{Args, Function, Outcome};
use crate::eval::Value;

pub(super) const FUNCTIONS: &[Function] = &[
    ("base64decode", 1..=1, |args| {
        let bytes = BASE64_STANDARD.decode(args[0].text()?.replace(['\r', '\n'], ""));
        let text = String::from_utf8(bytes.map_err(|_| "the text is not base64")?);
        Ok(text.map_err(|_| "the decoded bytes are not UTF-8")?.into())
    }),
    ("base64encode", 1..=1, |args| Ok(BASE64_STANDARD.encode(&*args[0].text()?).into())),
    ("jsondecode", 1..=1, |args| {
        let text = args[0].text()?;
        args.budget.spend(text.len() * 16)?;
        serde_json::from_str(&text).map(|json| Value::from_json(&json)).map_err(|error| error.to_string())
    }),
    ("jsonencode", 1..=1, |args| Ok(json(&args[0]).into())),
    ("md5", 1..=1, digest::<md5::Md5>),
    ("sha1", 1..=1, digest::<sha1::Sha1>),
    ("sha256", 1..=1, digest::<sha2::Sha256>),
    ("sha512", 1..=1, digest::<sha2::Sha512>),
    ("urlencode", 1..=1, |args| Ok(args[0].text()?.bytes().map(query_byte).collect::<String>().into())),
    ("uuidv4", 0..=0, |_| Ok(uuid().into())),
];

/// JSON as Go writes it, with the characters that matter to HTML escaped.
pub(super) fn json(value: &Value) -> String {
    let escape = |text: String, c: char| text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(value.to_json().to_string(), escape)
}

fn digest<D: Digest>(args: &Args) -> Outcome {
    Ok(D::digest(args[0].text()?.as_bytes()).iter().map(|byte| format!("{byte:02x}")).collect::<String>().into())
}

fn query_byte(byte: u8) -> String {
    match byte {
        b' ' => "+".to_owned(),
        _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    }
}

fn uuid() -> String {
    // The standard library keys this hash from the system's random source.
    let keyed = RandomState::new();
    let (high, low) = (keyed.hash_one(0) & !0xf000 | 0x4000, keyed.hash_one(1) >> 2 | 1 << 63);
    let hex = format!("{high:016x}{low:016x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
