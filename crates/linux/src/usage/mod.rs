//! What tasks and the machine have used so far. Rates come from two samples.

mod host;
pub mod processes;

use std::time::Duration;

pub use self::host::{CoreTimes, DiskUsage, HostMemory, HostUsage, host_usage};

/// `None` stands for what this machine does not measure. Times may include the task's earlier runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub user_time: Duration,
    pub system_time: Duration,
    pub throttled_periods: Option<u64>,
    pub throttled_time: Option<Duration>,
    /// In bytes, like the rest.
    pub rss: Option<u64>,
    pub cache: Option<u64>,
    pub swap: Option<u64>,
    pub usage: Option<u64>,
    pub max_usage: Option<u64>,
}

pub(crate) fn from_ticks(ticks: u64) -> Duration {
    Duration::from_millis(ticks.saturating_mul(1000) / rustix::param::clock_ticks_per_second().max(1))
}

/// The number after a name, in one of the kernel's tables of a name and a number on each line.
pub(crate) fn counter(table: &str, name: &str) -> Option<u64> {
    table.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next()?.parse().ok())?
    })
}
