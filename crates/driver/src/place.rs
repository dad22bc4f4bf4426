//! Where one task keeps its state and its processes.

use std::time::Duration;

use pannier_linux::Cgroup;

use crate::error::{Context, DriverError, Result};
use crate::spec::TaskId;
use crate::state::StateDir;

/// It is the same for every run of the task, and for every driver.
#[derive(Clone, Debug)]
pub struct Place {
    pub id: TaskId,
    pub dir: StateDir,
    /// `None` on a node without cgroups.
    pub cgroup: Option<Cgroup>,
}

impl Place {
    pub fn check_thawed(&self) -> Result<()> {
        let is_freezing = self.cgroup.as_ref().map_or(Ok(false), Cgroup::is_freezing);
        if is_freezing.doing("reading the task's cgroup")? { Err(DriverError::frozen()) } else { Ok(()) }
    }

    /// Kills whatever is in the cgroup, and waits until it is gone, however long that takes.
    pub async fn clear(&self) {
        let Some(cgroup) = &self.cgroup else { return };
        let mut pause = Duration::from_millis(1);
        while !cgroup.is_empty().unwrap_or(false) {
            let doomed = cgroup.clone();
            if let Ok(Err(error)) = tokio::task::spawn_blocking(move || doomed.kill()).await {
                tracing::warn!(cgroup = %cgroup.path().display(), %error, "could not kill a task's processes");
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    }
}
