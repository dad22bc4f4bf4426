//! Makes a scenario's namespaces, and cleans up after it whether it passed, panicked, hung or was killed.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use rustix::mount::{MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_change, unmount};
use rustix::process::{Signal, set_parent_process_death_signal, setsid};

use crate::process::{Process, unshare};
use crate::scenario::{PREFIX, ROOT_VARIABLE};
use crate::{cgroups, loops};

const TEST_PATIENCE: Duration = Duration::from_secs(600);
const CLEANING_PATIENCE: Duration = Duration::from_secs(60);
const INTERVAL: Duration = Duration::from_millis(50);

pub(super) fn run(pannier: &str, test: &str) -> io::Result<()> {
    // What kills the test's process group must leave this process to clean up.
    setsid()?;
    let is_told_to_stop = super::catch_stop_signals();
    unshare(libc::CLONE_NEWNS | libc::CLONE_NEWNET)?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    // Not under `TMPDIR`, since a socket's path ends at 108 bytes.
    let dir = tempfile::Builder::new().prefix(PREFIX).tempdir_in("/tmp")?;
    let root = dir.path();
    mount("testbed", root, "tmpfs", MountFlags::empty(), c"mode=755")?;

    let outcome = start(root, pannier, test).and_then(|inside| {
        let lifeline = thread::spawn(|| io::copy(&mut io::stdin(), &mut io::sink()));
        let began = Instant::now();
        let patience = std::env::var("TESTBED_PATIENCE_SECONDS").ok().and_then(|seconds| seconds.parse().ok());
        let patience = patience.map_or(TEST_PATIENCE, Duration::from_secs);
        let is_over = || lifeline.is_finished() || is_told_to_stop() || began.elapsed() > patience;
        while !inside.is_ending() && !is_over() {
            thread::sleep(INTERVAL);
        }
        let has_passed = clean(root, &inside)?;
        has_passed.then_some(()).ok_or_else(|| io::Error::other(format!("failed after {:.0?}", began.elapsed())))
    });
    unmount(root, UnmountFlags::DETACH)?;
    outcome
}

fn start(root: &Path, pannier: &str, test: &str) -> io::Result<Process> {
    // Copies, so that tasks without root can reach them, and a build cannot replace them under a running agent.
    fs::create_dir_all(root.join("shared/bin"))?;
    fs::copy(pannier, root.join("shared/bin/pannier"))?;
    fs::copy("/proc/self/exe", root.join("shared/bin/testbed"))?;
    let mut command = Command::new(root.join("shared/bin/testbed"));
    command.args(["--exact", test, "--include-ignored", "--nocapture"]).env(ROOT_VARIABLE, root).stdin(Stdio::null());
    let enter = || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        unshare(libc::CLONE_NEWNS)?;
        Ok(mount(c"proc", c"/proc", c"proc", MountFlags::empty(), None)?)
    };
    // SAFETY: between fork and exec this makes only system calls.
    unsafe { command.pre_exec(enter) };
    Ok(Process::first(command))
}

/// Returns whether the test passed. Its processes and mounts end with it, unless something is frozen.
fn clean(root: &Path, inside: &Process) -> io::Result<bool> {
    let name = root.file_name().unwrap_or_default().to_string_lossy();
    let spare_dir = root.join("thawing");
    fs::create_dir(&spare_dir)?;
    inside.signal(Signal::KILL);
    let began = Instant::now();
    loop {
        cgroups::kill_and_thaw(&name);
        let thawed = loops::under(root).into_iter().inspect(|each| each.thaw(&spare_dir));
        let devices: Vec<_> = thawed.inspect(loops::Loop::clear).map(|each| each.path).collect();
        match inside.status() {
            Some(status) if devices.is_empty() && cgroups::remove(&name) => return Ok(status.success()),
            _ if began.elapsed() > CLEANING_PATIENCE => {
                return Err(io::Error::other(format!("could not remove the cgroup {name} or the devices {devices:?}")));
            }
            _ => thread::sleep(INTERVAL),
        }
    }
}
