//! The lines that writers leave, and what they prove.

use std::collections::BTreeSet;
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// Names one process.
    pub run: String,
    pub host: String,
    pub alloc: String,
    pub version: u32,
    /// How many writes the process tried before this one.
    pub number: u64,
    /// The last write of a process that was allowed to finish.
    pub is_farewell: bool,
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { run, host, alloc, version, number, is_farewell } = self;
        write!(f, "{run} {host} {alloc} {version} {number} {is_farewell}")
    }
}

/// A line that is still being written is left out.
pub(crate) fn parse(log: &str) -> Vec<Entry> {
    let entry = |line: &str| {
        let [run, host, alloc, version, number, is_farewell] = line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Entry {
            run: run.into(),
            host: host.into(),
            alloc: alloc.into(),
            version: version.parse().ok()?,
            number: number.parse().ok()?,
            is_farewell: is_farewell.parse().ok()?,
        })
    };
    log.lines().filter_map(entry).collect()
}

/// The first write of a process that had already been followed by another, and the write before it.
pub(crate) fn overlap(log: &[Entry]) -> Option<&[Entry]> {
    let mut followed = BTreeSet::new();
    log.windows(2).filter(|pair| pair[0].run != pair[1].run).find(|pair| {
        followed.insert(&pair[0].run);
        followed.contains(&pair[1].run)
    })
}
