//! What a cgroup has used.

use std::io;
use std::path::Path;
use std::time::Duration;

use super::tree::Layout;
use super::{Cgroup, members, read, subtree};
use crate::Usage;
use crate::usage::{counter, from_ticks, processes};

impl Cgroup {
    /// What a missing controller would have counted comes from the members' entries in `/proc`.
    pub fn usage(&self) -> io::Result<Usage> {
        let file = |name: &str| {
            let mut texts = self.directories().filter_map(|directory| read(directory.join(name)).ok());
            texts.find(|text| !text.is_empty()).unwrap_or_default()
        };
        let number = |name| file(name).trim().parse().ok();
        let memory = file("memory.stat");
        let (times, mut usage) = match &self.layout {
            Layout::V1 { cpu, .. } => {
                let table = file("cpuacct.stat");
                let throttled = |name| self.sum(cpu.as_ref()?, name);
                let usage = Usage {
                    throttled_periods: throttled("nr_throttled"),
                    throttled_time: throttled("throttled_time").map(Duration::from_nanos),
                    rss: counter(&memory, "total_rss"),
                    cache: counter(&memory, "total_cache"),
                    swap: counter(&memory, "total_swap"),
                    usage: number("memory.usage_in_bytes"),
                    max_usage: number("memory.max_usage_in_bytes"),
                    ..Usage::default()
                };
                (["user", "system"].map(|name| counter(&table, name).map(from_ticks)), usage)
            }
            Layout::V2(root) => {
                let table = file("cpu.stat");
                let usage = Usage {
                    throttled_periods: self.sum(root, "nr_throttled"),
                    throttled_time: self.sum(root, "throttled_usec").map(Duration::from_micros),
                    rss: counter(&memory, "anon"),
                    cache: counter(&memory, "file"),
                    swap: number("memory.swap.current"),
                    usage: number("memory.current"),
                    max_usage: number("memory.peak"),
                    ..Usage::default()
                };
                (["user_usec", "system_usec"].map(|name| counter(&table, name).map(Duration::from_micros)), usage)
            }
        };
        let mut listed = Usage::default();
        if times.contains(&None) || usage.rss.is_none() {
            listed = processes::of(members(&self.freezer())?.into_iter().map(|pid| pid.as_raw_nonzero().get()));
        }
        usage.user_time = times[0].unwrap_or(listed.user_time);
        usage.system_time = times[1].unwrap_or(listed.system_time);
        usage.rss = usage.rss.or(listed.rss);
        Ok(usage)
    }

    /// Throttling is counted only where the quota is, which for a container is a level down.
    fn sum(&self, root: &Path, name: &str) -> Option<u64> {
        let directories = subtree(&root.join(&self.path)).ok()?.into_iter();
        directories.filter_map(|it| counter(&read(it.join("cpu.stat")).ok()?, name)).reduce(u64::saturating_add)
    }
}
