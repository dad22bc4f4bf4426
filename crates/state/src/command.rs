//! Everything that can be asked of the state. These are stored in the log, so a variant or field is never renamed.

use std::collections::BTreeSet;
use std::sync::Arc;

use pannier_model::{
    AllocId, Allocation, AttachmentId, CallError, CallId, CallKind, ClusterId, Deployment, DeploymentId, DiskId,
    Dispatch, Done, Drain, Epoch, Errand, ErrandId, EvalId, Evaluation, Eviction, Evidence, ExternalNodeId,
    FeatureLevel, FencePolicy, Fencing, Fingerprint, GroupName, Index, Job, JobId, JobKey, JobSource, KeyId, KeyUse,
    LockTerms, NameSeed, NodeFacts, NodeId, Observation, PluginId, Proofs, Properties, ScalingEvent, SchedulerConfig,
    Sealed, SnapshotId, Span, StopReason, Timestamp, Trigger, VariableKey, VaultGrant, Volume, VolumeKey,
};
use serde::{Deserialize, Serialize};

/// Commands that are committed together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    /// The index of the state from which the commands were decided. They apply to no other.
    pub after: Index,
    pub at: Timestamp,
    pub commands: Vec<Command>,
}

/// A change to the state. The log holds these, and every server must apply each alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    /// With `check_index`, only if that is the index of the job's present version, or zero and there is none.
    RegisterJob {
        spec: Arc<Job>,
        eval: EvalId,
        check_index: Option<Index>,
    },
    StopJob {
        job: JobKey,
        purge: bool,
        eval: EvalId,
    },
    /// Has the scheduler look at a job.
    Evaluate {
        job: JobKey,
        trigger: Trigger,
        eval: EvalId,
    },
    Evict {
        allocs: Vec<AllocId>,
        why: Eviction,
    },
    /// It counts only for those that have been asked to stop.
    SkipShutdownDelay(Vec<AllocId>),
    /// For the version that was current at index `registered`.
    KeepSource {
        job: JobKey,
        registered: Index,
        source: Arc<JobSource>,
    },
    /// Replaces the whole state, and starts an epoch. It is the last command of its batch and of the leader's term.
    Restore(Restore),
    EndHold(Epoch),
    /// Every server knows this level. They all take the leader's state with it, since an earlier release may have
    /// dropped fields that it did not know, or applied a command in another way.
    RaiseLevel {
        level: FeatureLevel,
        state: Arc<crate::Snapshot>,
    },
    /// `None` stands for all.
    ReleaseFromDoubt(Option<VolumeKey>),
    /// Registers a child of a periodic or parameterized job. It is refused if the child exists.
    Launch {
        parent: JobKey,
        child: JobId,
        occasion: Occasion,
        eval: EvalId,
    },
    /// Lets a periodic job's launch that is due go by.
    SkipLaunch(JobKey),
    SetStable {
        job: JobKey,
        version: u64,
        stable: bool,
    },
    /// `None` is the present version.
    TagVersion {
        job: JobKey,
        version: Option<u64>,
        tag: pannier_model::VersionTag,
    },
    UntagVersion {
        job: JobKey,
        name: String,
    },
    /// Its time and index are set by the state.
    NoteScaling {
        job: JobKey,
        group: GroupName,
        event: ScalingEvent,
    },
    Steer {
        deployment: DeploymentId,
        steering: Steering,
        eval: EvalId,
    },
    /// Has the scheduler spread a job again, or stop that.
    Rebalance {
        job: JobKey,
        is_wanted: bool,
    },
    ConfigureScheduler(SchedulerConfig),
    ConfigureFences(FencePolicy),
    /// Only the first counts.
    SeedNames(NameSeed),
    Plan(Box<Plan>),

    /// Registers a volume, or replaces the user's part of one.
    PutVolume(Box<Volume>),
    /// With `force`, also while stopped allocations are still letting go of it. They do so as safely as ever.
    /// And also while it is being deleted.
    DeregisterVolume {
        volume: VolumeKey,
        force: bool,
    },
    /// A delete closes its volume to claims. Sent again with the ID of one that is open, it gives that one its secrets.
    BeginErrand(Box<Errand>),
    StepErrand {
        errand: ErrandId,
        step: ErrandStep,
    },
    /// A user has deleted a snapshot, which a schedule may have made.
    ForgetSnapshot {
        plugin: PluginId,
        snapshot: SnapshotId,
    },
    /// A controller has listed a disk whose volumes had no topology.
    LocateDisk {
        disk: DiskId,
        place: Properties,
    },
    /// Where the provider's list differs from the attachments.
    NoteDrift {
        disk: DiskId,
        /// The `attached_index` of each attachment that the provider no longer has.
        severed: Vec<Index>,
        strangers: BTreeSet<ExternalNodeId>,
    },

    RegisterNode {
        facts: Arc<NodeFacts>,
        lease: Span,
    },
    Observe {
        node: NodeId,
        seen: Vec<Observation>,
    },
    SetLease {
        node: NodeId,
        length: Span,
    },
    /// The node's guard follows the terms of this index, so no longer lease is left.
    ConfirmLease {
        node: NodeId,
        terms: Index,
    },
    /// The node has missed two renewals, or has been heard again.
    NoteSilence {
        node: NodeId,
        is_silent: bool,
    },
    LoseNode(NodeId),
    /// Takes every disk from a lost node, on the word of an operator, a fence agent or the fence command.
    FenceNode {
        node: NodeId,
        loss: Index,
        evidence: Evidence,
    },
    /// A try to turn a lost node off has failed.
    NotePowerFenceError {
        node: NodeId,
        loss: Index,
        error: String,
    },
    PurgeNode(NodeId),
    SetEligible {
        node: NodeId,
        eligible: bool,
    },
    StartDrain {
        node: NodeId,
        drain: Drain,
    },
    CancelDrain {
        node: NodeId,
        mark_eligible: bool,
    },
    FinishDrain(NodeId),

    /// Grants all of an allocation's claims, with one offer for each disk.
    Grant {
        alloc: AllocId,
        offers: Vec<Offer>,
    },
    Step {
        disk: DiskId,
        attachment: AttachmentId,
        step: Step,
    },

    StepReplicas {
        set: pannier_model::ReplicaSetId,
        step: crate::ReplicaStep,
    },
    /// With `check_index`, only if that is the variable's index, or zero and there is none. `None` removes it.
    SetVariable {
        key: VariableKey,
        items: Option<Sealed>,
        check_index: Option<Index>,
    },
    /// What the holder of a variable's lock does. `check_index` is as above.
    UseLock {
        key: VariableKey,
        holder: Fingerprint,
        change: LockChange,
        check_index: Option<Index>,
    },
    /// A quorum of the servers has the key. From now on it is the one in use.
    AddRootKey {
        id: KeyId,
        purpose: KeyUse,
    },
    NoteVaultGrant(VaultGrant),
    /// The accessors of tokens that have been revoked.
    DropVaultGrants(Vec<String>),
    DeleteRegistration {
        alloc: AllocId,
        id: String,
    },

    HostVolume(Box<crate::HostVolumeChange>),
    Transfer(Box<crate::TransferChange>),
    Access(Box<crate::AccessChange>),
    SignIn(Box<crate::SignInChange>),
    Enrolment(Box<crate::EnrolmentChange>),
    Tenancy(Box<crate::TenancyChange>),

    Collect(Vec<Garbage>),
}

