//! Compares job files with what Nomad itself makes of them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use pannier_hcl::Source;
use pannier_jobspec::{DirEntry, Host, JobInputs, JobOptions, format, parse_job_with};
use serde_json::Value;

const HOME: &str = "/nonexistent/ann";
const EXAMPLES: [&str; 2] = ["../../src/job/examples/long.nomad.hcl", "../../src/job/examples/short.nomad.hcl"];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn source(name: &str) -> Source {
    Source::from_bytes(name, &fs::read(fixture(name)).unwrap()).unwrap()
}

/// What Nomad prints, or `None` if it is not installed. No command used here contacts a server.
fn nomad(args: &[&str], input: Stdio) -> Option<String> {
    let program = env::var_os("NOMAD").filter(|path| !path.is_empty()).unwrap_or("nomad".into());
    // A clean environment keeps tokens and NOMAD_VAR_* out of the job.
    let run = Command::new(program)
        .env_clear()
        .envs([("CHECKPOINT_DISABLE", "1"), ("HOME", HOME)])
        .env("PATH", env::var_os("PATH").unwrap_or_default())
        .args(args)
        .current_dir(fixture(""))
        .stdin(input)
        .output();
    let output = match run {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            assert!(env::var("CI").as_deref() != Ok("true"), "CI needs nomad: set NOMAD, or put it on PATH");
            // Unlike `println!`, this is not captured by the test harness.
            io::stdout().write_all(b"\nSKIPPED: needs nomad\n").unwrap();
            return None;
        }
        run => run.unwrap(),
    };
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    Some(String::from_utf8(output.stdout).unwrap())
}

fn list(path: &str) -> io::Result<Vec<DirEntry>> {
    let describe = |entry: fs::DirEntry| DirEntry {
        name: entry.file_name().to_string_lossy().into(),
        is_dir: entry.path().is_dir(),
    };
    fs::read_dir(fixture(path))?.map(|entry| entry.map(describe)).collect()
}

#[test]
fn fixtures_give_the_json_that_nomad_prints() {
    for (name, flags) in [
        ("database.nomad.hcl", &["-var=version=17"][..]),
        ("every_block.nomad.hcl", &[]),
        ("functions.nomad.hcl", &[]),
        ("library.nomad.hcl", &[]),
        ("language.nomad.hcl", &[]),
        ("language.nomad.hcl", &["-var=zones=[\"north\"]", "-var=ports={http = 81}"]),
        ("syntax.nomad.json", &[]),
        ("syntax.nomad.json", &["-var=names=[\"c\"]"]),
        ("older.nomad", &["-hcl1"]),
        (EXAMPLES[0], &[]),
        (EXAMPLES[1], &[]),
        (EXAMPLES[1], &["-hcl1"]),
    ] {
        let Some(theirs) = nomad(&[&["job", "run", "-output"], flags, &[name]].concat(), Stdio::null()) else { return };
        let theirs: Value = serde_json::from_str(&theirs).unwrap();

        let vars: Vec<_> = flags.iter().filter_map(|flag| flag.strip_prefix("-var=")).map(str::to_owned).collect();
        let host = Host { read_file: Some(&|path| fs::read(fixture(path))), working_dir: None };
        let inputs = JobInputs { env: &[("HOME".into(), HOME.into())], vars: &vars, host, ..JobInputs::default() };
        let options = JobOptions { hcl1: flags.contains(&"-hcl1"), validate: false, list_dir: Some(&list) };
        let ours = parse_job_with(&source(name), &inputs, options).unwrap_or_else(|errors| panic!("{errors}"));
        assert_eq!(ours, theirs["Job"], "{name}");
    }
}

#[test]
fn fixtures_are_laid_out_as_nomad_lays_them_out() {
    for name in ["untidy.hcl", "every_block.nomad.hcl", "language.nomad.hcl", "newer.nomad.hcl"] {
        let Some(theirs) = nomad(&["fmt", "-"], fs::File::open(fixture(name)).unwrap().into()) else { return };
        assert_eq!(format(&source(name)).unwrap().trim_end(), theirs.trim_end(), "{name}");
    }
}
