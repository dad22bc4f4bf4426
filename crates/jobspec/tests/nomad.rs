//! Compares job files with what Nomad itself makes of them.

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

use pannier_jobspec::{Host, JobInputs, Source, parse_job};
use serde_json::Value;

#[test]
fn fixtures_give_the_json_that_nomad_prints() {
    let nomad = env::var_os("NOMAD").filter(|path| !path.is_empty()).unwrap_or("nomad".into());
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let read = |path: &str| fs::read(folder.join(path));
    for (name, vars) in [
        ("database.nomad.hcl", &["version=17"][..]),
        ("every_block.nomad.hcl", &[]),
        ("functions.nomad.hcl", &[]),
        ("language.nomad.hcl", &[]),
        ("language.nomad.hcl", &["zones=[\"north\"]", "ports={http = 81}"]),
    ] {
        // A clean environment keeps tokens and NOMAD_VAR_* out of the job. `-output` contacts no server.
        let run = Command::new(&nomad)
            .env_clear()
            .envs([("CHECKPOINT_DISABLE", "1".into()), ("PATH", env::var_os("PATH").unwrap_or_default())])
            .args(["job", "run", "-output"])
            .args(vars.iter().flat_map(|var| ["-var", var]))
            .arg(name)
            .current_dir(&folder)
            .output();
        let output = match run {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                assert!(env::var("CI").as_deref() != Ok("true"), "CI needs nomad: set NOMAD, or put it on PATH");
                // Unlike `println!`, this is not captured by the test harness.
                return writeln!(io::stdout(), "\nSKIPPED: needs nomad").unwrap();
            }
            run => run.unwrap(),
        };
        assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
        let theirs: Value = serde_json::from_slice(&output.stdout).unwrap();

        let vars: Vec<_> = vars.iter().map(ToString::to_string).collect();
        let host = Host { read_file: Some(&read), working_dir: None };
        let source = Source::from_bytes(name, &read(name).unwrap()).unwrap();
        let ours = parse_job(&source, &JobInputs { vars: &vars, host, ..JobInputs::default() }).unwrap();
        assert_eq!(ours, theirs["Job"], "{name}");
    }
}
