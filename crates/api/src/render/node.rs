//! Nodes.

use pannier_model::{Allocation, Drain, Index, Node, NodeEvent, NodeFacts, Span, plain_properties};
use pannier_state::{PluginInstance, State};
use pannier_wire::{self as wire, Indexes};

use super::alloc::{UNCONFIRMED, capacity};
use super::csi;
use crate::json::or_empty;

/// A node's status and plugins are computed from its allocations, so they count too.
pub fn index(state: &State, node: &Node) -> Index {
    state.allocs_on(node.id()).map(|alloc| alloc.modify_index).fold(node.modify_index, Index::max)
}

fn status(state: &State, node: &Node) -> &'static str {
    match node.is_ready() {
        true => "ready",
        false if state.unfinished_on(node.id()).any(Allocation::is_live) && !node.purged => "disconnected",
        false => "down",
    }
}

pub fn entry(state: &State, node: &Node) -> wire::NodeEntry {
    let facts = &*node.facts;
    let NodeFacts { total, reserved, attributes, .. } = facts;
    let drivers = facts.drivers.iter().map(|(name, driver)| {
        let info = wire::DriverInfo {
            detected: driver.detected,
            healthy: driver.healthy,
            health_description: driver.description.clone(),
            update_time: node.status_at.into(),
        };
        (name.clone(), info)
    });
    let core_count = attributes.get("cpu.numcores").and_then(|text| text.parse().ok()).unwrap_or(facts.cores.len());
    wire::NodeEntry {
        id: facts.id,
        name: facts.name.clone(),
        address: facts.address.clone(),
        datacenter: facts.datacenter.clone(),
        node_class: facts.class.clone(),
        node_pool: facts.pool.clone(),
        version: or_empty(attributes.get("pannier.version").or(attributes.get("nomad.version"))),
        attributes: [("os.name".into(), or_empty(attributes.get("os.name")))].into(),
        drain: node.drain.is_some(),
        last_drain: last_drain(node),
        scheduling_eligibility: if node.eligible { "eligible" } else { "ineligible" }.into(),
        status: status(state, node).into(),
        status_description: if state.is_unconfirmed(node.id()) { UNCONFIRMED } else { "" }.into(),
        drivers: drivers.collect(),
        node_resources: wire::NodeResources {
            cpu: wire::NodeCpu {
                shares: wire::CpuShares { cpu_shares: total.cpu_mhz },
                total_cpu_cores: core_count,
                reservable_cpu_cores: facts.cores.clone(),
            },
            memory: wire::NodeMemory { memory_mb: total.memory_mb },
            disk: wire::NodeDisk { disk_mb: total.disk_mb },
            min_dynamic_port: facts.dynamic_ports.0,
            max_dynamic_port: facts.dynamic_ports.1,
            devices: super::devices::of_node(facts),
        },
        reserved_resources: wire::ReservedResources {
            cpu: wire::CpuShares { cpu_shares: reserved.cpu_mhz },
            memory: wire::NodeMemory { memory_mb: reserved.memory_mb },
            disk: wire::NodeDisk { disk_mb: reserved.disk_mb },
        },
        indexes: Indexes::new(node.create_index, node.modify_index),
    }
}

pub fn detail(state: &State, node: &Node) -> wire::Node {
    let facts = &node.facts;
    let volumes = facts.host_volumes.iter().map(|(name, volume)| {
        (
            name.clone(),
            wire::HostVolume {
                id: String::new(),
                name: name.clone(),
                path: volume.path.clone(),
                read_only: volume.read_only,
            },
        )
    });
    let dynamic_volumes = state.host_volumes_on(facts.id).map(|volume| {
        let name = volume.spec.name.to_string();
        let path = super::host_volume::path(volume);
        (name.clone(), wire::HostVolume { id: volume.spec.id.to_string(), name, path, read_only: false })
    });
    let networks = facts.host_networks.iter().map(|(name, network)| {
        let cidr = format!("{}/{}", network.address, if network.address.is_ipv4() { 32 } else { 128 });
        let reserved_ports = network.reserved_ports.iter().map(u16::to_string).collect::<Vec<_>>().join(",");
        (name.clone(), wire::HostNetwork { name: name.clone(), cidr, interface: String::new(), reserved_ports })
    });
    let event = |event: &NodeEvent| wire::NodeEvent {
        message: event.message.clone(),
        subsystem: format!("{:?}", event.subsystem),
        timestamp: event.at.into(),
        create_index: event.index,
    };
    let plugins = |show: fn(&PluginInstance) -> Option<wire::PluginInstance>| {
        state.instances_on(facts.id).filter_map(|each| Some((each.config.id.clone(), show(&each)?))).collect()
    };
    wire::Node {
        entry: wire::NodeEntry { attributes: plain_properties(&facts.attributes), ..entry(state, node) },
        http_address: facts.http_address.clone(),
        tls_enabled: facts.serves_https,
        meta: plain_properties(&facts.meta),
        resources: capacity(facts.total),
        reserved: capacity(facts.reserved),
        drain_strategy: node.drain.as_ref().map(drain_strategy),
        status_updated_at: node.status_at.0 / Span::secs(1).0,
        events: node.events.iter().map(event).collect(),
        host_volumes: volumes.chain(dynamic_volumes).collect(),
        host_networks: networks.collect(),
        controller_plugins: plugins(csi::controller_info),
        node_plugins: plugins(csi::node_info),
    }
}

/// In Nomad's terms a deadline of zero is none, and a negative one is a forced drain.
fn drain_strategy(drain: &Drain) -> wire::DrainStrategy {
    let deadline = drain.force_at.map_or(Span::ZERO, |at| match at - drain.started_at {
        // The request was stamped a moment before its commit.
        span if span > Span::ZERO => (span + Span::millis(500)).rounded(),
        _ => Span::secs(-1),
    });
    wire::DrainStrategy {
        spec: wire::DrainSpec { deadline, ignore_system_jobs: drain.ignore_system_jobs },
        force_deadline: drain.force_at.into(),
        started_at: drain.started_at.into(),
    }
}

fn last_drain(node: &Node) -> Option<wire::LastDrain> {
    let (drain, status, at) = match (&node.drain, &node.last_drain) {
        (Some(drain), _) => (drain, "draining", drain.started_at),
        (None, Some(last)) => (&last.drain, if last.cancelled { "canceled" } else { "complete" }, last.ended_at),
        (None, None) => return None,
    };
    Some(wire::LastDrain {
        started_at: drain.started_at.into(),
        updated_at: at.into(),
        status: status.into(),
        accessor: String::new(),
        meta: drain.meta.clone(),
    })
}
