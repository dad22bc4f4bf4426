//! Builds the last release from this repository's history, and upgrades a cluster of it to the present source.

use std::process::{Command, ExitCode};
use std::{fs, io};

use xtask::{cargo, output_of, workspace};

const RELEASED_COMMIT: &str = "f69ed67";

pub fn run() -> io::Result<ExitCode> {
    let source = crate::target_dir().join(format!("released-{RELEASED_COMMIT}"));
    let released = source.join("pannier");
    if !released.exists() {
        fs::create_dir_all(&source)?;
        let archive = source.join("source.tar");
        output_of(Command::new("git").current_dir(workspace()).args(["archive", RELEASED_COMMIT, "-o"]).arg(&archive))?;
        output_of(Command::new("tar").current_dir(&source).arg("xf").arg(&archive))?;
        // Not where the present source is built: cargo would take one's crates for the other's.
        let own_target = source.join("target");
        let built =
            cargo().current_dir(&source).env("CARGO_TARGET_DIR", &own_target).args(["build", "--locked"]).status()?;
        if !built.success() {
            return Ok(ExitCode::FAILURE);
        }
        fs::copy(own_target.join("debug/pannier"), &released)?;
        fs::remove_dir_all(own_target)?;
    }
    let mut cargo = cargo();
    // A run that was asked for by name must not pass by skipping.
    cargo.env("RELEASED_PANNIER", released).env("CI", "true");
    crate::test(cargo, &["--test", "cluster", "--", "--ignored", "upgrade::"].map(String::from))
}
