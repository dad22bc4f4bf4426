//! Installs the programs that tests use. What cannot be had is left to the tests, which then skip.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Each Debian package, and a script that succeeds if it is not needed.
pub const PACKAGES: &[(&str, &str)] = &[
    ("iproute2", "command -v ip"),
    ("util-linux", "command -v unshare && command -v fsfreeze"),
    ("busybox-static", "test -x /bin/busybox && ! ldd /bin/busybox"),
    ("e2fsprogs", "command -v mkfs.ext4 && command -v debugfs"),
    ("xfsprogs", "command -v mkfs.xfs"),
    ("bindfs", "command -v bindfs"),
    ("fence-agents", "command -v fence_dummy"),
    ("postgresql", "ls /usr/lib/postgresql/*/bin/initdb"),
    ("docker.io", "command -v dockerd && command -v docker && command -v runc"),
    ("podman", "command -v podman"),
    ("default-jdk-headless", "command -v javac && command -v jar"),
    ("containernetworking-plugins", "test -x /usr/lib/cni/bridge"),
    ("iptables", "command -v iptables"),
    ("docker-registry", "command -v docker-registry"),
    ("apache2-utils", "command -v htpasswd"),
    ("prometheus", "command -v promtool"),
    ("dbconfig-sqlite3", "command -v glewlwyd && command -v sqlite3"),
    ("glewlwyd", "command -v glewlwyd"),
    ("dpkg-dev", "command -v dpkg-shlibdeps"),
    ("systemd", "command -v systemd-analyze"),
    ("git", "command -v git"),
    ("openssh-client", "command -v ssh-keygen"),
    ("openssl", "command -v openssl"),
    ("bzip2", "command -v bzip2"),
    ("xz-utils", "command -v xz"),
    ("zstd", "command -v zstd && command -v pzstd"),
    ("zip", "command -v zip"),
    ("restic", "command -v restic"),
    ("rsync", "command -v rsync"),
    ("bind9-dnsutils", "command -v dig"),
    ("chromium", "command -v chromium"),
    ("chromium-driver", "command -v chromedriver"),
    ("qemu-system-x86", "command -v qemu-system-x86_64"),
    ("mmdebstrap", "command -v mmdebstrap"),
    ("curl", "command -v curl"),
    ("python3-pip", "python3 -m pip --version"),
];
/// Each program from conda-forge, and its version as it is spelt there.
const PROGRAMS: [(&str, &str); 5] =
    [("nomad", "1.6.3"), ("consul", "1.7.3"), ("vault", "v1.1.3"), ("traefik", "3.7.1"), ("seaweedfs", SEAWEEDFS)];
pub const SEAWEEDFS: &str = "4.18";
const CARGO_DENY: &str = "0.19.0";
const PYTHON_NOMAD: &str = "python-nomad==2.1.0";

fn holds(script: &str) -> bool {
    Command::new("sh").args(["-c", script]).output().is_ok_and(|done| done.status.success())
}

fn run(command: &mut Command) -> bool {
    eprintln!("Running {command:?}");
    let has_worked = command.status().is_ok_and(|status| status.success());
    if !has_worked {
        eprintln!("That failed, so some tests may be skipped.");
    }
    has_worked
}

pub fn install_packages(packages: &[(&str, &str)]) {
    let missing: Vec<_> = packages.iter().filter(|(_, check)| !holds(check)).map(|(package, _)| *package).collect();
    if missing.is_empty() {
        return;
    }
    if !holds("test $(id -u) = 0 && command -v apt-get") {
        eprintln!("Without root and apt-get, these cannot be installed: {}", missing.join(" "));
        return;
    }
    run(Command::new("apt-get").args(["update", "-qq"]));
    let options = ["install", "-qq", "--yes", "--no-install-recommends"];
    run(Command::new("apt-get").env("DEBIAN_FRONTEND", "noninteractive").args(options).args(&missing));
    // Debian starts what it installs, and this one with a password that everyone knows.
    if missing.contains(&"glewlwyd") && Path::new("/run/systemd/system").exists() {
        run(Command::new("systemctl").args(["disable", "--now", "glewlwyd"]));
    }
}

/// A variable for each program, such as `NOMAD`, and `PYTHONPATH`, for what the tests would not find by themselves.
pub fn install_programs(target: &Path) -> Vec<(String, PathBuf)> {
    let programs = PROGRAMS.iter().filter_map(|(name, version)| install_program(target, name, version));
    programs.chain(install_python_nomad(target)).collect()
}

/// The one on `PATH`, or else one from conda-forge, which takes seconds where building it takes minutes.
pub fn cargo_deny(target: &Path) -> PathBuf {
    install_program(target, "cargo-deny", CARGO_DENY).map_or("cargo-deny".into(), |(_, program)| program)
}

fn install_python_nomad(target: &Path) -> Option<(String, PathBuf)> {
    let dir = target.join("tools/python");
    if !dir.join("nomad").exists()
        && !holds("python3 -c 'from nomad import Nomad'")
        && holds("python3 -m pip --version")
    {
        run(Command::new("python3").args(["-m", "pip", "install", "--quiet", "--target"]).arg(&dir).arg(PYTHON_NOMAD));
    }
    dir.join("nomad").exists().then_some(("PYTHONPATH".into(), dir))
}

fn install_program(target: &Path, name: &str, version: &str) -> Option<(String, PathBuf)> {
    install_from_conda(target, name, version, if name == "seaweedfs" { "weed" } else { name })
}

/// The variable that is named after a package, with the path of its program.
pub fn install_from_conda(target: &Path, name: &str, version: &str, program: &str) -> Option<(String, PathBuf)> {
    let variable = name.to_uppercase();
    if env::var_os(&variable).is_some_and(|path| !path.is_empty()) || holds(&format!("command -v {name}")) {
        return None;
    }
    let prefix = target.join("tools").join(name);
    let program = prefix.join("bin").join(program);
    if !program.exists() && holds("command -v micromamba") {
        let options = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"];
        run(Command::new("micromamba").args(options).arg(&prefix).arg(format!("{name}=={version}")));
    }
    program.exists().then_some((variable, program))
}
