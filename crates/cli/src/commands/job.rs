//! Commands that submit, check and stop jobs.

use clap::Args;
use serde_json::{Value, json};

use crate::args::Listing;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::files::JobFile;
use crate::follow;
use crate::format::{Fields, upcoming};
use crate::lookup::Kind;
use crate::output::warn_if_given;
use crate::terminal::{confirm, say, say_json, warn};

const NO_QUEUE: &str = "evaluations are not queued";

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
pub struct Run {
    /// Return once the job is submitted
    #[arg(long)]
    detach: bool,
    /// Print the job as JSON instead of submitting it
    #[arg(long)]
    pub output: bool,
    /// Submit only if the job's modify index is this. 0 means that the job must be new
    #[arg(long, value_name = "INDEX")]
    check_index: Option<u64>,
    /// Keep the counts that the job's groups have now
    #[arg(long)]
    preserve_counts: bool,
    #[arg(long, hide = true)]
    eval_priority: Option<u32>,
    #[command(flatten)]
    file: JobFile,
}

impl Run {
    pub fn print(&self) -> Result {
        say_json(&json!({"Job": self.file.parse()?}))
    }

    pub async fn run(self, client: &Client) -> Result {
        warn_if_given(self.eval_priority.is_some(), "-eval-priority", NO_QUEUE);
        let (mut job, source) = self.file.parse_with_source()?;
        self.file.tokens.for_vault().into_iter().for_each(|token| job["VaultToken"] = token.into());
        let client = &client.within(&job);
        let body = json!({
            "Job": job,
            "Submission": source,
            "EnforceIndex": self.check_index.is_some(),
            "JobModifyIndex": self.check_index.unwrap_or_default(),
            "PreserveCounts": self.preserve_counts,
        });
        let reply = client.put(&["jobs"]).body(body).json().await?;
        print_failovers(&reply)?;
        print_warnings(&reply)?;
        if reply.str("EvalID").is_empty() {
            let launch =
                upcoming(&reply["NextPeriodicLaunch"]).map(|when| format!("\nApproximate next launch time: {when}"));
            return say(format_args!("Job registration successful{}", launch.unwrap_or_default()));
        }
        if self.detach {
            return say(format_args!("Job registration successful\nEvaluation ID: {}", reply.str("EvalID")));
        }
        follow::evaluation(client, reply.str("EvalID")).await
    }
}

pub fn print_failovers(reply: &Value) -> Result {
    let lines: Vec<_> = reply["Failovers"].items().iter().filter_map(Value::as_str).collect();
    if lines.is_empty() { Ok(()) } else { say(format_args!("Failover:\n* {}\n", lines.join("\n* "))) }
}

pub fn print_warnings(reply: &Value) -> Result {
    match reply.str("Warnings") {
        "" => Ok(()),
        warnings => say(format_args!("Job Warnings:\n{warnings}\n")),
    }
}

pub async fn validate(client: &Client, file: &JobFile) -> Result {
    let job = file.parse_checked()?;
    let problems = match client.within(&job).put(&["validate", "job"]).body(json!({"Job": job})).json().await {
        Ok(reply) => {
            print_warnings(&reply)?;
            reply.text("Error")
        }
        Err(Error::Unreachable { address, .. }) => {
            warn(format_args!("No agent answers at {address}, so drivers and unsupported settings were not checked."));
            String::new()
        }
        Err(error) => return Err(error),
    };
    if problems.is_empty() {
        say("Job validation successful")
    } else {
        Err(Error::Input(format!("Job validation errors:\n{problems}")))
    }
}

#[derive(Args)]
pub struct Stop {
    /// Also forget the job. Its volumes are released as safely as ever
    #[arg(long)]
    purge: bool,
    /// Print the evaluation's ID and return
    #[arg(long)]
    detach: bool,
    /// Do not ask before stopping a job that was named by a prefix
    #[arg(long)]
    yes: bool,
    /// Do not wait out the shutdown_delay
    #[arg(long)]
    no_shutdown_delay: bool,
    /// In every region, of which there is one.
    #[arg(long = "global", hide = true)]
    _global: bool,
    #[arg(long, hide = true)]
    eval_priority: Option<u32>,
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<String>,
}

impl Stop {
    pub async fn run(self, client: &Client) -> Result {
        warn_if_given(self.eval_priority.is_some(), "-eval-priority", NO_QUEUE);
        // All are looked up first, so that a misspelt name stops none.
        let mut jobs = Vec::new();
        for typed in &self.jobs {
            let job = Kind::Job.find(client, typed).await?;
            if job.str("ID") != typed && !self.yes {
                confirm(format_args!("Stop job {:?}?", job.str("ID")))?;
            }
            if !jobs.contains(&job) {
                jobs.push(job);
            }
        }
        let mut evals = Vec::new();
        for job in &jobs {
            let client = client.within(job);
            let request = client.delete(&["job", job.str("ID")]).query("purge", self.purge);
            let reply = request.query("no_shutdown_delay", self.no_shutdown_delay).json().await?;
            evals.push(reply.text("EvalID"));
        }
        // A job that only launches others has none.
        for eval in evals.iter().filter(|eval| !eval.is_empty()) {
            if self.detach { say(eval)? } else { follow::evaluation(client, eval).await? }
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Inspect {
    #[command(flatten)]
    listing: Listing,
    /// Print an earlier version
    #[arg(long)]
    version: Option<u64>,
    /// Without it, -json and -t are given the list of jobs
    #[arg(required_unless_present_any = ["json", "template"])]
    job: Option<String>,
}

impl Inspect {
    pub async fn run(self, client: &Client) -> Result {
        let Some(typed) = &self.job else { return self.listing.print(&Kind::Job.list(client, "").await?) };
        let entry = Kind::Job.find(client, typed).await?;
        let history = client.within(&entry).get(&["job", entry.str("ID"), "versions"]).json().await?;
        let job =
            history["Versions"].items().iter().find(|job| self.version.is_none_or(|wanted| job["Version"] == wanted));
        let job = job.ok_or_else(|| Error::input(format!("Job {:?} has no such version", entry.str("ID"))))?;
        if self.listing.is_raw() { self.listing.print(job) } else { say_json(&json!({"Job": job})) }
    }
}

#[derive(Args)]
pub struct Evaluate {
    /// Replace failed allocations now, even if their attempts are spent
    #[arg(long)]
    force_reschedule: bool,
    /// Print the evaluation's ID and return
    #[arg(long)]
    detach: bool,
    job: String,
}

impl Evaluate {
    pub async fn run(self, client: &Client) -> Result {
        let entry = Kind::Job.find(client, &self.job).await?;
        let body = json!({"EvalOptions": {"ForceReschedule": self.force_reschedule}});
        let reply = client.within(&entry).put(&["job", entry.str("ID"), "evaluate"]).body(body).json().await?;
        if self.detach {
            return say(format_args!("Created eval ID: {:?}", client.id(&reply, "EvalID")));
        }
        follow::evaluation(client, reply.str("EvalID")).await
    }
}
