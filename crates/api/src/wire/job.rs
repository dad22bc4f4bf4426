//! Jobs, evaluations and deployments.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pannier_explain::Explainer;
use pannier_model::*;
use pannier_scheduler::next_launch;
use pannier_state::State;
use serde_json::{Value, json};

use super::scaling::Policy;
use super::{REDACTED, merged, or_empty, redacted, time};

/// Also a version whose job has been purged.
pub fn job(state: &State, version: &JobVersion) -> Value {
    let mut spec = Job::clone(&version.spec);
    let volumes = spec.task_groups.iter_mut().flat_map(|group| group.volumes.values_mut());
    for VolumeRequest { mount_options, create, .. } in volumes {
        *mount_options = mount_options.as_ref().map(redacted);
        if let Some(recipe) = create {
            recipe.mount_options = recipe.mount_options.as_ref().map(redacted);
            recipe.plugin_secrets.values_mut().for_each(|value| *value = REDACTED.into());
        }
    }
    let record = state.job(&spec.key()).filter(|record| record.current.create_index == version.create_index);
    let current = record.filter(|record| record.current.index == version.index);
    let dispatch = version.origin.as_ref().and_then(|origin| origin.dispatch.as_ref());
    let owned = json!({
        "Stop": version.stopped,
        "ParentID": parent_id(version),
        "Dispatched": dispatch.is_some(),
        "DispatchIdempotencyToken": or_empty(dispatch.map(|dispatch| &dispatch.idempotency_token)),
        "Payload": dispatch.filter(|it| !it.payload.is_empty()).map(|it| BASE64_STANDARD.encode(&it.payload)),
        "NextPeriodicLaunch": current.and_then(next_launch).map(time),
        "Status": record.map_or(JobStatus::Dead, |record| state.job_status(record)),
        "StatusDescription": "",
        "Stable": record.is_some_and(|record| record.stable.contains(&version.version)),
        "Version": version.version,
        "SubmitTime": version.submitted_at,
        "CreateIndex": version.create_index,
        "ModifyIndex": current.map_or(version.index, |record| record.modify_index),
        "JobModifyIndex": version.index,
    });
    let mut job = merged(json!(spec), owned);
    for (at, policy) in spec.task_groups.iter().enumerate().filter_map(|(at, it)| Some((at, Policy::of(version, it)?)))
    {
        job["TaskGroups"][at]["Scaling"] = policy.detail();
    }
    job
}

fn parent_id(version: &JobVersion) -> String {
    or_empty(version.origin.as_ref().map(|origin| &origin.parent))
}

pub fn job_entry(state: &State, record: &JobRecord) -> Value {
    let (version, spec) = (&record.current, &record.current.spec);
    json!({
        "ID": spec.id,
        "ParentID": parent_id(version),
        "Name": spec.name,
        "Namespace": spec.namespace,
        "Datacenters": spec.datacenters,
        "NodePool": spec.node_pool,
        "Type": spec.job_type,
        "Priority": spec.priority,
        "Periodic": spec.periodic.is_some(),
        "ParameterizedJob": spec.parameterized.is_some(),
        "Stop": version.stopped,
        "Status": state.job_status(record),
        "StatusDescription": "",
        "JobSummary": summary(state, record),
        "Meta": spec.meta,
        "CreateIndex": version.create_index,
        "ModifyIndex": record.modify_index,
        "JobModifyIndex": version.index,
        "SubmitTime": version.submitted_at,
    })
}

/// It takes a look at each of the job's allocations, so a list has it only on request.
pub fn job_entry_with_health(state: &State, record: &JobRecord) -> Value {
    let health = Explainer::new(state, pannier_host::wall_clock()).job_health(record);
    merged(job_entry(state, record), json!({"Health": health}))
}

