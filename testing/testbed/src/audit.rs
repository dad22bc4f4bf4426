//! What must be so at the end of every scenario, and what is printed when one fails.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pannier_wire::{JobEntry, VolumeEntry, endpoint};
use rustix::process::Signal;

use crate::process::{Outcome, clean};
use crate::{Cluster, Entry, Storage, journal, loops, until};

const LINES_SHOWN: usize = 60;

pub(crate) fn run(cluster: &Cluster) {
    end_faults(cluster);
    if cluster.server().is_some() {
        stop_jobs(cluster);
    }
    until("nothing is mounted or attached", || {
        let mut left: Vec<_> = cluster.provider.attached().iter().map(|each| format!("{each:?}")).collect();
        for host in cluster.hosts().iter().filter(|host| host.has_power()) {
            left.extend(host.mounts());
            left.extend(host.writers().iter().map(|pid| format!("writer {pid} on {}", host.name)));
        }
        let dirs = fs::read_dir(&cluster.root).unwrap().flatten();
        let scratch: Vec<_> = dirs.filter_map(|dir| Some(dir.metadata().ok()?.dev())).collect();
        let devices = loops::under(&cluster.root).into_iter().filter(|each| !scratch.contains(&each.device));
        left.extend(devices.map(|each| each.path.display().to_string()));
        if left.is_empty() { Ok(()) } else { Err(format!("Left: {left:#?}")) }
    });
    assert_eq!(cluster.provider.breaches(), [""; 0], "calls broke the rules of CSI");
    check_writes(cluster);
    for host in cluster.hosts() {
        assert!(!host.log().contains("panicked at"), "the agent of {} panicked", host.name);
    }
}

/// A host that has lost its power stays off: its disks have to come free without it.
fn end_faults(cluster: &Cluster) {
    cluster.provider.lift();
    for host in cluster.hosts().iter().filter(|host| host.has_power()) {
        host.restore_link();
        match host.last_agent() {
            Some(agent) if agent.status().is_some() => host.start_agent(),
            Some(agent) => agent.signal(Signal::CONT),
            None => {}
        }
    }
}

fn stop_jobs(cluster: &Cluster) {
    let jobs = until("the jobs are listed", || cluster.try_read("*", endpoint::JOBS, []));
    for JobEntry { id, namespace, .. } in jobs.iter().filter(|job| !job.id.starts_with("plugin-")) {
        until("the job is stopped", || cluster.cli(&format!("job stop -detach -namespace {namespace} {id}")).result());
    }
    for volume in cluster.list("volumes?type=csi&namespace=*") {
        let VolumeEntry { id, namespace, .. } = serde_json::from_value(volume).unwrap();
        // An attach that may still land is remembered for minutes, and blocks nobody.
        cluster.await_attachments(&namespace, &id, "detached");
    }
}

fn files_under(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let expand = |entry: fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => files_under(&entry.path()),
        _ => vec![entry.path()],
    };
    entries.flat_map(expand).collect()
}

fn read_log(path: &Path) -> Vec<Entry> {
    match path.file_name().unwrap().to_string_lossy() {
        name if name == "disk.img" => {
            // The first replays the journal, as the next mount would. The second must then find nothing.
            Outcome::of(clean("e2fsck").args(["-p", "-E", "journal_only"]).arg(path)).success();
            Outcome::of(clean("e2fsck").arg("-fn").arg(path)).success();
            journal::parse(&Outcome::of(clean("debugfs").args(["-R", "cat log"]).arg(path)).success())
        }
        name if name.starts_with("log") => journal::parse(&fs::read_to_string(path).unwrap()),
        _ => Vec::new(),
    }
}

fn check_writes(cluster: &Cluster) {
    let mut taken = Vec::new();
    for path in files_under(&cluster.root.join("shared/witness")) {
        let log = journal::parse(&fs::read_to_string(&path).unwrap());
        // Two mounts of one image do not see each other's writes, so only the witness has both in order.
        if cluster.plan.storage == Storage::Local {
            assert_eq!(journal::overlap(&log), None, "{} had two writers", path.display());
        }
        taken.extend(log);
    }
    let mut on_disk = BTreeSet::new();
    for path in files_under(&cluster.root.join("disks")) {
        let log = read_log(&path);
        assert_eq!(journal::overlap(&log), None, "{} had two writers", path.display());
        on_disk.extend(log);
    }
    assert_eq!(taken.iter().find(|entry| !on_disk.contains(entry)), None, "a write is not on its disk");
}

pub(crate) fn report(cluster: &Cluster) {
    for host in cluster.hosts() {
        let of_tasks = fs::read_dir(host.dir.join("data/alloc")).into_iter().flatten().flatten();
        let of_tasks = of_tasks.flat_map(|alloc| files_under(&alloc.path().join("alloc/logs")));
        let own = ["agent.log", "docker.log"].map(|name| host.dir.join(name));
        for path in own.into_iter().chain(of_tasks.filter(|path| path.to_string_lossy().contains("stderr"))) {
            let text = String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).into_owned();
            let lines = text.lines().collect::<Vec<_>>();
            let shown = if path.extension() == Some("0".as_ref()) { 5 } else { LINES_SHOWN };
            if !lines.is_empty() {
                println!("--- {}\n{}", path.display(), lines[lines.len().saturating_sub(shown)..].join("\n"));
            }
        }
    }
    println!("--- calls");
    let calls = cluster.provider.calls();
    for call in &calls[calls.len().saturating_sub(LINES_SHOWN)..] {
        println!(
            "{:.2?} {:?} {} on {} via {}: {:?}",
            call.began, call.rpc, call.disk, call.host, call.via, call.outcome
        );
    }
    cluster.provider.breaches().iter().for_each(|breach| println!("BREACH {breach}"));
    for (kind, path) in [("job", "jobs"), ("volume", "volumes?type=csi")] {
        for record in cluster.try_get(path).unwrap_or_default().as_array().into_iter().flatten() {
            let subject = format!("explain {kind} {}", record["ID"].as_str().unwrap_or_default());
            println!("--- {subject}\n{}", cluster.cli(&subject).result().unwrap_or_else(|failure| failure));
        }
    }
}