/// Why a job launches a child.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Occasion {
    /// The launch that was due at this moment.
    Schedule(Timestamp),
    Forced,
    Dispatch(Dispatch),
}

/// What an operator does to a deployment that is running or paused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Steering {
    /// These groups, or with `None` all.
    Promote(Option<Vec<GroupName>>),
    Fail,
    Pause,
    Resume,
    Judge {
        healthy: Vec<AllocId>,
        unhealthy: Vec<AllocId>,
    },
}

/// What the scheduler wants for one job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub job: JobKey,
    pub stop: Vec<(AllocId, StopReason)>,
    /// Allocations that take on the job's present version while they run.
    pub update: Vec<(AllocId, Option<DeploymentId>)>,
    /// Allocations whose node has gone away, or come back.
    pub disconnected: Vec<(AllocId, Option<Timestamp>)>,
    /// One with a `job_index` runs the version of the allocation that it replaces, and any other the present one.
    pub place: Vec<Allocation>,
    pub deployments: Vec<Deployment>,
    pub promote: Option<DeploymentId>,
    pub evals: Vec<Evaluation>,
    /// Volumes to make, for allocations that are placed once they exist.
    pub errands: Vec<Errand>,
    /// Allocations that a rebalancing moves, each with its destination.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub moves: Vec<(AllocId, NodeId)>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ends_rebalancing: bool,
    /// Allocations that may now restart for a template.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<AllocId>,
}

