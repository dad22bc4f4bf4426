//! `pannier plugin local`, and the job that runs it.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use pannier_hcl::Source;
use pannier_jobspec::{JobInputs, parse_job};
use pannier_model::{EvalId, Job};
use pannier_state::Command;

pub const JOB_FILE: &str = include_str!("../../../examples/local-plugin.nomad.hcl");

/// Serves the built-in CSI plugin. A job runs this: see examples/local-plugin.nomad.hcl.
#[derive(clap::Parser)]
#[command(name = "pannier plugin local", bin_name = "pannier plugin local")]
pub struct Flags {
    /// Where the volumes are kept
    #[arg(long)]
    dir: PathBuf,
    /// Must differ between nodes that share the directory [default: the host's name]
    #[arg(long)]
    node_id: Option<String>,
    /// The socket to listen on
    #[arg(long, env = "CSI_ENDPOINT")]
    endpoint: String,
}

pub async fn run(Flags { dir, node_id, endpoint }: Flags) -> anyhow::Result<ExitCode> {
    pannier_local_plugin::run(pannier_local_plugin::Options { endpoint, dir, node_id }).await?;
    Ok(ExitCode::SUCCESS)
}

/// The `-var` values that have this binary keep volumes in `dir`.
pub fn variables(dir: &Path) -> anyhow::Result<[String; 2]> {
    let binary = std::env::current_exe().context("cannot find this program's own file")?;
    Ok([format!("binary={}", binary.display()), format!("dir={}", dir.display())])
}

pub fn registration(dir: &Path) -> anyhow::Result<Command> {
    let vars = variables(dir)?;
    let inputs = JobInputs { vars: &vars, ..JobInputs::default() };
    let job = Job::from_wire(parse_job(&Source::new("local-plugin.nomad.hcl", JOB_FILE), &inputs)?)?;
    Ok(Command::RegisterJob { spec: job.into(), eval: EvalId::from_bits(pannier_host::new_id()), check_index: None })
}
