//! The whole machine's usage.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use super::{counter, from_ticks};
use crate::mounts;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostUsage {
    pub cores: Vec<CoreTimes>,
    pub memory: HostMemory,
    pub uptime: Duration,
    /// One for each mounted block device.
    pub disks: Vec<DiskUsage>,
}

/// Since the boot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CoreTimes {
    /// Such as `cpu0`.
    pub name: String,
    pub user: Duration,
    pub system: Duration,
    /// It includes waiting for disks.
    pub idle: Duration,
    /// The three above, interrupts, and what a hypervisor took.
    pub total: Duration,
}

/// In bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HostMemory {
    pub total: u64,
    pub available: u64,
    pub used: u64,
    pub free: u64,
}

/// In bytes, but for the inodes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DiskUsage {
    pub device: String,
    pub mount_point: PathBuf,
    pub size: u64,
    pub used: u64,
    /// To users other than root.
    pub available: u64,
    pub inodes: u64,
    pub inodes_used: u64,
}

impl DiskUsage {
    /// For the file system that holds a path, which stands in for the mount point. `device` is left empty.
    pub fn at(path: &Path) -> io::Result<Self> {
        let found = rustix::fs::statvfs(path)?;
        let bytes = |blocks: u64| blocks.saturating_mul(found.f_frsize);
        Ok(Self {
            device: String::new(),
            mount_point: path.into(),
            size: bytes(found.f_blocks),
            used: bytes(found.f_blocks.saturating_sub(found.f_bfree)),
            available: bytes(found.f_bavail),
            inodes: found.f_files,
            inodes_used: found.f_files.saturating_sub(found.f_ffree),
        })
    }
}

/// It asks no network file system, so it does not hang with one.
pub fn host_usage() -> io::Result<HostUsage> {
    let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    Ok(HostUsage {
        cores: fs::read_to_string("/proc/stat")?.lines().filter_map(core).collect(),
        memory: memory(&fs::read_to_string("/proc/meminfo")?),
        uptime: uptime.try_into().unwrap_or_default(),
        disks: disks()?,
    })
}

fn core(line: &str) -> Option<CoreTimes> {
    let (name, ticks) = line.split_once(' ').filter(|(name, _)| name.starts_with("cpu") && *name != "cpu")?;
    let ticks: Vec<u64> = ticks.split_whitespace().map_while(|word| word.parse().ok()).collect();
    let [user, nice, system, idle, waiting, interrupts, deferred, stolen, ..] = ticks[..] else { return None };
    Some(CoreTimes {
        name: name.into(),
        user: from_ticks(user + nice),
        system: from_ticks(system),
        idle: from_ticks(idle + waiting),
        total: from_ticks(user + nice + system + idle + waiting + interrupts + deferred + stolen),
    })
}

fn memory(table: &str) -> HostMemory {
    let bytes = |name| counter(table, name).unwrap_or(0) * 1024;
    let total = bytes("MemTotal:");
    let free = bytes("MemFree:");
    let caches = bytes("Buffers:") + bytes("Cached:") + bytes("SReclaimable:");
    HostMemory { total, available: bytes("MemAvailable:"), used: total.saturating_sub(free + caches), free }
}

fn disks() -> io::Result<Vec<DiskUsage>> {
    let mut seen = BTreeSet::new();
    // These two hide their block devices behind anonymous numbers.
    let is_local = |mount: &mounts::MountInfo| mount.device.0 != 0 || ["btrfs", "zfs"].contains(&&*mount.fs_type);
    let local = mounts::table()?.into_iter().filter(|mount| is_local(mount) && seen.insert(mount.device));
    let usage = |mount: mounts::MountInfo| {
        let link = fs::read_link(format!("/sys/dev/block/{}:{}", mount.device.0, mount.device.1)).ok();
        let device = link.and_then(|link| Some(format!("/dev/{}", link.file_name()?.display())));
        Some(DiskUsage { device: device.unwrap_or(mount.fs_type), ..DiskUsage::at(&mount.point).ok()? })
    };
    Ok(local.filter_map(usage).collect())
}
