//! Job and volume files on this machine.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::{ArgAction, Args};
use pannier_jobspec::{Host, JobInputs, Source, parse_job};
use serde_json::Value;

use crate::error::{Error, Result};

/// More than any file that the parser or the API takes. It keeps `/dev/zero` from filling the memory.
const BYTES_MAX: u64 = 16 << 20;

#[derive(Args)]
pub struct JobFile {
    /// Set a variable of the job file
    #[arg(long, value_name = "NAME=VALUE")]
    var: Vec<String>,
    /// Read variables from a file
    #[arg(long, value_name = "FILE")]
    var_file: Vec<PathBuf>,
    /// The file is the API's JSON, not HCL
    #[arg(long)]
    json: bool,
    /// With =false, a value for a variable that the job does not declare is no error
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true, value_name = "BOOL")]
    #[arg(default_value_t = true, default_missing_value = "true")]
    hcl2_strict: bool,
    /// The job file, or - for standard input
    file: PathBuf,
}

fn read_bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(BYTES_MAX + 1).read_to_end(&mut bytes)? as u64 > BYTES_MAX {
        return Err(io::Error::other(format!("it is larger than {} MiB", BYTES_MAX >> 20)));
    }
    Ok(bytes)
}

pub fn read_source(path: &Path) -> Result<Source> {
    let (name, bytes) = match path.to_str() {
        Some("-") => ("<stdin>".into(), read_bounded(io::stdin())),
        _ => (path.display().to_string(), File::open(path).and_then(read_bounded)),
    };
    let bytes = bytes.map_err(|error| Error::input(format!("Error: cannot read {name}: {error}")))?;
    Ok(Source::from_bytes(name, &bytes)?)
}

impl JobFile {
    pub fn parse(&self) -> Result<Value> {
        let source = read_source(&self.file)?;
        if self.json && !source.text().trim_start().starts_with('{') {
            return Err(Error::input(format!("Error: -json was given, but {} is not a JSON object", source.name())));
        }
        let var_files = self.var_file.iter().map(|path| read_source(path)).collect::<Result<Vec<_>>>()?;
        let env: Vec<_> = std::env::vars_os()
            .filter_map(|(key, value)| Some((key.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        let working_dir = std::env::current_dir().ok();
        let read_file = |path: &str| File::open(path).and_then(read_bounded);
        let host = Host { read_file: Some(&read_file), working_dir: working_dir.as_deref().and_then(Path::to_str) };
        let inputs =
            JobInputs { env: &env, var_files: &var_files, vars: &self.var, allow_undeclared: !self.hcl2_strict, host };
        Ok(parse_job(&source, &inputs)?)
    }
}
