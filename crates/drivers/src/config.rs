//! What the operator of a node chooses.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{DriverError, capabilities};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Driver {
    Docker,
    Exec,
    RawExec,
}

impl Driver {
    pub const ALL: [Self; 3] = [Self::Docker, Self::Exec, Self::RawExec];

    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Exec => "exec",
            Self::RawExec => "raw_exec",
        }
    }

    /// Whether its tasks see `/alloc`, `/local`, `/secrets` and their mounts, rather than the host's paths.
    pub fn has_own_root(self) -> bool {
        self != Self::RawExec
    }
}

impl FromStr for Driver {
    type Err = DriverError;

    fn from_str(name: &str) -> Result<Self, DriverError> {
        Self::ALL.into_iter().find(|driver| driver.name() == name).ok_or_else(|| {
            DriverError::invalid(format!("there is no driver {name:?}; the drivers are docker, exec and raw_exec"))
        })
    }
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Debug)]
pub struct Config {
    /// Holds one directory for each task, and nothing else.
    pub state_dir: PathBuf,
    /// Relative to the root of the cgroup tree.
    pub cgroup_parent: String,
    /// Host paths, and where `exec` tasks see them. Empty means the usual system directories.
    pub chroot_env: BTreeMap<PathBuf, PathBuf>,
    /// The capabilities that `exec` tasks may have, or `all`.
    pub exec_allow_caps: Vec<String>,
    pub raw_exec_enabled: bool,
    /// The only drivers to use, unless empty.
    pub allowlist: Vec<String>,
    pub denylist: Vec<String>,
    pub docker: DockerConfig,
    /// A program that calls [`crate::run_helper_if_asked`]. By default it is the running one.
    pub helper: PathBuf,
}

impl Config {
    pub fn new(state_dir: impl Into<PathBuf>) -> Self {
        Self {
            state_dir: state_dir.into(),
            cgroup_parent: "pannier.slice".into(),
            chroot_env: BTreeMap::new(),
            exec_allow_caps: capabilities::default_names(),
            raw_exec_enabled: false,
            allowlist: Vec::new(),
            denylist: Vec::new(),
            docker: DockerConfig::default(),
            helper: "/proc/self/exe".into(),
        }
    }

    /// Why the operator's choices rule a driver out, if they do.
    pub(crate) fn forbids(&self, driver: Driver) -> Option<&'static str> {
        let lists = |names: &[String]| names.iter().any(|name| name == driver.name());
        if lists(&self.denylist) {
            Some("disabled by driver.denylist")
        } else if !self.allowlist.is_empty() && !lists(&self.allowlist) {
            Some("disabled by driver.allowlist")
        } else if driver == Driver::RawExec && !self.raw_exec_enabled {
            Some("disabled; set enabled = true in the agent's plugin \"raw_exec\" block")
        } else {
            None
        }
    }

    pub(crate) fn chroot_paths(&self) -> Vec<(PathBuf, PathBuf)> {
        const USUAL: [&str; 9] =
            ["/bin", "/etc", "/lib", "/lib32", "/lib64", "/run/resolvconf", "/run/systemd/resolve", "/sbin", "/usr"];
        if self.chroot_env.is_empty() {
            USUAL.iter().map(|path| (path.into(), path.into())).collect()
        } else {
            self.chroot_env.iter().map(|(host, task)| (host.clone(), PathBuf::from("/").join(task))).collect()
        }
    }
}

#[derive(Clone, Debug)]
pub struct DockerConfig {
    /// A `unix://` address. Mounts and cgroups make sense only for a daemon on this machine.
    pub endpoint: String,
    pub allow_privileged: bool,
    /// Whether a task's own `volumes` and `mount` keys may reach outside its allocation.
    pub volumes_enabled: bool,
    /// The capabilities that containers may have, or `all`.
    pub allow_caps: Vec<String>,
}

impl Default for DockerConfig {
    fn default() -> Self {
        Self {
            endpoint: std::env::var("DOCKER_HOST").unwrap_or_else(|_| "unix:///var/run/docker.sock".into()),
            allow_privileged: false,
            volumes_enabled: false,
            allow_caps: capabilities::default_names(),
        }
    }
}
