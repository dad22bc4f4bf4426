//! Processors, memory, ports and devices that work asks for.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Affinity, Constraint};

/// A `resources` block: what a task reserves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct Resources {
    /// In MHz. Zero when whole `cores` are asked for.
    #[serde(rename = "CPU")]
    pub cpu: u32,
    pub cores: u32,
    #[serde(rename = "MemoryMB")]
    pub memory_mb: u32,
    /// Zero means no more than `memory_mb`.
    #[serde(rename = "MemoryMaxMB")]
    pub memory_max_mb: u32,
    pub networks: Vec<NetworkResource>,
    pub devices: Vec<RequestedDevice>,
}

impl Default for Resources {
    fn default() -> Self {
        Self { cpu: 100, cores: 0, memory_mb: 300, memory_max_mb: 0, networks: Vec::new(), devices: Vec::new() }
    }
}

/// A `network` block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct NetworkResource {
    /// `host`, `bridge`, `none` or `cni/NAME`. Empty means `host`.
    pub mode: String,
    pub device: String,
    #[serde(rename = "CIDR")]
    pub cidr: String,
    #[serde(rename = "IP")]
    pub ip: String,
    pub hostname: String,
    #[serde(rename = "MBits")]
    pub mbits: u32,
    #[serde(rename = "DNS")]
    pub dns: Option<DnsConfig>,
    #[serde(rename = "CNI")]
    pub cni: Option<CniConfig>,
    pub reserved_ports: Vec<Port>,
    pub dynamic_ports: Vec<Port>,
}

impl NetworkResource {
    /// Both the static and the dynamic ones.
    pub fn ports(&self) -> impl Iterator<Item = &Port> {
        self.reserved_ports.iter().chain(&self.dynamic_ports)
    }
}

/// A `port` block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct Port {
    pub label: String,
    /// Zero in a dynamic port.
    pub value: u16,
    /// The port inside the task. Zero leaves it unmapped, and -1 maps it to the host's number.
    pub to: i32,
    pub host_network: String,
}

impl Default for Port {
    fn default() -> Self {
        Self { label: String::new(), value: 0, to: 0, host_network: "default".into() }
    }
}

/// A `cni` block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct CniConfig {
    pub args: BTreeMap<String, String>,
}

/// A `dns` block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct DnsConfig {
    pub servers: Vec<String>,
    pub searches: Vec<String>,
    pub options: Vec<String>,
}

/// A `device` block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct RequestedDevice {
    pub name: String,
    pub count: u64,
    pub constraints: Vec<Constraint>,
    pub affinities: Vec<Affinity>,
}

impl Default for RequestedDevice {
    fn default() -> Self {
        Self { name: String::new(), count: 1, constraints: Vec::new(), affinities: Vec::new() }
    }
}
