//! Jobs, evaluations and deployments.

use pannier_model::*;
use pannier_state::State;
use serde_json::{Value, json};

use super::{merged, or_empty, redacted, time};

/// Also a version whose job has been purged.
pub fn job(state: &State, version: &JobVersion) -> Value {
    let mut spec = Job::clone(&version.spec);
    let volumes = spec.task_groups.iter_mut().flat_map(|group| group.volumes.values_mut());
    for options in volumes.filter_map(|volume| volume.mount_options.as_mut()) {
        *options = redacted(options);
    }
    let record = state.job(&spec.key()).filter(|record| record.current.create_index == version.create_index);
    let current = record.filter(|record| record.current.index == version.index);
    let owned = json!({
        "Stop": version.stopped,
        "ParentID": "",
        "Dispatched": false,
        "Payload": null,
        "Status": record.map_or(JobStatus::Dead, |record| state.job_status(record)),
        "StatusDescription": "",
        "Stable": record.is_some_and(|record| record.stable.contains(&version.version)),
        "Version": version.version,
        "SubmitTime": version.submitted_at,
        "CreateIndex": version.create_index,
        "ModifyIndex": current.map_or(version.index, |record| record.modify_index),
        "JobModifyIndex": version.index,
    });
    merged(json!(spec), owned)
}

pub fn job_entry(state: &State, record: &JobRecord) -> Value {
    let (version, spec) = (&record.current, &record.current.spec);
    json!({
        "ID": spec.id,
        "ParentID": "",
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
    json!({
        "JobID": record.current.spec.id,
        "Namespace": record.current.spec.namespace,
        "Summary": Value::from_iter(groups),
        "Children": {"Pending": 0, "Running": 0, "Dead": 0},
        "CreateIndex": record.current.create_index,
        "ModifyIndex": record.modify_index,
    })
}

pub fn eval(eval: &Evaluation) -> Value {
    let each_group = |show: fn(&Unplaced) -> Value| {
        Value::from_iter(eval.unplaced.iter().map(|(group, why)| (group.to_string(), show(why))))
    };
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
        "FailedTGAllocs": (!eval.unplaced.is_empty()).then(|| each_group(metrics)),
        "QueuedAllocations": each_group(|why| why.count.into()),
        "CreateIndex": eval.create_index,
        "ModifyIndex": eval.modify_index,
        "CreateTime": eval.created_at,
        "ModifyTime": eval.modified_at,
    })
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
            "AutoRevert": false,
            "Promoted": false,
            "DesiredCanaries": 0,
            "PlacedCanaries": null,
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
