//! Installs the programs that tests use. What cannot be had is left to the tests, which then skip.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Each Debian package, and a script that succeeds if it is not needed.
const PACKAGES: [(&str, &str); 7] = [
    ("iproute2", "command -v ip"),
    ("util-linux", "command -v unshare && command -v fsfreeze"),
    ("busybox-static", "test -x /bin/busybox && ! ldd /bin/busybox"),
    ("e2fsprogs", "command -v mkfs.ext4 && command -v debugfs"),
    ("xfsprogs", "command -v mkfs.xfs"),
    ("postgresql", "ls /usr/lib/postgresql/*/bin/initdb"),
    ("docker.io", "command -v dockerd && command -v docker && command -v runc"),
];
const NOMAD: &str = "nomad=1.6.3";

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

pub fn install_packages() {
    let missing: Vec<_> = PACKAGES.iter().filter(|(_, check)| !holds(check)).map(|(package, _)| *package).collect();
    if missing.is_empty() {
        return;
    }
    if !holds("test $(id -u) = 0 && command -v apt-get") {
        eprintln!("Without root and apt-get, these cannot be installed: {}", missing.join(" "));
        return;
    }
    run(Command::new("apt-get").args(["update", "-qq"]));
    let options = ["install", "-qq", "--yes", "--no-install-recommends"];
    run(Command::new("apt-get").env("DEBIAN_FRONTEND", "noninteractive").args(options).args(missing));
}

/// Where Nomad's command line was put, if the tests would not find one by themselves.
pub fn nomad(target: &Path) -> Option<PathBuf> {
    if env::var_os("NOMAD").is_some_and(|path| !path.is_empty()) || holds("command -v nomad") {
        return None;
    }
    let prefix = target.join("tools/nomad");
    let program = prefix.join("bin/nomad");
    if !program.exists() && holds("command -v micromamba") {
        let options = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"];
        run(Command::new("micromamba").args(options).arg(&prefix).arg(NOMAD));
    }
    program.exists().then_some(program)
}
