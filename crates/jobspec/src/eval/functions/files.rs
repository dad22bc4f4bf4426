//! Functions of files and paths. The caller does the reading.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Args, Function};
use crate::eval::{STEP, Value};

const NO_FILES: &str = "files cannot be reached from here";

pub(super) const FUNCTIONS: &[Function] = &[
    ("abspath", 1..=1, |args| {
        let path = args[0].text()?;
        let base = if path.starts_with('/') { "" } else { args.host.working_dir.ok_or(NO_FILES)? };
        Ok(clean(&format!("{base}/{path}")).into())
    }),
    ("basename", 1..=1, |args| {
        let path = args[0].text()?;
        Ok(path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(if path.is_empty() { "." } else { "/" }).into())
    }),
    ("dirname", 1..=1, |args| Ok(clean(args[0].text()?.trim_end_matches(|c| c != '/')).into())),
    ("file", 1..=1, |args| {
        let text = String::from_utf8(read(args)?.map_err(|error| error.to_string())?);
        Ok(text.map_err(|_| "the file is not UTF-8 text; `filebase64` reads any file")?.into())
    }),
    ("filebase64", 1..=1, |args| Ok(BASE64_STANDARD.encode(read(args)?.map_err(|error| error.to_string())?).into())),
    ("fileexists", 1..=1, |args| match read(args)? {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.to_string()),
        result => Ok(Value::Bool(result.is_ok())),
    }),
];

fn read(args: &Args) -> Result<io::Result<Vec<u8>>, String> {
    let result = args.host.read_file.ok_or(NO_FILES)?(&args[0].text()?);
    args.budget.spend(100 * STEP + result.as_ref().map_or(0, Vec::len))?;
    Ok(result)
}

/// The shortest path that means the same, by its text alone.
fn clean(path: &str) -> String {
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if !root.is_empty() || parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    if root.is_empty() && parts.is_empty() { ".".to_owned() } else { format!("{root}{}", parts.join("/")) }
}
