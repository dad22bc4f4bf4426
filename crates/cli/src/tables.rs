//! The lists of records, in Nomad's columns.

use pannier_model::{EvalStatus, JobStatus, Timestamp};
use pannier_wire::{
    AllocEntry, Deployment, Evaluation, Explanation, HostVolumeEntry, JobEntry, JobHealth, NodeEntry, PluginEntry,
    Snapshot, VolumeEntry,
};

use crate::client::Client;
use crate::format::{ago, bytes, row, table, table_with_extra, time, time_in_seconds, word};

/// How long ago it was, or with `-verbose` when.
pub fn moment(client: &Client, moment: Timestamp) -> String {
    if client.verbose { time(moment) } else { ago(moment) }
}

pub fn job_status(status: JobStatus, is_stopped: bool) -> String {
    format!("{status}{}", if is_stopped { " (stopped)" } else { "" })
}

/// Scripts know Nomad's columns, so only a job in trouble has more in its status.
pub fn status_with_health(job: &JobEntry) -> String {
    let status = job_status(job.status, job.stop);
    match job.health {
        None | Some(JobHealth::Healthy | JobHealth::Progressing) => status,
        Some(trouble) => format!("{status} ({})", word(trouble)),
    }
}

pub fn jobs(client: &Client, jobs: &[JobEntry]) -> String {
    let spans = client.spans_namespaces();
    let line = |job: &JobEntry| {
        let periodic = if job.periodic { "/periodic" } else { "" };
        let parameterized = if job.parameterized_job { "/parameterized" } else { "" };
        let kind = format!("{}{periodic}{parameterized}", job.job_type);
        let names = if spans { row![job.id, job.namespace] } else { row![job.id] };
        [names, row![kind, job.priority, status_with_health(job), time(job.submit_time)]].concat()
    };
    let names = if spans { "ID|Namespace" } else { "ID" };
    table(&format!("{names}|Type|Priority|Status|Submit Date"), jobs.iter().map(line))
}

pub fn volumes(_: &Client, volumes: &[VolumeEntry]) -> String {
    volumes_with_use(volumes.iter().map(|volume| (volume, None)))
}

/// Each comes with the percentage of it that is used, if that is known.
pub fn volumes_with_use<'a>(volumes: impl Iterator<Item = (&'a VolumeEntry, Option<u8>)>) -> String {
    let line = |(it, used): (&VolumeEntry, Option<u8>)| {
        let size = if it.capacity > 0 { bytes(it.capacity) } else { String::new() };
        let used = used.map(|percent| format!("{percent}%")).unwrap_or_default();
        let held = || it.attachments.iter().filter(|attachment| !attachment.holders.is_empty());
        let holders = first_few(held().flat_map(|each| &each.holders).map(|holder| holder.name.as_str()).collect());
        let nodes = first_few(held().map(|each| each.node_name.as_str()).collect());
        let failover = if it.failover.is_needed { it.failover.proof.to_string() } else { "shared".into() };
        let nomads = row![it.id, it.name, it.namespace, it.plugin, it.schedulable, it.access_mode];
        [nomads, row![size, used, holders, nodes, failover]].concat()
    };
    table("ID|Name|Namespace|Plugin ID|Schedulable|Access Mode|Size|Used|Holder|Node|Failover", volumes.map(line))
}

fn first_few(names: Vec<&str>) -> String {
    match names[..] {
        [first, _, _, ..] => format!("{first},+{}", names.len() - 1),
        _ => names.join(","),
    }
}

pub fn host_volumes(client: &Client, volumes: &[HostVolumeEntry]) -> String {
    let line = |it: &HostVolumeEntry| {
        row![
            client.id(it.id),
            it.name,
            it.namespace,
            it.plugin,
            client.id(it.node),
            it.node_pool,
            it.state,
            it.node_name
        ]
    };
    table_with_extra("ID|Name|Namespace|Plugin ID|Node ID|Node Pool|State|Node Name", 5, volumes.iter().map(line))
}

