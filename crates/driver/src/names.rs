//! A task's `/etc/hosts` and `/etc/resolv.conf`. They lie beside the tasks' directories, out of the tasks' reach.

use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::net::IpAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::error::{Context, DriverError, Result};
use crate::group_network::{Dns, GroupNetwork};
use crate::spec::{Mount, Propagation, TaskSpec};

const HOSTNAME_BYTES_MAX: usize = 64;
/// Tasks can write to their hosts file, so no more of it is read.
const HOSTS_BYTES_MAX: u64 = 1 << 20;
const LOCAL_NAMES: &str = "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n\
                           ff02::1 ip6-allnodes\nff02::2 ip6-allrouters\n";

pub fn check_hostname(name: &str) -> Result<()> {
    if name.len() <= HOSTNAME_BYTES_MAX && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
        return Ok(());
    }
    Err(DriverError::invalid(format!("the hostname {name:?} may have up to 64 letters, digits, '-', '_' and '.'")))
}

pub fn write_hosts(alloc_dir: &Path, network: &GroupNetwork) -> io::Result<()> {
    let address = network.address.map_or("127.0.1.1".into(), |address| address.to_string());
    let own = if network.hostname.is_empty() { String::new() } else { format!("{address} {}\n", network.hostname) };
    write(&file(alloc_dir, "hosts"), &format!("{LOCAL_NAMES}{own}"))
}

/// The hosts file that the group shares, with any of the `NAME:ADDRESS` entries that it lacks.
pub fn hosts(spec: &TaskSpec, network: &GroupNetwork, extra: &[String]) -> Result<Mount> {
    let line = |entry: &String| match entry.split_once(':') {
        Some((name, address)) if is_word(name) && address.parse::<IpAddr>().is_ok() => Ok(format!("{address} {name}")),
        _ => Err(DriverError::invalid(format!("config key \"extra_hosts\": {entry:?} is not NAME:ADDRESS"))),
    };
    let lines = extra.iter().map(line).collect::<Result<Vec<_>>>()?;
    let path = file(&spec.alloc_dir, "hosts");
    let extend = || -> io::Result<()> {
        if !path.exists() {
            write_hosts(&spec.alloc_dir, network)?;
        }
        let mut file = OpenOptions::new().read(true).append(true).open(&path)?;
        let mut known = Vec::new();
        (&file).take(HOSTS_BYTES_MAX).read_to_end(&mut known)?;
        let known = String::from_utf8_lossy(&known);
        let mut missing = lines.iter().filter(|line| !known.lines().any(|known| known == *line));
        missing.try_for_each(|line| file.write_all(format!("{line}\n").as_bytes()))
    };
    extend().doing("writing the group's hosts file")?;
    Ok(Mount { host_path: path, task_path: "/etc/hosts".into(), read_only: false, propagation: Propagation::Private })
}

/// The first that is given of the task's `dns`, its driver's own settings and its network's.
pub fn chosen_dns(spec: &TaskSpec, drivers_own: Option<Dns>) -> Option<Dns> {
    let suggested = spec.network.as_ref().and_then(|network| network.dns.clone());
    [spec.dns.clone(), drivers_own, suggested].into_iter().flatten().find(|dns| *dns != Dns::default())
}

pub fn resolver(spec: &TaskSpec, dns: &Dns, shares_host_network: bool) -> Result<Mount> {
    if let Some(bad) = dns.servers.iter().find(|server| address_of(server).is_none()) {
        return Err(DriverError::invalid(format!("the DNS server {bad:?} is not an IP address")));
    }
    if let Some(bad) = dns.searches.iter().chain(&dns.options).find(|text| !is_word(text)) {
        return Err(DriverError::invalid(format!("the DNS search domain or option {bad:?} is not one word")));
    }
    let host = host_dns(shares_host_network);
    let either = |own: &[String], hosts: Vec<String>| if own.is_empty() { hosts } else { own.to_vec() };
    let mut text: String = either(&dns.servers, host.servers).iter().map(|it| format!("nameserver {it}\n")).collect();
    for (key, words) in
        [("search", either(&dns.searches, host.searches)), ("options", either(&dns.options, host.options))]
    {
        if !words.is_empty() {
            text.push_str(&format!("{key} {}\n", words.join(" ")));
        }
    }
    let host_path = file(&spec.alloc_dir, &format!("{}.resolv.conf", spec.name));
    write(&host_path, &text).doing("writing the task's resolv.conf")?;
    Ok(Mount { host_path, task_path: "/etc/resolv.conf".into(), read_only: true, propagation: Propagation::Private })
}

/// A resolver on the host's loopback cannot be reached from another namespace. systemd lists the ones behind its own.
fn host_dns(shares_host_network: bool) -> Dns {
    let read = |path| {
        let text = fs::read_to_string(path).unwrap_or_default();
        let after = |key| -> Vec<String> {
            let lines = text.lines().map(str::split_whitespace);
            lines.filter_map(|mut words| (words.next() == key).then_some(words)).flatten().map(Into::into).collect()
        };
        let mut servers = after(Some("nameserver"));
        servers.retain(|server| address_of(server).is_some_and(|it| shares_host_network || !it.is_loopback()));
        Dns { servers, searches: after(Some("search")), options: after(Some("options")) }
    };
    let usual = read("/etc/resolv.conf");
    if usual.servers.is_empty() {
        Dns { servers: read("/run/systemd/resolve/resolv.conf").servers, ..usual }
    } else {
        usual
    }
}

fn address_of(server: &str) -> Option<IpAddr> {
    server.split('%').next().filter(|_| is_word(server))?.parse().ok()
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || c.is_control())
}

fn file(alloc_dir: &Path, name: &str) -> PathBuf {
    alloc_dir.join(".network").join(name)
}

/// In place, so that tasks which have it mounted see the change.
fn write(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, text)?;
    fs::set_permissions(path, Permissions::from_mode(0o644))
}
