//! Turns a task into Docker's description of a container, and refuses what the node forbids.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use bollard::models::{
    ContainerCreateBody, DeviceMapping, EndpointSettings, HostConfig, Mount, MountBindOptions,
    MountBindOptionsPropagationEnum, MountType, NetworkingConfig, PortBinding,
};

use super::Settings;
use crate::error::{DriverError, Result};
use crate::{DockerConfig, Propagation, Resources, TaskSpec, capabilities};

pub(super) fn describe(
    settings: Settings,
    spec: &TaskSpec,
    config: &DockerConfig,
    cgroup_parent: Option<String>,
) -> Result<ContainerCreateBody> {
    let privileged = settings.host.privileged == Some(true);
    if privileged && !config.allow_privileged {
        return Err(DriverError::invalid("privileged containers need allow_privileged in the agent's docker plugin"));
    }
    let granted = settings.capabilities.grant(&config.allow_caps)?;
    let (binds, mounts) = storage(&settings, spec, config)?;
    let ports = ports(&settings, spec)?;
    let Settings { mut body, mut host, endpoint, .. } = settings;

    host.devices.get_or_insert_default().extend(spec.devices.iter().map(|device| DeviceMapping {
        path_on_host: Some(text(&device.host_path)),
        path_in_container: Some(text(&device.task_path)),
        cgroup_permissions: Some(if device.read_only { "r" } else { "rw" }.into()),
    }));
    body.labels.get_or_insert_default().extend(spec.labels.clone());
    let network = host.network_mode.clone().unwrap_or_else(|| "default".into());
    let memory_max_mb = spec.resources.memory_max_mb.max(settings.memory_hard_limit_mb.unwrap_or(0));
    let resources = Resources { memory_max_mb, ..spec.resources };
    Ok(ContainerCreateBody {
        image: Some(settings.image.name),
        env: Some(spec.env.iter().map(|(name, value)| format!("{name}={value}")).collect()),
        user: spec.user.clone(),
        exposed_ports: Some(ports.keys().cloned().collect()),
        networking_config: (endpoint != EndpointSettings::default())
            .then(|| NetworkingConfig { endpoints_config: Some([(network, endpoint)].into()) }),
        host_config: Some(HostConfig {
            cgroup_parent,
            cpuset_cpus: spec.cores.iter().map(u16::to_string).reduce(|list, core| format!("{list},{core}")),
            cpu_shares: resources.cpu_shares().try_into().ok(),
            memory: resources.limit_bytes(),
            memory_swap: resources.limit_bytes(),
            memory_reservation: resources.reserved_bytes(),
            cap_drop: (!privileged).then(|| vec!["ALL".into()]),
            cap_add: (!privileged).then(|| capabilities::names(granted)),
            binds: Some(binds),
            mounts: Some(mounts),
            port_bindings: Some(ports),
            ..host
        }),
        ..body
    })
}

fn ports(settings: &Settings, spec: &TaskSpec) -> Result<HashMap<String, Option<Vec<PortBinding>>>> {
    let has_own_network = !settings
        .host
        .network_mode
        .as_deref()
        .is_some_and(|mode| ["host", "none"].contains(&mode) || mode.starts_with("container:"));
    let mut bindings = HashMap::<_, Option<Vec<_>>>::new();
    for label in settings.ports.iter().chain(settings.port_map.keys().filter(|it| !settings.ports.contains(it))) {
        let Some(port) = spec.ports.iter().find(|port| port.label == *label) else {
            return Err(DriverError::invalid(format!("the port {label:?} is not in the group's network block")));
        };
        let inside = settings.port_map.get(label).copied().or(port.to).unwrap_or(port.host_port);
        let binding =
            PortBinding { host_ip: Some(port.host_ip.to_string()), host_port: Some(port.host_port.to_string()) };
        for protocol in ["tcp", "udp"].into_iter().filter(|_| has_own_network) {
            bindings.entry(format!("{inside}/{protocol}")).or_default().get_or_insert_default().push(binding.clone());
        }
    }
    Ok(bindings)
}

fn storage(settings: &Settings, spec: &TaskSpec, config: &DockerConfig) -> Result<(Vec<String>, Vec<Mount>)> {
    let refuse = |what: &str| {
        DriverError::invalid(format!(
            "mounting {what:?} needs volumes {{ enabled = true }} in the agent's docker plugin"
        ))
    };
    let named = |name: &str| if config.volumes_enabled { Ok(name.to_owned()) } else { Err(refuse(name)) };
    let on_host = |source: &str| {
        let path = real_path(&spec.task_dir.join(source));
        let allowed = config.volumes_enabled || path.starts_with(real_path(&spec.alloc_dir));
        if allowed { Ok(text(&path)) } else { Err(refuse(source)) }
    };

    let mut binds = Vec::new();
    for volume in &settings.volumes {
        let is_named = settings.host.volume_driver.is_some();
        binds.push(format!(
            "{}:{}",
            if is_named { named(&volume.source) } else { on_host(&volume.source) }?,
            volume.rest
        ));
    }
    let mut mounts = settings.mounts.clone();
    for mount in &mut mounts {
        let source = mount.source.as_deref().unwrap_or_default();
        match mount.typ {
            Some(MountType::BIND) => mount.source = Some(on_host(source)?),
            Some(MountType::TMPFS) => {}
            _ => drop(named(source)?),
        }
    }
    mounts.extend(spec.standard_dirs().map(|(host, task)| bind(&host, task.as_ref(), false, Propagation::Private)));
    mounts.extend(spec.mounts.iter().map(|it| bind(&it.host_path, &it.task_path, it.read_only, it.propagation)));
    Ok((binds, mounts))
}

/// Unlike an entry of `Binds`, this fails on a missing source instead of making an empty directory.
fn bind(host: &Path, task: &Path, read_only: bool, propagation: Propagation) -> Mount {
    let propagation = match propagation {
        Propagation::Private => MountBindOptionsPropagationEnum::RPRIVATE,
        Propagation::HostToTask => MountBindOptionsPropagationEnum::RSLAVE,
        Propagation::Bidirectional => MountBindOptionsPropagationEnum::RSHARED,
    };
    Mount {
        typ: Some(MountType::BIND),
        source: Some(text(host)),
        target: Some(text(&Path::new("/").join(task))),
        read_only: Some(read_only),
        bind_options: Some(MountBindOptions { propagation: Some(propagation), ..Default::default() }),
        ..Default::default()
    }
}

/// Resolves links as far as the path exists, so that one left by a task cannot lead out of its allocation unseen.
fn real_path(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut done, part| {
        if part == Component::ParentDir {
            done.pop();
        } else {
            done.push(part);
        }
        done.canonicalize().unwrap_or(done)
    })
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
