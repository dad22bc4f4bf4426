//! Strings.

use gotmpl::Value;
use pannier_model::regex_from_go;
use regex::Regex;

use crate::call::{Call, Function, Result};
use crate::scope::{ITEM_BYTES, TEXT_BYTES_MAX, too_long};
use crate::values::{list, map};

pub const FUNCTIONS: &[Function] = &[
    ("toLower", 1, 1, lower),
    ("toUpper", 1, 1, upper),
    ("toTitle", 1, 1, title),
    ("trim", 1, 1, trim),
    ("trimSpace", 1, 1, trim),
    ("trimPrefix", 2, 2, trim_prefix),
    ("trimSuffix", 2, 2, trim_suffix),
    ("replaceAll", 3, 3, replace),
    ("indent", 2, 2, |call| indent(call, false)),
    ("join", 2, 2, join),
    ("split", 2, 2, |call| {
        let text = call.text(1)?.trim();
        if text.is_empty() { Ok(list([])) } else { split(text, call.text(0)?) }
    }),
    ("splitToMap", 3, 3, |call| {
        check_parts(call.text(2)?, call.text(0)?)?;
        let parts = call.text(2)?.trim().split(call.text(0)?).filter(|part| !part.is_empty());
        let mark = call.text(1)?;
        Ok(map(parts.map(|part| part.split_once(mark).unwrap_or((part, ""))).map(|(key, value)| (key, value.into()))))
    }),
    ("regexMatch", 2, 2, regex_match),
    ("regexReplaceAll", 3, 3, |call| regex_replace(call, call.text(2)?, call.text(1)?)),
];

pub fn lower(call: &Call) -> Result {
    Ok(call.text(0)?.to_lowercase().into())
}

pub fn upper(call: &Call) -> Result {
    Ok(call.text(0)?.to_uppercase().into())
}

pub fn title(call: &Call) -> Result {
    let mut text = String::new();
    let mut is_in_word = false;
    for letter in call.text(0)?.chars() {
        if is_in_word {
            text.push(letter)
        } else {
            text.extend(letter.to_uppercase())
        }
        is_in_word = letter.is_alphanumeric() || letter == '_';
    }
    Ok(text.into())
}

pub fn trim(call: &Call) -> Result {
    Ok(call.text(0)?.trim().into())
}

pub fn trim_prefix(call: &Call) -> Result {
    Ok(call.text(1)?.strip_prefix(call.text(0)?).unwrap_or(call.text(1)?).into())
}

pub fn trim_suffix(call: &Call) -> Result {
    Ok(call.text(1)?.strip_suffix(call.text(0)?).unwrap_or(call.text(1)?).into())
}

/// Refuses a text before it is made.
pub fn check_length(count: usize, bytes_each: usize) -> Result<()> {
    if count.saturating_mul(bytes_each) > TEXT_BYTES_MAX { Err(too_long()) } else { Ok(()) }
}

pub fn replace(call: &Call) -> Result {
    let old = call.text(0)?;
    let new = call.text(1)?;
    let text = call.text(2)?;
    check_length(text.matches(old).count(), new.len())?;
    Ok(text.replace(old, new).into())
}

pub fn indent(call: &Call, pads_empty_lines: bool) -> Result {
    let width = call.count(0)?;
    let text = call.text(1)?;
    check_length(text.split('\n').count(), width)?;
    let pad = |line: &str| " ".repeat(if pads_empty_lines || !line.is_empty() { width } else { 0 }) + line;
    Ok(text.split('\n').map(pad).collect::<Vec<_>>().join("\n").into())
}

pub fn join(call: &Call) -> Result {
    let separator = call.text(0)?;
    let items = call.list(1)?;
    check_length(items.len(), separator.len())?;
    Ok(items.iter().map(Value::to_string).collect::<Vec<_>>().join(separator).into())
}

fn check_parts(text: &str, separator: &str) -> Result<()> {
    check_length(text.matches(separator).count(), ITEM_BYTES)
}

pub fn split(text: &str, separator: &str) -> Result {
    check_parts(text, separator)?;
    Ok(list(text.split(separator).filter(|part| !separator.is_empty() || !part.is_empty()).map(Value::from)))
}

fn regex(pattern: &str) -> Result<Regex> {
    Regex::new(&regex_from_go(pattern)).map_err(|_| "the regular expression is not valid".into())
}

pub fn regex_match(call: &Call) -> Result {
    Ok(Value::Bool(regex(call.text(0)?)?.is_match(call.text(1)?)))
}

pub fn regex_replace(call: &Call, text: &str, replacement: &str) -> Result {
    let pattern = regex(call.text(0)?)?;
    check_length(pattern.find_iter(text).count(), replacement.len())?;
    check_length(replacement.matches('$').count(), text.len())?;
    Ok(pattern.replace_all(text, replacement).into_owned().into())
}
