//! The cgroups of one scenario or one host, in every hierarchy.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::mounts;

pub(crate) fn has_v1() -> bool {
    Path::new("/sys/fs/cgroup/freezer/tasks").exists()
}

pub(crate) fn unified() -> Option<String> {
    mounts::of("self").into_iter().find(|mount| mount.fs_type == "cgroup2").map(|mount| mount.point)
}

/// Children come before their parents.
fn below(top: &str) -> Vec<PathBuf> {
    fn walk(dir: PathBuf, found: &mut Vec<PathBuf>) {
        let Ok(entries) = fs::read_dir(&dir) else { return };
        for child in entries.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
            walk(child.path(), found);
        }
        found.push(dir);
    }
    assert!(top.starts_with(crate::scenario::PREFIX), "{top} is not a scenario's cgroup");
    let mut found = Vec::new();
    for hierarchy in mounts::of("self").iter().filter(|mount| mount.fs_type.starts_with("cgroup")) {
        walk(Path::new(&hierarchy.point).join(top), &mut found);
    }
    found
}

fn members(dir: &Path) -> Vec<Pid> {
    let list = fs::read_to_string(dir.join("cgroup.procs")).unwrap_or_default();
    list.lines().filter_map(|line| Pid::from_raw(line.parse().ok()?)).collect()
}

/// Under v1 a frozen process dies only once it is thawed, and must not run in between.
pub(crate) fn kill_and_thaw(top: &str) {
    for dir in below(top).iter().filter(|dir| dir.join("freezer.state").exists()) {
        for pid in members(dir) {
            // Still listed after its descriptor was opened, so the number has not gone to a stranger.
            if let Ok(handle) = pidfd_open(pid, PidfdFlags::empty())
                && members(dir).contains(&pid)
            {
                let _gone = pidfd_send_signal(handle, Signal::KILL);
            }
        }
        let _gone = fs::write(dir.join("freezer.state"), "THAWED");
    }
}

/// Says whether all are gone.
pub(crate) fn remove(top: &str) -> bool {
    below(top).iter().filter(|dir| fs::remove_dir(dir).is_err()).count() == 0
}
