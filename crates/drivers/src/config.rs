//! What the operator of a node chooses.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::helper::User;
use crate::{DockerConfig, DriverError, NetworkConfig, capabilities};

const ENV_DENYLIST: &str = "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN CONSUL_HTTP_TOKEN CONSUL_TOKEN \
                            GOOGLE_APPLICATION_CREDENTIALS NOMAD_LICENSE NOMAD_TOKEN PANNIER_TOKEN VAULT_TOKEN";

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
    /// What `exec` tasks get if they name no `pid_mode` or `ipc_mode`.
    pub exec_shares_host_pids: bool,
    pub exec_shares_host_ipc: bool,
    pub raw_exec_enabled: bool,
    /// The variables of the agent's environment that `exec` and `raw_exec` tasks do not inherit.
    pub env_denylist: Vec<String>,
    /// The users that tasks of `user_checked_drivers` may not ask for.
    pub user_denylist: Vec<String>,
    pub user_checked_drivers: Vec<String>,
    /// The only drivers to use, unless empty.
    pub allowlist: Vec<String>,
    pub denylist: Vec<String>,
    pub docker: DockerConfig,
    pub network: NetworkConfig,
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
            exec_shares_host_pids: false,
            exec_shares_host_ipc: false,
            raw_exec_enabled: false,
            env_denylist: ENV_DENYLIST.split_whitespace().map(String::from).collect(),
            user_denylist: vec!["root".into()],
            user_checked_drivers: vec![Driver::Exec.name().into()],
            allowlist: Vec::new(),
            denylist: Vec::new(),
            docker: DockerConfig::default(),
            network: NetworkConfig::default(),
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

    /// What a driver's tasks get from the agent's environment, unless they set it themselves.
    pub fn inherited_env(&self, driver: Driver) -> BTreeMap<String, String> {
        let all = std::env::vars_os().filter(|_| driver != Driver::Docker);
        let texts = all.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        texts.filter(|(name, _)| !self.env_denylist.contains(name)).collect()
    }

    /// A denied user is also known by number, and with any group.
    pub(crate) fn denies_user(&self, driver: Driver, wanted: &str) -> bool {
        let (name, etc) = (wanted.split(':').next().unwrap_or(wanted), self.users_dir(driver));
        let uid = |name: &str| User::find(name, &etc).ok().map(|user| user.uid);
        let is_same = |denied: &String| denied == name || uid(denied).is_some_and(|denied| Some(denied) == uid(name));
        self.user_checked_drivers.iter().any(|it| it == driver.name()) && self.user_denylist.iter().any(is_same)
    }

    /// Users come from the host's side of `chroot_env`, never from a file that a task could have written.
    pub(crate) fn users_dir(&self, driver: Driver) -> PathBuf {
        let given = self.chroot_paths().into_iter().find(|(_, task)| driver == Driver::Exec && task == "/etc");
        given.map_or("/etc".into(), |(host, _)| host)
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
