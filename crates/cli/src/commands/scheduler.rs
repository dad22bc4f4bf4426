//! `operator scheduler`.

use clap::{Args, Subcommand};
use pannier_wire::{PreemptionSettings, SchedulerSettings, StoredSchedulerSettings, endpoint};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::switch;
use crate::format::fields;
use crate::options::Listing;
use crate::terminal::say;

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
        let reply = client.call(endpoint::SCHEDULER, []).read().await?;
        let StoredSchedulerSettings { settings: old, indexes } = &reply.scheduler_config;
        let preemption = &old.preemption_config;
        let new = match self {
            Self::GetConfig(listing) if listing.is_raw() => return listing.print(&reply),
            Self::GetConfig(_) => {
                return say(fields! {
                    "Scheduler Algorithm" => old.scheduler_algorithm,
                    "Memory Oversubscription" => old.memory_oversubscription_enabled,
                    "Reject Job Registration" => old.reject_job_registration,
                    "Pause Eval Broker" => old.pause_eval_broker,
                    "Preemption System Scheduler" => preemption.system,
                    "Preemption Service Scheduler" => preemption.service,
                    "Preemption Batch Scheduler" => preemption.batch,
                    "Preemption SysBatch Scheduler" => preemption.sysbatch,
                    "Modify Index" => indexes.modify_index,
                });
            }
            Self::SetConfig(new) => new,
        };
        let body = SchedulerSettings {
            scheduler_algorithm: new.scheduler_algorithm.unwrap_or(old.scheduler_algorithm.clone()),
            memory_oversubscription_enabled: new.memory_oversubscription.unwrap_or(old.memory_oversubscription_enabled),
            reject_job_registration: new.reject_job_registration.unwrap_or(old.reject_job_registration),
            pause_eval_broker: new.pause_eval_broker.unwrap_or_default(),
            preemption_config: PreemptionSettings {
                system: new.preempt_system_scheduler.unwrap_or(preemption.system),
                service: new.preempt_service_scheduler.unwrap_or(preemption.service),
                batch: new.preempt_batch_scheduler.unwrap_or(preemption.batch),
                sysbatch: new.preempt_sysbatch_scheduler.unwrap_or(preemption.sysbatch),
            },
        };
        let expected = new.check_index.filter(|index| *index > 0).unwrap_or(indexes.modify_index);
        let outcome = client.call(endpoint::CONFIGURE_SCHEDULER, []).query("cas", expected).body(&body).read().await?;
        if !outcome.updated {
            let found = outcome.index;
            return Err(Error::input(format!("Nothing was changed: the modify index is {found}, not {expected}")));
        }
        say("Scheduler configuration updated!")
    }
}
