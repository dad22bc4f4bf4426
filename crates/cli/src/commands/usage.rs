//! What tasks and nodes use, for `-stats`.

use pannier_model::TaskName;
use pannier_wire::{CoreUsage, DiskUsage, HostMemory, MemoryStats, TaskUsage, endpoint};

use crate::client::Client;
use crate::error::Result;
use crate::format::{row, size, table};
use crate::terminal::section;

fn percent(share: f64) -> String {
    format!("{share:.2}%")
}

pub async fn of_alloc(client: &Client, id: &str) -> Result {
    let usage = client.call(endpoint::ALLOC_USAGE, [id]).read().await?;
    let line = |(name, task): (&TaskName, &TaskUsage)| {
        let cpu = &task.resource_usage.cpu_stats;
        let MemoryStats { rss, cache, swap, usage, max_usage, .. } = task.resource_usage.memory_stats;
        let memory = [rss, cache, swap, usage, max_usage].map(size);
        [row![name, percent(cpu.percent), format!("{:.2} MHz", cpu.total_ticks)], memory.into()].concat()
    };
    section("Resource Usage:", table("Task|CPU|Ticks|RSS|Cache|Swap|Usage|Max Usage", usage.tasks.iter().map(line)))
}

pub async fn of_node(client: &Client, id: &str) -> Result {
    let usage = client.call(endpoint::HOST_USAGE, []).query("node_id", id).read().await?;
    let core = |core: &CoreUsage| row![core.name, percent(core.user), percent(core.system), percent(core.idle)];
    section("CPU Stats", table("CPU|User|System|Idle", usage.cores.iter().map(core)))?;
    let HostMemory { total, available, used, free } = usage.memory;
    section("Memory Stats", table("Total|Available|Used|Free", [[total, available, used, free].map(size).into()]))?;
    let disk =
        |disk: &DiskUsage| row![disk.device, disk.mountpoint, size(disk.size), size(disk.used), size(disk.available)];
    section("Disk Stats", table("Device|Mount Point|Size|Used|Available", usage.disk_stats.iter().map(disk)))
}
