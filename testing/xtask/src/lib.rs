//! The chores that tests use too.

pub mod dist;
mod notices;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

pub fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap_or(Path::new(".")).to_owned()
}

pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(workspace());
    // `cargo run` has set these. The build of `ring` watches them, so all that uses it would be compiled again.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    cargo
}

pub fn output_of(command: &mut Command) -> io::Result<String> {
    let program = command.get_program().display().to_string();
    let done = command.output().map_err(|error| io::Error::other(format!("cannot run {program}: {error}")))?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    match done.status.success() {
        true => Ok(text(&done.stdout)),
        false => Err(io::Error::other(format!("{program} ended with {}: {}", done.status, text(&done.stderr)))),
    }
}
