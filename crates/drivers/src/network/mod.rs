//! One network namespace for a group's tasks, connected by CNI plugins.
//!
//! Each step is recorded before it is taken, so that whatever a crash or a reboot leaves can be taken down.

mod bridge;
mod catalog;
mod cni;
mod lifecycle;
pub(crate) mod names;
mod namespace;
mod netlink;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

pub(crate) use self::lifecycle::Networks;
use crate::Port;

#[derive(Clone, Debug)]
pub struct NetworkConfig {
    /// The directories that hold plugins. The first to have one wins.
    pub cni_path: Vec<PathBuf>,
    pub cni_config_dir: PathBuf,
    pub bridge_name: String,
    pub bridge_subnet: String,
    pub hairpin_mode: bool,
    /// Whether a port is mapped on all the host's addresses, rather than on its own.
    pub maps_ports_everywhere: bool,
}

impl Default for NetworkConfig {
    fn default() -> Self {
        Self {
            cni_path: vec!["/opt/cni/bin".into(), "/usr/lib/cni".into()],
            cni_config_dir: "/opt/cni/config".into(),
            bridge_name: "nomad".into(),
            bridge_subnet: "172.26.64.0/20".into(),
            hairpin_mode: false,
            maps_ports_everywhere: true,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct NetworkSpec {
    pub alloc: String,
    pub alloc_dir: PathBuf,
    /// `bridge`, `none` or `cni/NAME`.
    pub mode: String,
    pub ports: Vec<Port>,
    /// It may be empty.
    pub hostname: String,
    pub cni_args: BTreeMap<String, String>,
    /// Containers can join only a namespace that a container made.
    pub has_containers: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupNetwork {
    pub namespace: PathBuf,
    /// Empty in the mode `none`.
    pub interface: String,
    pub address: Option<IpAddr>,
    /// What the plugins suggest. Tasks without their own get it.
    pub dns: Option<Dns>,
    /// Empty if tasks keep the host's.
    pub hostname: String,
    /// It changes when the network is rebuilt. Tasks that started before are then cut off until they restart.
    pub made_at: SystemTime,
    pub(crate) pause_container: Option<String>,
}

/// A list that is empty stands for the host's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dns {
    pub servers: Vec<String>,
    pub searches: Vec<String>,
    pub options: Vec<String>,
}
