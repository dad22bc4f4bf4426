//! The agent's systemd unit, which the package installs.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};

/// The only directory that it reads.
pub const CONFIG_DIR: &str = "/etc/pannier";

fn systemctl(arguments: &[&str]) -> anyhow::Result<()> {
    let done = Command::new("systemctl").args(arguments).arg("pannier.service").output();
    let done = done.context("cannot run systemctl")?;
    let said = String::from_utf8_lossy(&done.stderr);
    ensure!(done.status.success(), "`systemctl {} pannier` failed: {}", arguments.join(" "), said.trim());
    Ok(())
}

pub fn is_installed() -> bool {
    Path::new("/run/systemd/system").exists() && systemctl(&["cat"]).is_ok()
}

/// Also from the next boot on. An agent that runs is left alone.
pub fn start() -> anyhow::Result<()> {
    systemctl(&["enable", "--now"])
}

/// Tasks run on.
pub fn stop() -> anyhow::Result<()> {
    systemctl(&["stop"])
}

pub fn disable() -> anyhow::Result<()> {
    systemctl(&["disable"])
}
