//! Lets a map repeat a key, which Nomad allows and `hcl-edit` does not.
//!
//! The parser is given another name of the same length, and the evaluator takes a plain key from the original text.

const LETTERS: &[u8] = b"ZQXJKVWYUHGBzqxjkvwyuhgb";

/// The name in the key that `text` starts with, if it has no escapes and no interpolation.
pub(super) fn plain_key(text: &str) -> Option<&str> {
    let name = match text.strip_prefix('"') {
        Some(rest) => rest.split_once('"')?.0,
        None => text.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).next()?,
    };
    Some(name).filter(|name| !name.is_empty() && !name.contains(['\\', '{']))
}

/// Renames the key at `offset`, differently for each `attempt`.
pub(super) fn rename(text: &mut String, offset: usize, attempt: usize) -> Option<()> {
    let rest = text.get(offset..)?;
    let start = offset + usize::from(rest.starts_with('"'));
    let length = plain_key(rest)?.len();
    let digits = std::iter::successors(Some(attempt), |rest| Some(rest / LETTERS.len()));
    let name: String = digits.take(length).map(|digit| char::from(LETTERS[digit % LETTERS.len()])).collect();
    text.replace_range(start..start + length, &name);
    Some(())
}
