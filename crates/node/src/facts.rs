//! What the node finds out about its machine.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use pannier_drivers::Drivers;
use pannier_model::{CopyProgram, DriverStatus, NodeFacts};

use crate::Config;
use crate::neighbours::Neighbours;

/// Stands in where the kernel does not say how fast a processor is, as on most ARM machines.
const ASSUMED_MHZ: u64 = 1000;

fn field<'a>(text: &'a str, name: &str, separator: char) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(separator));
    pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().trim_matches('"'))
}

/// Adds the attributes that do not change while the agent runs, and the totals that the operator left open.
pub(crate) fn measure(facts: &mut NodeFacts, alloc_dir: &Path) {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let cpus = read("/proc/cpuinfo");
    let memory = read("/proc/meminfo");
    let release = read("/etc/os-release");
    let cores = cpus.lines().filter(|line| line.starts_with("processor")).count().max(1) as u64;
    let top_khz = read("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq").trim().parse::<u64>().ok();
    let present_mhz = || field(&cpus, "cpu MHz", ':')?.split('.').next()?.parse().ok();
    let mhz = top_khz.map(|khz| khz / 1000).or_else(present_mhz).unwrap_or(ASSUMED_MHZ);
    let memory_kb = field(&memory, "MemTotal", ':').and_then(|total| total.split(' ').next()?.parse::<u64>().ok());
    let disk = rustix::fs::statvfs(alloc_dir)
        .map_or((0, 0), |disk| (disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize));

    let total = &mut facts.total;
    for (setting, measured) in [
        (&mut total.cpu_mhz, cores * mhz),
        (&mut total.memory_mb, memory_kb.unwrap_or(0) >> 10),
        (&mut total.disk_mb, disk.1 >> 20),
    ] {
        *setting = if *setting == 0 { measured } else { *setting };
    }
    facts.core_mhz = total.cpu_mhz / cores;
    facts.machine = crate::machine::detect();
    facts.hardware = crate::machine::hardware_id();
    let system = rustix::system::uname();
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    let measured = [
        ("cpu.arch", architecture.to_owned()),
        ("cpu.frequency", mhz.to_string()),
        ("cpu.modelname", field(&cpus, "model name", ':').unwrap_or_default().to_owned()),
        ("cpu.numcores", cores.to_string()),
        ("cpu.reservablecores", facts.cores.len().to_string()),
        ("cpu.totalcompute", total.cpu_mhz.to_string()),
        ("kernel.arch", system.machine().to_string_lossy().into_owned()),
        ("kernel.name", "linux".to_owned()),
        ("kernel.version", system.release().to_string_lossy().into_owned()),
        ("memory.totalbytes", total.memory_mb.saturating_mul(1 << 20).to_string()),
        ("nomad.service_discovery", true.to_string()),
        ("os.name", field(&release, "ID", '=').unwrap_or_default().to_owned()),
        ("os.version", field(&release, "VERSION_ID", '=').unwrap_or_default().to_owned()),
        ("pannier.machine", facts.machine.to_string()),
        ("pannier.version", env!("CARGO_PKG_VERSION").to_owned()),
        ("unique.hostname", system.nodename().to_string_lossy().into_owned()),
        ("unique.network.ip-address", facts.address.clone()),
        ("unique.storage.bytesfree", disk.1.to_string()),
        ("unique.storage.bytestotal", disk.0.to_string()),
    ];
    for (name, value) in measured.into_iter().filter(|(_, value)| !value.is_empty()) {
        facts.attributes.entry(name.into()).or_insert(value.into());
    }
}

/// With all that can change while the agent runs.
pub(crate) async fn present(config: &Config, drivers: &Drivers, neighbours: &mut Neighbours) -> NodeFacts {
    let mut facts =
        NodeFacts { drivers: BTreeMap::new(), certificate: config.transport.validity(), ..config.facts.clone() };
    facts.add_attributes(drivers.network_attributes().await);
    let programs = CopyProgram::ALL.into_iter().filter(|program| pannier_copier::is_installed(*program));
    facts.add_attributes(programs.map(|program| (program.attribute(), true.to_string())));
    neighbours.add_to(&mut facts, config).await;
    crate::devices::offer(&mut facts, config).await;
    for (driver, found) in drivers.fingerprint().await {
        let status = DriverStatus { detected: found.detected, healthy: found.healthy, description: found.description };
        facts.drivers.insert(driver.to_string(), status);
        facts.add_attributes(found.attributes);
    }
    facts
}
