//! The user's files on this machine, such as those of jobs and volumes.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use clap::{ArgAction, Args};
use pannier_hcl::{Diagnostics, Source};
use pannier_jobspec::{DirEntry, Host, JobInputs, JobOptions, parse_job_with};
use pannier_model::JobSource;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::output::warn_if_given;

/// More than any file that the parser or the API takes. It keeps `/dev/zero` from filling the memory.
const BYTES_MAX: u64 = 16 << 20;

#[derive(Args)]
pub struct Variables {
    /// Set a variable of the file
    #[arg(long, value_name = "NAME=VALUE")]
    var: Vec<String>,
    /// Read variables from a file
    #[arg(long, value_name = "FILE")]
    var_file: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Tokens {
    /// Shows that you may use the Vault policies that the job names. It is not stored
    #[arg(long, env = "VAULT_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    vault_token: Option<String>,
    #[arg(long, hide = true)]
    consul_token: Option<String>,
}

impl Tokens {
    pub fn for_vault(&self) -> Option<&str> {
        warn_if_given(
            self.consul_token.is_some(),
            "-consul-token",
            "services are registered with the node's own token",
        );
        self.vault_token.as_deref()
    }
}

#[derive(Args)]
pub struct JobFile {
    #[command(flatten)]
    variables: Variables,
    /// The file is the API's JSON, not HCL
    #[arg(long)]
    json: bool,
    /// The file is in the older HCL1
    #[arg(long, conflicts_with = "json")]
    hcl1: bool,
    /// With =false, a value for a variable that the job does not declare is no error
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true, value_name = "BOOL")]
    #[arg(default_value_t = true, default_missing_value = "true")]
    hcl2_strict: bool,
    #[command(flatten)]
    pub tokens: Tokens,
    #[arg(long, hide = true)]
    policy_override: bool,
    #[arg(long, hide = true)]
    vault_namespace: Option<String>,
    #[arg(long, hide = true)]
    consul_namespace: Option<String>,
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

/// With the name to call it by. `-` is standard input.
pub fn read_bytes(path: &Path) -> Result<(String, Vec<u8>)> {
    let (name, bytes) = match path.to_str() {
        Some("-") => ("<stdin>".into(), read_bounded(io::stdin())),
        _ => (path.display().to_string(), File::open(path).and_then(read_bounded)),
    };
    let bytes = bytes.map_err(|error| Error::input(format!("Error: cannot read {name}: {error}")))?;
    Ok((name, bytes))
}

pub fn read_source(path: &Path) -> Result<Source> {
    let (name, bytes) = read_bytes(path)?;
    Ok(Source::from_bytes(name, &bytes)?)
}

/// What the parser has made of a file, as the body of a request.
pub fn typed<T: DeserializeOwned>(parsed: Value) -> Result<T> {
    serde_json::from_value(parsed)
        .map_err(|error| Error::input(format!("Error: the file does not fit the API: {error}")))
}

/// A text field of a job as the parser has made it, which may be as a user wrote it in JSON.
pub fn job_field<'a>(job: &'a Value, name: &str) -> &'a str {
    let field = job.as_object().into_iter().flatten().find(|(key, _)| key.eq_ignore_ascii_case(name));
    field.and_then(|(_, value)| value.as_str()).unwrap_or_default()
}

/// By renaming, so that a full disk cannot leave half of the user's file. A link stays a link.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize()?;
    let permissions = File::options().write(true).open(&path)?.metadata()?.permissions();
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(permissions)?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(path).map(drop)?)
}

fn list_dir(path: &str) -> io::Result<Vec<DirEntry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let kind = fs::metadata(entry.path()).ok().filter(|kind| kind.is_dir() || kind.is_file());
        entries.extend(
            kind.map(|kind| DirEntry { name: entry.file_name().to_string_lossy().into(), is_dir: kind.is_dir() }),
        );
    }
    Ok(entries)
}

/// One word for a POSIX shell.
pub fn quoted(word: String) -> String {
    if word.chars().all(|c| c.is_alphanumeric() || "-_=./:,@+".contains(c)) {
        return word;
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

impl JobFile {
    /// What names the same job to another command.
    pub fn as_arguments(&self, namespace: Option<&str>) -> String {
        let switches = [("-json", self.json), ("-hcl1", self.hcl1), ("-hcl2-strict=false", !self.hcl2_strict)];
        let mut words: Vec<_> = switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.into()).collect();
        words.extend(self.variables.var.iter().map(|var| format!("-var={var}")));
        words.extend(self.variables.var_file.iter().map(|file| format!("-var-file={}", file.display())));
        words.extend(namespace.map(|name| format!("-namespace={name}")));
        words.push(self.file.display().to_string());
        words.into_iter().map(quoted).collect::<Vec<_>>().join(" ")
    }

    /// Takes any job that has the right shape.
    pub fn parse(&self) -> Result<Value> {
        Ok(self.read(false)?.0)
    }

    /// Also shows each broken rule at its line, which the agent cannot.
    pub fn parse_checked(&self) -> Result<Value> {
        Ok(self.read(true)?.0)
    }

    /// The same, and what it was read from.
    pub fn parse_with_source(&self) -> Result<(Value, JobSource)> {
        self.read(true)
    }

    fn read(&self, validate: bool) -> Result<(Value, JobSource)> {
        warn_if_given(self.policy_override, "-policy-override", "there are no Sentinel policies");
        warn_if_given(self.vault_namespace.is_some(), "-vault-namespace", "set `namespace` in the job's `vault` block");
        warn_if_given(self.consul_namespace.is_some(), "-consul-namespace", "set `namespace` in a `consul` block");
        let source = read_source(&self.file)?;
        if self.json && !source.text().trim_start().starts_with('{') {
            return Err(Error::input(format!("Error: -json was given, but {} is not a JSON object", source.name())));
        }
        let options = JobOptions { hcl1: self.hcl1, validate, list_dir: Some(&list_dir) };
        let format = match (source.text().trim_start().starts_with('{'), self.hcl1) {
            (true, _) => "json",
            (_, true) => "hcl1",
            _ => "hcl2",
        };
        self.variables.apply(!self.hcl2_strict, |inputs| {
            let flags = inputs.vars.iter().filter_map(|pair| pair.split_once('='));
            let kept = JobSource {
                source: source.text().into(),
                format: format.into(),
                variable_flags: Some(flags.map(|(name, value)| (name.into(), value.into())).collect()),
                variables: inputs.var_files.iter().map(Source::text).collect::<Vec<_>>().join("\n"),
            };
            Ok((parse_job_with(&source, inputs, options)?, kept))
        })
    }
}

impl Variables {
    pub fn apply<T>(
        &self,
        allow_undeclared: bool,
        parse: impl FnOnce(&JobInputs) -> Result<T, Diagnostics>,
    ) -> Result<T> {
        let var_files = self.var_file.iter().map(|path| read_source(path)).collect::<Result<Vec<_>>>()?;
        let env: Vec<_> = std::env::vars_os()
            .filter_map(|(key, value)| Some((key.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        let working_dir = std::env::current_dir().ok();
        let read_file = |path: &str| File::open(path).and_then(read_bounded);
        let host = Host { read_file: Some(&read_file), working_dir: working_dir.as_deref().and_then(Path::to_str) };
        let inputs = JobInputs { env: &env, var_files: &var_files, vars: &self.var, allow_undeclared, host };
        Ok(parse(&inputs)?)
    }
}
