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
#[track_caller]
pub fn assert_kept(acknowledged: &[Entry], dir: &Path) {
    assert_kept_despite_pauses(acknowledged, &[], dir);
}

/// A writer that was `paused` may acknowledge its last write after its successor's first.
#[track_caller]
pub fn assert_kept_despite_pauses(acknowledged: &[Entry], paused: &[Entry], dir: &Path) {
    let mut in_order = acknowledged.to_vec();
    for writer in paused {
        if let Some(last) = in_order.iter().rposition(|entry| entry.run == writer.run) {
            in_order.remove(last);
        }
    }
    assert_eq!(journal::overlap(&in_order), None, "two writers were told that they had written");
    let log = journal::parse(&fs::read_to_string(dir.join("log")).unwrap());
    assert!(!acknowledged.is_empty(), "nothing was written");
    assert_eq!(journal::overlap(&log), None, "the disk had two writers");
    let on_disk = BTreeSet::from_iter(&log);
    assert_eq!(acknowledged.iter().find(|entry| !on_disk.contains(entry)), None, "a write is not on its disk");
}
