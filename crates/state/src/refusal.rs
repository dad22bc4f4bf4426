//! Why a command changed nothing.

use pannier_model::{
    Ability, AllocId, CallKind, DeploymentId, DiskId, Index, JobKey, JobType, NodeId, NodeLabel, PluginId, VolumeId,
    VolumeKey, size_text,
};

/// Why a command was not applied.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("job {0} not found")]
    UnknownJob(JobKey),
    #[error("allocation {0} not found")]
    UnknownAlloc(AllocId),
    #[error("job {0} has no version {1}")]
    UnknownVersion(JobKey, u64),
    #[error("deployment {0} not found")]
    UnknownDeployment(DeploymentId),
    #[error("node {0} not found")]
    UnknownNode(NodeId),
    #[error("volume {0} not found")]
    UnknownVolume(VolumeKey),
    #[error("no CSI plugin named {0:?} was found; run its job first")]
    UnknownPlugin(PluginId),
    #[error("Enforcing job modify index {expected}: {}", match found {
        Some(found) if *expected == 0 => format!("job already exists with job modify index {found}"),
        Some(found) => format!("job exists with conflicting job modify index: {found}"),
        None => "job does not exist".to_owned(),
    })]
    JobChanged { expected: Index, found: Option<Index> },
    #[error("job {job} is a {was} job, and its type cannot change; purge it first")]
    JobTypeChanged { job: JobKey, was: JobType },
    #[error("job {job} cannot {change} {kind}; purge it first")]
    JobKindChanged { job: JobKey, change: &'static str, kind: &'static str },
    #[error("cannot launch job {job}: {why}")]
    BadLaunch { job: JobKey, why: String },
    /// For a dispatch, this is the one that had the same token.
    #[error("job {0} was launched already")]
    Launched(JobKey),
    #[error("deployment {}: {why}", deployment.short())]
    BadSteering { deployment: DeploymentId, why: String },
    #[error("volume {volume} is disk {disk}, which cannot change; deregister it first")]
    DiskChanged { volume: VolumeKey, disk: DiskId },
    #[error("volume {volume} is in use by allocation {} ({name})", alloc.short())]
    VolumeInUse { volume: VolumeKey, alloc: AllocId, name: String },
    #[error("volume {volume} is still attached to node {node}")]
    VolumeAttached { volume: VolumeKey, node: NodeLabel },
    #[error("volume {other} is the same disk as {volume}, and would lose its data; deregister one of them first")]
    DiskShared { volume: VolumeKey, other: VolumeKey },
    #[error("volume {0} is being deleted")]
    VolumeDeleting(VolumeKey),
    #[error("the plugin may still be working on an earlier call to {1} volume {0}; try again once that has ended")]
    ErrandUnderWay(VolumeKey, CallKind),
    #[error("volume {0} exists already")]
    VolumeExists(VolumeKey),
    /// An owner in another namespace is not named.
    #[error("plugin {plugin:?} has a disk named {name:?} already, for {}; choose another `name`, or give none", match owner {
        Some(owner) => format!("volume {owner:?}"),
        None => "a volume in another namespace".to_owned(),
    })]
    NameTaken { name: String, plugin: PluginId, owner: Option<VolumeId> },
    #[error("plugin {plugin:?} cannot {}: it lacks the capability {ability}", ability.allows())]
    Lacks { plugin: PluginId, ability: Ability },
    #[error("volume {volume} cannot shrink: {key} is {} bytes ({}), and {limit} is {} bytes ({})", asked, size_text(*asked), least, size_text(*least))]
    Shrinking { volume: VolumeKey, key: &'static str, asked: i64, limit: &'static str, least: i64 },
    #[error("volume {volume} exists, and its {key} cannot change; give the new volume another id")]
    FixedAtCreation { volume: VolumeKey, key: &'static str },
    #[error(transparent)]
    Loss(#[from] crate::LossRefusal),
    #[error("node {0} still holds its lease, so it may be writing; it can be fenced once it is down")]
    NodeNotLost(NodeLabel),
    #[error("node {0} is draining, so it cannot be made eligible")]
    NodeDraining(NodeLabel),
    #[error("variable {path:?} is at index {found}, not {expected}")]
    VariableChanged { path: String, expected: Index, found: Index },
    #[error("variable {0:?} is locked")]
    VariableLocked(String),
    #[error("the lock on variable {0:?} is not held with this ID")]
    LockNotHeld(String),
    #[error("{noun} {name:?} not found")]
    Unknown { noun: &'static str, name: String },
    #[error("{noun} {name:?} is built in, and cannot be {change}")]
    BuiltIn { noun: &'static str, name: String, change: &'static str },
    #[error("{noun} {name:?} still has {user}")]
    StillUsed { noun: &'static str, name: String, user: String },
    #[error("a role named {0:?} already exists")]
    RoleExists(String),
    #[error("auth method {0:?} is the default already")]
    DefaultMethodExists(String),
    #[error("version {version} has the tag {name:?} already")]
    TagTaken { name: String, version: u64 },
    #[error("a job has at most {0} tags; `job tag unset` removes one")]
    TooManyTags(usize),
    #[error("another token has this secret")]
    SecretTaken,
    #[error("ACL bootstrap already done (reset index: {0})")]
    Bootstrapped(Index),
    #[error(transparent)]
    Enrolment(#[from] crate::EnrolmentRefusal),
    #[error(transparent)]
    HostVolume(#[from] crate::HostVolumeRefusal),
    #[error(transparent)]
    Transfer(#[from] crate::TransferRefusal),
    #[error("disk {0} would have two users that exclude each other")]
    TwoWriters(DiskId),
    #[error("these commands were decided from state {expected}, but the state is at {found}")]
    Outdated { expected: Index, found: Index },
    #[error("not every server is upgraded yet, so nothing was changed; try again in a minute")]
    AwaitsUpgrade,
    /// A planner asked for something that its rules should have excluded.
    #[error("illegal step: {0}")]
    Illegal(&'static str),
}

/// What a refusal means to a caller, from which the API takes its status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    NotFound,
    Invalid,
    Conflict,
    /// Trying again later may help.
    Unavailable,
    Internal,
}

impl Refusal {
    /// Decides the status code of the API's answer.
    pub fn kind(&self) -> RefusalKind {
        use Refusal::*;
        match self {
            UnknownJob(_)
            | UnknownAlloc(_)
            | UnknownNode(_)
            | UnknownVolume(_)
            | UnknownVersion(..)
            | Unknown { .. }
            | UnknownDeployment(_) => RefusalKind::NotFound,
            UnknownPlugin(_)
            | JobTypeChanged { .. }
            | JobKindChanged { .. }
            | BadLaunch { .. }
            | BadSteering { .. }
            | DiskChanged { .. }
            | Lacks { .. }
            | Shrinking { .. }
            | FixedAtCreation { .. }
            | BuiltIn { .. }
            | RoleExists(_)
            | DefaultMethodExists(_)
            | TagTaken { .. }
            | TooManyTags(_)
            | SecretTaken
            | Bootstrapped(_)
            | Enrolment(_)
            | NodeDraining(_) => RefusalKind::Invalid,
            JobChanged { .. }
            | VariableChanged { .. }
            | VariableLocked(_)
            | LockNotHeld(_)
            | Launched(_)
            | VolumeInUse { .. }
            | VolumeAttached { .. }
            | DiskShared { .. }
            | VolumeDeleting(_)
            | ErrandUnderWay(..)
            | VolumeExists(_)
            | NameTaken { .. }
            | Loss(_)
            | Transfer(_)
            | StillUsed { .. }
            | NodeNotLost(_) => RefusalKind::Conflict,
            HostVolume(refusal) => refusal.kind(),
            AwaitsUpgrade => RefusalKind::Unavailable,
            TwoWriters(_) | Outdated { .. } | Illegal(_) => RefusalKind::Internal,
        }
    }
}

pub(crate) fn require(holds: bool, otherwise: &'static str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(Refusal::Illegal(otherwise)) }
}
