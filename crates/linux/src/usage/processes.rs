//! Usage from `/proc`, for what no cgroup counts.

use std::fs;

use super::{Usage, from_ticks};

struct Process {
    pid: i32,
    parent: i32,
    /// User and system time, each with that of the children that it has waited for.
    ticks: [u64; 2],
    resident_pages: u64,
}

impl Process {
    fn read(pid: i32) -> Option<Self> {
        let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let line = String::from_utf8_lossy(&line);
        // The program's name comes before, and may hold anything.
        let fields: Vec<_> = line.rsplit_once(')')?.1.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let parent = field(4)?.try_into().ok()?;
        let ticks = [field(14)? + field(16)?, field(15)? + field(17)?];
        Some(Self { pid, parent, ticks, resident_pages: field(24)? })
    }
}

pub(crate) fn of(pids: impl IntoIterator<Item = i32>) -> Usage {
    total(&pids.into_iter().filter_map(Process::read).collect::<Vec<_>>())
}

/// A supervisor inherits its task's orphans, so all of the task lies below it.
pub fn below(supervisor: i32) -> Usage {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut rest: Vec<_> =
        entries.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?)).collect();
    let mut found = Vec::new();
    let mut parents = vec![supervisor];
    while let Some(parent) = parents.pop() {
        for child in rest.extract_if(.., |process| process.parent == parent) {
            parents.push(child.pid);
            found.push(child);
        }
    }
    total(&found)
}

fn total(processes: &[Process]) -> Usage {
    let sum = |part: fn(&Process) -> u64| processes.iter().map(part).sum::<u64>();
    Usage {
        user_time: from_ticks(sum(|process| process.ticks[0])),
        system_time: from_ticks(sum(|process| process.ticks[1])),
        rss: Some(sum(|process| process.resident_pages) * rustix::param::page_size() as u64),
        ..Usage::default()
    }
}
