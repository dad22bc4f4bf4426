//! Runs the scenarios on virtual machines, one after the other.

use std::io;
use std::process::ExitCode;

use xtask::{cargo, workspace};

use crate::tools;

/// What only these scenarios need, as in [`tools::PACKAGES`].
const PACKAGES: &[(&str, &str)] = &[
    ("ceph-mon", "command -v ceph-mon"),
    ("ceph-osd", "command -v ceph-osd"),
    ("ceph-mgr", "command -v ceph-mgr"),
    ("ceph-mds", "command -v ceph-mds"),
    ("ceph-fuse", "command -v ceph-fuse"),
    ("openipmi", "command -v ipmi_sim"),
    ("ipmitool", "command -v ipmitool"),
];

pub fn run(arguments: &[String]) -> io::Result<ExitCode> {
    let mut cargo = cargo();
    let scenarios = match arguments {
        [option, binary, scenarios @ ..] if option == "--binary" => {
            cargo.env("PANNIER", std::path::absolute(binary)?);
            scenarios
        }
        scenarios => scenarios,
    };
    if scenarios.iter().any(|scenario| scenario.starts_with('-')) {
        return Ok(crate::usage());
    }
    if !scenarios.is_empty() {
        // A run that was asked for by name must not pass by skipping.
        cargo.env("CI", "true");
    }
    tools::install_packages(PACKAGES);
    cargo.envs(tools::install_from_conda(&workspace().join("target"), "seaweedfs", tools::SEAWEEDFS, "weed"));
    let options = ["--test", "machines", "--", "--include-ignored", "--test-threads=1"].map(String::from);
    crate::test(cargo, &[&options, scenarios].concat())
}
