//! What submitting a job would do.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, State};
use pannier_model::*;
use pannier_scheduler::{GroupPreview, preview};
use pannier_server::new_id;
use serde_json::{Value, json};

use super::READ_JOB;
use super::submit::{admitted, examine, off_thread};
use crate::admit::failovers;
use crate::admit::job::bulleted;
use crate::call::Call;
use crate::error::Result;
use crate::{Agent, diff, wire};

pub async fn plan(State(agent): State<Arc<Agent>>, call: Call, Path(id): Path<String>, body: Bytes) -> Result {
    let (submission, verdict) = examine(agent, &call, body).await?;
    let mut job = admitted(verdict.job, Some(&id))?;
    call.server.seal_job(&mut job, true).await?;
    let (job, state) = (Arc::new(job), call.server.state());
    let index = state.index();
    let caller = call.clone();
    let body = off_thread(move || {
        let preview = preview(&state, job.clone(), pannier_host::wall_clock(), &mut Dice::new(new_id()))?;
        // The others are counted, but not shown.
        let preempted = preview.preempted.iter().filter(|alloc| caller.may(READ_JOB, &alloc.job.spec.namespace));
        let preempted = wire::alloc::entries(&state, preempted);
        let stored = state.job(&job.key()).map(|record| &record.current);
        let diff = submission.diff.then(|| {
            let mut diff = diff::between(stored.map(|stored| (&*stored.spec, stored.stopped)), (&job, false));
            diff::annotate(&mut diff, &preview);
            diff
        });
        let updates = preview.groups.iter().map(|(name, counts)| (name.to_string(), updates(counts)));
        let failovers = failovers::of(&job, &state);
        let warnings = [verdict.warnings, failovers.warnings].concat();
        Ok(json!({
            "Annotations": {
                "DesiredTGUpdates": Value::from_iter(updates),
                "PreemptedAllocs": (!preempted.is_empty()).then_some(preempted),
            },
            "FailedTGAllocs": wire::job::failures(&preview.unplaced),
            "JobModifyIndex": stored.map_or(0, |stored| stored.index),
            "CreatedEvals": null,
            "Diff": diff,
            "NextPeriodicLaunch": wire::time(preview.next_launch),
            "Warnings": bulleted("warning", &warnings),
            "Failovers": failovers.others,
            "Index": index,
        }))
    });
    Ok(call.reply(index, body.await?))
}

fn updates(counts: &GroupPreview) -> Value {
    json!({
        "Ignore": counts.untouched,
        "Place": counts.created,
        "Migrate": counts.migrated,
        "Stop": counts.stopped,
        "InPlaceUpdate": counts.updated_in_place,
        "DestructiveUpdate": counts.replaced,
        "Canary": counts.canaries,
        "Preemptions": counts.preemptions,
    })
}
