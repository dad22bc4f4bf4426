//! What submitting a job would do.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, State};
use pannier_model::Dice;
use pannier_scheduler::{GroupPreview, preview};
use pannier_server::new_id;
use pannier_wire as wire;

use super::submit::{admitted, examine, off_thread};
use crate::admit::failovers;
use crate::admit::job::bulleted;
use crate::agent::Agent;
use crate::call::Call;
use crate::reply::Answer;
use crate::rules::READ_JOB;
use crate::{diff, render};

pub async fn plan(
    State(agent): State<Arc<Agent>>,
    call: Call,
    Path(id): Path<String>,
    body: Bytes,
) -> Answer<wire::Plan> {
    let (submission, verdict) = examine(agent, &call, body).await?;
    let mut job = admitted(verdict.job, Some(&id))?;
    call.server.seal_job(&mut job, true).await?;
    let job = Arc::new(job);
    let state = call.server.state();
    let index = state.index();
    let caller = call.clone();
    let body = off_thread(move || {
        let preview = preview(&state, job.clone(), pannier_host::wall_clock(), &mut Dice::new(new_id()))?;
        // The others are counted, but not shown.
        let preempted = preview.preempted.iter().filter(|alloc| caller.may(READ_JOB, &alloc.job.spec.namespace));
        let preempted = render::alloc::entries(&state, preempted);
        let stored = state.job(&job.key()).map(|record| &record.current);
        let diff = submission.request.diff.then(|| {
            let mut diff = diff::between(stored.map(|stored| (&*stored.spec, stored.stopped)), (&job, false));
            diff::annotate(&mut diff, &preview);
            diff
        });
        let updates = preview.groups.iter().map(|(name, counts)| (name.clone(), updates(counts)));
        let failovers = failovers::of(&job, &state);
        let warnings = [verdict.warnings, failovers.warnings].concat();
        Ok(wire::Plan {
            annotations: wire::PlanAnnotations { updates: updates.collect(), preempted_allocs: preempted.into() },
            failures: render::job::failures(&preview.unplaced),
            job_modify_index: stored.map_or(0, |stored| stored.index),
            created_evals: Vec::new().into(),
            diff,
            next_periodic_launch: preview.next_launch.into(),
            warnings: bulleted("warning", &warnings),
            failovers: failovers.others,
            index,
        })
    });
    Ok(call.reply(index, body.await?))
}

fn updates(counts: &GroupPreview) -> wire::GroupUpdates {
    wire::GroupUpdates {
        ignore: counts.untouched,
        place: counts.created,
        migrate: counts.migrated,
        stop: counts.stopped,
        in_place_update: counts.updated_in_place,
        destructive_update: counts.replaced,
        canary: counts.canaries,
        preemptions: counts.preemptions,
    }
}
