//! The licence texts of the crates in the binary, which must go wherever it goes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::Value;

use crate::{cargo, output_of};

const HEAD: &str = "Pannier's binary contains Rust's standard library (MIT OR Apache-2.0) and these crates, unchanged.
The source of each is published under its name and version. Their licence texts and notices follow the list.
A crate that comes without a text is listed with its authors.\n\n";
const FILE_NAMES: [&str; 6] = ["licence", "license", "unlicense", "copying", "copyright", "notice"];

pub fn text() -> io::Result<String> {
    // The metadata's own graph also has what only tests and other members turn on.
    let tree = "tree --locked --package pannier --edges normal,no-proc-macro --prefix none --format {p}";
    let tree = output_of(cargo().args(tree.split(' ')))?;
    let linked = BTreeSet::from_iter(tree.lines().map(|line| line.split(" (").next().unwrap_or(line)));
    let metadata = "metadata --locked --format-version 1 --filter-platform host-tuple";
    let metadata: Value = serde_json::from_str(&output_of(cargo().args(metadata.split(' ')))?)?;

    let mut notices = HEAD.to_owned();
    let mut users = BTreeMap::<String, BTreeSet<String>>::new();
    for package in metadata["packages"].as_array().into_iter().flatten() {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        let name = format!("{} v{}", field("name"), field("version"));
        if package["source"].is_null() || !linked.contains(name.as_str()) {
            continue;
        }
        notices += format!("{name} ({}) {}", field("license"), field("repository")).trim_end();
        notices += "\n";
        let files = licence_files(&Path::new(field("manifest_path")).with_file_name(""))?;
        if files.is_empty() {
            let authors = package["authors"].as_array().into_iter().flatten().filter_map(Value::as_str);
            notices.extend(authors.map(|author| format!("    by {author}\n")));
        }
        for file in files {
            let text = String::from_utf8_lossy(&fs::read(file)?).replace("\r\n", "\n");
            users.entry(text.trim_matches('\n').into()).or_default().insert(name.clone());
        }
    }
    for (text, names) in users {
        let rule = "=".repeat(80);
        notices += &format!("\n{rule}\n{}\n{rule}\n\n{text}\n", Vec::from_iter(names).join("\n"));
    }
    Ok(notices)
}

/// Also those further down, since code that a crate has borrowed keeps its own licence.
fn licence_files(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if entry.file_type()?.is_dir() {
            found.extend(licence_files(&entry.path())?);
        } else if FILE_NAMES.iter().any(|start| name.starts_with(start)) && !name.ends_with(".rs") {
            found.push(entry.path());
        }
    }
    Ok(found)
}
