//! Workload identities, in a task's environment and files.

use std::sync::Arc;
use std::time::Duration;

use pannier_host::wall_clock;
use pannier_model::{ChangeMode, Secret, Task, TaskEventKind, Timestamp, WorkloadIdentity};
use pannier_node_core::Setback;
use pannier_protocol::{Credential, Wanted};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::{Change, Site, setback};
use crate::leader::petition;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Those that the task asked to see, each with its name in a petition.
fn shown(task: &Task) -> impl Iterator<Item = (&str, &WorkloadIdentity)> {
    let all = task.identity.iter().map(|own| ("", own)).chain(task.identities.iter().map(|each| (&*each.name, each)));
    all.filter(|(_, identity)| identity.env || identity.file)
}

pub(super) fn variables(site: &Site) -> Vec<(String, String)> {
    let memo = site.memo.contents.borrow();
    let variable = |name: &str| {
        let suffix = if name.is_empty() { String::new() } else { format!("_{name}") };
        Some((format!("NOMAD_TOKEN{suffix}"), memo.identities.get(name)?.0.0.clone()))
    };
    shown(site.placed().task).filter(|(_, identity)| identity.env).filter_map(|(name, _)| variable(name)).collect()
}

/// The one that the task has, until half its time is over.
async fn current(site: &Site, name: &str) -> Result<(Secret, Option<Timestamp>), String> {
    let held = site.memo.contents.borrow().identities.get(name).cloned();
    if let Some(held) = held.filter(|(_, due)| due.is_none_or(|due| wall_clock() < due)) {
        return Ok(held);
    }
    let Credential::Identity { token, expires_at } =
        petition(&site.shell, &site.launch.key, Wanted::Identity(name.into())).await?
    else {
        return Err("the servers sent another kind of token".into());
    };
    let now = wall_clock();
    let fresh = (token, expires_at.map(|end| now + (end - now).over(2).max(RETRY_PAUSE.into())));
    site.memo.edit(|memo| drop(memo.identities.insert(name.into(), fresh.clone())));
    Ok(fresh)
}

/// For the node's own requests on the task's behalf. It is empty if the servers are away, and those then fail.
pub(super) async fn own(site: &Site) -> Secret {
    current(site, "").await.unwrap_or_default().0
}

/// Returns when to do it again.
async fn supply(site: &Site, name: &str, identity: &WorkloadIdentity) -> Result<Option<Timestamp>, String> {
    let (token, due) = loop {
        match current(site, name).await {
            Ok(found) => break found,
            Err(why) => {
                site.awaits(TaskEventKind::Setup, "a workload identity".into(), "the servers sign one", Some(why))
            }
        }
        sleep(RETRY_PAUSE).await;
    };
    site.stop_awaiting();
    let path = match (&*identity.filepath, name) {
        ("", "") => "secrets/nomad_token".into(),
        ("", name) => format!("secrets/nomad_{name}.jwt"),
        (path, _) => path.into(),
    };
    if identity.file {
        site.write_secret(&path, &token.0).await?;
    }
    Ok(due)
}

pub(super) async fn provide(
    site: &Arc<Site>,
    keepers: &mut JoinSet<()>,
    changes: &mpsc::UnboundedSender<Change>,
) -> Result<(), Setback> {
    for (name, identity) in shown(site.placed().task) {
        let mut due =
            supply(site, name, identity).await.map_err(|why| setback(TaskEventKind::SetupFailure, why, true))?;
        let site = site.clone();
        let name = name.to_owned();
        let identity = identity.clone();
        let changes = changes.clone();
        keepers.spawn(async move {
            while let Some(moment) = due {
                sleep((moment - wall_clock()).to_std()).await;
                match supply(&site, &name, &identity).await {
                    Ok(next) => due = next,
                    Err(why) => return site.note(TaskEventKind::Setup, why),
                }
                let mode = identity.change_mode.unwrap_or(ChangeMode::Noop);
                let signal = identity.change_signal.clone();
                let _stopped = changes.send(
                    Change { mode, is_rolling: false, signal, script: None, why: "Identity renewed".into() }
                        .owed(&site),
                );
            }
        });
    }
    Ok(())
}
