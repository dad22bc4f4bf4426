//! Encodings, digests and UUIDs.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::Digest;

use super::{Args, Function, Outcome};
use crate::eval::{STEP, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    ("base64decode", 1..=1, |args| {
        let bytes = BASE64_STANDARD.decode(args[0].text()?.replace(['\r', '\n'], ""));
        let text = String::from_utf8(bytes.map_err(|_| "the text is not base64")?);
        Ok(text.map_err(|_| "the decoded bytes are not UTF-8")?.into())
    }),
    ("base64encode", 1..=1, |args| Ok(BASE64_STANDARD.encode(&*args[0].text()?).into())),
    ("csvdecode", 1..=1, csv_rows),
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
];

/// JSON as Go writes it, with the characters that matter to HTML escaped.
pub(super) fn json(value: &Value) -> String {
    match value {
        Value::Text(text) => json_string(text),
        Value::List(list) | Value::Set(list) => {
            format!("[{}]", list.items.iter().map(json).collect::<Vec<_>>().join(","))
        }
        Value::Object(map) => {
            let entries = map.items.iter().map(|(key, value)| format!("{}:{}", json_string(key), json(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(","))
        }
        _ => value.text().as_deref().unwrap_or("null").to_owned(),
    }
}

fn json_string(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(c.escape_default()),
            ..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => out += &format!("\\u{:04x}", u32::from(c)),
            _ => out.push(c),
        }
    }
    out + "\""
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

/// A map for each row, keyed by the first row.
fn csv_rows(args: &Args) -> Outcome {
    let text = args[0].text()?;
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
    let mut records = reader.records().map(|record| record.map_err(|_| "the rows differ in length".to_owned()));
    let names = records.next().ok_or("the text has no row of names")??;
    if names.iter().collect::<BTreeSet<_>>().len() < names.len() {
        return Err("two columns have the same name".into());
    }
    let rows = records.map(|record| {
        args.budget.spend(names.as_slice().len() + names.len() * STEP)?;
        Ok(Value::object(names.iter().map(str::to_owned).zip(record?.iter().map(Value::from))))
    });
    rows.collect::<Result<Vec<_>, _>>().map(Value::list)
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
