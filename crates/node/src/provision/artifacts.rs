//! A task's artifacts, each downloaded once for its allocation.

use std::collections::BTreeMap;

use pannier_artifact::{Request, fetch};
use pannier_model::TaskEventKind;
use pannier_node_core::Setback;

use super::{Site, setback};

pub(super) async fn download(site: &Site) -> Result<(), Setback> {
    let task = site.placed().task;
    let has_started = site.launch.record.report.tasks.get(&task.name).is_some_and(|state| state.started_at.is_some());
    if task.artifacts.is_empty() || has_started {
        return Ok(());
    }
    site.note(TaskEventKind::Downloading, "Client is downloading artifacts");
    let failure = |why: String, may_retry| setback(TaskEventKind::DownloadFailure, why, may_retry);
    for artifact in &task.artifacts {
        let place = site.confine(&artifact.relative_dest).map_err(|why| failure(why, false))?;
        let request = site.with_environment(|environment| {
            let expand =
                |map: &BTreeMap<String, String>| map.iter().map(|(k, v)| (k.clone(), environment.expand(v))).collect();
            let user = Some(environment.expand(&task.user)).filter(|user| artifact.chown && !user.is_empty());
            Ok(Request {
                source: environment.expand(&artifact.getter_source),
                destination: place.relative.to_string_lossy().into_owned(),
                mode: artifact.getter_mode,
                options: expand(&artifact.getter_options),
                headers: expand(&artifact.getter_headers),
                is_insecure: artifact.getter_insecure,
                owner: user
                    .map(|user| pannier_driver::host_ids(&user))
                    .transpose()
                    .map_err(|it| failure(it.message, false))?,
            })
        })?;
        let fetched = fetch(&request, &site.alloc_dir, &place.root, &site.shell.config.artifacts).await;
        fetched.map_err(|error| failure(error.to_string(), error.is_retryable()))?;
    }
    Ok(())
}
