//! The name and description of a namespace, a pool, a policy or a role.

use pannier_model::is_plain_name;

use crate::error::{Error, Result};

const TEXT_BYTES_MAX: usize = 256;

/// A body need not repeat the name in the path, but it may not contradict it.
pub fn name(noun: &str, in_path: Option<String>, in_body: Option<String>) -> Result<String> {
    let name = match (in_path, in_body.filter(|name| !name.is_empty())) {
        (Some(one), Some(other)) if one != other => {
            return Err(Error::invalid(format_args!("the path names {noun} {one:?}, and the body {other:?}")));
        }
        (one, other) => one.or(other).unwrap_or_default(),
    };
    let rule = "a name has 1 to 128 letters, digits, dashes and underscores";
    if is_plain_name(&name) {
        Ok(name)
    } else {
        Err(Error::invalid(format_args!("invalid {noun} name {name:?}: {rule}")))
    }
}

pub fn text(field: &str, text: Option<String>) -> Result<String> {
    match text.unwrap_or_default() {
        text if text.len() <= TEXT_BYTES_MAX => Ok(text),
        _ => Err(Error::invalid(format_args!("{field} is longer than {TEXT_BYTES_MAX} bytes"))),
    }
}

pub fn enterprise(field: &str) -> Error {
    Error::invalid(format_args!("{field} is a feature of Nomad Enterprise, which Pannier lacks"))
}
