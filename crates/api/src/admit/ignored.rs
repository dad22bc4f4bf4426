//! Settings that are read and stored, but not acted on yet. None may pass in silence.

use pannier_model::*;

/// Whether the job has the setting, its name in a job file, and what happens instead.
type Finding = (bool, &'static str, &'static str);

pub fn settings(job: &Job) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut report = |place: &str, findings: &[Finding]| {
        let found = findings.iter().filter(|(is_set, ..)| *is_set);
        warnings.extend(found.map(|(_, name, instead)| format!("{place}: `{name}` has no effect yet; {instead}")));
    };
    let of_job = [(job.multiregion.is_some(), "multiregion", "the job runs in this region alone")];
    report(&format!("job {:?}", job.id), &of_job);
    for group in &job.task_groups {
        let place = format!("group {:?}", group.name);
        report(&place, &[of_group(group), of_services(&group.services), of_networks(&group.networks)].concat());
        for task in &group.tasks {
            let findings = [of_task(task), of_services(&task.services), of_networks(&task.resources.networks)];
            report(&format!("{place}, task {:?}", task.name), &findings.concat());
        }
    }
    warnings
}

fn of_group(group: &TaskGroup) -> Vec<Finding> {
    let mut services = group.services.iter().chain(group.tasks.iter().flat_map(|task| &task.services));
    let has_checks = services.any(|service| !service.checks.is_empty());
    let judges =
        [group.update.as_ref().map(|each| each.health_check), group.migrate.as_ref().map(|each| each.health_check)];
    let judged_by = |check| judges.contains(&Some(check));
    vec![
        (has_checks && judged_by(HealthCheck::Checks), "health_check", "\"checks\" counts running tasks as healthy"),
        (group.ephemeral_disk.migrate, "migrate", "the data in ephemeral_disk is not copied to another node"),
    ]
}

fn of_task(task: &Task) -> Vec<Finding> {
    vec![
        (!task.templates.is_empty(), "template", "no file is rendered"),
        (!task.artifacts.is_empty(), "artifact", "nothing is downloaded"),
        (task.vault.is_some(), "vault", "the task gets no token"),
        (task.identity.is_some(), "identity", "the task gets no token"),
        (!task.resources.devices.is_empty(), "device", "no device is reserved or given to the task"),
        (!task.scaling_policies.is_empty(), "scaling", "the resources stay as written"),
    ]
}

fn of_services(services: &[Service]) -> Vec<Finding> {
    vec![
        (!services.is_empty(), "service", "nothing is registered"),
        (services.iter().any(|service| !service.checks.is_empty()), "check", "no check is run"),
        (services.iter().any(|service| service.connect.is_some()), "connect", "no proxy is started"),
    ]
}

fn of_networks(networks: &[NetworkResource]) -> Vec<Finding> {
    vec![
        (
            networks.iter().any(|each| !["", "host"].contains(&&*each.mode)),
            "mode",
            "the network is as in \"host\" mode",
        ),
        (networks.iter().any(|network| network.dns.is_some()), "dns", "tasks keep the driver's resolver"),
    ]
}