pub fn summary(state: &State, record: &JobRecord) -> Value {
    let groups = state.job_summary(record).into_iter().map(|(name, group)| {
        let counts = json!({
            "Queued": group.queued,
            "Starting": group.starting,
            "Running": group.running,
            "Complete": group.complete,
            "Failed": group.failed,
            "Lost": group.lost,
            "Unknown": group.unknown,
        });
        (name.to_string(), counts)
    });
    let children: Vec<_> = state.children_of(&record.current.spec.key()).map(|child| state.job_status(child)).collect();
    let count = |status| children.iter().filter(|each| **each == status).count();
    json!({
        "JobID": record.current.spec.id,
        "Namespace": record.current.spec.namespace,
        "Summary": Value::from_iter(groups),
        "Children": {"Pending": count(JobStatus::Pending), "Running": count(JobStatus::Running), "Dead": count(JobStatus::Dead)},
        "CreateIndex": record.current.create_index,
        "ModifyIndex": record.modify_index,
    })
}

pub fn eval(eval: &Evaluation) -> Value {
    json!({
        "ID": eval.id,
        "Namespace": eval.job.namespace,
        "JobID": eval.job.id,
        "JobModifyIndex": eval.job_index,
        "Type": eval.job_type,
        "Priority": eval.priority,
        "TriggeredBy": eval.trigger,
        "NodeID": "",
        "DeploymentID": or_empty(eval.deployment),
        "Status": eval.status,
        "StatusDescription": "",
        "NextEval": "",
        "PreviousEval": "",
        "BlockedEval": or_empty(eval.blocked),
        "FailedTGAllocs": failures(&eval.unplaced),
        "QueuedAllocations": Value::from_iter(eval.unplaced.iter().map(|(group, why)| (group.to_string(), why.count))),
        "CreateIndex": eval.create_index,
        "ModifyIndex": eval.modify_index,
        "CreateTime": eval.created_at,
        "ModifyTime": eval.modified_at,
    })
}

pub fn failures(unplaced: &BTreeMap<GroupName, Unplaced>) -> Option<Value> {
    (!unplaced.is_empty()).then(|| unplaced.iter().map(|(group, why)| (group.to_string(), metrics(why))).collect())
}

fn metrics(why: &Unplaced) -> Value {
    json!({
        "NodesEvaluated": why.nodes_evaluated(),
        "NodesAvailable": why.nodes_available,
        "NodesFiltered": why.filtered.values().sum::<u32>(),
        "ConstraintFiltered": why.filtered,
        "NodesExhausted": why.exhausted.values().sum::<u32>(),
        "DimensionExhausted": why.exhausted,
        "CoalescedFailures": why.count.saturating_sub(1),
    })
}

pub fn deployment(deployment: &Deployment) -> Value {
    let groups = deployment.groups.iter().map(|(name, group)| {
        let progress = json!({
            "DesiredTotal": group.desired,
            "PlacedAllocs": group.placed,
            "HealthyAllocs": group.healthy,
            "UnhealthyAllocs": group.unhealthy,
            "ProgressDeadline": group.progress_deadline,
            "RequireProgressBy": time(group.progress_by),
            "AutoRevert": group.auto_revert,
            "AutoPromote": group.auto_promote,
            "Promoted": group.promoted,
            "DesiredCanaries": group.desired_canaries,
            "PlacedCanaries": (!group.canaries.is_empty()).then_some(&group.canaries),
        });
        (name.to_string(), progress)
    });
    json!({
        "ID": deployment.id,
        "Namespace": deployment.job.namespace,
        "JobID": deployment.job.id,
        "JobVersion": deployment.job_version,
        "JobModifyIndex": deployment.job_index,
        "JobSpecModifyIndex": deployment.job_index,
        "JobCreateIndex": deployment.job_create_index,
        "IsMultiregion": false,
        "TaskGroups": Value::from_iter(groups),
        "Status": deployment.status,
        "StatusDescription": deployment.description,
        "CreateIndex": deployment.create_index,
        "ModifyIndex": deployment.modify_index,
    })
}
