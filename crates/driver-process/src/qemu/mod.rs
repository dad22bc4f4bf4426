//! The `qemu` driver's keys, and the command that they make.

mod image;
mod power_button;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use pannier_driver::error::{DriverError, Result};
use pannier_driver::keys::Keys;
use pannier_driver::{Device, Driver, Fingerprint, TaskSpec, User, program};
use pannier_linux::Resources;

pub(crate) use self::power_button::PowerButton;
use crate::config::QemuConfig;
use crate::versions::Versions;

const PROGRAM_PREFIX: &str = "qemu-system-";
const USUAL_EMULATOR: &str = "x86_64";
/// Those that are looked for, and named in the node's attributes.
const EMULATORS: [&str; 7] = [USUAL_EMULATOR, "aarch64", "arm", "i386", "ppc64", "riscv64", "s390x"];
const DRIVE_INTERFACES: [&str; 8] = ["ide", "scsi", "sd", "mtd", "floppy", "pflash", "virtio", "none"];
const KVM: &str = "/dev/kvm";
/// Both are in the task's directory, under Nomad's names.
const MONITOR_SOCKET: &str = "qm.sock";
const AGENT_SOCKET: &str = "qa.sock";
/// What QEMU may use beside its guest's memory. Half of it is for translated code.
const OVERHEAD_MB: u64 = 256;

pub(crate) async fn fingerprint(versions: &Versions, config: &QemuConfig) -> Fingerprint {
    let is_usable = |name: &&str| config.allows_emulator(name) && program::is_installed(&program_of(name));
    let emulators: Vec<_> = EMULATORS.into_iter().filter(is_usable).collect();
    let Some(first) = emulators.first() else {
        return Fingerprint::absent(format!("no {PROGRAM_PREFIX}* that tasks may use is on the agent's PATH"));
    };
    let said = match versions.of(&program_of(first)).await {
        Ok(said) => said,
        Err(why) => return Fingerprint::absent(why.to_string()),
    };
    let version = said.split_whitespace().skip_while(|word| *word != "version").nth(1).unwrap_or_default();
    let mut found = Fingerprint::healthy(Driver::Qemu);
    let has_kvm = Path::new(KVM).exists().to_string();
    for (name, value) in [("version", version.into()), ("emulators", emulators.join(",")), ("kvm", has_kvm)] {
        found.attributes.insert(format!("driver.qemu.{name}"), value);
    }
    found
}

fn program_of(emulator: &str) -> String {
    format!("{PROGRAM_PREFIX}{}", emulator.trim_start_matches(PROGRAM_PREFIX))
}

/// The task's `memory` is the guest's.
pub(crate) fn limits(spec: &TaskSpec) -> Resources {
    let Resources { memory_mb, memory_max_mb, .. } = spec.resources;
    Resources { memory_max_mb: memory_max_mb.max(memory_mb.saturating_add(OVERHEAD_MB)), ..spec.resources }
}

impl QemuConfig {
    fn allows_emulator(&self, name: &str) -> bool {
        let allowed = &self.emulators_allowlist;
        allowed.is_empty() || allowed.iter().any(|each| program_of(each) == program_of(name))
    }

    pub(crate) fn check_args(&self, args: &[String]) -> Result<()> {
        let mut flags = args.iter().map(|arg| arg.trim()).filter(|arg| arg.starts_with('-'));
        match flags.find(|flag| !self.args_allowlist.iter().any(|allowed| allowed == flag)) {
            Some(flag) if !self.args_allowlist.is_empty() => {
                Err(DriverError::invalid(format!("config key \"args\": the agent's args_allowlist lacks {flag:?}")))
            }
            _ => Ok(()),
        }
    }
}

pub(crate) struct Machine {
    image: String,
    emulator: String,
    machine_type: String,
    accelerator: String,
    drive_interface: String,
    shuts_down_gracefully: bool,
    has_guest_agent: bool,
    port_map: BTreeMap<String, u16>,
}

/// More than a word would add options, and so get round `args_allowlist`.
fn word(text: &str) -> Result<String, &'static str> {
    let is_word = text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
    if is_word { Ok(text.into()) } else { Err("expected a name of letters, digits, '-', '_' and '.'") }
}

/// In an option's value, two commas stand for one.
fn escaped(value: &str) -> String {
    value.replace(',', ",,")
}

