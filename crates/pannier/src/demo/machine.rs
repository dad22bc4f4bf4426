//! A node in mount and PID namespaces of its own, so that it can lose power: all its processes and mounts end at once.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use anyhow::Context;
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::thread::{UnshareFlags, unshare_unsafe};
use tokio::process::Child;

/// The first argument with which the binary is such a machine. The rest are its agent's.
pub const MACHINE_COMMAND: &str = "demo-machine";

/// It has power for as long as its standard input is open, so it cannot outlive the demo.
pub struct Machine(Child);

impl Machine {
    pub fn power_on(config: &Path, log: File) -> io::Result<Self> {
        let mut command = tokio::process::Command::new(std::env::current_exe()?);
        command.args([MACHINE_COMMAND, "agent", "-config"]).arg(config).process_group(0);
        command.stdin(Stdio::piped()).stdout(log.try_clone()?).stderr(log).spawn().map(Self)
    }

    /// Returns once nothing of the machine is left.
    pub async fn cut_power(&mut self) -> io::Result<()> {
        drop(self.0.stdin.take());
        self.0.wait().await.map(drop)
    }
}

pub fn be_machine(agent: &[OsString]) -> anyhow::Result<ExitCode> {
    let mut itself = Command::new(std::env::current_exe()?);
    if std::process::id() != 1 {
        // SAFETY: the process has one thread, and shares no descriptor table.
        unsafe { unshare_unsafe(UnshareFlags::NEWNS | UnshareFlags::NEWPID) }.context("cannot make namespaces")?;
        itself.arg(MACHINE_COMMAND).args(agent).status()?;
        return Ok(ExitCode::SUCCESS);
    }
    set_parent_process_death_signal(Some(Signal::KILL))?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    mount("proc", "/proc", "proc", MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC, None)?;
    itself.args(agent).stdin(Stdio::null()).spawn()?;
    // When this process ends, the kernel kills every other in the namespace.
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(ExitCode::SUCCESS)
}
