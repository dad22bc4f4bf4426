//! The scheduler's configuration.

use axum::body::Bytes;
use pannier_model::{Preemption, SchedulerAlgorithm, SchedulerConfig};
use pannier_state::Command;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Mutex;

use crate::call::{Call, View, decode};
use crate::error::{Error, Result};
use crate::wire::merged;

/// Every change passes through the leader's API, so taking turns here makes `cas` atomic.
static TURN: Mutex<()> = Mutex::const_new(());

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Wire {
    scheduler_algorithm: String,
    memory_oversubscription_enabled: bool,
    preemption_config: WirePreemption,
    reject_job_registration: bool,
    pause_eval_broker: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct WirePreemption {
    #[serde(rename = "SystemSchedulerEnabled")]
    system: bool,
    #[serde(rename = "SysBatchSchedulerEnabled")]
    sysbatch: bool,
    #[serde(rename = "BatchSchedulerEnabled")]
    batch: bool,
    #[serde(rename = "ServiceSchedulerEnabled")]
    service: bool,
}

impl From<SchedulerConfig> for Wire {
    fn from(config: SchedulerConfig) -> Self {
        let Preemption { system, sysbatch, batch, service } = config.preemption;
        Self {
            scheduler_algorithm: config.algorithm.to_string(),
            memory_oversubscription_enabled: config.oversubscribes_memory,
            preemption_config: WirePreemption { system, sysbatch, batch, service },
            reject_job_registration: config.rejects_jobs,
            ..Self::default()
        }
    }
}

impl TryFrom<Wire> for SchedulerConfig {
    type Error = Error;

    fn try_from(wire: Wire) -> Result<Self> {
        if wire.pause_eval_broker {
            return Err(Error::invalid("PauseEvalBroker is not supported: evaluations are not queued"));
        }
        let algorithm = match wire.scheduler_algorithm.as_str() {
            "" => SchedulerAlgorithm::default(),
            word => word.parse().map_err(|error| Error::invalid(format_args!("the scheduler algorithm {error}")))?,
        };
        let WirePreemption { system, sysbatch, batch, service } = wire.preemption_config;
        let preemption = Preemption { system, sysbatch, batch, service };
        Ok(Self {
            algorithm,
            oversubscribes_memory: wire.memory_oversubscription_enabled,
            preemption,
            rejects_jobs: wire.reject_job_registration,
        })
    }
}

/// As in Nomad, nobody is exempt while ACLs are off.
pub fn check_takes_jobs(call: &Call) -> Result<()> {
    let is_exempt = call.rights.is_management && call.rights.token.is_some();
    if call.server.state().scheduler_config().rejects_jobs && !is_exempt {
        return Err(Error::forbidden(
            "Job registration, dispatch, and scale are disabled by the scheduler configuration",
        ));
    }
    Ok(())
}

pub async fn configuration(call: Call) -> Result {
    call.read(|state| {
        let index = state.scheduler_config_index().unwrap_or(0);
        let config =
            merged(json!(Wire::from(state.scheduler_config())), json!({"CreateIndex": index, "ModifyIndex": index}));
        Ok(View::at(index, json!({"SchedulerConfig": config, "Index": index})))
    })
    .await
}

/// A `cas` that does not match is no error in Nomad: the reply says that nothing was updated.
pub async fn configure(call: Call, body: Bytes) -> Result {
    let (config, expected) = (SchedulerConfig::try_from(decode::<Wire>(&body)?)?, call.params.number("cas")?);
    let _turn = TURN.lock().await;
    let found = call.server.confirmed_state().await?.scheduler_config_index().unwrap_or(0);
    let matches = expected.is_none_or(|expected| expected == found);
    let index = if matches { call.server.submit(Command::ConfigureScheduler(config)).await? } else { found };
    Ok(call.reply(index, json!({"Updated": matches, "Index": index})))
}
