//! Records which functions an idle cluster runs, for `crates/pannier/build.rs` to link side by side.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use tempfile::TempDir;
use xtask::{output_of, workspace};

const LIST: &str = "crates/pannier/idle-code.txt";

pub fn record(binary: &Path) -> io::Result<()> {
    let symbols = output_of(Command::new("nm").arg(binary))?;
    let functions: BTreeMap<_, _> = symbols.lines().filter_map(function).collect();
    let dir = TempDir::with_prefix("pannier-idle-")?;
    let offsets: String = functions.keys().map(|offset| format!("{offset:x}\n")).collect();
    fs::write(dir.path().join("functions"), offsets)?;
    fs::write(dir.path().join("first_calls.c"), include_str!("first_calls.c"))?;

    let mut cluster = Command::new("unshare");
    cluster.args(["--net", "--pid", "--kill-child", "--mount-proc", "sh", "-c", include_str!("cluster.sh"), "sh"]);
    if !cluster.arg(std::path::absolute(binary)?).current_dir(&dir).status()?.success() {
        return Err(io::Error::other("the cluster did not run: it needs root, iproute2 and x86-64"));
    }

    let called = fs::read(dir.path().join("called"))?;
    let called = called.as_chunks().0.iter().filter_map(|offset| functions.get(&u64::from_ne_bytes(*offset)));
    let names: BTreeSet<_> = called.map(|name| format!("{name}\n")).collect();
    println!("{} names are in {LIST}", names.len());
    fs::write(workspace().join(LIST), String::from_iter(names))
}

/// The offset in a line of `nm`, and the name without the hash that differs from build to build.
fn function(line: &str) -> Option<(u64, &str)> {
    let (offset, symbol) = line.split_once(" t ").or_else(|| line.split_once(" T "))?;
    let (name, _hash) = symbol.rsplit_once("17h").filter(|_| symbol.starts_with("_ZN"))?;
    Some((u64::from_str_radix(offset, 16).ok()?, name))
}

#[cfg(test)]
mod tests {
    use super::function;

    #[test]
    fn only_rusts_functions_are_taken_and_without_their_hash() {
        let line = "00000000000000ff t _ZN4node17heartbeat_session17h0123456789abcdefE.41";
        assert_eq!(function(line), Some((255, "_ZN4node17heartbeat_session")));
        assert_eq!(function("00000000000000ff d _ZN4node5TABLE17h0123456789abcdefE"), None);
        assert_eq!(function("00000000000000ff T main"), None);
    }
}
