//! The files that jobs were read from, which editors and Terraform read back.

use axum::extract::Path;
use pannier_model::{Index, Job, JobKey, JobSource, MountOptions};
use pannier_state::Command;
use pannier_wire as wire;

use super::jobs::find;
use crate::call::{Call, View};
use crate::error::Error;
use crate::reply::Answer;

const BYTES_MAX: usize = 1 << 20;

/// Whether the text could show what the job's own routes redact or drop.
pub fn may_hold_secrets(job: &Job, source: &JobSource) -> bool {
    let has_flags = |options: &Option<MountOptions>| options.as_ref().is_some_and(|it| !it.mount_flags.is_empty());
    let has_secrets = job.task_groups.iter().flat_map(|group| group.volumes.values()).any(|volume| {
        let recipe = volume.create.as_ref();
        has_flags(&volume.mount_options)
            || recipe.is_some_and(|it| has_flags(&it.mount_options) || !it.plugin_secrets.is_empty())
    });
    let sets_token = |name: &str| {
        // `VAULT_TOKEN` in a task's script is the environment's, and JSON may spell an unset field.
        source.source.match_indices(name).any(|(at, _)| {
            let value = source.source[at + name.len()..].trim_start_matches(['"', ' ', '\t']).strip_prefix(['=', ':']);
            value.map(str::trim_start).is_some_and(|value| !value.starts_with("null") && !value.starts_with("\"\""))
        })
    };
    has_secrets
        || ["vault_token", "consul_token", "VaultToken", "ConsulToken", "vaulttoken", "consultoken"]
            .into_iter()
            .any(sets_token)
}

/// The job is registered by now, so a failure is only a warning.
pub async fn keep(call: &Call, job: &JobKey, registered: Index, source: JobSource) -> Option<String> {
    let flags = source.variable_flags.iter().flatten().map(|(name, value)| name.len() + value.len());
    if source.source.len() + source.variables.len() + source.format.len() + flags.sum::<usize>() > BYTES_MAX {
        return Some(format!("the job's source is not kept, since it is larger than {} MiB", BYTES_MAX >> 20));
    }
    let state = call.server.state();
    if state.job(job).and_then(|job| job.sources.get(&job.current.version)).is_some_and(|kept| **kept == source) {
        return None;
    }
    let kept = call.server.submit(Command::KeepSource { job: job.clone(), registered, source: source.into() }).await;
    kept.err().map(|error| format!("the job's source is not kept: {error}"))
}

pub async fn submission(call: Call, Path(id): Path<String>) -> Answer<wire::JobFile> {
    let key = JobKey::new(call.namespace()?, id);
    let version = call.params.number("version")?;
    let version = version.ok_or_else(|| Error::invalid("the parameter \"version\" is required"))?;
    call.read(|state| {
        let job = find(state, &key)?;
        let found = job.versions().find(|each| each.version == version).and_then(|asked| {
            // A stop or a revert makes a version of the same file.
            let mut alike = job.versions().filter(|each| each.version <= version && each.spec == asked.spec);
            Some((asked, alike.find_map(|each| job.sources.get(&each.version))?))
        });
        let (asked, source) = found.ok_or_else(|| Error::not_found("job source"))?;
        let file = wire::JobFile {
            source: JobSource::clone(source),
            job: key.id.clone(),
            namespace: key.namespace.clone(),
            version,
            job_modify_index: asked.index,
        };
        Ok(View::at(job.modify_index, file))
    })
    .await
}
