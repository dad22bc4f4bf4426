//! What a node says of itself. It needs no server, so it can be asked while it is cut off.

use std::collections::BTreeMap;

use futures::future::join_all;
use pannier_agent_config::TelemetryConfig;
use pannier_linux::usage::HostUsage;
use pannier_metrics::{Labels, Sheet};
use pannier_model::{Capacity, ClientStatus, NodeFacts, TaskName, TaskPhase};
use pannier_node::{Census, Handle};
use pannier_node_core::{Inspection, Placed};
use tokio::task::spawn_blocking;

use super::with_launch;
use crate::routes::client::stats::{CoreLoad, Measured, measure, measure_host, percent};

pub async fn collect(sheet: &mut Sheet, host: &Labels, node: &Handle, config: &TelemetryConfig) {
    let machine = config.publish_node_metrics.then(|| spawn_blocking(measure_host));
    let census = node.census().await;
    let facts = node.facts();
    let own = host.with("node_id", facts.id);
    let labels = (own.with("datacenter", &facts.datacenter).with("node_pool", &facts.pool))
        .with("node_class", if facts.class.is_empty() { "none" } else { &facts.class })
        .with("node_status", if census.has_lease { "ready" } else { "down" });
    allocations(sheet, &labels, &census.allocs);
    storage(sheet, &own, &census);
    if config.publish_allocation_metrics {
        let mut samples = Vec::new();
        for (at, alloc) in census.allocs.iter().enumerate() {
            let running = node.running(alloc.record.order.id).into_iter();
            samples.extend(running.map(|(name, task)| async move { Some((at, name, measure(task).await?)) }));
        }
        for (at, name, measured) in join_all(samples).await.into_iter().flatten() {
            task(sheet, host, &facts, &census.allocs[at], &name, measured);
        }
    }
    if let Some(machine) = machine {
        reservations(sheet, &labels, &facts, &census.allocs);
        match machine.await.map_err(std::io::Error::from).flatten() {
            Ok((usage, loads)) => usage_of_machine(sheet, &labels, &facts, &usage, &loads),
            Err(error) => tracing::warn!(%error, "cannot measure the node for its metrics"),
        }
    }
}

fn allocations(sheet: &mut Sheet, labels: &Labels, allocs: &[Inspection]) {
    let count =
        |is_meant: fn(ClientStatus) -> bool| allocs.iter().filter(|it| is_meant(it.record.report.status)).count();
    for (name, count) in [
        ("nomad.client.allocations.pending", count(|status| status == ClientStatus::Pending)),
        ("nomad.client.allocations.running", count(|status| status == ClientStatus::Running)),
        ("nomad.client.allocations.terminal", count(ClientStatus::is_terminal)),
    ] {
        sheet.gauge(name, "The node's allocations with this status.", labels, count);
    }
}

fn storage(sheet: &mut Sheet, own: &Labels, census: &Census) {
    let frozen = census.allocs.iter().filter(|alloc| alloc.is_frozen).flat_map(|it| it.record.report.tasks.values());
    let frozen = frozen.filter(|task| task.phase == TaskPhase::Running).count();
    sheet.gauge("pannier.client.frozen_tasks", "Tasks that are frozen for want of a lease.", own, frozen);
    sheet.gauge("pannier.client.has_lease", "Whether the node has a lease.", own, census.has_lease);
    for ((plugin, call), tally) in &census.calls {
        let labels = own.with("plugin", plugin).with("call", call);
        sheet.histogram("pannier.csi.call_seconds", "The node's calls to plugins.", &labels, &tally.took);
        sheet.counter("pannier.csi.errors_total", "The node's calls to plugins that failed.", &labels, tally.errors);
    }
    for (volume, space) in &census.volumes {
        let labels = own.with("namespace", &volume.namespace).with("volume", &volume.id);
        for (name, amount) in [
            ("pannier.volume.size_bytes", space.total),
            ("pannier.volume.used_bytes", space.total - space.free),
            ("pannier.volume.available_bytes", space.available),
            ("pannier.volume.inodes", space.inodes),
            ("pannier.volume.inodes_used", space.inodes - space.inodes_free),
        ] {
            sheet.gauge(name, "Of the file system that the volume is mounted from.", &labels, amount);
        }
    }
}

fn reservations(sheet: &mut Sheet, labels: &Labels, facts: &NodeFacts, allocs: &[Inspection]) {
    let reserved = |Inspection { record, job, .. }: &Inspection| {
        let cores = record.order.cores.values().flatten().count() as u64;
        let of_cores = Capacity { cpu_mhz: cores.saturating_mul(facts.core_mhz), ..Capacity::default() };
        Some(Capacity::needed_by(job.spec.group(&record.order.group)?).plus(of_cores))
    };
    let live = allocs.iter().filter(|alloc| !alloc.record.report.status.is_terminal());
    let taken = live.filter_map(reserved).fold(Capacity::default(), Capacity::plus);
    let free = facts.usable().minus(taken);
    for (name, help, amount) in [
        ("nomad.client.allocated.cpu", "MHz that allocations reserve.", taken.cpu_mhz),
        ("nomad.client.allocated.memory", "MiB of memory that allocations reserve.", taken.memory_mb),
        ("nomad.client.allocated.disk", "MiB of disk that allocations reserve.", taken.disk_mb),
        ("nomad.client.unallocated.cpu", "MHz that are left.", free.cpu_mhz),
        ("nomad.client.unallocated.memory", "MiB of memory that are left.", free.memory_mb),
        ("nomad.client.unallocated.disk", "MiB of disk that are left.", free.disk_mb),
    ] {
        sheet.gauge(name, help, labels, amount);
    }
}

