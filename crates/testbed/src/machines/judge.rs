//! Judges the disks from outside the machines, so that no cache of theirs can hide a loss.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::sh;
use crate::{Entry, journal};

/// Asserts that `e2fsck` finds an ext4 image clean, mounts it read-only, and returns where.
#[track_caller]
pub fn open_image(root: &Path, image: &Path) -> PathBuf {
    let point = tempfile::tempdir_in(root).unwrap().keep();
    let image = image.display();
    sh(root, &format!("e2fsck -fn '{image}'; mount -o loop,ro,noload '{image}' {}", point.display())).success();
    point
}

/// Asserts that a writer's directory has every write that was acknowledged, and none by a process that was replaced.
/// A machine that was paused may acknowledge a write late, so only the order on the disk counts.
#[track_caller]
pub fn assert_kept(acknowledged: &[Entry], dir: &Path) {
    let log = journal::parse(&fs::read_to_string(dir.join("log")).unwrap());
    assert!(!acknowledged.is_empty(), "nothing was written");
    assert_eq!(journal::overlap(&log), None, "the disk had two writers");
    let on_disk = BTreeSet::from_iter(&log);
    assert_eq!(acknowledged.iter().find(|entry| !on_disk.contains(entry)), None, "a write is not on its disk");
}
