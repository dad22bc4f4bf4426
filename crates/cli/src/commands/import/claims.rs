//! Whether Nomad still uses a job's disks. Neither cluster knows of the other's claims, so this is the only check.

use std::collections::BTreeSet;

use pannier_model::{Job, VolumeKey, VolumeType};
use pannier_wire::endpoint;
use serde_json::Value;

use super::json::Fields;
use super::kind::Kind;
use super::nomad::Nomad;
use crate::client::Client;
use crate::error::{Error, Result};

/// Nomad keeps a claim in three places, which may disagree.
pub(super) fn is_claimed(volume: &Value) -> bool {
    let has_entries = |key| volume[key].as_object().is_some_and(|claims| !claims.is_empty());
    let has_ended = |alloc: &Value| ["complete", "failed"].contains(&alloc.str("ClientStatus"));
    has_entries("WriteAllocs") || has_entries("ReadAllocs") || !volume["Allocations"].items().iter().all(has_ended)
}

fn volumes_of(job: &Value) -> Result<BTreeSet<VolumeKey>> {
    let job = Job::from_wire(job.clone()).map_err(|errors| Error::input(errors.to_string()))?;
    let mut found = BTreeSet::new();
    for group in &job.task_groups {
        for request in group.volumes.values().filter(|request| request.volume_type == VolumeType::Csi) {
            let slots = if request.per_alloc { group.count } else { 1 };
            found.extend((0..slots).map(|slot| VolumeKey::new(job.namespace.clone(), request.source_for(slot))));
        }
    }
    Ok(found)
}

/// Fails, with the reason, unless Nomad has let go of every disk of the job, and will not take one again.
pub(super) async fn check(nomad: &Nomad, pannier: &Client, job: &Value) -> Result {
    let wanted = volumes_of(job)?;
    if wanted.is_empty() {
        return Ok(());
    }
    let unknown = |error| {
        Error::input(format!("Nomad cannot say whether it still uses the job's volumes. {}", Error::Call(error)))
    };
    let listed = nomad.list(Kind::Volume).await.map_err(unknown)?;
    for key in wanted {
        let ours = pannier.within(&key.namespace).call(endpoint::VOLUME, [&key.id]).read().await;
        let ours =
            ours.map_err(|error| Error::input(format!("its volume {key} is not registered. {}", Error::Call(error))))?;
        // One disk may have several IDs, in any namespace, and its plugin another name here. A list leaves out what the
        // token may not see, so the volume of the same name is asked for in any case.
        let same = listed.items().iter().filter(|theirs| theirs.str("ExternalID") == ours.entry.external_id.as_str());
        let same = same.map(|theirs| VolumeKey::new(theirs.str("Namespace"), theirs.str("ID")));
        for theirs in same.chain([key]).collect::<BTreeSet<_>>() {
            match nomad.get(Kind::Volume, &theirs.namespace, &theirs.id).await {
                Ok(volume) if is_claimed(&volume) => {
                    let remedy = "stop its job in Nomad, and wait until `nomad volume status` shows it free";
                    return Err(Error::input(format!(
                        "Nomad still has a claim on volume {theirs}, so it would get two writers; {remedy}"
                    )));
                }
                Err(error) if !is_absent(&error) => return Err(unknown(error)),
                _ => {}
            }
        }
    }
    // Between two allocations it holds no claim.
    match nomad.get(Kind::Job, job.str("Namespace"), job.str("ID")).await {
        Ok(theirs) if theirs["Status"] != "dead" => {
            Err(Error::input("it is not stopped in Nomad, which could claim its volumes again"))
        }
        Err(error) if !is_absent(&error) => Err(unknown(error)),
        _ => Ok(()),
    }
}

pub(super) fn is_absent(error: &pannier_client::Error) -> bool {
    error.status() == Some(reqwest::StatusCode::NOT_FOUND)
}
