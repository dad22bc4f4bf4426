//! From a job's `service` blocks to what is registered and checked.

mod address;
mod consul;

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use pannier_model::{
    AddressMode, AllocOrder, CheckType, NetworkStatus, NodeFacts, Registration, Service, ServiceCheck, ServiceProvider,
    TaskGroup, TaskName, Timestamp, host_and_port,
};
use serde_json::Value;

use self::address::Addresses;
use crate::Environment;
use crate::errors::ServiceFault;

/// What only the shell knows of where a task is.
#[derive(Clone, Default)]
pub struct Reach {
    pub node: Arc<NodeFacts>,
    pub region: String,
    pub network: Option<NetworkStatus>,
    /// The rest is known once the task runs.
    pub variables: BTreeMap<String, String>,
    pub container: Option<ContainerNetwork>,
}

/// The variables hold secrets.
impl fmt::Debug for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reach").field("network", &self.network).finish_non_exhaustive()
    }
}

/// A container's own address and ports.
#[derive(Clone, Debug)]
pub struct ContainerNetwork {
    pub address: IpAddr,
    pub is_advertised: bool,
    pub ports: BTreeMap<String, u16>,
}

/// One instance of a service, with every reference filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Offered {
    pub registration: Registration,
    /// `None` for a group's.
    pub task: Option<TaskName>,
    /// What Consul is given, if it is the provider.
    pub definition: Option<Value>,
    pub checks: Vec<Check>,
    /// If it registers with a token of its own: the task in whose name the node asks for its identity.
    pub signs_in_as: Option<TaskName>,
}

/// A check, with the address that it probes.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub id: String,
    pub spec: ServiceCheck,
    /// `HOST:PORT`, or empty for a script.
    pub address: String,
}

impl Check {
    /// What an HTTP check asks for.
    pub fn url(&self) -> String {
        let scheme = if self.spec.protocol.is_empty() { "http" } else { &self.spec.protocol };
        format!("{scheme}://{}/{}", self.address, self.spec.path.strip_prefix('/').unwrap_or(&self.spec.path))
    }
}

/// How a check stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CheckStatus {
    /// It has not run yet, or Consul cannot be asked.
    #[default]
    Unknown,
    Passing,
    Warning,
    Critical,
}

/// What a check last gave.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CheckResult {
    pub status: CheckStatus,
    pub output: String,
    pub http_status: Option<u16>,
    pub at: Timestamp,
}

/// What the shell reports about services.
#[derive(Clone, Debug)]
pub enum ServiceNews {
    Registered { id: String, outcome: Result<(), String> },
    Checked { id: String, result: CheckResult },
}

/// A Nomad agent on the same Consul agent would remove an ID with its own prefix.
pub fn service_id(alloc: &AllocOrder, task: Option<&TaskName>, service: &Service) -> String {
    let owner = task.map_or_else(|| format!("group-{}", alloc.group), TaskName::to_string);
    let prefix = if service.provider == ServiceProvider::Nomad { "_nomad" } else { "_pannier" };
    format!("{prefix}-task-{}-{owner}-{}-{}", alloc.id, service.name, service.port_label)
}

/// Fills in a service's references.
pub fn expand_service(service: &Service, environment: &Environment) -> Service {
    let expanded = serde_json::to_value(service).map(|value| environment.expand_value(&value));
    expanded.and_then(serde_json::from_value).unwrap_or_else(|_| service.clone())
}

pub(crate) fn offer(
    service: &Service,
    (order, group, task): (&AllocOrder, &TaskGroup, Option<&TaskName>),
    reach: &Reach,
) -> Result<Offered, ServiceFault> {
    let id = service_id(order, task, service);
    let addresses = Addresses { ports: &order.ports, reach };
    let (address, port) = addresses.find(&service.address, service.address_mode, &service.port_label)?;
    let mut checks = Vec::new();
    for (position, spec) in service.checks.iter().enumerate() {
        let label = if spec.port_label.is_empty() { &service.port_label } else { &spec.port_label };
        let (given, mode) = spec.address_mode.map_or((&*service.address, AddressMode::Host), |mode| ("", mode));
        let address = match spec.check_type {
            CheckType::Script => String::new(),
            _ => {
                let found = addresses.find(given, mode, label);
                let in_check = |fault| ServiceFault::InCheck { name: spec.name.clone(), fault: Box::new(fault) };
                let (host, port) = found.map_err(in_check)?;
                host_and_port(if host.is_empty() { &reach.node.address } else { &host }, port)
            }
        };
        checks.push(Check { id: format!("{id}:{}", position + 1), spec: spec.clone(), address });
    }
    let is_canary = order.is_canary && !service.canary_tags.is_empty();
    let registration = Registration {
        id,
        name: service.name.clone(),
        provider: service.provider,
        consul_namespace: group.consul.namespace.clone(),
        tags: if is_canary { service.canary_tags.clone() } else { service.tags.clone() },
        address,
        port,
        is_failing: false,
    };
    let mut offered = Offered { registration, task: task.cloned(), definition: None, checks, signs_in_as: None };
    if service.provider == ServiceProvider::Consul {
        let any_task = group.tasks.first().map(|task| &task.name);
        offered.signs_in_as = task.or(any_task).filter(|_| service.identity.is_some()).cloned();
        consul::define(&mut offered, service, order.is_canary, &addresses)?;
    }
    Ok(offered)
}