fn usage_of_machine(sheet: &mut Sheet, labels: &Labels, facts: &NodeFacts, usage: &HostUsage, loads: &[CoreLoad]) {
    sheet.gauge("nomad.client.uptime", "Seconds since the machine started.", labels, usage.uptime.as_secs());
    for (name, bytes) in [
        ("nomad.client.host.memory.total", usage.memory.total),
        ("nomad.client.host.memory.available", usage.memory.available),
        ("nomad.client.host.memory.used", usage.memory.used),
        ("nomad.client.host.memory.free", usage.memory.free),
    ] {
        sheet.gauge(name, "Bytes of the machine's memory.", labels, bytes);
    }
    for load in loads {
        let labels = labels.with("cpu", &load.name);
        let mhz = load.busy / 100.0 * facts.core_mhz as f64;
        sheet.gauge("nomad.client.host.cpu.total_ticks", "MHz of the core in use.", &labels, mhz);
        for (name, share) in [
            ("nomad.client.host.cpu.user", load.user),
            ("nomad.client.host.cpu.system", load.system),
            ("nomad.client.host.cpu.idle", load.idle),
            ("nomad.client.host.cpu.total", load.busy),
            ("nomad.client.host.cpu.total_percent", load.busy),
        ] {
            sheet.gauge(name, "Percent of the core's time.", &labels, share);
        }
    }
    // File systems without a device of their own share a name, and a series may appear only once.
    for (device, disk) in BTreeMap::from_iter(usage.disks.iter().rev().map(|disk| (&disk.device, disk))) {
        let labels = labels.with("disk", device);
        let [size, used, available] = [disk.size, disk.used, disk.available].map(|bytes| bytes as f64);
        let inodes = percent(disk.inodes_used as f64, disk.inodes as f64);
        for (name, help, amount) in [
            ("nomad.client.host.disk.size", "Bytes on the disk.", size),
            ("nomad.client.host.disk.used", "Bytes in use.", used),
            ("nomad.client.host.disk.available", "Bytes that are left.", available),
            ("nomad.client.host.disk.used_percent", "Percent of its bytes in use.", percent(used, used + available)),
            ("nomad.client.host.disk.inodes_percent", "Percent of its inodes in use.", inodes),
        ] {
            sheet.gauge(name, help, &labels, amount);
        }
    }
}

fn task(sheet: &mut Sheet, host: &Labels, facts: &NodeFacts, alloc: &Inspection, name: &TaskName, measured: Measured) {
    let job = &*alloc.job.spec;
    let order = &alloc.record.order;
    let (usage, user, system) = measured;
    let Some((group, task)) = job.group(&order.group).and_then(|group| Some((group, group.task(name)?))) else {
        return;
    };
    let labels = host.with("job", &job.name).with("namespace", &job.namespace).with("task_group", &group.name);
    let labels = with_launch(labels.with("alloc_id", order.id).with("task", name), &job.id);
    let reserved = Placed { job, group, task, order }.cpu_mhz(facts);
    let mhz = facts.core_mhz as f64;
    for (name, help, amount) in [
        ("nomad.client.allocs.cpu.allocated", "MHz that the task reserves.", reserved as f64),
        ("nomad.client.allocs.cpu.total_ticks", "MHz in use.", (user + system) / 100.0 * mhz),
        ("nomad.client.allocs.cpu.total_percent", "Percent of one core.", user + system),
        ("nomad.client.allocs.cpu.user", "Percent of one core.", user),
        ("nomad.client.allocs.cpu.system", "Percent of one core.", system),
    ] {
        sheet.gauge(name, help, &labels, amount);
    }
    let throttled = usage.throttled_time.and_then(|time| time.as_nanos().try_into().ok());
    let (memory, bytes) = (u64::from(task.resources.memory_mb) << 20, "Bytes of memory.");
    for (name, help, amount) in [
        ("nomad.client.allocs.cpu.throttled_periods", "Periods in which it was throttled.", usage.throttled_periods),
        ("nomad.client.allocs.cpu.throttled_time", "Nanoseconds for which it was throttled.", throttled),
        ("nomad.client.allocs.memory.allocated", bytes, Some(memory)),
        ("nomad.client.allocs.memory.rss", bytes, usage.rss),
        ("nomad.client.allocs.memory.cache", bytes, usage.cache),
        ("nomad.client.allocs.memory.swap", bytes, usage.swap),
        ("nomad.client.allocs.memory.usage", bytes, usage.usage),
        ("nomad.client.allocs.memory.max_usage", bytes, usage.max_usage),
    ] {
        amount.into_iter().for_each(|amount| sheet.gauge(name, help, &labels, amount));
    }
    let ticks = (usage.user_time + usage.system_time).as_secs_f64() * mhz;
    sheet.counter("nomad.client.allocs.cpu.total_ticks_count", "Its rate is the MHz in use.", &labels, ticks);
    let restarts = alloc.record.report.tasks.get(name).map_or(0, |state| state.restarts);
    sheet.counter("nomad.client.allocs.restart", "Restarts of the task.", &labels, restarts);
}
