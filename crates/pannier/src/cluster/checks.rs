//! Whether a machine can be a member, and how to mend what it lacks. Nothing here changes the machine.

use std::net::TcpListener;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use anyhow::ensure;
use pannier_agent_config::AgentConfig;
use pannier_model::{Span, Timestamp};
use rustix::fs::{Access, access};

use super::machine::Machine;
use super::{tell, unit};
use crate::agent::parts;

const KERNEL_MIN: (u32, u32) = (5, 12);
/// The start of 2026. A clock that is before it was never set.
const EARLIEST_DATE: Timestamp = Timestamp(Span::secs(1_767_225_600).0);
/// Each module, and what needs it.
const MODULES: [(&str, &str); 4] = [
    ("loop", "the local plugin's disks"),
    ("bridge", "bridge networks"),
    ("sch_ingress", "the gate that enforces a lease"),
    ("cls_bpf", "the gate that enforces a lease"),
];

enum Verdict {
    Fine,
    /// The agent would run, but some jobs would not.
    Lacking(String),
    Unfit(String),
}

/// Prints each verdict, and fails if the agent could not run.
pub fn run(machine: &Machine, config: &AgentConfig) -> anyhow::Result<()> {
    let mut verdicts = vec![
        ("kernel", kernel()),
        ("cgroups", cgroups()),
        ("clock", clock()),
        ("docker", docker(config)),
        ("modules", modules()),
    ];
    // Otherwise its own agent may have them.
    if !machine.is_member() {
        verdicts.push(("ports", ports(config)?));
    }
    if machine.uses_unit() {
        verdicts.push(("unit", unit()));
    }
    for (subject, verdict) in &verdicts {
        match verdict {
            Verdict::Fine => tell(format_args!("ok       {subject}")),
            Verdict::Lacking(advice) => tell(format_args!("warning  {subject}: {advice}")),
            Verdict::Unfit(advice) => tell(format_args!("FAILED   {subject}: {advice}")),
        }
    }
    let is_fit = !verdicts.iter().any(|(_, verdict)| matches!(verdict, Verdict::Unfit(_)));
    ensure!(is_fit, "this machine is not ready, so nothing was changed");
    Ok(())
}

fn kernel() -> Verdict {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let mut numbers = release.split(|each: char| !each.is_ascii_digit()).map(|digits| digits.parse().unwrap_or(0));
    if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) >= KERNEL_MIN {
        return Verdict::Fine;
    }
    Verdict::Unfit(format!("it is {release}; install Linux {}.{} or later", KERNEL_MIN.0, KERNEL_MIN.1))
}

fn cgroups() -> Verdict {
    let trees = ["/sys/fs/cgroup", "/sys/fs/cgroup/freezer", "/sys/fs/cgroup/unified"];
    if trees.iter().any(|tree| access(Path::new(tree).join("cgroup.procs"), Access::WRITE_OK).is_ok()) {
        return Verdict::Fine;
    }
    Verdict::Unfit("tasks could not be limited or frozen; mount a writable cgroup2 at /sys/fs/cgroup".into())
}

fn clock() -> Verdict {
    let advice = "run a time service, as with `timedatectl set-ntp true`";
    if pannier_host::wall_clock() < EARLIEST_DATE {
        Verdict::Unfit(format!("it is years behind; {advice}"))
    } else if pannier_linux::clock::is_synchronized() {
        Verdict::Fine
    } else {
        Verdict::Lacking(format!("nothing keeps it, and certificates need it within minutes; {advice}"))
    }
}

fn docker(config: &AgentConfig) -> Verdict {
    let endpoint = config.plugins.docker.endpoint.as_deref().unwrap_or("unix:///var/run/docker.sock");
    match endpoint.strip_prefix("unix://").map(UnixStream::connect) {
        Some(Err(_)) => Verdict::Lacking("it does not answer; for containers, run `apt install docker.io`".into()),
        _ => Verdict::Fine,
    }
}

fn modules() -> Verdict {
    let is_available = |name: &str| {
        let dry_run = || Command::new("modprobe").args(["--dry-run", "--quiet", name]).output();
        Path::new("/sys/module").join(name).exists() || dry_run().is_ok_and(|done| done.status.success())
    };
    let missing = MODULES.iter().filter(|(name, _)| !is_available(name));
    let missing: Vec<_> = missing.map(|(name, purpose)| format!("{name}, for {purpose}")).collect();
    if missing.is_empty() {
        return Verdict::Fine;
    }
    Verdict::Lacking(format!("cannot find {}; install `kmod` and this kernel's modules", missing.join("; ")))
}

fn ports(config: &AgentConfig) -> anyhow::Result<Verdict> {
    let mut endpoints = vec![parts::http_endpoint(config)?];
    if config.server.enabled {
        endpoints.extend(parts::server_endpoints(config)?);
    }
    let taken = endpoints.iter().find_map(|each| Some((each.listen, TcpListener::bind(each.listen).err()?)));
    Ok(taken.map_or(Verdict::Fine, |(address, error)| {
        let advice = "stop the program that `ss -ltnp` shows there, or set `ports` in a file of your own";
        Verdict::Unfit(format!("cannot listen on {address}: {error}; {advice}"))
    }))
}

fn unit() -> Verdict {
    if unit::is_installed() {
        return Verdict::Fine;
    }
    Verdict::Unfit(
        "systemd has no pannier.service; install the package, or give -no-unit and run the agent yourself".into(),
    )
}
