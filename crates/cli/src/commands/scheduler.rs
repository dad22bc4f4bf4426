//! `operator scheduler`.

use clap::{Args, Subcommand};
use serde_json::json;

use crate::args::Listing;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::switch;
use crate::format::{Fields, pairs};
use crate::terminal::say;

const PATH: &[&str] = &["operator", "scheduler", "configuration"];

#[derive(Subcommand)]
pub enum Scheduler {
    /// Show the scheduler's configuration
    GetConfig(Listing),
    /// Change the settings that are named, and keep the others
    SetConfig(Settings),
}

#[derive(Args)]
pub struct Settings {
    /// Change it only if its modify index is this
    #[arg(long, value_name = "INDEX")]
    check_index: Option<u64>,
    /// Prefer fuller or emptier nodes
    #[arg(long, value_name = "binpack|spread")]
    scheduler_algorithm: Option<String>,
    /// Let tasks go up to their memory_max
    #[arg(long, value_name = "BOOL", value_parser = switch, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    memory_oversubscription: Option<bool>,
    /// Let system jobs push out work of a lower priority
    #[arg(long, value_name = "BOOL", value_parser = switch, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    preempt_system_scheduler: Option<bool>,
    /// The same for service jobs
    #[arg(long, value_name = "BOOL", value_parser = switch, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    preempt_service_scheduler: Option<bool>,
    /// The same for batch jobs
    #[arg(long, value_name = "BOOL", value_parser = switch, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    preempt_batch_scheduler: Option<bool>,
    /// The same for sysbatch jobs
    #[arg(long, value_name = "BOOL", value_parser = switch, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    preempt_sysbatch_scheduler: Option<bool>,
    /// Take jobs only from management tokens
    #[arg(long, value_name = "BOOL", value_parser = switch, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    reject_job_registration: Option<bool>,
    /// Passed on, so that the agent says why it cannot be turned on.
    #[arg(long, hide = true, value_parser = switch, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pause_eval_broker: Option<bool>,
}

impl Scheduler {
    pub async fn run(self, client: &Client) -> Result {
        let reply = client.get(PATH).json().await?;
        let (config, preemption) = (&reply["SchedulerConfig"], &reply["SchedulerConfig"]["PreemptionConfig"]);
        let new = match self {
            Self::GetConfig(listing) if listing.is_raw() => return listing.print(&reply),
            Self::GetConfig(_) => {
                return say(pairs([
                    ("Scheduler Algorithm", config.text("SchedulerAlgorithm")),
                    ("Memory Oversubscription", config.text("MemoryOversubscriptionEnabled")),
                    ("Reject Job Registration", config.text("RejectJobRegistration")),
                    ("Pause Eval Broker", config.text("PauseEvalBroker")),
                    ("Preemption System Scheduler", preemption.text("SystemSchedulerEnabled")),
                    ("Preemption Service Scheduler", preemption.text("ServiceSchedulerEnabled")),
                    ("Preemption Batch Scheduler", preemption.text("BatchSchedulerEnabled")),
                    ("Preemption SysBatch Scheduler", preemption.text("SysBatchSchedulerEnabled")),
                    ("Modify Index", config.text("ModifyIndex")),
                ]));
            }
            Self::SetConfig(new) => new,
        };
        let preempts = |flag: Option<bool>, key: &str| flag.unwrap_or(preemption[key] == true);
        let body = json!({
            "SchedulerAlgorithm": new.scheduler_algorithm.unwrap_or(config.text("SchedulerAlgorithm")),
            "MemoryOversubscriptionEnabled": new.memory_oversubscription.unwrap_or(config["MemoryOversubscriptionEnabled"] == true),
            "RejectJobRegistration": new.reject_job_registration.unwrap_or(config["RejectJobRegistration"] == true),
            "PauseEvalBroker": new.pause_eval_broker.unwrap_or_default(),
            "PreemptionConfig": {
                "SystemSchedulerEnabled": preempts(new.preempt_system_scheduler, "SystemSchedulerEnabled"),
                "ServiceSchedulerEnabled": preempts(new.preempt_service_scheduler, "ServiceSchedulerEnabled"),
                "BatchSchedulerEnabled": preempts(new.preempt_batch_scheduler, "BatchSchedulerEnabled"),
                "SysBatchSchedulerEnabled": preempts(new.preempt_sysbatch_scheduler, "SysBatchSchedulerEnabled"),
            },
        });
        let expected = new.check_index.filter(|index| *index > 0).or(config["ModifyIndex"].as_u64()).unwrap_or(0);
        let outcome = client.put(PATH).query("cas", expected).body(body).json().await?;
        if outcome["Updated"] != true {
            let found = outcome.int("Index");
            return Err(Error::input(format!("Nothing was changed: the modify index is {found}, not {expected}")));
        }
        say("Scheduler configuration updated!")
    }
}