impl Plan {
    /// It starts, stops or changes an allocation.
    pub fn touches_allocs(&self) -> bool {
        !(self.stop.is_empty() && self.update.is_empty() && self.disconnected.is_empty() && self.place.is_empty())
    }

    /// Committing it would change nothing.
    pub fn is_empty(&self) -> bool {
        let has_records = !(self.deployments.is_empty() && self.evals.is_empty() && self.errands.is_empty());
        let paces = !self.moves.is_empty() || self.ends_rebalancing || !self.turns.is_empty();
        !self.touches_allocs() && !has_records && !paces && self.promote.is_none()
    }
}

/// How a disk is to be attached, unless it already is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub disk: DiskId,
    pub attachment: AttachmentId,
    pub external_node: ExternalNodeId,
    pub needs_calls: bool,
    pub fencing: Fencing,
    #[serde(default)]
    pub proofs: Option<Proofs>,
}

/// One move in an attachment's life.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    /// Asks the node to unstage.
    Release,
    /// Takes the disk from a node that has not said that it let go.
    Fence(Evidence),
    Call {
        id: CallId,
        kind: CallKind,
        runner: NodeId,
    },
    /// Drops an attachment that owes no detach.
    Forget,
    SetFencing {
        mode: Fencing,
        release_after_frozen: bool,
    },
    SetProofs(Proofs),
    /// Gives the node a key to reserve the disk with.
    Reserve,
    /// Lets the node mount a disk again that needs no attach, now that no network fence is in the way.
    Resume,
    /// The plugin turned out to have a controller that attaches.
    RequireCalls,
}

/// A step of a create, delete, expansion or snapshot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ErrandStep {
    Call {
        id: CallId,
        runner: NodeId,
    },
    /// Counts a failure of work that takes no call, as that of the built-in plugin does.
    Fail(CallError),
    /// Ends it without another call.
    End(Result<Done, CallError>),
}

/// A record that is over, and can be dropped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Garbage {
    Alloc(AllocId),
    Eval(EvalId),
    Deployment(DeploymentId),
    Job(JobKey),
    Node(NodeId),
    Plugin(PluginId),
    Disk(DiskId),
    Errand(ErrandId),
    Transfer(pannier_model::TransferId),
}

/// Replaces the state with a backup's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restore {
    pub snapshot: Arc<crate::Snapshot>,
    /// The cluster that it was taken of, and this one.
    pub lineage: Vec<ClusterId>,
    /// The longest that the servers could have granted, with the margin for fences.
    pub longest_lease: Span,
}

/// What can be done with a variable's lock. A renewal is not here, since only the leader's memory has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LockChange {
    /// With `keeps_items`, the `items` count only for a variable that does not exist yet.
    Acquire {
        terms: LockTerms,
        items: Sealed,
        keeps_items: bool,
    },
    Write(Sealed),
    /// By the holder, or by the leader once the holder has been silent for too long.
    Release,
}
