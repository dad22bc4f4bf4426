//! Reads a process's mount table.

use std::fmt::Display;
use std::fs;

#[derive(Clone, Debug)]
pub(crate) struct Mount {
    /// The directory of the file system that the mount shows.
    pub root: String,
    pub point: String,
    pub fs_type: String,
    pub source: String,
}

/// Empty once the process has ended.
pub(crate) fn of(process: impl Display) -> Vec<Mount> {
    let parse = |line: &str| {
        let (left, right) = line.split_once(" - ")?;
        let fields: Vec<_> = left.split(' ').collect();
        Some(Mount {
            root: (*fields.get(3)?).into(),
            point: (*fields.get(4)?).into(),
            fs_type: right.split(' ').next()?.into(),
            source: right.split(' ').nth(1)?.into(),
        })
    };
    fs::read_to_string(format!("/proc/{process}/mountinfo")).unwrap_or_default().lines().filter_map(parse).collect()
}
