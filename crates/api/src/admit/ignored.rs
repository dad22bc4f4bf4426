//! Settings that are accepted, but not acted on yet. None may pass in silence.

use pannier_model::*;
use serde_json::Value;

/// Whether the job has the setting, its name in a job file, and what happens instead.
type Finding = (bool, &'static str, &'static str);

/// Settings that the model has no field for: a path in the submitted JSON, a name, and what happens instead.
const UNSTORED: &[(&str, &str, &str)] = &[
    ("ConsulToken", "consul_token", "the token is dropped"),
    ("VaultToken", "vault_token", "the token is dropped"),
    ("TaskGroups.Volumes.*.Sticky", "sticky", "a replacement may use another node's host volume"),
    ("TaskGroups.Networks.ReservedPorts.IgnoreCollision", "ignore_collision", "one allocation on a node has the port"),
    ("TaskGroups.Tasks.Schedule", "schedule", "the task is never paused"),
    ("TaskGroups.Tasks.VolumeMounts.SELinuxLabel", "selinux_label", "the volume keeps its label"),
    ("TaskGroups.Tasks.Resources.NUMA", "numa", "any free cores are used"),
    ("TaskGroups.Tasks.Resources.SecretsMB", "secrets", "the secrets directory keeps its size"),
    ("TaskGroups.Tasks.Resources.DiskMB", "disk", "set the size of the group's ephemeral_disk"),
    ("TaskGroups.Tasks.Resources.IOPS", "iops", "disk operations are not limited"),
];

pub fn unstored(wire: &Value) -> Vec<String> {
    let found = UNSTORED.iter().filter(|(path, ..)| is_set(wire, path));
    found.map(|(_, name, instead)| format!("`{name}` has no effect yet; {instead}")).collect()
}

/// Whether anything at `path` is neither absent nor zero.
fn is_set(value: &Value, path: &str) -> bool {
    let (step, rest) = path.split_once('.').unwrap_or((path, ""));
    match value {
        Value::Array(items) => items.iter().any(|item| is_set(item, path)),
        _ if path.is_empty() => !value.is_null() && *value != false && *value != 0 && *value != "",
        Value::Object(fields) => {
            fields.iter().any(|(key, field)| (step == "*" || key.eq_ignore_ascii_case(step)) && is_set(field, rest))
        }
        _ => false,
    }
}

pub fn settings(job: &Job) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut report = |place: &str, findings: &[Finding]| {
        let found = findings.iter().filter(|(is_set, ..)| *is_set);
        warnings.extend(found.map(|(_, name, instead)| format!("{place}: `{name}` has no effect yet; {instead}")));
    };
    let of_job = [
        (job.multiregion.is_some(), "multiregion", "the job runs in this region alone"),
        (job.ui.is_some(), "ui", "no page shows it"),
    ];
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
        (group.consul != Consul::default(), "consul", "Consul is not contacted"),
    ]
}

fn of_task(task: &Task) -> Vec<Finding> {
    vec![
        (!task.templates.is_empty(), "template", "no file is rendered"),
        (!task.artifacts.is_empty(), "artifact", "nothing is downloaded"),
        (task.vault.is_some(), "vault", "the task gets no token"),
        (task.identity.is_some() || !task.identities.is_empty(), "identity", "the task gets no token"),
        (task.consul.is_some(), "consul", "the task gets no token"),
        (!task.secrets.is_empty(), "secret", "nothing is fetched"),
        (!task.actions.is_empty(), "action", "it cannot be run"),
        (!task.kind.is_empty(), "kind", "the task runs like any other"),
        (task.restart_policy.render_templates, "render_templates", "no file is rendered"),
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
        (networks.iter().any(|network| network.cni.is_some()), "cni", "no CNI plugin is run"),
        (networks.iter().any(|network| !network.hostname.is_empty()), "hostname", "tasks keep the driver's host name"),
        (networks.iter().any(|network| network.mbits > 0), "mbits", "no bandwidth is reserved"),
        (networks.iter().any(|network| !network.device.is_empty()), "device", "name a host_network in each port"),
        (networks.iter().any(|network| !network.cidr.is_empty()), "cidr", "name a host_network in each port"),
        (networks.iter().any(|network| !network.ip.is_empty()), "ip", "name a host_network in each port"),
    ]
}
