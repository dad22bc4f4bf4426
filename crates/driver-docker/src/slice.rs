//! A task's cgroup as a unit of systemd, for a daemon that uses systemd's cgroup driver.
//!
//! Docker has systemd start the slice that a container is put in. systemd then owns that cgroup's settings, and keeps
//! the slice until someone stops it. A transient unit has the task's weight, and leaves nothing behind.

use std::io;
use std::time::Duration;

use pannier_driver::program;
use pannier_linux::{Cgroup, Resources};

const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Slice(String);

impl Slice {
    pub fn of(cgroup: &Cgroup) -> Option<Self> {
        let name = cgroup.path().file_name()?.to_str()?;
        name.ends_with(".slice").then(|| Self(name.into()))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// The unit lasts over the task's restarts.
    pub async fn start(&self, resources: Resources) -> io::Result<()> {
        let manager = ["org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"];
        let method = ["StartTransientUnit", "ssa(sv)a(sa(sv))", &self.0, "replace"];
        let weight = resources.cpu_weight().to_string();
        let properties = ["1", "CPUWeight", "t", &weight];
        let other_units = ["0"];
        let call = [&["call"][..], &manager, &method, &properties, &other_units].concat();
        match run("busctl", &call).await {
            Err(_) if run("systemctl", &["is-active", &self.0]).await.is_ok() => Ok(()),
            other => other,
        }
    }

    /// It is no error if the unit never started.
    pub async fn stop(&self) -> io::Result<()> {
        run("systemctl", &["stop", &self.0]).await
    }
}

async fn run(name: &str, arguments: &[&str]) -> io::Result<()> {
    let output = program::run(program::command(name).args(arguments), &[], PATIENCE).await;
    let output = output.map_err(|error| io::Error::new(error.kind(), format!("{name}: {error}")))?;
    if output.status.success() {
        return Ok(());
    }
    Err(io::Error::other(format!("{name}: {}", program::complaint(&output))))
}
