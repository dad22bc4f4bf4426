//! Which changes to a job a running allocation can take on.

use pannier_model::{Allocation, Job, LogConfig, Task, TaskGroup, VolumeRequest};

/// Whether the allocation has to be replaced to become `group` of `job`.
pub(crate) fn needs_new_tasks(alloc: &Allocation, job: &Job, group: &TaskGroup) -> bool {
    let old_job = &*alloc.job.spec;
    let old = alloc.task_group();
    let is_same_task = |task: &Task| {
        old.task(&task.name)
            .is_some_and(|before| fixed_at_start(old_job, old, before) == fixed_at_start(job, group, task))
    };
    let is_same = old.tasks.len() == group.tasks.len()
        && (&old.ephemeral_disk, &old.networks) == (&group.ephemeral_disk, &group.networks)
        && mounted(old).eq(mounted(group))
        && (&old_job.affinities, &old.affinities) == (&job.affinities, &group.affinities)
        && (&old_job.spreads, &old.spreads) == (&job.spreads, &group.spreads)
        && old.consul == group.consul
        && mesh(old).eq(mesh(group))
        && group.tasks.iter().all(is_same_task);
    !is_same
}

/// How a volume would be made does not concern an allocation that has it.
fn mounted(group: &TaskGroup) -> impl Iterator<Item = VolumeRequest> {
    group.volumes.values().map(|request| VolumeRequest { create: None, ..request.clone() })
}

/// What a sidecar and the tasks' environment are made from.
fn mesh(group: &TaskGroup) -> impl Iterator<Item = (&String, &String, &[serde_json::Value])> {
    let members = group.services.iter().filter(|service| service.connect.is_some());
    members.map(|service| (&service.name, &service.port_label, service.upstreams()))
}

/// The task without the settings that can change while it runs, and with the metadata that it sees.
fn fixed_at_start(job: &Job, group: &TaskGroup, task: &Task) -> Task {
    let blank = Task::default();
    Task {
        meta: job
            .meta
            .iter()
            .chain(&group.meta)
            .chain(&task.meta)
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect(),
        log_config: LogConfig { disabled: task.log_config.disabled, ..blank.log_config },
        services: blank.services,
        constraints: blank.constraints,
        restart_policy: blank.restart_policy,
        kill_timeout: blank.kill_timeout,
        kill_signal: blank.kill_signal,
        shutdown_delay: blank.shutdown_delay,
        scaling_policies: blank.scaling_policies,
        ..task.clone()
    }
}
