//! The scheduler's configuration.

use axum::body::Bytes;
use pannier_model::{Preemption, SchedulerAlgorithm, SchedulerConfig};
use pannier_state::Command;
use pannier_wire as wire;
use pannier_wire::{PreemptionSettings, SchedulerSettings};
use tokio::sync::Mutex;

use crate::body::decode;
use crate::call::{Call, View};
use crate::error::{Error, Result};
use crate::reply::Answer;

/// Every change passes through the leader's API, so taking turns here makes `cas` atomic.
static TURN: Mutex<()> = Mutex::const_new(());

fn shown(config: SchedulerConfig) -> SchedulerSettings {
    let Preemption { system, sysbatch, batch, service } = config.preemption;
    SchedulerSettings {
        scheduler_algorithm: config.algorithm.to_string(),
        memory_oversubscription_enabled: config.oversubscribes_memory,
        preemption_config: PreemptionSettings { system, sysbatch, batch, service },
        reject_job_registration: config.rejects_jobs,
        pause_eval_broker: false,
    }
}

fn admitted(settings: SchedulerSettings) -> Result<SchedulerConfig> {
    if settings.pause_eval_broker {
        return Err(Error::invalid("PauseEvalBroker is not supported: evaluations are not queued"));
    }
    let algorithm = match settings.scheduler_algorithm.as_str() {
        "" => SchedulerAlgorithm::default(),
        word => word.parse().map_err(|error| Error::invalid(format_args!("the scheduler algorithm {error}")))?,
    };
    let PreemptionSettings { system, sysbatch, batch, service } = settings.preemption_config;
    let preemption = Preemption { system, sysbatch, batch, service };
    Ok(SchedulerConfig {
        algorithm,
        oversubscribes_memory: settings.memory_oversubscription_enabled,
        preemption,
        rejects_jobs: settings.reject_job_registration,
    })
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

pub async fn configuration(call: Call) -> Answer<wire::SchedulerConfiguration> {
    call.read(|state| {
        let index = state.scheduler_config_index().unwrap_or(0);
        let stored = wire::StoredSchedulerSettings {
            settings: shown(state.scheduler_config()),
            indexes: wire::Indexes::new(index, index),
        };
        Ok(View::at(index, wire::SchedulerConfiguration { scheduler_config: stored, index }))
    })
    .await
}

/// A `cas` that does not match is no error in Nomad: the reply says that nothing was updated.
pub async fn configure(call: Call, body: Bytes) -> Answer<wire::SchedulerUpdate> {
    let config = admitted(decode(&body)?)?;
    let expected = call.params.number("cas")?;
    let _turn = TURN.lock().await;
    let found = call.server.confirmed_state().await?.scheduler_config_index().unwrap_or(0);
    let matches = expected.is_none_or(|expected| expected == found);
    let index = if matches { call.server.submit(Command::ConfigureScheduler(config)).await? } else { found };
    Ok(call.reply(index, wire::SchedulerUpdate { updated: matches, index }))
}
