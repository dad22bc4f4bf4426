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
    ("uuidv4", 0..=0, |_| Ok(random_uuid().into())),
    ("uuidv5", 2..=2, named_uuid),
    ("yamlencode", 1..=1, |args| {
        args.budget.spend(args[0].size().saturating_mul(args[0].depth()))?;
        let end = if args[0].depth() == 0 && !matches!(args[0], Value::Text(_)) { "\n...\n" } else { "\n" };
        Ok((yaml(&args[0], "") + end).into())
    }),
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

/// Block style, for a value that starts where `indent` ends. JSON's spelling of a scalar is valid YAML.
fn yaml(value: &Value, indent: &str) -> String {
    let deeper = format!("{indent}  ");
    let entry = |(key, value): (&String, &Value)| {
        let key = serde_json::Value::from(key.as_str());
        match value {
            Value::Object(map) if !map.items.is_empty() => format!("{key}:\n{deeper}{}", yaml(value, &deeper)),
            _ if value.items().is_ok_and(|items| !items.is_empty()) => {
                format!("{key}:\n{indent}{}", yaml(value, indent))
            }
            _ => format!("{key}: {}", yaml(value, indent)),
        }
    };
    let lines: Vec<_> = match value {
        Value::Object(map) => map.items.iter().map(entry).collect(),
        _ => value.items().unwrap_or_default().iter().map(|item| format!("- {}", yaml(item, &deeper))).collect(),
    };
    if lines.is_empty() { value.to_json().to_string() } else { lines.join(&format!("\n{indent}")) }
}

fn random_uuid() -> String {
    // The standard library keys this hash from the system's random source.
    let keyed = RandomState::new();
    uuid(u128::from(keyed.hash_one(0)) << 64 | u128::from(keyed.hash_one(1)), 4)
}

fn named_uuid(args: &Args) -> Outcome {
    let space: u128 = match &*args[0].text()? {
        "dns" => 0x6ba7b810_9dad_11d1_80b4_00c04fd430c8,
        "url" => 0x6ba7b811_9dad_11d1_80b4_00c04fd430c8,
        "oid" => 0x6ba7b812_9dad_11d1_80b4_00c04fd430c8,
        "x500" => 0x6ba7b814_9dad_11d1_80b4_00c04fd430c8,
        other => (Some(other.replace('-', "")).filter(|hex| hex.len() == 32))
            .and_then(|hex| u128::from_str_radix(&hex, 16).ok())
            .ok_or("the namespace must be \"dns\", \"url\", \"oid\", \"x500\" or a UUID")?,
    };
    let hash = sha1::Sha1::new().chain_update(space.to_be_bytes()).chain_update(&*args[1].text()?).finalize();
    Ok(uuid(hash[..16].iter().fold(0, |bits, byte| bits << 8 | u128::from(*byte)), 5).into())
}

fn uuid(bits: u128, version: u128) -> String {
    let hex = format!("{:032x}", bits & !(0xf << 76 | 0b11 << 62) | version << 76 | 0b10 << 62);
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
