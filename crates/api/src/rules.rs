//! What the routes ask of their callers, where several ask the same.

use pannier_acl::Place::{Alloc, Body, Query, ScalingPolicy};
use pannier_acl::Rule::{self, AllOf, AnyOf, In, Workload};
use pannier_model::NamespaceRight::{
    AllocLifecycle, CreateHostVolume, DeleteHostVolume, ListJobs, ListScalingPolicies, ListVolume, MountVolume,
    PurgeJob, ReadFs, ReadHostVolume, ReadJob, ReadLogs, ReadScalingPolicy, ReadVolume, RegisterHostVolume, SubmitJob,
    WriteHostVolume, WriteVolume,
};
use pannier_model::{Area, Level};

pub const AGENT_READ: Rule = Rule::Area(Area::Agent, Level::Read);
pub const AGENT_WRITE: Rule = Rule::Area(Area::Agent, Level::Write);
pub const NODE_READ: Rule = Rule::Area(Area::Node, Level::Read);
pub const NODE_WRITE: Rule = Rule::Area(Area::Node, Level::Write);
pub const OPERATOR_READ: Rule = Rule::Area(Area::Operator, Level::Read);
pub const OPERATOR_WRITE: Rule = Rule::Area(Area::Operator, Level::Write);
pub const PLUGIN_LIST: Rule = Rule::Area(Area::Plugin, Level::List);
pub const PLUGIN_READ: Rule = Rule::Area(Area::Plugin, Level::Read);
pub const EXPLAIN_NODE: Rule = AllOf(&[NODE_READ, OPERATOR_READ]);

pub const LIST_JOBS: Rule = In(Query, &[ListJobs]);
pub const READ_JOB: Rule = In(Query, &[ReadJob]);
pub const PURGE_JOB: Rule = In(Query, &[SubmitJob, PurgeJob]);
pub const READ_ALLOC: Rule = In(Alloc, &[ReadJob]);
pub const READ_FILES: Rule = In(Alloc, &[ReadFs]);
pub const READ_LOGS: Rule = In(Alloc, &[ReadLogs, ReadFs]);
pub const READ_SERVICES: Rule = AnyOf(&[READ_JOB, Workload]);
pub const LIST_POLICIES: Rule = AnyOf(&[In(Query, &[ListScalingPolicies]), AllOf(&[LIST_JOBS, READ_JOB])]);
pub const READ_POLICY: Rule = In(ScalingPolicy, &[ReadScalingPolicy, ReadJob]);
pub const LIST_VOLUMES: Rule = In(Query, &[ListVolume, ReadVolume, MountVolume, ListJobs]);
pub const READ_VOLUME: Rule = In(Query, &[ReadVolume, MountVolume, ReadJob]);
pub const WRITE_VOLUME: Rule = AllOf(&[In(Query, &[WriteVolume]), PLUGIN_READ]);
/// A restore or a move also stops whoever has the volume.
pub const REPLACE_DISK: Rule = AllOf(&[WRITE_VOLUME, In(Query, &[AllocLifecycle])]);
pub const SUBMIT_VOLUME: Rule = AllOf(&[In(Body, &[WriteVolume]), PLUGIN_READ]);
pub const READ_HOST_VOLUME: Rule = In(Query, &[ReadHostVolume, CreateHostVolume, RegisterHostVolume, WriteHostVolume]);
pub const CREATE_HOST_VOLUME: Rule = In(Body, &[CreateHostVolume, RegisterHostVolume, WriteHostVolume]);
pub const REGISTER_HOST_VOLUME: Rule = In(Body, &[RegisterHostVolume, WriteHostVolume]);
pub const DELETE_HOST_VOLUME: Rule = In(Query, &[DeleteHostVolume, WriteHostVolume]);
