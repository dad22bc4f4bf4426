//! Nodes.

use pannier_model::*;
use pannier_state::{PluginInstance, State};
use serde_json::{Value, json};

use super::{csi, merged, or_empty, time};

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

pub fn entry(state: &State, node: &Node) -> Value {
    let NodeFacts { total, reserved, attributes, .. } = &*node.facts;
    let facts = &node.facts;
    let drivers = facts.drivers.iter().map(|(name, driver)| {
        let info = json!({
            "Detected": driver.detected,
            "Healthy": driver.healthy,
            "HealthDescription": driver.description,
            "UpdateTime": time(node.status_at),
        });
        (name.clone(), info)
    });
    let resources = |each: &Capacity| json!({"Cpu": {"CpuShares": each.cpu_mhz}, "Memory": {"MemoryMB": each.memory_mb}, "Disk": {"DiskMB": each.disk_mb}});
    let core_count = attributes.get("cpu.numcores").and_then(|text| text.parse().ok()).unwrap_or(facts.cores.len());
    let more = json!({
        "Cpu": {"CpuShares": total.cpu_mhz, "TotalCpuCores": core_count, "ReservableCpuCores": facts.cores},
        "MinDynamicPort": facts.dynamic_ports.0,
        "MaxDynamicPort": facts.dynamic_ports.1,
    });
    json!({
        "ID": facts.id,
        "Name": facts.name,
        "Address": facts.address,
        "Datacenter": facts.datacenter,
        "NodeClass": facts.class,
        "NodePool": facts.pool,
        "Version": or_empty(attributes.get("pannier.version").or(attributes.get("nomad.version"))),
        "Attributes": {"os.name": or_empty(attributes.get("os.name"))},
        "Drain": node.drain.is_some(),
        "LastDrain": last_drain(node),
        "SchedulingEligibility": if node.eligible { "eligible" } else { "ineligible" },
        "Status": status(state, node),
        "StatusDescription": if state.is_unconfirmed(node.id()) { super::UNCONFIRMED } else { "" },
        "Drivers": Value::from_iter(drivers),
        "NodeResources": merged(resources(total), more),
        "ReservedResources": resources(reserved),
        "CreateIndex": node.create_index,
        "ModifyIndex": node.modify_index,
    })
}

pub fn detail(state: &State, node: &Node) -> Value {
    let facts = &node.facts;
    let resources = |each: Capacity| json!({"CPU": each.cpu_mhz, "MemoryMB": each.memory_mb, "DiskMB": each.disk_mb});
    let volumes = facts
        .host_volumes
        .iter()
        .map(|(name, volume)| (name.clone(), json!({"Name": name, "Path": volume.path, "ReadOnly": volume.read_only})));
    let networks = facts.host_networks.iter().map(|(name, network)| {
        let cidr = format!("{}/{}", network.address, if network.address.is_ipv4() { 32 } else { 128 });
        let ports = network.reserved_ports.iter().map(u16::to_string).collect::<Vec<_>>().join(",");
        (name.clone(), json!({"Name": name, "CIDR": cidr, "Interface": "", "ReservedPorts": ports}))
    });
    let event = |event: &NodeEvent| json!({"Message": event.message, "Subsystem": event.subsystem, "Timestamp": time(event.at), "CreateIndex": event.index});
    let plugins = |show: fn(&PluginInstance) -> Option<Value>| {
        Value::from_iter(
            state.instances_on(facts.id).filter_map(|each| Some((each.config.id.to_string(), show(&each)?))),
        )
    };
    let more = json!({
        "HTTPAddr": facts.http_address,
        "TLSEnabled": facts.serves_https,
        "Attributes": facts.attributes,
        "Meta": facts.meta,
        "Resources": resources(facts.total),
        "Reserved": resources(facts.reserved),
        "DrainStrategy": node.drain.as_ref().map(drain_strategy),
        "StatusUpdatedAt": node.status_at.0 / Span::secs(1).0,
        "Events": Value::from_iter(node.events.iter().map(event)),
        "HostVolumes": Value::from_iter(volumes),
        "HostNetworks": Value::from_iter(networks),
        "CSIControllerPlugins": plugins(csi::controller_info),
        "CSINodePlugins": plugins(csi::node_info),
    });
    merged(entry(state, node), more)
}

/// In Nomad's terms a deadline of zero is none, and a negative one is a forced drain.
fn drain_strategy(drain: &Drain) -> Value {
    let deadline = drain.force_at.map_or(Span::ZERO, |at| match at - drain.started_at {
        // The request was stamped a moment before its commit.
        span if span > Span::ZERO => (span + Span::millis(500)).rounded(),
        _ => Span::secs(-1),
    });
    json!({
        "Deadline": deadline,
        "IgnoreSystemJobs": drain.ignore_system_jobs,
        "ForceDeadline": time(drain.force_at),
        "StartedAt": time(drain.started_at),
    })
}

fn last_drain(node: &Node) -> Option<Value> {
    let (drain, status, at) = match (&node.drain, &node.last_drain) {
        (Some(drain), _) => (drain, "draining", drain.started_at),
        (None, Some(last)) => (&last.drain, if last.cancelled { "canceled" } else { "complete" }, last.ended_at),
        (None, None) => return None,
    };
    Some(
        json!({"StartedAt": time(drain.started_at), "UpdatedAt": time(at), "Status": status, "AccessorID": "", "Meta": drain.meta}),
    )
}
