//! The file of a template with `env = true`.

use std::collections::BTreeMap;

use crate::Error;

/// Lines of `NAME=VALUE`. Double quotes take JSON's escapes, and single quotes none. No error quotes a value.
pub fn parse_env(text: &str) -> Result<BTreeMap<String, String>, Error> {
    let mut found = BTreeMap::new();
    for (at, line) in text.lines().map(str::trim).enumerate() {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let invalid = |cause: &str| Error { line: at + 1, cause: cause.into() };
        let (name, value) = line.split_once('=').ok_or_else(|| invalid("expected NAME=VALUE"))?;
        let name = name.strip_prefix("export ").unwrap_or(name).trim();
        let is_name = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && name.chars().all(|each| each.is_ascii_alphanumeric() || "_./-".contains(each));
        if !is_name {
            return Err(invalid("a name has letters, digits and any of _ . / -, and starts with a letter or _"));
        }
        let value = unquote(value.trim_start()).map_err(invalid)?;
        if value.contains('\0') {
            return Err(invalid("a value cannot hold a NUL character"));
        }
        found.insert(name.into(), value);
    }
    Ok(found)
}

fn unquote(mut rest: &str) -> Result<String, &'static str> {
    // Spaces count only between other things.
    let mut value = String::new();
    let mut kept = 0;
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        rest = match first {
            '#' => break,
            '\'' => {
                let (inside, after) = after.split_once('\'').ok_or("a single quote is not closed")?;
                value.push_str(inside);
                after
            }
            '"' => {
                let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
                value +=
                    &strings.next().and_then(Result::ok).ok_or("a double quote is not closed, or has a bad escape")?;
                &rest[strings.byte_offset()..]
            }
            _ => {
                value.push(first);
                after
            }
        };
        kept = if first.is_whitespace() { kept } else { value.len() };
    }
    value.truncate(kept);
    Ok(value)
}
