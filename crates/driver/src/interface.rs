//! What a driver has to do.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::PathBuf;

use async_trait::async_trait;
use pannier_linux::cgroup::Tree;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::keys::ConfigMap;
use crate::name::Driver;
use crate::place::Place;
use crate::spec::TaskSpec;
use crate::state::Record;
use crate::task::{Adopted, Task};

/// Hears, in words for a user, how a slow preparation is going.
pub type Progress<'a> = &'a (dyn Fn(String) + Send + Sync);

/// One way to run tasks. Its caller has checked the task, and made its directories and its cgroup.
///
/// A task's processes have to run in `Place::cgroup`, since that is what the guard freezes and a fence kills.
#[async_trait]
pub trait TaskDriver: Debug + Send + Sync {
    /// Whether it can run tasks on this machine. It is asked every few seconds.
    async fn fingerprint(&self, cgroups: Option<&Tree>) -> Fingerprint;

    /// Checks the task's interpolated config, and does the slow part of a start ahead of time.
    async fn prepare(&self, config: &ConfigMap, progress: Progress<'_>) -> Result<()>;

    /// Writes `record` to the task's directory before it starts anything.
    async fn start(&self, place: Place, record: Record, spec: TaskSpec) -> Result<Task>;

    /// Finds what became of the run that `record` describes. Unless that still runs, it leaves no process of it.
    async fn adopt(&self, place: Place, record: Record) -> Result<Adopted>;

    /// Removes all that it has made for the task outside `place`. The cgroup is already empty.
    async fn destroy(&self, place: &Place, record: Record) -> Result<()>;

    /// The directory on the host whose `passwd` and `group` files name its tasks' users.
    fn users_dir(&self) -> PathBuf {
        "/etc".into()
    }
}

/// What a driver says of itself on this machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub detected: bool,
    pub healthy: bool,
    pub description: String,
    /// Under their full names, such as `driver.docker.version`.
    pub attributes: BTreeMap<String, String>,
}

impl Fingerprint {
    pub fn absent(why: impl Into<String>) -> Self {
        Self { description: why.into(), ..Self::default() }
    }

    pub fn healthy(driver: Driver) -> Self {
        let attributes = [(format!("driver.{driver}"), "1".into())].into();
        Self { detected: true, healthy: true, description: "Healthy".into(), attributes }
    }
}
