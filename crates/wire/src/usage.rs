//! What tasks and nodes use.

use std::collections::BTreeMap;

use pannier_model::{TaskName, Timestamp};

use crate::record::records;
use crate::spelling::Empty;

records! {
    /// What an allocation's tasks use, together and each.
    AllocUsage {
        resource_usage: ResourceUsage,
        tasks: BTreeMap<TaskName, TaskUsage>,
        timestamp: Timestamp,
    }

    /// What one task uses.
    TaskUsage {
        resource_usage: ResourceUsage,
        timestamp: Timestamp,
        pids: Empty,
    }

    /// Memory and processor.
    ResourceUsage {
        memory_stats: MemoryStats,
        cpu_stats: CpuStats,
        device_stats: Vec<Empty>,
    }

    /// In bytes.
    MemoryStats {
        rss as "RSS": u64,
        cache: u64,
        swap: u64,
        usage: u64,
        max_usage: u64,
        /// Those of the above that this machine measures.
        measured: Vec<String>,
    }

    /// In percent of one core, apart from the ticks and the throttling.
    CpuStats {
        user_mode: f64,
        system_mode: f64,
        percent: f64,
        total_ticks: f64,
        throttled_periods: u64,
        throttled_time: u64,
        measured: Vec<String>,
    }

    /// What a whole machine uses.
    HostUsage {
        memory: HostMemory,
        cores as "CPU": Vec<CoreUsage>,
        ticks as "CPUTicksConsumed": f64,
        disk_stats: Vec<DiskUsage>,
        alloc_dir_stats: DiskUsage,
        device_stats: Vec<Empty>,
        /// In seconds.
        uptime: u64,
        timestamp: Timestamp,
    }

    /// In bytes.
    HostMemory {
        total: u64,
        available: u64,
        used: u64,
        free: u64,
    }

    /// How one core spent its time, in percent.
    CoreUsage {
        name as "CPU": String,
        user: f64,
        system: f64,
        idle: f64,
        total: f64,
        total_percent: f64,
    }

    /// One file system.
    DiskUsage {
        device: String,
        mountpoint: String,
        size: u64,
        used: u64,
        available: u64,
        used_percent: f64,
        inodes_used_percent: f64,
    }
}
