//! Jobs, as they are read.

use std::collections::BTreeMap;

use pannier_model::{GroupName, Index, JobId, JobSource, JobStatus, JobType, Namespace, Properties, Timestamp};
use serde::{Serialize, Serializer};

use crate::answer::JobHealth;
use crate::diff::JobDiff;
use crate::record::records;
use crate::scaling::ScalingPolicy;
use crate::spelling::{Indexes, OrNull, Time};

records! {
    /// One version of a job.
    Job [#[serde(serialize_with = "without_groups")] spec: pannier_model::Job, indexes: Indexes] {
        task_groups: Vec<TaskGroup>,
        stop: bool,
        parent as "ParentID": String,
        dispatched: bool,
        dispatch_idempotency_token: String,
        /// In base64.
        payload: Option<String>,
        next_periodic_launch: Option<Time>,
        status: JobStatus,
        status_description: String,
        stable: bool,
        version: u64,
        version_tag: Option<pannier_model::VersionTag>,
        submit_time: Timestamp,
        job_modify_index: Index,
    }

    /// A group of a job.
    TaskGroup [#[serde(serialize_with = "without_scaling")] spec: pannier_model::TaskGroup] {
        scaling: Option<ScalingPolicy>,
    }

    /// A job, in a list.
    JobEntry [indexes: Indexes] {
        id as "ID": JobId,
        parent as "ParentID": String,
        name: String,
        namespace: Namespace,
        datacenters: Vec<String>,
        node_pool: String,
        job_type as "Type": JobType,
        priority: u32,
        periodic: bool,
        parameterized_job: bool,
        stop: bool,
        status: JobStatus,
        status_description: String,
        job_summary: JobSummary,
        meta: Properties,
        job_modify_index: Index,
        submit_time: Timestamp,
        /// Only on request, and only of a job that is meant to run or has failed.
        #[serde(skip_serializing_if = "Option::is_none")]
        health: Option<JobHealth>,
    }

    /// How many of a job's allocations and children are in each state.
    JobSummary [indexes: Indexes] {
        job as "JobID": JobId,
        namespace: Namespace,
        summary: BTreeMap<GroupName, GroupSummary>,
        children: ChildrenSummary,
    }

    /// Those of one group.
    GroupSummary {
        queued: u32,
        starting: u32,
        running: u32,
        complete: u32,
        failed: u32,
        lost: u32,
        unknown: u32,
    }

    /// Those that a periodic or parameterized job has launched.
    ChildrenSummary {
        pending: usize,
        running: usize,
        dead: usize,
    }

    /// Newest first, each with what it changed.
    JobVersions {
        versions: Vec<Job>,
        diffs: OrNull<Vec<JobDiff>>,
    }

    /// A command that a task names, for users to run in it.
    JobAction [action: pannier_model::TaskAction] {
        task_group_name: GroupName,
        task_name: pannier_model::TaskName,
    }

    /// The file that a version was read from.
    JobFile [source: JobSource] {
        job as "JobID": JobId,
        namespace: Namespace,
        version: u64,
        job_modify_index: Index,
    }
}

fn without_groups<S: Serializer>(spec: &pannier_model::Job, json: S) -> Result<S::Ok, S::Error> {
    without("TaskGroups", spec, json)
}

fn without_scaling<S: Serializer>(spec: &pannier_model::TaskGroup, json: S) -> Result<S::Ok, S::Error> {
    without("Scaling", spec, json)
}

/// For a key that the outer record has too, and which would otherwise be written twice.
fn without<S: Serializer>(key: &str, inner: &impl Serialize, json: S) -> Result<S::Ok, S::Error> {
    let mut fields = serde_json::to_value(inner).map_err(serde::ser::Error::custom)?;
    if let Some(fields) = fields.as_object_mut() {
        fields.remove(key);
    }
    fields.serialize(json)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_a_job_shares_with_its_spec_is_written_once() {
        let job = Job { task_groups: vec![TaskGroup::default()], ..Job::default() };
        let text = serde_json::to_string(&job).unwrap();
        assert_eq!(text.matches(r#""TaskGroups":"#).count(), 1, "{text}");
        assert_eq!(text.matches(r#""Scaling":"#).count(), 1, "{text}");
    }
}
