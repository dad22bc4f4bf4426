//! Functions of files and paths. The caller does the reading.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use globset::GlobBuilder;

use super::{Args, Function, Outcome};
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
        let text = pannier_text::decode(&read(args)?.map_err(|error| error.to_string())?);
        Ok(text.map_err(|_| "the file is not UTF-8 text; `filebase64` reads any file")?.into())
    }),
    ("filebase64", 1..=1, |args| Ok(BASE64_STANDARD.encode(read(args)?.map_err(|error| error.to_string())?).into())),
    ("fileexists", 1..=1, |args| match read(args)? {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.to_string()),
        result => Ok(Value::Bool(result.is_ok())),
    }),
    ("fileset", 2..=2, file_set),
    ("pathexpand", 1..=1, |args| Ok(expand_home(args, &args[0].text()?)?.into())),
];

fn expand_home(args: &Args, path: &str) -> Result<String, String> {
    match path.strip_prefix('~') {
        None => Ok(path.to_owned()),
        Some(rest) if rest.is_empty() || rest.starts_with('/') => {
            Ok(clean(&format!("{}{rest}", args.home_dir.ok_or("the home directory is not known here")?)))
        }
        Some(_) => Err("only `~` and `~/` can be expanded".to_owned()),
    }
}

fn file_set(args: &Args) -> Outcome {
    /// Links can make a tree endless.
    const MAX_DEPTH: usize = 32;
    let list_dir = args.list_dir.ok_or(NO_FILES)?;
    let root = args[0].text()?;
    let pattern = clean(&args[1].text()?);
    args.budget.spend((pattern.len() + 8).saturating_mul(4096))?;
    let glob = GlobBuilder::new(&pattern).literal_separator(true).empty_alternates(true).build();
    let glob = glob.and_then(|glob| globset::GlobSet::new([glob])).map_err(|_| "the pattern is not valid")?;
    // The search starts below the directories that the pattern spells out.
    let fixed = pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default().trim_end_matches(|c| c != '/');
    let depth = if pattern.contains("**") { MAX_DEPTH } else { pattern[fixed.len()..].matches('/').count() };
    let mut found = Vec::new();
    let mut folders = vec![(fixed.to_owned(), depth)];
    while let Some((folder, depth)) = folders.pop() {
        let path = if root.is_empty() { folder.clone() } else { format!("{root}/{folder}") };
        // As in a shell, a directory that cannot be read matches nothing.
        let entries = list_dir(&clean(&path)).unwrap_or_default();
        args.budget.spend((100 + entries.len()) * (STEP + folder.len()))?;
        for entry in entries {
            let name = format!("{folder}{}", entry.name);
            match entry.is_dir {
                true if depth > 0 => folders.push((name + "/", depth - 1)),
                false if glob.is_match(&name) => found.push(name.into()),
                _ => {}
            }
        }
    }
    Ok(Value::set(found))
}

fn read(args: &Args) -> Result<io::Result<Vec<u8>>, String> {
    let result = args.host.read_file.ok_or(NO_FILES)?(&expand_home(args, &args[0].text()?)?);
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
