//! Where an allocation can be reached.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{Allocation, DnsConfig, ServiceProvider};

/// One instance of a service. There is no table of these: each is part of its allocation's report.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Registration {
    pub id: String,
    pub name: String,
    pub provider: ServiceProvider,
    /// Empty for Consul's default.
    pub consul_namespace: String,
    pub tags: Vec<String>,
    pub address: String,
    pub port: u16,
    /// Of the built-in catalogue: its tasks do not all run, or one of its checks does not pass.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub is_failing: bool,
}

/// A group's own network.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NetworkStatus {
    pub interface: String,
    pub address: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address_ipv6: Option<std::net::Ipv6Addr>,
    pub dns: Option<DnsConfig>,
}

impl Allocation {
    /// What the built-in catalogue lists. It needs no word from a node that is lost.
    pub fn served(&self) -> impl Iterator<Item = &Registration> {
        let is_serving = self.is_live();
        self.report.services.iter().filter(move |each| {
            is_serving && each.provider == ServiceProvider::Nomad && !self.deleted_services.contains(&each.id)
        })
    }
}
