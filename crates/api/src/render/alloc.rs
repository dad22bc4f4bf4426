//! Allocations, their tasks and their services.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use pannier_explain::Explainer;
use pannier_model::{
    Allocation, ClientStatus, NodeFacts, PortBinding, Properties, Registration, Reschedule, StopReason, Task,
    TaskEvent, TaskState,
};
use pannier_state::State;
use pannier_wire::{self as wire, DesiredStatus, Indexes};

use super::job;
use crate::json::or_empty;

/// Said of a record from a backup, until its node has been heard.
pub const UNCONFIRMED: &str = "As of the restored backup; the node has not confirmed it yet";

/// Newest first.
pub fn entries<'a>(state: &State, allocs: impl IntoIterator<Item = &'a Allocation>) -> Vec<wire::AllocEntry> {
    let mut allocs: Vec<_> = allocs.into_iter().collect();
    allocs.sort_by_key(|alloc| (Reverse(alloc.create_index), alloc.id));
    allocs.dedup_by_key(|alloc| alloc.id);
    allocs.into_iter().map(|alloc| entry(state, alloc)).collect()
}

pub fn entry(state: &State, alloc: &Allocation) -> wire::AllocEntry {
    let tasks = alloc.report.tasks.iter().map(|(name, task)| (name.clone(), task_state(task)));
    wire::AllocEntry { task_states: Some(tasks.collect()), ..entry_without_tasks(state, alloc) }
}

pub fn entry_without_tasks(state: &State, alloc: &Allocation) -> wire::AllocEntry {
    let spec = &alloc.job.spec;
    let health = alloc.health();
    let deployment_status = (health.is_some() || alloc.is_canary).then(|| wire::AllocHealth {
        healthy: health.map(|health| health.healthy),
        timestamp: health.map(|health| health.at).into(),
        canary: alloc.is_canary,
        modify_index: alloc.modify_index,
    });
    let reschedule = |each: &Reschedule| wire::RescheduleEvent {
        time: each.at,
        alloc: each.alloc,
        node: each.node,
        delay: each.delay,
    };
    let events: Vec<_> = alloc.reschedules.iter().map(reschedule).collect();
    wire::AllocEntry {
        id: alloc.id,
        eval: alloc.eval,
        name: alloc.name(),
        namespace: spec.namespace.clone(),
        node: alloc.node,
        node_name: or_empty(state.node(alloc.node).map(|node| &node.facts.name)),
        job_id: spec.id.clone(),
        job_type: spec.job_type,
        job_version: alloc.job.version,
        task_group: alloc.group.clone(),
        desired_status: match alloc.stop {
            None => DesiredStatus::Run,
            Some(StopReason::Preempted) => DesiredStatus::Evict,
            Some(_) => DesiredStatus::Stop,
        },
        desired_description: or_empty(alloc.stop.map(StopReason::description)),
        desired_transition: wire::DesiredTransition { migrate: alloc.evict.map(|_| true), reschedule: None },
        client_status: alloc.client_status(),
        client_description: description(state, alloc),
        task_states: None,
        deployment_status,
        followup_eval: None.into(),
        next_allocation: alloc.next.into(),
        preempted_allocations: alloc.preempted.to_vec().into(),
        preempted_by_allocation: alloc.preempted_by.into(),
        reschedule_tracker: (!events.is_empty()).then_some(wire::RescheduleTracker { events }),
        allocated_resources: None,
        indexes: Indexes::new(alloc.create_index, alloc.modify_index),
        create_time: alloc.created_at,
        modify_time: alloc.modified_at,
    }
}

/// A pending allocation says what it waits for, so that Nomad's own tools show it.
fn description(state: &State, alloc: &Allocation) -> String {
    match alloc.client_status() {
        _ if !alloc.is_finished() && state.is_unconfirmed(alloc.node) => UNCONFIRMED.into(),
        ClientStatus::Pending => {
            let waits = Explainer::new(state, pannier_host::wall_clock()).alloc(alloc).waits;
            let what = waits.first().map(|wait| wait.what.replace(char::is_control, " "));
            what.map_or("No tasks have started".into(), |what| format!("Waiting for {what}"))
        }
        ClientStatus::Running => "Tasks are running".into(),
        ClientStatus::Complete => "All tasks have completed".into(),
        ClientStatus::Failed => "Failed tasks".into(),
        ClientStatus::Lost => "Its node is down".into(),
        ClientStatus::Unknown => "Its node is disconnected".into(),
    }
}

pub fn detail(state: &State, alloc: &Allocation) -> wire::Allocation {
    wire::Allocation { detail: detail_without_job(state, alloc), job: Some(job::job(state, &alloc.job)) }
}

