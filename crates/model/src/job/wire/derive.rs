//! Defaults that are worked out from other fields, or that stand in for a zero.

use crate::{ChangeMode, CsiPluginConfig, Job, JobType, Service, ServiceProvider, Span, Task};

/// Fills in what a job leaves unsaid and that follows from the rest, such as its name.
pub fn fill(job: &mut Job) {
    let defaults = Job::default();
    if job.name.is_empty() {
        job.name = job.id.to_string();
    }
    if job.priority == 0 {
        job.priority = defaults.priority;
    }
    if job.datacenters.is_empty() {
        job.datacenters = defaults.datacenters;
    }
    for group in &mut job.task_groups {
        if job.job_type == JobType::System && group.count == 0 {
            group.count = 1;
        }
        if group.consul.namespace.is_empty() {
            group.consul.namespace.clone_from(&job.consul_namespace);
        }
        for (name, volume) in &mut group.volumes {
            volume.name.clone_from(name);
        }
        let owner = Owner { namespace: &job.namespace, job: &job.name, group: &group.name, task: None };
        for service in &mut group.services {
            fill_service(service, &owner);
        }
        for task in &mut group.tasks {
            for service in &mut task.services {
                fill_service(service, &Owner { task: Some(&task.name), ..owner });
            }
            fill_task(task, &job.vault_namespace);
        }
    }
}

fn fill_task(task: &mut Task, vault_namespace: &str) {
    if task.kill_timeout == Span::ZERO {
        task.kill_timeout = Task::default().kill_timeout;
    }
    if let Some(plugin) = task.csi_plugin_config.as_mut().filter(|plugin| plugin.health_timeout == Span::ZERO) {
        plugin.health_timeout = CsiPluginConfig::default().health_timeout;
    }
    if let Some(vault) = &mut task.vault {
        vault.change_signal.make_ascii_uppercase();
        if vault.namespace.is_empty() {
            vault_namespace.clone_into(&mut vault.namespace);
        }
    }
    for template in &mut task.templates {
        template.change_signal.make_ascii_uppercase();
        if template.change_mode == ChangeMode::Signal && template.change_signal.is_empty() {
            template.change_signal = "SIGHUP".into();
        }
    }
}

#[derive(Clone, Copy)]
struct Owner<'a> {
    namespace: &'a str,
    job: &'a str,
    group: &'a str,
    task: Option<&'a str>,
}

fn fill_service(service: &mut Service, owner: &Owner) {
    /// Far longer than any valid name. Longer ones are left for validation to refuse, so that they cannot multiply.
    const EXPANDED_MAX: usize = 1024;
    let Owner { namespace, job, group, task } = *owner;
    if job.len() + group.len() + task.map_or(0, str::len) <= EXPANDED_MAX {
        if service.name.is_empty() {
            service.name = [Some(job), Some(group), task].into_iter().flatten().collect::<Vec<_>>().join("-");
        }
        let task = task.unwrap_or("group");
        let base = format!("{job}-{group}-{task}");
        for (reference, value) in [("${JOB}", job), ("${TASKGROUP}", group), ("${TASK}", task), ("${BASE}", &base)] {
            if service.name.len() <= EXPANDED_MAX {
                service.name = service.name.replace(reference, value);
            }
        }
    }
    if let Some(task) = task.filter(|_| service.task_name.is_empty()) {
        service.task_name = task.to_owned();
    }
    match service.provider {
        ServiceProvider::Nomad => service.namespace = namespace.to_owned(),
        ServiceProvider::Consul if service.namespace.is_empty() => service.namespace = "default".into(),
        ServiceProvider::Consul => {}
    }
    for check in &mut service.checks {
        if check.name.is_empty() {
            check.name = format!("service: {:?} check", service.name);
        }
        if check.task_name.is_empty() {
            check.task_name.clone_from(&service.task_name);
        }
    }
}
