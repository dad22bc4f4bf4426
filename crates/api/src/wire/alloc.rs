//! Allocations and their tasks.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use pannier_explain::Explainer;
use pannier_model::*;
use pannier_state::State;
use serde_json::{Value, json};

use super::{UNCONFIRMED, job, merged, or_empty, time};

/// Newest first.
pub fn entries<'a>(state: &State, allocs: impl IntoIterator<Item = &'a Allocation>) -> Vec<Value> {
    let mut allocs: Vec<_> = allocs.into_iter().collect();
    allocs.sort_by_key(|alloc| (Reverse(alloc.create_index), alloc.id));
    allocs.dedup_by_key(|alloc| alloc.id);
    allocs.into_iter().map(|alloc| entry(state, alloc)).collect()
}

pub fn entry(state: &State, alloc: &Allocation) -> Value {
    let spec = &alloc.job.spec;
    let health = alloc.health();
    let health = (health.is_some() || alloc.is_canary).then(|| {
        json!({
            "Healthy": health.map(|health| health.healthy),
            "Timestamp": time(health.map(|health| health.at)),
            "Canary": alloc.is_canary,
            "ModifyIndex": alloc.modify_index,
        })
    });
    let desired = match alloc.stop {
        None => "run",
        Some(StopReason::Preempted) => "evict",
        Some(_) => "stop",
    };
    let reschedule = |each: &Reschedule| json!({"RescheduleTime": each.at, "PrevAllocID": each.alloc, "PrevNodeID": each.node, "Delay": each.delay});
    let reschedules: Vec<_> = alloc.reschedules.iter().map(reschedule).collect();
    let tasks = alloc.report.tasks.iter().map(|(name, task)| (name.to_string(), task_state(task)));
    json!({
        "ID": alloc.id,
        "EvalID": alloc.eval,
        "Name": alloc.name(),
        "Namespace": spec.namespace,
        "NodeID": alloc.node,
        "NodeName": or_empty(state.node(alloc.node).map(|node| &node.facts.name)),
        "JobID": spec.id,
        "JobType": spec.job_type,
        "JobVersion": alloc.job.version,
        "TaskGroup": alloc.group,
        "DesiredStatus": desired,
        "DesiredDescription": or_empty(alloc.stop.map(StopReason::description)),
        "DesiredTransition": {"Migrate": alloc.evict.map(|_| true), "Reschedule": null},
        "ClientStatus": alloc.client_status(),
        "ClientDescription": description(state, alloc),
        "TaskStates": Value::from_iter(tasks),
        "DeploymentStatus": health,
        "FollowupEvalID": "",
        "NextAllocation": or_empty(alloc.next),
        "PreemptedAllocations": (!alloc.preempted.is_empty()).then_some(&alloc.preempted),
        "PreemptedByAllocation": or_empty(alloc.preempted_by),
        "RescheduleTracker": (!reschedules.is_empty()).then(|| json!({"Events": reschedules})),
        "CreateIndex": alloc.create_index,
        "ModifyIndex": alloc.modify_index,
        "CreateTime": alloc.created_at,
        "ModifyTime": alloc.modified_at,
    })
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

pub fn detail(state: &State, alloc: &Allocation) -> Value {
    let mut detail = detail_without_job(state, alloc);
    detail["Job"] = job::job(state, &alloc.job);
    detail
}

/// A job is as large as all of its groups, so a list must not render it for each allocation.
pub fn detail_without_job(state: &State, alloc: &Allocation) -> Value {
    let (group, need) = (alloc.task_group(), alloc.capacity());
    let facts = state.node(alloc.node).map(|node| &node.facts);
    let each_task = |show: fn(u64, Option<&BTreeSet<u16>>, u32, u32) -> Value| {
        Value::from_iter(group.tasks.iter().map(|Task { name, resources, .. }| {
            let cores = alloc.cores.get(name);
            let mhz =
                cores.zip(facts).map_or(resources.cpu.into(), |(cores, facts)| cores.len() as u64 * facts.core_mhz);
            let memory_max = if alloc.oversubscribes_memory { resources.memory_max_mb } else { 0 };
            (name.to_string(), show(mhz, cores, resources.memory_mb, memory_max))
        }))
    };
    let address = or_empty(facts.map(|facts| &facts.address));
    let port = |port: &PortBinding| {
        let ip = or_empty(facts.map(|facts| port.ip_on(facts)));
        json!({"Label": port.label, "Value": port.host, "To": port.to.unwrap_or(0), "HostIP": ip})
    };
    let is_static = |binding: &&PortBinding| {
        let networks = group.networks.iter().chain(group.tasks.iter().flat_map(|task| &task.resources.networks));
        networks.flat_map(|network| &network.reserved_ports).any(|port| port.label == binding.label)
    };
    let (reserved, dynamic): (Vec<_>, Vec<_>) = alloc.ports.iter().partition(is_static);
    let [reserved, dynamic] = [reserved, dynamic].map(|ports| Value::from_iter(ports.into_iter().map(port)));
    let mode = group.own_network().map_or("host", |network| &network.mode);
    let network = json!({"Mode": mode, "IP": address, "ReservedPorts": reserved, "DynamicPorts": dynamic});
    let networks = Vec::from_iter((!alloc.ports.is_empty() || mode != "host").then_some(network));
    let more = json!({
        "DeploymentID": or_empty(alloc.deployment),
        "PreviousAllocation": or_empty(alloc.previous),
        "NetworkStatus": alloc.report.network.as_ref().map(|it| {
            json!({"InterfaceName": it.interface, "Address": or_empty(it.address), "DNS": it.dns})
        }),
        "AllocModifyIndex": alloc.modify_index,
        "Resources": {"CPU": need.cpu_mhz, "MemoryMB": need.memory_mb, "DiskMB": need.disk_mb, "Networks": networks},
        "TaskResources": each_task(|mhz, cores, memory, memory_max| {
            json!({"CPU": mhz, "Cores": cores.map_or(0, BTreeSet::len), "MemoryMB": memory, "MemoryMaxMB": memory_max, "DiskMB": 0})
        }),
        "AllocatedResources": {
            "Tasks": each_task(|mhz, cores, memory, memory_max| {
                json!({"Cpu": {"CpuShares": mhz, "ReservedCores": cores}, "Memory": {"MemoryMB": memory, "MemoryMaxMB": memory_max}})
            }),
            "Shared": {"DiskMB": need.disk_mb, "Networks": networks, "Ports": Value::from_iter(alloc.ports.iter().map(port))},
        },
        // How it was placed is not kept, but its own node was certainly looked at.
        "Metrics": {"NodesEvaluated": 1},
    });
    merged(entry(state, alloc), more)
}

fn task_state(task: &TaskState) -> Value {
    json!({
        "State": task.phase,
        "Failed": task.failed,
        "Restarts": task.restarts,
        "LastRestart": time(task.last_restart),
        "StartedAt": time(task.started_at),
        "FinishedAt": time(task.finished_at),
        "Events": Value::from_iter(task.events.iter().map(task_event)),
    })
}

fn task_event(event: &TaskEvent) -> Value {
    let exit = event.exit.unwrap_or_default();
    let details = event.exit.map_or(json!({}), |exit| {
        json!({"exit_code": exit.code.to_string(), "signal": exit.signal.to_string(), "oom_killed": exit.out_of_memory.to_string()})
    });
    let shown = match event.exit {
        Some(exit) if event.message.is_empty() => format!("Exit Code: {}", exit.code),
        _ => event.message.clone(),
    };
    json!({
        "Type": event.kind,
        "Time": event.at,
        "Message": event.message,
        "DisplayMessage": shown,
        "ExitCode": exit.code,
        "Signal": exit.signal,
        "Details": details,
    })
}