pub fn allocs<'a>(client: &Client, allocs: impl IntoIterator<Item = &'a AllocEntry>) -> String {
    let line = |alloc: &AllocEntry| {
        let ids = match client.verbose {
            true => row![alloc.id, alloc.eval, alloc.node, alloc.node_name],
            false => row![client.id(alloc.id), client.id(alloc.node)],
        };
        let state = row![alloc.task_group, alloc.job_version, alloc.desired_status, alloc.client_status];
        let times = row![moment(client, alloc.create_time), moment(client, alloc.modify_time)];
        [ids, state, times, if client.verbose { Vec::new() } else { row![alloc.node_name] }].concat()
    };
    let rows: Vec<_> = allocs.into_iter().map(line).collect();
    if rows.is_empty() {
        return "No allocations placed".into();
    }
    let rest = "Task Group|Version|Desired|Status|Created|Modified";
    match client.verbose {
        true => table(&format!("ID|Eval ID|Node ID|Node Name|{rest}"), rows),
        false => table_with_extra(&format!("ID|Node ID|{rest}|Node Name"), 2, rows),
    }
}

/// The header and the rows, to which a command may add columns.
pub fn node_columns(client: &Client, nodes: &[NodeEntry]) -> (String, Vec<Vec<String>>) {
    let line = |node: &NodeEntry| {
        let names = row![client.id(node.id), node.node_pool, node.datacenter, node.name, node.node_class];
        let more = if client.verbose { row![node.address, node.version] } else { Vec::new() };
        [names, more, row![node.drain, node.scheduling_eligibility, node.status]].concat()
    };
    let more = if client.verbose { "Address|Version|" } else { "" };
    (format!("ID|Node Pool|DC|Name|Class|{more}Drain|Eligibility|Status"), nodes.iter().map(line).collect())
}

pub fn nodes(client: &Client, nodes: &[NodeEntry]) -> String {
    let (header, rows) = node_columns(client, nodes);
    table(&header, rows)
}

pub fn plugins(_: &Client, plugins: &[PluginEntry]) -> String {
    let line = |PluginEntry { id, health, .. }: &PluginEntry| {
        let controllers = format!("{}/{}", health.controllers_healthy, health.controllers_expected);
        let nodes = format!("{}/{}", health.nodes_healthy, health.nodes_expected);
        row![id, health.provider, controllers, nodes]
    };
    table("ID|Provider|Controllers Healthy/Expected|Nodes Healthy/Expected", plugins.iter().map(line))
}

pub fn deployments(client: &Client, deployments: &[Deployment]) -> String {
    let line = |it: &Deployment| row![client.id(it.id), it.job, it.job_version, it.status, it.status_description];
    table("ID|Job ID|Job Version|Status|Description", deployments.iter().map(line))
}

pub fn has_failures(eval: &Evaluation) -> String {
    match eval.status {
        EvalStatus::Blocked => "N/A - In Progress".into(),
        _ => (!eval.failures.is_empty()).to_string(),
    }
}

pub fn evals(client: &Client, evals: &[Evaluation]) -> String {
    let line = |it: &Evaluation| {
        row![client.id(it.id), it.priority, it.triggered_by, it.job, it.namespace, it.node, it.status, has_failures(it)]
    };
    table("ID|Priority|Triggered By|Job ID|Namespace|Node ID|Status|Placement Failures", evals.iter().map(line))
}

pub fn snapshots(snapshots: &[Snapshot]) -> String {
    let line = |it: &Snapshot| {
        row![it.id, it.external_source, bytes(it.size_bytes), time_in_seconds(it.create_time), it.is_ready]
    };
    table("Snapshot ID|Volume ID|Size|Create Time|Ready?", snapshots.iter().map(line))
}

/// `None` if nothing has happened yet.
pub fn timeline(explanation: &Explanation) -> Option<String> {
    let rows = explanation.timeline.iter().map(|entry| row![time(entry.time), entry.node, entry.text]);
    (!explanation.timeline.is_empty()).then(|| table("Time|Node|Event", rows))
}
