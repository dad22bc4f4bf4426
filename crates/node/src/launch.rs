//! From a task of a job to what a driver needs to start it.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};

use pannier_drivers::{Device, Driver, Logs, Mount, Port, Propagation, Resources, TaskSpec};
use pannier_model::{AttachmentMode, NodeFacts, PropagationMode, VolumeMount};
use pannier_node_core::{Environment, Launch, Placed, PluginTask, TaskDirs};

use crate::csi::{MOUNT_NAME, SOCKET_NAME};
use crate::shell::{Shell, task_id};
use crate::sub_paths::{SubPath, pins_in, pins_of_host_volumes};

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// Without volumes, which only a start needs.
pub(crate) fn bare_spec(shell: &Shell, launch: &Launch) -> Result<TaskSpec, String> {
    build(shell, launch, None)
}

/// The sub-paths have to be pinned before the start.
pub(crate) fn spec(shell: &Shell, launch: &Launch, sub_paths: &mut Vec<SubPath>) -> Result<TaskSpec, String> {
    build(shell, launch, Some(sub_paths))
}

fn build(shell: &Shell, launch: &Launch, mut sub_paths: Option<&mut Vec<SubPath>>) -> Result<TaskSpec, String> {
    let (job, order, node) = (&*launch.job.spec, &launch.record.order, shell.facts.borrow().clone());
    let found = job.group(&order.group).and_then(|group| Some((group, group.task(&launch.key.task)?)));
    let (group, task) = found.ok_or("the job has no such task")?;
    let driver: Driver = task.driver.parse().map_err(|error: pannier_drivers::DriverError| error.message)?;
    let mut spec = TaskSpec::new(task_id(&launch.key), &task.name, driver, BTreeMap::new(), &shell.alloc_dir(order.id));

    let seen =
        |parent: &Path, name: &str| if driver.has_own_root() { format!("/{name}") } else { text(&parent.join(name)) };
    let dirs = TaskDirs {
        alloc: seen(&spec.alloc_dir, "alloc"),
        local: seen(&spec.task_dir, "local"),
        secrets: seen(&spec.task_dir, "secrets"),
    };
    let endpoint = launch.plugin.as_ref().map(|plugin| {
        let dir = if plugin.shares_root {
            shell.csi_path(&plugin.socket_dir)
        } else {
            plugin.config.mount_dir.clone().into()
        };
        ("CSI_ENDPOINT".to_owned(), format!("unix://{}", text(&dir.join(SOCKET_NAME))))
    });
    let parent = launch.job.origin.as_ref().map(|origin| ("NOMAD_JOB_PARENT_ID".to_owned(), origin.parent.to_string()));
    let placed = Placed { job, group, task, order };
    let environment =
        Environment::new(placed, &node, &shell.config.region, dirs, endpoint.into_iter().chain(parent).collect());

    spec.run = launch.run;
    spec.config = task.config.iter().map(|(key, value)| (key.clone(), environment.expand_value(value))).collect();
    spec.user = Some(environment.expand(&task.user)).filter(|user| !user.is_empty());
    let resources = &task.resources;
    spec.resources = Resources {
        cpu_mhz: placed.cpu_mhz(&node),
        memory_mb: resources.memory_mb.into(),
        memory_max_mb: if order.oversubscribes_memory { resources.memory_max_mb.into() } else { 0 },
    };
    spec.cores = order.cores.get(&task.name).cloned().unwrap_or_default();
    let logs = &task.log_config;
    spec.logs = Logs {
        disabled: logs.disabled,
        max_files: logs.max_files,
        max_file_bytes: u64::from(logs.max_file_size_mb) << 20,
    };
    let host_ip = node.address.parse().unwrap_or(IpAddr::V4(Ipv4Addr::LOCALHOST));
    spec.ports = order
        .ports
        .iter()
        .map(|port| Port {
            label: port.label.clone(),
            host_ip: port.ip.unwrap_or(host_ip),
            host_port: port.host,
            to: port.to,
        })
        .collect();
    spec.labels.insert("com.hashicorp.nomad.alloc_id".into(), order.id.to_string());
    spec.mounts.extend(
        launch.plugin.iter().filter(|plugin| !plugin.shares_root).flat_map(|plugin| plugin_mounts(shell, plugin)),
    );
    for mount in &task.volume_mounts {
        let Some(sub_paths) = &mut sub_paths else { break };
        let mount = VolumeMount {
            volume: environment.expand(&mount.volume),
            destination: environment.expand(&mount.destination),
            sub_path: environment.expand(&mount.sub_path),
            ..*mount
        };
        sub_paths.extend(add_volume(&mut spec, shell, launch, placed, &node, &mount)?);
    }
    spec.env = environment.variables;
    Ok(spec)
}

fn plugin_mounts(shell: &Shell, plugin: &PluginTask) -> [Mount; 3] {
    let mount = |host_path, task_path: &str, propagation| Mount {
        host_path,
        task_path: task_path.into(),
        read_only: false,
        propagation,
    };
    [
        mount(shell.csi_path(&plugin.socket_dir), &plugin.config.mount_dir, Propagation::Bidirectional),
        mount(shell.csi_path(&plugin.mounts_dir()), &plugin.config.stage_publish_base_dir, Propagation::Bidirectional),
        mount("/dev".into(), "/dev", Propagation::Private),
    ]
}

fn add_volume(
    spec: &mut TaskSpec,
    shell: &Shell,
    launch: &Launch,
    placed: Placed,
    node: &NodeFacts,
    mount: &VolumeMount,
) -> Result<Option<SubPath>, String> {
    let request =
        placed.group.volumes.get(&mount.volume).ok_or_else(|| format!("the group has no volume {:?}", mount.volume))?;
    let mut read_only = mount.read_only || request.read_only;
    let (root, pins) = match launch.targets.get(&mount.volume).map(|(_, dir)| shell.csi_path(dir)) {
        Some(dir) => (dir.join(MOUNT_NAME), pins_in(&dir).join(launch.key.task.as_str())),
        None => {
            let source = request.source_for(placed.order.slot);
            let volume = node
                .host_volumes
                .get(source.as_str())
                .ok_or_else(|| format!("the node has no host volume {source:?}"))?;
            read_only |= volume.read_only;
            (PathBuf::from(&volume.path), pins_of_host_volumes(shell, launch.key.alloc, &launch.key.task))
        }
    };
    let sub_path = (!mount.sub_path.is_empty()).then(|| SubPath {
        volume: mount.volume.clone(),
        root: root.clone(),
        part: mount.sub_path.clone(),
        is_read_only: read_only,
        pin: pins.join(spec.mounts.len().to_string()),
    });
    let host_path = sub_path.as_ref().map_or(root, |sub_path| sub_path.pin.clone());
    let task_path = Path::new("/").join(&mount.destination);
    let propagation = match mount.propagation_mode {
        PropagationMode::Private => Propagation::Private,
        PropagationMode::HostToTask => Propagation::HostToTask,
        PropagationMode::Bidirectional => Propagation::Bidirectional,
    };
    match request.attachment_mode {
        Some(AttachmentMode::BlockDevice) => spec.devices.push(Device { host_path, task_path, read_only }),
        _ => spec.mounts.push(Mount { host_path, task_path, read_only, propagation }),
    }
    Ok(sub_path)
}
