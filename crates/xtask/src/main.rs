//! The project's chores. `cargo xtask test` installs what the tests need, runs them, and names what they skipped.

mod tools;

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, thread};

const USAGE: &str = "usage: cargo xtask test [OPTIONS OF CARGO TEST] [NAME] [-- OPTIONS OF THE TESTS]";
/// Cluster tests mostly wait for leases to end.
const THREADS_PER_CORE: usize = 5;
const THREADS_MAX: usize = 24;

fn main() -> io::Result<ExitCode> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match arguments.split_first() {
        Some((chore, rest)) if chore == "test" => test(rest),
        _ => {
            eprintln!("{USAGE}");
            Ok(ExitCode::from(2))
        }
    }
}

fn test(arguments: &[String]) -> io::Result<ExitCode> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize()?;
    tools::install_packages();
    let nomad = tools::nomad(&workspace.join("target"));

    let mut parts = arguments.splitn(2, |argument| argument == "--");
    let (for_cargo, for_tests) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let picks_package = for_cargo.iter().any(|each| each.starts_with("-p") || each.starts_with("--package"));
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(&workspace).args(["test", "--no-fail-fast"]).args((!picks_package).then_some("--workspace"));
    // A test that is skipped passes, and what it printed would be hidden.
    cargo.args(for_cargo).args(["--", "--nocapture"]).args(for_tests).envs(nomad.map(|path| ("NOMAD", path)));
    if env::var_os("RUST_TEST_THREADS").is_none() {
        let threads = thread::available_parallelism().map_or(1, usize::from) * THREADS_PER_CORE;
        cargo.env("RUST_TEST_THREADS", threads.min(THREADS_MAX).to_string());
    }

    let (output, input) = io::pipe()?;
    let mut running = cargo.stdout(input).spawn()?;
    drop(cargo);
    let mut skipped = BTreeMap::<String, usize>::new();
    for line in BufReader::new(output).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        match missing_tool(&line) {
            Some(tool) => *skipped.entry(tool.into()).or_default() += 1,
            None => writeln!(io::stdout(), "{line}")?,
        }
    }
    let has_passed = running.wait()?.success();
    if skipped.is_empty() {
        println!("Nothing was skipped.");
    }
    for (tool, tests) in skipped {
        println!("SKIPPED: {tests} {} {tool}", if tests == 1 { "test that needs" } else { "tests that need" });
    }
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn missing_tool(line: &str) -> Option<&str> {
    line.split_once("SKIPPED: needs ").map(|(_, tool)| tool.trim())
}