impl Machine {
    pub fn read(keys: &mut Keys) -> Self {
        let port_map = keys.map::<Vec<_>>("port_map").into_iter().filter_map(|(label, port)| {
            let port = keys.convert("port_map", &port, |text| text.parse().map_err(|_| "expected a port number"))?;
            Some((label, port))
        });
        let port_map = port_map.collect();
        let interface = |text: &str| match DRIVE_INTERFACES.contains(&text) {
            true => Ok(text.to_owned()),
            false => Err(format!("expected one of {}", DRIVE_INTERFACES.join(", "))),
        };
        Self {
            image: keys.required("image_path"),
            emulator: keys.parsed("emulator", word).unwrap_or(USUAL_EMULATOR.into()),
            machine_type: keys.parsed("machine_type", word).unwrap_or("pc".into()),
            accelerator: keys.parsed("accelerator", word).unwrap_or("tcg".into()),
            drive_interface: keys.parsed("drive_interface", interface).unwrap_or("ide".into()),
            shuts_down_gracefully: keys.flag("graceful_shutdown"),
            has_guest_agent: keys.flag("guest_agent"),
            port_map,
        }
    }

    pub fn power_button(&self, spec: &TaskSpec) -> Option<PowerButton> {
        self.shuts_down_gracefully.then(|| PowerButton { monitor: spec.task_dir.join(MONITOR_SOCKET) })
    }

    /// Gives the task its image and KVM. Returns the program, and the arguments that come before the task's own.
    pub fn set_up(self, config: &QemuConfig, spec: &mut TaskSpec, user: &User) -> Result<(String, Vec<String>)> {
        let name = program_of(&self.emulator);
        if !config.allows_emulator(&self.emulator) {
            return Err(DriverError::invalid(format!("the agent's emulators_allowlist lacks {name}")));
        }
        let program = program::installed(&name);
        let program = program.ok_or_else(|| DriverError::invalid(format!("{name} is not on the agent's PATH")))?;
        let image = image::provide(&self.image, config, spec, user)?;

        let mut args = vec!["-nographic".to_owned()];
        let mut add = |flag: &str, value: String| args.extend([flag.into(), value]);
        add("-name", escaped(&spec.name));
        add("-m", format!("{}M", spec.resources.memory_mb));
        add("-drive", format!("file={},if={},id=image0", escaped(&image), self.drive_interface));
        if self.accelerator == "tcg" {
            add("-machine", format!("type={}", self.machine_type));
            add("-accel", format!("tcg,tb-size={}", OVERHEAD_MB / 2));
        } else {
            add("-machine", format!("type={},accel={}", self.machine_type, self.accelerator));
        }
        if self.accelerator == "kvm" {
            give_kvm(spec)?;
            add("-cpu", "host".into());
        }
        if !spec.cores.is_empty() {
            add("-smp", spec.cores.len().to_string());
        }
        if self.shuts_down_gracefully {
            add("-monitor", format!("unix:/{MONITOR_SOCKET},server=on,wait=off"));
        }
        if self.has_guest_agent {
            add("-chardev", format!("socket,path=/{AGENT_SOCKET},server=on,wait=off,id=qga0"));
            add("-device", "virtio-serial".into());
            add("-device", "virtserialport,chardev=qga0,name=org.qemu.guest_agent.0".into());
        }
        if !self.port_map.is_empty() {
            add("-netdev", format!("user,id=user.0,{}", self.forwards(spec)?.join(",")));
            add("-device", "virtio-net,netdev=user.0".into());
        }
        Ok((program.to_string_lossy().into_owned(), args))
    }

    fn forwards(&self, spec: &TaskSpec) -> Result<Vec<String>> {
        let mut forwards = Vec::new();
        for (label, in_guest) in &self.port_map {
            let unknown = || DriverError::invalid(format!("the port {label:?} is not in the group's network block"));
            let port = spec.ports.iter().find(|port| port.label == *label).ok_or_else(unknown)?;
            let listen = match port.host_ip {
                _ if spec.network.is_some() => format!(":{}", port.to.unwrap_or(port.host_port)),
                IpAddr::V4(address) => format!("{address}:{}", port.host_port),
                IpAddr::V6(_) => {
                    return Err(DriverError::invalid(format!("QEMU cannot forward the IPv6 port {label:?}")));
                }
            };
            forwards.extend(["tcp", "udp"].map(|protocol| format!("hostfwd={protocol}:{listen}-:{in_guest}")));
        }
        Ok(forwards)
    }
}

fn give_kvm(spec: &mut TaskSpec) -> Result<()> {
    let absent = |error| DriverError::invalid(format!("accelerator = \"kvm\" needs {KVM}: {error}"));
    let group = std::fs::metadata(KVM).map_err(absent)?.gid();
    // Root's group would open much else.
    spec.extra_groups.extend(Some(group).filter(|group| *group != 0));
    spec.devices.push(Device { host_path: KVM.into(), task_path: KVM.into(), read_only: false });
    Ok(())
}
