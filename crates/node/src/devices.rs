//! Offers the machine's CDI devices, and gives a task those that it has been assigned.

use pannier_cdi::{Catalog, Edits};
use pannier_driver::{Device, Driver, Mount, Propagation, TaskSpec};
use pannier_model::{NodeFacts, TaskEventKind};

use crate::Config;
use crate::provision::Site;
use crate::shell::blocking;

pub(crate) async fn offer(facts: &mut NodeFacts, config: &Config) {
    let dirs = config.cdi_dirs.clone();
    let catalog = blocking(move || Ok(Catalog::read(&dirs))).await.unwrap_or_default();
    facts.devices = catalog.devices();
    facts.add_attributes(catalog.problems.into_iter().next().map(|first| ("unique.cdi.problem", first)));
}

pub(crate) fn give(site: &Site, spec: &mut TaskSpec) -> Result<(), String> {
    let placed = site.placed();
    let Some(assigned) = placed.order.devices.get(&placed.task.name) else { return Ok(()) };
    let catalog = Catalog::read(&site.shell.config.cdi_dirs);
    for id in assigned {
        let edits = catalog.edits(id).ok_or_else(|| format!("the node no longer has the device {id}"))?;
        match edits.iter().flat_map(|edits| edits.for_runtime()).next() {
            Some(_) if spec.driver.runs_containers() => {
                spec.cdi_devices.push(id.to_string());
                continue;
            }
            Some(key) => {
                let why = format!("The `{key}` of device {id} have no effect, since the task is not a container");
                site.note(TaskEventKind::Driver, why);
            }
            None => {}
        }
        edits.into_iter().for_each(|edits| apply(edits, spec));
    }
    Ok(())
}

/// Devices of one kind repeat what they have in common.
fn apply(edits: &Edits, spec: &mut TaskSpec) {
    let variables = edits.env.iter().filter_map(|entry| entry.split_once('='));
    spec.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    spec.extra_groups.extend(edits.groups());
    // It sees all of the host's files as they are.
    if spec.driver == Driver::RawExec {
        return;
    }
    for node in &edits.device_nodes {
        if spec.devices.iter().all(|known| known.task_path != node.path) {
            let host_path = node.on_host().into();
            spec.devices.push(Device { host_path, task_path: node.path.clone(), read_only: node.is_read_only() });
        }
    }
    for mount in &edits.mounts {
        if spec.mounts.iter().all(|known| known.task_path != mount.container_path) {
            spec.mounts.push(Mount {
                host_path: mount.host_path.clone(),
                task_path: mount.container_path.clone(),
                read_only: mount.is_read_only(),
                propagation: Propagation::Private,
            });
        }
    }
}
