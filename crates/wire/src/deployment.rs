//! Evaluations and deployments.

use std::collections::BTreeMap;

use pannier_model::{
    AllocId, DeploymentId, DeploymentStatus, EvalId, EvalStatus, GroupName, Index, JobId, JobType, Namespace, NodeId,
    Span, Timestamp,
};

use crate::record::records;
use crate::spelling::{Indexes, OrEmpty, OrNull, Time};

records! {
    /// A record of one look that the scheduler took at a job.
    Evaluation [indexes: Indexes] {
        id as "ID": EvalId,
        namespace: Namespace,
        job as "JobID": JobId,
        job_modify_index: Index,
        job_type as "Type": JobType,
        priority: u32,
        triggered_by: String,
        node as "NodeID": OrEmpty<NodeId>,
        deployment as "DeploymentID": OrEmpty<DeploymentId>,
        status: EvalStatus,
        status_description: String,
        next_eval: OrEmpty<EvalId>,
        previous_eval: OrEmpty<EvalId>,
        blocked_eval: OrEmpty<EvalId>,
        failures as "FailedTGAllocs": OrNull<BTreeMap<GroupName, PlacementFailure>>,
        queued_allocations: BTreeMap<GroupName, u32>,
        create_time: Timestamp,
        modify_time: Timestamp,
        /// Only on request.
        #[serde(skip_serializing_if = "Option::is_none")]
        related_evals: Option<Vec<Evaluation>>,
    }

    /// Why some of a group's allocations fit nowhere.
    PlacementFailure {
        nodes_evaluated: u32,
        /// By datacenter.
        nodes_available: BTreeMap<String, u32>,
        nodes_filtered: u32,
        constraint_filtered: BTreeMap<String, u32>,
        nodes_exhausted: u32,
        dimension_exhausted: BTreeMap<String, u32>,
        /// How many more than one there are.
        coalesced_failures: u32,
    }

    /// How many evaluations there are.
    EvalCount {
        count: usize,
    }

    /// Takes either the IDs or the filter.
    EvalDeletion {
        ids as "EvalIDs": Vec<String>,
        filter: String,
    }

    /// How many were deleted.
    EvalsDeleted {
        count: usize,
        index: Index,
    }

    /// The rollout of one version of a job.
    Deployment [indexes: Indexes] {
        id as "ID": DeploymentId,
        namespace: Namespace,
        job as "JobID": JobId,
        job_version: u64,
        job_modify_index: Index,
        job_spec_modify_index: Index,
        job_create_index: Index,
        is_multiregion: bool,
        task_groups: BTreeMap<GroupName, GroupProgress>,
        status: DeploymentStatus,
        status_description: String,
    }

    /// How far one group has got.
    GroupProgress {
        desired_total: u32,
        placed_allocs: u32,
        healthy_allocs: u32,
        unhealthy_allocs: u32,
        progress_deadline: Span,
        require_progress_by: Time,
        auto_revert: bool,
        auto_promote: bool,
        promoted: bool,
        desired_canaries: u32,
        placed_canaries: OrNull<Vec<AllocId>>,
    }

    /// What an operator does to a deployment. Each endpoint reads its own fields.
    SteerRequest {
        deployment as "DeploymentID": Option<String>,
        all: bool,
        groups: Vec<GroupName>,
        pause: bool,
        healthy as "HealthyAllocationIDs": Vec<String>,
        unhealthy as "UnhealthyAllocationIDs": Vec<String>,
    }

    /// What came of it.
    Steered {
        eval as "EvalID": EvalId,
        eval_create_index: Index,
        deployment_modify_index: Index,
        reverted_job_version: Option<u64>,
        index: Index,
    }
}