/// A job is as large as all of its groups, so a list must not render it for each allocation.
pub fn detail_without_job(state: &State, alloc: &Allocation) -> wire::AllocDetail {
    let allocated = allocated_resources(state, alloc);
    let older_layout = |task: &wire::AllocatedTask| wire::TaskResources {
        capacity: wire::Capacity { cpu: task.cpu.cpu_shares, memory_mb: task.memory.memory_mb, disk_mb: 0 },
        cores: task.cpu.reserved_cores.as_ref().map_or(0, BTreeSet::len),
        memory_max_mb: task.memory.memory_max_mb,
    };
    wire::AllocDetail {
        deployment: alloc.deployment.into(),
        previous_allocation: alloc.previous.into(),
        network_status: alloc.report.network.as_ref().map(|network| wire::NetworkStatus {
            interface_name: network.interface.clone(),
            address: or_empty(network.address),
            address_ipv6: or_empty(network.address_ipv6),
            dns: network.dns.clone(),
        }),
        alloc_modify_index: alloc.modify_index,
        resources: wire::GroupResources {
            capacity: capacity(alloc.capacity()),
            networks: allocated.shared.networks.clone(),
        },
        task_resources: allocated.tasks.iter().map(|(name, task)| (name.clone(), older_layout(task))).collect(),
        // Its own node was certainly looked at.
        metrics: wire::PlacedMetrics { nodes_evaluated: 1 },
        entry: wire::AllocEntry { allocated_resources: Some(allocated), ..entry(state, alloc) },
    }
}

pub fn capacity(capacity: pannier_model::Capacity) -> wire::Capacity {
    wire::Capacity { cpu: capacity.cpu_mhz, memory_mb: capacity.memory_mb, disk_mb: capacity.disk_mb }
}

pub fn allocated_resources(state: &State, alloc: &Allocation) -> wire::AllocatedResources {
    let facts = state.node(alloc.node).map(|node| &*node.facts);
    let task = |Task { name, resources, .. }: &Task| {
        let cores = alloc.cores.get(name);
        let mhz = cores.zip(facts).map_or(resources.cpu.into(), |(cores, facts)| cores.len() as u64 * facts.core_mhz);
        let memory_max = if alloc.oversubscribes_memory { resources.memory_max_mb } else { 0 };
        let cpu = wire::AllocatedCpu { cpu_shares: mhz, reserved_cores: cores.cloned() };
        let memory = wire::AllocatedMemory { memory_mb: resources.memory_mb.into(), memory_max_mb: memory_max.into() };
        let devices =
            alloc.devices.get(name).map(|ids| ids.iter().map(|id| super::devices::of_task(id, facts)).collect());
        (name.clone(), wire::AllocatedTask { cpu, memory, devices })
    };
    wire::AllocatedResources {
        tasks: alloc.task_group().tasks.iter().map(task).collect(),
        shared: wire::AllocatedShared {
            disk_mb: alloc.capacity().disk_mb,
            networks: Vec::from_iter(network(alloc, facts)),
            ports: alloc.ports.iter().map(|binding| port(binding, facts)).collect(),
        },
    }
}

fn port(binding: &PortBinding, node: Option<&NodeFacts>) -> wire::Port {
    let host_ip = or_empty(node.map(|node| binding.ip_on(node)));
    wire::Port { label: binding.label.clone(), value: binding.host, to: binding.to.unwrap_or(0), host_ip }
}

fn network(alloc: &Allocation, node: Option<&NodeFacts>) -> Option<wire::Network> {
    let group = alloc.task_group();
    let is_static = |port: &wire::Port| {
        let networks = group.networks.iter().chain(group.tasks.iter().flat_map(|task| &task.resources.networks));
        networks.flat_map(|network| &network.reserved_ports).any(|reserved| reserved.label == port.label)
    };
    let (reserved_ports, dynamic_ports) = alloc.ports.iter().map(|binding| port(binding, node)).partition(is_static);
    let mode = group.own_network().map_or("host", |network| &network.mode);
    let ip = or_empty(node.map(|node| &node.address));
    (!alloc.ports.is_empty() || mode != "host").then(|| wire::Network {
        mode: mode.into(),
        ip,
        reserved_ports,
        dynamic_ports,
    })
}

fn task_state(task: &TaskState) -> wire::TaskState {
    wire::TaskState {
        state: task.phase,
        failed: task.failed,
        restarts: task.restarts,
        last_restart: task.last_restart.into(),
        started_at: task.started_at.into(),
        finished_at: task.finished_at.into(),
        events: task.events.iter().map(task_event).collect(),
    }
}

fn task_event(event: &TaskEvent) -> wire::TaskEvent {
    let exit = event.exit.unwrap_or_default();
    let details = event.exit.map(|exit| {
        Properties::from([
            ("exit_code".into(), exit.code.to_string()),
            ("signal".into(), exit.signal.to_string()),
            ("oom_killed".into(), exit.out_of_memory.to_string()),
        ])
    });
    wire::TaskEvent {
        kind: event.kind.to_string(),
        time: event.at,
        message: event.message.clone(),
        display_message: match event.exit {
            Some(exit) if event.message.is_empty() => format!("Exit Code: {}", exit.code),
            _ => event.message.clone(),
        },
        exit_code: exit.code,
        signal: exit.signal,
        details: details.unwrap_or_default(),
    }
}

pub fn service(state: &State, alloc: &Allocation, service: &Registration) -> wire::ServiceInstance {
    wire::ServiceInstance {
        id: service.id.clone(),
        service_name: service.name.clone(),
        namespace: alloc.job.spec.namespace.clone(),
        node: alloc.node,
        node_name: or_empty(state.node(alloc.node).map(|node| &node.facts.name)),
        datacenter: or_empty(state.node(alloc.node).map(|node| &node.facts.datacenter)),
        job: alloc.job.spec.id.clone(),
        alloc: alloc.id,
        tags: service.tags.clone(),
        address: service.address.clone(),
        port: service.port,
        is_healthy: state.is_healthy(alloc, service),
        indexes: Indexes::new(alloc.create_index, alloc.modify_index),
    }
}
