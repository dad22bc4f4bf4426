//! The system that every machine boots. It is installed once, and kept for later runs.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use crate::Outcome;

const RECIPE: &str = include_str!("debian.sh");
const CACHE: &str = "/var/cache/pannier-tests";

/// It holds what the recipe makes, and another recipe gets another directory.
pub(super) fn dir() -> PathBuf {
    format!("{CACHE}/debian-{:08x}", crc32fast::hash(RECIPE.as_bytes())).into()
}

/// Keeps other runs from adding to the cache, until it is dropped.
pub(super) fn take_turn() -> File {
    fs::create_dir_all(CACHE).unwrap();
    let turn = File::create(format!("{CACHE}/lock")).unwrap();
    turn.lock().unwrap();
    turn
}

pub(super) fn install() {
    let _turn = take_turn();
    if dir().exists() {
        return;
    }
    let draft = dir().with_extension("draft");
    let _absent = fs::remove_dir_all(&draft);
    fs::create_dir(&draft).unwrap();
    // In a mount namespace of its own, an installation that is cut short leaves nothing mounted in the draft.
    Outcome::of(Command::new("unshare").args(["--mount", "sh", "-euc", RECIPE]).current_dir(&draft)).success();
    fs::rename(draft, dir()).unwrap();
}
