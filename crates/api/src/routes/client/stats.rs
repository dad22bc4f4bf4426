//! What tasks and nodes use. Nothing is sampled until someone asks.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use futures::future::join_all;
use pannier_host::wall_clock;
use pannier_linux::Usage;
use pannier_linux::usage::{CoreTimes, DiskUsage, HostUsage, host_usage};
use pannier_wire as wire;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use super::{Visit, own_node};
use crate::agent::Agent;
use crate::error::Error;
use crate::reply::{Answer, Reply};

/// Between the two samples that a rate comes from.
const SAMPLE_GAP: Duration = Duration::from_millis(250);

pub fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { 100.0 * part / whole } else { 0.0 }
}

/// The latest sample, and the percentages of one core in user and system mode.
pub type Measured = (Usage, f64, f64);

/// `None` if the task has ended.
pub async fn measure(task: pannier_driver::Task) -> Option<Measured> {
    let first = task.usage().await.ok()?;
    let began = Instant::now();
    sleep(SAMPLE_GAP).await;
    let second = task.usage().await.ok()?;
    let rate = |late: Duration, early| percent(late.saturating_sub(early).as_secs_f64(), began.elapsed().as_secs_f64());
    Some((second, rate(second.user_time, first.user_time), rate(second.system_time, first.system_time)))
}

fn resource_usage(all: &[Measured], core_mhz: u64) -> wire::ResourceUsage {
    let sum = |field: fn(&Usage) -> Option<u64>| {
        all.iter().filter_map(|(usage, ..)| field(usage)).reduce(u64::saturating_add)
    };
    let memory = [
        ("RSS", sum(|it| it.rss)),
        ("Cache", sum(|it| it.cache)),
        ("Swap", sum(|it| it.swap)),
        ("Usage", sum(|it| it.usage)),
        ("Max Usage", sum(|it| it.max_usage)),
    ];
    let [rss, cache, swap, usage, max_usage] = memory.map(|(_, bytes)| bytes.unwrap_or(0));
    let measured = memory.iter().filter_map(|(name, bytes)| bytes.map(|_| name.to_string())).collect();
    let memory_stats = wire::MemoryStats { rss, cache, swap, usage, max_usage, measured };
    let (user, system) = all.iter().fold((0.0, 0.0), |sums, (_, user, system)| (sums.0 + user, sums.1 + system));
    let periods = sum(|it| it.throttled_periods);
    let throttled = sum(|it| it.throttled_time?.as_nanos().try_into().ok());
    let of_throttling = periods.iter().flat_map(|_| ["Throttled Periods", "Throttled Time"]);
    let cpu_stats = wire::CpuStats {
        user_mode: user,
        system_mode: system,
        percent: user + system,
        total_ticks: (user + system) / 100.0 * core_mhz as f64,
        throttled_periods: periods.unwrap_or(0),
        throttled_time: throttled.unwrap_or(0),
        measured: ["System Mode", "User Mode", "Percent"].into_iter().chain(of_throttling).map(String::from).collect(),
    };
    wire::ResourceUsage { memory_stats, cpu_stats, device_stats: Vec::new() }
}

pub async fn of_alloc(visit: Visit) -> Answer<wire::AllocUsage> {
    let measure = |(name, task)| async move { Some((name, measure(task).await?)) };
    let tasks = visit.running(visit.params.text("task").unwrap_or_default())?;
    let (names, all): (Vec<_>, Vec<_>) = join_all(tasks.into_iter().map(measure)).await.into_iter().flatten().unzip();
    let mhz = visit.node.facts().core_mhz;
    let now = wall_clock();
    let each = names.iter().zip(&all).map(|(name, one)| {
        (
            name.clone(),
            wire::TaskUsage { resource_usage: resource_usage(&[*one], mhz), timestamp: now, pids: wire::Empty {} },
        )
    });
    Ok(Reply::bare(wire::AllocUsage {
        resource_usage: resource_usage(&all, mhz),
        tasks: each.collect(),
        timestamp: now,
    }))
}

fn disk(disk: &DiskUsage) -> wire::DiskUsage {
    wire::DiskUsage {
        device: disk.device.clone(),
        mountpoint: disk.mount_point.to_string_lossy().into(),
        size: disk.size,
        used: disk.used,
        available: disk.available,
        used_percent: percent(disk.used as f64, disk.used as f64 + disk.available as f64),
        inodes_used_percent: percent(disk.inodes_used as f64, disk.inodes as f64),
    }
}

/// How one core spent the time between two samples, in percent.
pub struct CoreLoad {
    pub name: String,
    pub user: f64,
    pub system: f64,
    pub idle: f64,
    pub busy: f64,
}

/// The latest sample, and each core's load. It blocks.
pub fn measure_host() -> io::Result<(HostUsage, Vec<CoreLoad>)> {
    let first = host_usage()?;
    std::thread::sleep(SAMPLE_GAP);
    let second = host_usage()?;
    let load = |(early, late): (&CoreTimes, &CoreTimes)| {
        let spent = |part: fn(&CoreTimes) -> Duration| part(late).saturating_sub(part(early)).as_secs_f64();
        let share = |part| percent(spent(part), spent(|it| it.total));
        let user = share(|it| it.user);
        let system = share(|it| it.system);
        let idle = share(|it| it.idle);
        CoreLoad { name: late.name.clone(), user, system, idle, busy: share(|it| it.total.saturating_sub(it.idle)) }
    };
    let loads = first.cores.iter().zip(&second.cores).map(load).collect();
    Ok((second, loads))
}

pub async fn of_node(State(agent): State<Arc<Agent>>) -> Answer<wire::HostUsage> {
    let node = own_node(&agent)?;
    let mhz = node.facts().core_mhz;
    let alloc_dir = node.alloc_dir().to_owned();
    let samples = spawn_blocking(move || Ok((measure_host()?, DiskUsage::at(&alloc_dir)?)));
    let failed = |error| Error::Status(StatusCode::INTERNAL_SERVER_ERROR, format!("cannot measure the node: {error}"));
    let ((host, loads), alloc_dir) = samples.await.map_err(io::Error::from).flatten().map_err(failed)?;
    let memory = host.memory;
    let ticks = loads.iter().map(|load| load.busy / 100.0 * mhz as f64).sum::<f64>();
    let core = |CoreLoad { name, user, system, idle, busy }| wire::CoreUsage {
        name,
        user,
        system,
        idle,
        total: busy,
        total_percent: busy,
    };
    Ok(Reply::bare(wire::HostUsage {
        memory: wire::HostMemory {
            total: memory.total,
            available: memory.available,
            used: memory.used,
            free: memory.free,
        },
        cores: loads.into_iter().map(core).collect(),
        ticks,
        disk_stats: host.disks.iter().map(disk).collect(),
        alloc_dir_stats: disk(&alloc_dir),
        device_stats: Vec::new(),
        uptime: host.uptime.as_secs(),
        timestamp: wall_clock(),
    }))
}
