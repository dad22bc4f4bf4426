//! The system that every machine boots. It is installed once, and kept for later runs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Outcome;

const RECIPE: &str = include_str!("debian.sh");
const NEW_KERNEL_RECIPE: &str = include_str!("new_kernel.sh");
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
    make(&dir(), RECIPE);
}

/// It holds a `kernel` and an `initrd` from Debian's backports, which boot the same disk.
pub(super) fn new_kernel_dir() -> PathBuf {
    dir().join(format!("kernel-{:08x}", crc32fast::hash(NEW_KERNEL_RECIPE.as_bytes())))
}

pub(super) fn install_new_kernel() {
    make(&new_kernel_dir(), NEW_KERNEL_RECIPE);
}

fn make(dir: &Path, recipe: &str) {
    let _turn = take_turn();
    if dir.exists() {
        return;
    }
    let draft = dir.with_extension("draft");
    let _absent = fs::remove_dir_all(&draft);
    fs::create_dir(&draft).unwrap();
    // In a mount namespace of its own, an installation that is cut short leaves nothing mounted in the draft.
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-euc", recipe, "sh"]).arg(self::dir().join("root/bin/busybox"));
    Outcome::of(command.current_dir(&draft)).success();
    fs::rename(draft, dir).unwrap();
}
