//! Runs the fuzz targets, which need a nightly compiler and `cargo-fuzz`.

use std::io;
use std::process::{Command, ExitCode};

use crate::{cargo, exit_code, workspace};

const TARGETS: [&str; 4] = ["job", "volume", "config", "protocol"];

pub fn run(minutes: u64) -> io::Result<ExitCode> {
    let mut status =
        cargo().args(["run", "-p", "pannier-properties", "--example", "corpus", "fuzz/corpus"]).status()?;
    for target in TARGETS {
        if status.success() {
            // By name, so that rustup picks the compiler. The code under test is safe Rust, so no sanitizer is needed.
            let mut fuzz = Command::new("cargo");
            fuzz.current_dir(workspace()).args(["+nightly", "fuzz", "run", "--sanitizer", "none", target, "--"]);
            status = fuzz.args([&format!("-max_total_time={}", minutes * 60), "-timeout=20"]).status()?;
        }
    }
    Ok(exit_code(status))
}
