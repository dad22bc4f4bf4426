//! The config keys of `exec` and `raw_exec`, and the plan that follows from them.

use std::path::{Path, PathBuf};

use rustix::thread::CapabilitySet;

use crate::capabilities::Request;
use crate::drivers::Place;
use crate::error::{DriverError, Result};
use crate::helper::{Bind, Isolation, LogPlan, ProcessPlan, User};
use crate::keys::Keys;
use crate::{Config, Driver, Mount, Propagation, TaskSpec};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub(crate) struct Settings {
    command: String,
    args: Vec<String>,
    exec: Option<ExecSettings>,
}

struct ExecSettings {
    own_pids: bool,
    own_ipc: bool,
    capabilities: Request,
}

impl Settings {
    pub fn read(driver: Driver, keys: &mut Keys) -> Self {
        let is_private = |mode: &str| match mode {
            "private" | "host" => Ok(mode == "private"),
            _ => Err("expected \"private\" or \"host\""),
        };
        Self {
            command: keys.required("command"),
            args: keys.list("args").unwrap_or_default(),
            exec: (driver == Driver::Exec).then(|| ExecSettings {
                own_pids: keys.parsed("pid_mode", is_private).unwrap_or(true),
                own_ipc: keys.parsed("ipc_mode", is_private).unwrap_or(true),
                capabilities: Request::read(keys),
            }),
        }
    }

    pub(super) fn plan(self, config: &Config, place: &Place, spec: TaskSpec) -> Result<ProcessPlan> {
        let isolation = self.exec.map(|exec| exec.isolation(config, &spec)).transpose()?;
        if isolation.is_none() && !(spec.mounts.is_empty() && spec.devices.is_empty()) {
            return Err(DriverError::invalid("raw_exec cannot mount volumes or devices; use exec or docker"));
        }
        // Users come from the host's side of chroot_env, never from a file that the task could have written.
        let given =
            config.chroot_paths().into_iter().find(|(_, task)| isolation.is_some() && task == Path::new("/etc"));
        let etc = given.map_or("/etc".into(), |(host, _)| host);
        let name = spec.user.as_deref().filter(|name| !name.is_empty()).or(isolation.is_some().then_some("nobody"));
        let user = name.map(|name| User::find(name, &etc)).transpose()?;

        let logs = LogPlan::of(&spec);
        let mut env = spec.env;
        env.entry("PATH".into()).or_insert(DEFAULT_PATH.into());
        if let Some(user) = user.clone().or_else(|| User::find(&rustix::process::geteuid().to_string(), &etc).ok()) {
            env.entry("HOME".into()).or_insert(user.home);
            env.entry("USER".into()).or_insert(user.name);
        }
        let (dir, cgroup) = (place.dir.clone(), place.cgroup.clone());
        let Self { command, args, .. } = self;
        let (task_dir, cores) = (spec.task_dir, spec.cores.into_iter().collect());
        Ok(ProcessPlan { dir, cgroup, logs, command, args, env, user, task_dir, isolation, cores })
    }
}

impl ExecSettings {
    fn isolation(self, config: &Config, spec: &TaskSpec) -> Result<Isolation> {
        let granted = self.capabilities.grant(&config.exec_allow_caps)?;
        let ambient = granted & (self.capabilities.add | CapabilitySet::NET_BIND_SERVICE);
        // Not recursive, because another task's volume may be mounted below.
        let plain = |host_path: PathBuf, task_path: PathBuf, read_only| Bind {
            mount: Mount { host_path, task_path, read_only, propagation: Propagation::Private },
            recursive: false,
        };
        let mut system = config.chroot_paths();
        if system.contains(&("/etc".into(), "/etc".into())) {
            // Where the agent itself is in a container, these are mounts.
            let files = ["/etc/hosts", "/etc/hostname", "/etc/resolv.conf"].into_iter().map(PathBuf::from);
            let mounted = crate::mounts::mounts_under(Path::new("/etc")).unwrap_or_default();
            system.extend(files.filter(|file| mounted.contains(file)).map(|file| (file.clone(), file)));
        }
        let system = system.into_iter().filter(|(host, _)| host.exists()).map(|(host, task)| plain(host, task, true));
        let standard = spec.standard_dirs().map(|(host, task)| plain(host, task.into(), false));
        let devices = spec.devices.iter().map(|it| plain(it.host_path.clone(), it.task_path.clone(), false));
        let mounts = spec.mounts.iter().map(|mount| Bind { mount: mount.clone(), recursive: true });
        let mut binds: Vec<_> = system.chain(standard).chain(devices).chain(mounts).collect();
        for bind in &mut binds {
            bind.mount.task_path = Path::new("/").join(&bind.mount.task_path);
        }
        let Self { own_pids, own_ipc, .. } = self;
        Ok(Isolation { own_pids, own_ipc, capabilities: granted.bits(), ambient: ambient.bits(), binds })
    }
}
